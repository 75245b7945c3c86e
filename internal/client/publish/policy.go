package publish

import (
	"cmp"
	"context"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Policy is the user's rules for a server's tools. They are enforced here, whatever the bridge sends.
type Policy struct {
	// Allows, if set, says which tools agents may see and call.
	Allows func(tool string) bool
	// Guards, if set, says for which tools a call is held until Approve returns nil.
	Guards  func(tool string) bool
	Approve func(ctx context.Context, call *wire.Message) error
	// Asks names the tools in which the server itself waits for the user, for a time that it bounds.
	// Their calls do not time out at the bridge.
	Asks []string
}

// screen refuses a call that the user forbids, and reports whether a call needs approval.
func (p *Policy) screen(host string, m *wire.Message) (needsApproval bool, err error) {
	if m.Method != wire.MethodCallTool || p.Allows == nil && p.Guards == nil {
		return false, nil
	}
	// The server reads the same name as we do: wire.Parse has refused a second key, in any spelling.
	tool := m.Body.Get("name")
	if !tool.IsString() || p.Allows != nil && !p.Allows(tool.Text()) {
		return false, wire.Errorf(wire.CodeInvalidParams, "tool_denied",
			"the user of host %q does not allow the tool %s", host, wire.Quote(tool.Text()))
	}
	return p.Guards != nil && p.Guards(tool.Text()), nil
}

// filter takes the forbidden tools out of a list.
func (p *Policy) filter(request, response *wire.Message) *wire.Message {
	if request.Method != wire.MethodListTools || p.Allows == nil {
		return response
	}
	forbidden := func(tool wire.Raw) bool { return !p.Allows(tool.Get("name").Text()) }
	response = response.Copy()
	response.Body = response.Body.Edit(func(tools wire.Raw) wire.Raw {
		return wire.Array(slices.DeleteFunc(tools.Items(), forbidden))
	}, "tools")
	return response
}

// holdLocked keeps a call back until it is approved.
func (c *conn) holdLocked(u *upstream, id int64, f *flight) {
	ctx, withdraw := context.WithCancel(u.ctx)
	f.withdraw = withdraw
	c.running.Go(func() {
		defer withdraw()
		c.setWaiting(f, true)
		err := c.Approve(ctx, f.request)
		c.setWaiting(f, false)

		c.mu.Lock()
		f.withdraw = nil
		switch {
		case u.ctx.Err() != nil:
			err = u.notRunning()
		case err != nil, ctx.Err() != nil:
			err = wire.Errorf(wire.CodeBridge, "denied", "the call was %v", cmp.Or(err, ctx.Err()))
		default:
			err = c.forwardLocked(u, id, f)
		}
		c.mu.Unlock()
		if err != nil {
			c.answer(u, id, f, wire.Failure(err))
		}
	})
}

// setWaiting tells the bridge that a call waits for the user, or no longer does. It sends, so
// pool.mu must not be held.
func (c *conn) setWaiting(f *flight, waiting bool) {
	c.link.Send(dial.Waiting(f.request.Meta.Get(wire.MetaCall).Text(), waiting))
}
