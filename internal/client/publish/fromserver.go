package publish

import (
	"sync"
	"sync/atomic"

	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var (
	errDetached = wire.Errorf(wire.CodeBridge, wire.ReasonNotConnected, "no agent can be asked: the bridge is not connected")
	errNoRoots  = wire.Errorf(wire.CodeMethodNotFound, wire.ReasonMissingCapability,
		"roots are relayed only with --roots, or that key in the entry")
	errStale = wire.Errorf(wire.CodeBridge, wire.ReasonAmbiguousCaller, "this may belong to a call from before the bridge reconnected")
)

// fromServer passes what one server sends, other than responses, to the bridge.
type fromServer struct {
	*upstream
	link  *rpc.Link
	heard atomic.Bool // The server has sent something since this was cleared.
	asked sync.Map    // It maps the key of a server's request to its question.
}

// question is a server's request as the bridge knows it.
type question struct {
	conn *conn
	id   int64
}

func (s *fromServer) BadFrame(bad *wire.BadFrame) {
	s.pool.Log.Warn("a message from the server was skipped", "error", bad)
}

func (s *fromServer) Message(m *wire.Message) {
	s.heard.Store(true)
	var err error
	switch {
	case m.IsResponse():
		s.pool.Log.Warn("the server could not read a message", "error", m.Err())
	case m.Method == wire.MethodPing && m.IsRequest():
		s.link.Send(wire.Result(nil).WithID(m.ID))
	case m.Method == wire.MethodListRoots && !s.pool.Roots:
		err = errNoRoots
	case m.Method == wire.MethodClaim: // Which sessions are served is the user's choice, not the server's.
	case m.Method == wire.MethodCancelled:
		s.cancelled(m)
	default:
		err = s.pass(m)
	}
	if err != nil && m.IsRequest() {
		s.link.Send(wire.Failure(err).WithID(m.ID))
	}
}

// cancelled handles a withdrawn question or, from a stateless server, a subscription that it ended.
func (s *fromServer) cancelled(m *wire.Message) {
	id := m.Body.Get("requestId")
	if found, ok := s.asked.LoadAndDelete(id.Key()); ok {
		q := found.(question)
		q.conn.progress.Delete(q.id)
		if q.conn.link.Forget(q.id) {
			q.conn.link.Send(wire.Cancellation(wire.Int(q.id), m.Body.Get("reason").Text()))
		}
	} else if c, err := s.connFor(m); err == nil && c.handshake.Stateless() {
		s.link.EndStream(id)
	}
}

// pass sends the bridge a notification, or a request whose answer goes back to the server.
func (s *fromServer) pass(m *wire.Message) error {
	c, err := s.connFor(m)
	if err == nil {
		m, err = s.forBridge(c, m)
	}
	if err != nil {
		return err
	}
	if !m.IsRequest() {
		c.link.Send(m)
		return nil
	}
	q := question{c, c.link.NextID()}
	s.asked.Store(m.ID.Key(), q)
	if token := m.Meta.Get(wire.MetaProgressToken); token.Exists() { // Two servers may pick the same token.
		m.Meta = m.Meta.With(wire.MetaProgressToken, wire.Int(q.id))
		c.progress.Store(q.id, func(params wire.Object) {
			s.link.Send(wire.New(wire.MethodProgress, params.With("progressToken", token)))
		})
	}
	forget := func() {
		s.asked.CompareAndDelete(m.ID.Key(), q)
		c.progress.Delete(q.id)
	}
	err = c.link.Start(q.id, m, func(response *wire.Message) {
		forget()
		s.link.Send(response.WithID(m.ID))
	})
	if err != nil {
		forget()
	}
	return err
}

// connFor returns the socket on which m may be sent. The bridge gives a message that names no call
// to the only agent that it knows of, so we refuse one that may be meant for an agent of an earlier socket.
func (s *fromServer) connFor(m *wire.Message) (*conn, error) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.touchLocked()
	c := s.pool.conn
	if c == nil {
		return nil, errDetached
	}
	if s.session != "" || addressed(m) {
		return c, nil
	}
	busy := false
	for _, f := range s.flights {
		if f.fromAgent && f.conn != c {
			return nil, errStale
		}
		busy = busy || f.fromAgent
	}
	// The main server of a per-session host has no agent of its own.
	if !busy && (s.manyCallers || s.pool.PerSession) {
		return nil, errStale
	}
	return c, nil
}

// addressed reports whether m says whom it is for, or is for all.
func addressed(m *wire.Message) bool {
	switch m.Method {
	case wire.MethodProgress, wire.MethodUpdated, wire.MethodCancelled, wire.MethodElicited:
		return true
	}
	return wire.IsListChange(m.Method) || wire.TaskOf(m) != "" ||
		m.Meta.Get(wire.MetaCall) != nil || m.Meta.Get(wire.MetaSubscription) != nil
}

// forBridge gives back the bridge's own numbers, and names the session if the server has only one.
func (s *fromServer) forBridge(c *conn, m *wire.Message) (*wire.Message, error) {
	var err error
	restore := func(number wire.Raw) wire.Raw {
		n, _ := number.Int()
		if n <= c.idOffset {
			err = errStale
		}
		return wire.Int(n - c.idOffset)
	}
	m = m.Copy()
	m.Meta = m.Meta.Edit(restore, wire.MetaSubscription)
	if m.Method == wire.MethodProgress && m.Body.Get("progressToken").Exists() { // Without a token, the call's tag says whose it is.
		m.Body = m.Body.Edit(restore, "progressToken")
	}
	if s.session != "" {
		m.Meta = m.Meta.WithText(wire.MetaSession, s.session)
	}
	if s.session != "" && (m.Method == wire.MethodUpdated || m.Method == wire.MethodElicited) {
		m.Meta = m.Meta.Without(wire.MetaCall) // It is then for that session alone.
	}
	return m, err
}
