package socketclient

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

type transportKey struct{}

// Confirm returns middleware that calls ask before each tool runs:
//
//	server.AddReceivingMiddleware(socketclient.Confirm(ask))
//
// The tool runs only if ask returns true and no error; otherwise the agent gets a tool error. The
// bridge does not time the call out meanwhile, so ask may wait for a person. It should return when
// its context ends, which it does if the agent gives up. Several calls may be asking at once.
// Under protocol 2026-07-28, each round of a tool that asks for input is a call of its own.
func Confirm(ask func(context.Context, *mcp.CallToolRequest) (bool, error)) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			call, ok := request.(*mcp.CallToolRequest)
			if !ok {
				return next(ctx, method, request)
			}
			announceWaiting(ctx, call, true)
			allowed, err := ask(ctx, call)
			announceWaiting(ctx, call, false)
			refusal := "The user declined, so the tool did not run."
			switch {
			case ctx.Err() != nil: // A late yes must not run a call that its agent has given up.
				return nil, context.Cause(ctx)
			case err != nil:
				refusal = "The user could not be asked, so the tool did not run: " + err.Error()
			case allowed:
				return next(ctx, method, request)
			}
			return toolError(refusal), nil
		}
	}
}

// announceWaiting tells the bridge that a call waits for the user, or no longer does. It does nothing for
// a session that is not with a bridge.
func announceWaiting(ctx context.Context, call *mcp.CallToolRequest, waiting bool) {
	if t, ok := ctx.Value(transportKey{}).(*Transport); ok {
		_ = t.write(ctx, dial.Waiting(metaText(call, wire.MetaCall), waiting).Encode()) // if it fails, the call is over
	}
}
