package socketclient

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"runtime"
	"sync"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/hosting/emit"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// adopted is what this package keeps for a server, since the SDK has no place for it.
type adopted struct {
	once   sync.Once
	events emit.Set
}

// servers finds what is kept for a server. Both pointers are weak, because an event type's Match may
// refer to its server. The only strong pointer to an adopted is in the server's own middleware.
var servers = struct {
	sync.Mutex
	adopted map[weak.Pointer[mcp.Server]]weak.Pointer[adopted]
}{adopted: map[weak.Pointer[mcp.Server]]weak.Pointer[adopted]{}}

// adopt returns what is kept for a server. The first call adds our middleware to it.
func adopt(server *mcp.Server) *adopted {
	key := weak.Make(server)
	servers.Lock()
	a := servers.adopted[key].Value()
	if a == nil {
		a = &adopted{}
		servers.adopted[key] = weak.Make(a)
	}
	servers.Unlock()
	a.once.Do(func() {
		runtime.AddCleanup(server, forgetServer, key)
		server.AddReceivingMiddleware(a.middleware)
	})
	return a
}

func forgetServer(key weak.Pointer[mcp.Server]) {
	servers.Lock()
	defer servers.Unlock()
	delete(servers.adopted, key)
}

// middleware tags each handler's context with its call, and announces the Events extension on our own
// sockets. It announces that even for a server with no event type, since one may be added later.
func (a *adopted) middleware(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		runtime.KeepAlive(a) // This reference makes a last as long as the server.
		transport, ours := ctx.Value(transportKey{}).(*Transport)
		if !ours {
			return next(ctx, method, request)
		}
		t := tag{transport, metaText(request, wire.MetaCall), metaText(request, wire.MetaSession)}
		if t.call != "" || t.session != "" {
			ctx = context.WithValue(ctx, callerKey{}, t)
		}
		result, err := next(ctx, method, request)
		if err != nil {
			return result, err
		}
		switch r := result.(type) {
		case *mcp.InitializeResult:
			r.Capabilities = withEvents(r.Capabilities)
		case *mcp.DiscoverResult:
			r.Capabilities = withEvents(r.Capabilities)
		case *mcp.CallToolResult:
			result = encodable(r)
		}
		return result, nil
	}
}

// encodable replaces a result that cannot be encoded, such as one with NaN, by a tool error. The SDK would
// send nothing for it, and the agent would wait until its timeout.
func encodable(result *mcp.CallToolResult) *mcp.CallToolResult {
	if result == nil {
		return nil
	}
	for _, value := range []any{result.StructuredContent, result.Meta} {
		if _, encoded := value.(json.RawMessage); encoded {
			continue
		}
		if _, err := json.Marshal(value); err != nil {
			return toolError("The tool ran, but its result is not JSON: " + err.Error())
		}
	}
	return result
}

func toolError(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

func withEvents(own *mcp.ServerCapabilities) *mcp.ServerCapabilities {
	capabilities := *cmp.Or(own, &mcp.ServerCapabilities{})
	capabilities.Extensions = maps.Clone(capabilities.Extensions)
	capabilities.AddExtension(wire.ExtensionEvents, map[string]any{"listChanged": true})
	return &capabilities
}
