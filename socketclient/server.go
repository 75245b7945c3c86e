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

var servers sync.Map // of weak.Pointer[mcp.Server] to *adopted

// adopt gives a server our middleware, once.
func adopt(server *mcp.Server) *adopted {
	key := weak.Make(server)
	stored, _ := servers.LoadOrStore(key, &adopted{})
	a := stored.(*adopted)
	a.once.Do(func() {
		runtime.AddCleanup(server, func(key weak.Pointer[mcp.Server]) { servers.Delete(key) }, key)
		server.AddReceivingMiddleware(onBridge)
	})
	return a
}

// onBridge tags each handler's context with its call, and announces events on our own sockets.
// It does so with no event type too, since one may be added later.
func onBridge(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		transport, ours := ctx.Value(transportKey{}).(*Transport)
		if !ours {
			return next(ctx, method, request)
		}
		if t := (tag{transport, metaText(request, wire.MetaCall), metaText(request, wire.MetaSession)}); t.call != "" || t.session != "" {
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

// encodable puts an error in the place of a result that has a value such as NaN. The SDK would send
// nothing, and the agent would wait out its timeout.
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
