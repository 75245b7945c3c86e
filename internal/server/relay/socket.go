package relay

import (
	"context"
	"crypto/rand"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// ServeSocket serves one agent, in either revision, until its socket ends or the relay closes.
// It returns at once.
func (r *Relay) ServeSocket(socket wire.Socket, view *View) error {
	a := &socketAgent{link: rpc.New(socket, "the agent", r.config.MaxMessage)}
	session, err := r.NewSession(view, rand.Text(), a.send)
	if err != nil {
		return err
	}
	a.session = session
	holder := session.Holder()
	a.link.Backlog = holder.Charge(func() { a.link.Close(wire.CloseTryLater, holder.Dropped("this agent's socket")) })
	context.AfterFunc(a.session.ctx, func() { a.link.Close(wire.CloseGoingAway, routing.ErrClosed) })
	running := r.spawn(func() {
		_ = a.link.Run(a) // The agent learns the cause at its own end of the socket.
		a.session.Close()
	})
	if !running {
		a.session.Close()
		return routing.ErrClosed
	}
	return nil
}

// socketAgent is an agent that talks to the relay over a socket, and not over HTTP.
type socketAgent struct {
	link    *rpc.Link
	session *Session
}

func (a *socketAgent) send(m *wire.Message) bool {
	if id, ok := m.ID.Int(); ok && m.IsRequest() {
		return a.link.Start(id, m, a.session.answered) == nil
	}
	if id, ok := m.Body.Get("requestId").Int(); ok && m.Method == wire.MethodCancelled {
		a.link.Forget(id)
	}
	a.link.Send(m)
	return true
}

func (a *socketAgent) BadFrame(*wire.BadFrame) {}

func (a *socketAgent) Message(m *wire.Message) {
	s := a.session
	if !m.IsRequest() {
		s.relay.Receive(s.view, s, m)
		return
	}
	x, err := s.relay.Begin(s.ctx, s.view, s, m)
	if err != nil {
		a.link.Send(wire.Failure(err).WithID(m.ID))
		return
	}
	x.Flushed = a.link.Flushed
	x.Serve(a.send, a.link.Send)
}
