package publish

import (
	"cmp"
	"context"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Policy is the user's rules for a server's tools. They are enforced here, whatever the bridge sends.
// Its functions get the name that the server gives a tool, even if the user has renamed it.
type Policy struct {
	// Shapes renames tools, or replaces their descriptions.
	Shapes Shapes
	// Listed, if set, gets the definition of each tool that the server lists, before Allows is asked about it.
	Listed func(definition wire.Raw)
	// Allows, if set, says which tools agents may see and call.
	Allows func(tool string) bool
	// Guards, if set, says for which tools a call is held until Approve returns nil.
	Guards  func(tool string) bool
	Approve func(ctx context.Context, call *wire.Message) error
	// Asks names the tools in which the server itself waits for the user, for a time that it bounds.
	// Their calls do not time out at the bridge.
	Asks []string
}

// isEmpty reports whether tools pass through untouched.
func (p *Policy) isEmpty() bool { return p.Allows == nil && p.Guards == nil && len(p.Shapes) == 0 }

// screen refuses a call that the user forbids, and reports whether a call needs approval. If the tool was
// renamed, it puts the server's own name for it in m.
func (p *Policy) screen(host string, m *wire.Message) (needsApproval bool, err error) {
	if m.Method != wire.MethodCallTool || p.isEmpty() {
		return false, nil
	}
	// The server reads the same name as we do: wire.Parse has refused a second key, in any spelling.
	called := m.Body.Get("name")
	tool, current := p.Shapes.serverName(called.Text())
	if !called.IsString() || p.Allows != nil && !p.Allows(tool) {
		return false, wire.Errorf(wire.CodeInvalidParams, wire.ReasonToolDenied,
			"the user of host %q does not allow the tool %s", host, wire.Quote(called.Text()))
	}
	if !current {
		return false, wire.Errorf(wire.CodeInvalidParams, wire.ReasonUnknownTool,
			"the user of host %q has renamed the tool %s to %q", host, wire.Quote(tool), p.Shapes[tool].Name)
	}
	if tool != called.Text() {
		m.Body = m.Body.With("name", wire.String(tool))
	}
	return p.Guards != nil && p.Guards(tool), nil
}

// filter takes the forbidden tools out of a list, and shapes the others.
func (s *Server) filter(request, response *wire.Message) *wire.Message {
	if request.Method != wire.MethodListTools || s.isEmpty() {
		return response
	}
	response = response.Copy()
	response.Body = response.Body.Edit(func(listed wire.Raw) wire.Raw {
		var shown []wire.Raw
		for _, tool := range listed.Items() {
			if s.Listed != nil {
				s.Listed(tool)
			}
			name := tool.Get("name").Text()
			if s.Allows != nil && !s.Allows(name) {
				continue
			}
			if shaped, ok := s.Shapes.apply(tool); ok {
				shown = append(shown, shaped)
			} else {
				s.Log.Warn("a tool is hidden, since the entry gives its name to another", "tool", name)
			}
		}
		return wire.Array(shown)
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
			err = wire.Errorf(wire.CodeBridge, wire.ReasonDenied, "the call was %v", cmp.Or(err, ctx.Err()))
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
