package publish

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// screen refuses a call that the user's lists forbid, and reports whether it needs approval.
func (s *Server) screen(m *wire.Message) (guarded bool, err error) {
	if m.Method != wire.MethodCallTool || s.Allows == nil && s.Guards == nil {
		return false, nil
	}
	// The server reads the same name: wire.Parse has refused a second key, in any spelling.
	tool := m.Body.Get("name")
	if !tool.IsString() || s.Allows != nil && !s.Allows(tool.Text()) {
		return false, wire.Errorf(wire.CodeInvalidParams, "tool_denied", "the user of host %q does not allow the tool %s", s.Name, wire.Quote(tool.Text()))
	}
	return s.Guards != nil && s.Guards(tool.Text()), nil
}

// filter takes the forbidden tools out of a list.
func (s *Server) filter(request, response *wire.Message) *wire.Message {
	if request.Method != wire.MethodListTools || s.Allows == nil {
		return response
	}
	response = response.Copy()
	response.Body = response.Body.Edit(func(tools wire.Raw) wire.Raw {
		return wire.Array(slices.DeleteFunc(tools.Items(), func(tool wire.Raw) bool { return !s.Allows(tool.Get("name").Text()) }))
	}, "tools")
	return response
}

// hold keeps a call back until it is approved. pool.mu is held.
func (c *conn) hold(u *upstream, id int64, f *flight) {
	var ctx context.Context
	ctx, f.withdraw = context.WithCancel(u.ctx)
	withdraw := f.withdraw
	c.running.Go(func() {
		defer withdraw()
		c.waiting(f, true)
		err := c.Approve(ctx, f.request)
		c.waiting(f, false)
		c.mu.Lock()
		switch f.withdraw = nil; {
		case u.ctx.Err() != nil:
			err = u.down()
		case err != nil, ctx.Err() != nil:
			err = wire.Errorf(wire.CodeBridge, "denied", "the call was %v", cmp.Or(err, ctx.Err()))
		default:
			err = c.forward(u, id, f)
		}
		c.mu.Unlock()
		if err != nil {
			c.answer(u, id, f, wire.Failure(err))
		}
	})
}

// waiting tells the bridge that a call waits for the user, or no longer does. pool.mu is not held.
func (c *conn) waiting(f *flight, waits bool) {
	c.link.Send(dial.Waiting(f.request.Meta.Get(wire.MetaCall).Text(), waits))
}

// limit has a request fail once the entry's timeout for it has passed. pool.mu is held.
func (c *conn) limit(u *upstream, id int64, f *flight) {
	var timeout time.Duration
	if _, lists := catalog.ListedBy(f.request.Method); lists {
		timeout = c.ListTimeout
	} else if f.request.Method == wire.MethodCallTool {
		timeout = c.CallTimeout
	}
	if timeout == 0 {
		return
	}
	f.deadline = time.AfterFunc(timeout, func() {
		if !f.answered.Swap(true) {
			c.mu.Lock()
			f.finish("timed out")
			u.cancel(id, "timed out")
			c.mu.Unlock()
			err := wire.Lostf("timeout", "the server of host %q did not answer within its entry's timeout of %v", c.Name, timeout)
			c.link.Send(wire.Failure(err).WithID(wire.Int(id - c.base)))
		}
	})
}

// finish stops a request's timer, and reports its outcome if it is the first. pool.mu is held.
func (f *flight) finish(outcome string) {
	if f.deadline != nil {
		f.deadline.Stop()
	}
	if f.report != nil {
		f.report(outcome)
		f.report = nil
	}
}

// outcome is a word or two for the person who watches. It quotes nothing of the server's.
func outcome(response *wire.Message) string {
	switch reason := response.Error.Get("data", "reason").Text(); {
	case reason == "denied", reason == "tool_denied":
		return "denied"
	case response.Error != nil:
		return "failed"
	case !response.Body.Get("isError").IsTrue():
		return "ok"
	case slices.ContainsFunc(response.Body.Get("content").Items(), func(block wire.Raw) bool { return strings.HasPrefix(block.Get("text").Text(), "denied") }):
		return "denied"
	}
	return "error"
}

// settleEvents returns the server's handshake as the bridge gets it: with events only if the user asked.
func (s *Server) settleEvents(server *rpc.Server) (*rpc.Server, error) {
	offered := server.Capabilities.Get("extensions", wire.ExtensionEvents).IsObject()
	if s.Events && !offered {
		return nil, errors.New("its events were asked for, but the server does not offer the Events extension")
	}
	if offered && !s.Events {
		s.Log.Info(`the server has events, which are relayed only with --events, or "events": true in its entry`)
		server = new(*server)
		server.Answer = server.Answer.Copy()
		server.Answer.Body = server.Answer.Body.Edit(func(extensions wire.Raw) wire.Raw {
			return extensions.Object().Without(wire.ExtensionEvents).Raw()
		}, "capabilities", "extensions")
	}
	return server, nil
}
