package publish

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/mcpbridge/mcpbridge/internal/host"
	"github.com/mcpbridge/mcpbridge/internal/link"
	"github.com/mcpbridge/mcpbridge/internal/wire"
)

var (
	errDetached = wire.Errorf(wire.CodeBridge, "not_connected", "no agent can be asked: the bridge is not connected")
	errNoRoots  = wire.Errorf(wire.CodeMethodNotFound, "missing_capability", "roots are relayed only with --roots, or that key in the entry")
	errStale    = wire.Errorf(wire.CodeBridge, "ambiguous_caller", "this may belong to a call from before the bridge reconnected")
)

// fromServer takes what one server sends, other than responses.
type fromServer struct {
	*upstream
	link  *link.Link
	heard atomic.Bool // it has sent something since this was cleared
	asked sync.Map    // of the key of a server's request to its asking
}

// asking is a server's request as the bridge knows it.
type asking struct {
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
	case m.Method == wire.MethodClaim: // who is served is the user's choice
	case m.Method == wire.MethodCancelled && s.withdraw(m):
	default:
		err = s.pass(m)
	}
	if err != nil && m.IsRequest() {
		s.link.Send(wire.Failure(err).WithID(m.ID))
	}
}

func (s *fromServer) withdraw(m *wire.Message) bool {
	found, ok := s.asked.LoadAndDelete(m.Body.Get("requestId").Key())
	if a, _ := found.(asking); ok && a.conn.link.Forget(a.id) {
		a.conn.link.Send(wire.Cancellation(wire.Int(a.id), m.Body.Get("reason").Text()))
	}
	return ok
}

func (s *fromServer) pass(m *wire.Message) error {
	c, err := s.carrier(m)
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
	a := asking{c, c.link.NextID()}
	s.asked.Store(m.ID.Key(), a)
	err = c.link.Start(a.id, m, func(response *wire.Message) {
		s.asked.CompareAndDelete(m.ID.Key(), a)
		s.link.Send(response.WithID(m.ID))
	})
	if err != nil {
		s.asked.Delete(m.ID.Key())
	}
	return err
}

// carrier returns the socket for m. The bridge gives a message that names no call to the only agent
// that it knows of, so we hold back what may be meant for one from an earlier socket.
func (s *fromServer) carrier(m *wire.Message) (*conn, error) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.touch()
	c := s.pool.conn
	if c == nil {
		return nil, errDetached
	}
	if s.session != "" || addressed(m) {
		return c, nil
	}
	busy := false
	for _, f := range s.flights {
		if f.agent && f.conn != c {
			return nil, errStale
		}
		busy = busy || f.agent
	}
	// The main server of a per-session host has no agent of its own.
	if !busy && (s.several || s.pool.PerSession) {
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
	return wire.IsListChange(m.Method) || host.TaskOf(m) != "" || m.Meta.Get(wire.MetaCall) != nil || m.Meta.Get(wire.MetaSubscription) != nil
}

// forBridge gives back the bridge's own numbers, and names the session if the server has only one.
func (s *fromServer) forBridge(c *conn, m *wire.Message) (*wire.Message, error) {
	var err error
	restore := func(number wire.Raw) wire.Raw {
		n, _ := number.Int()
		if n <= c.base {
			err = errStale
		}
		return wire.Int(n - c.base)
	}
	m = m.Copy()
	m.Meta = m.Meta.Edit(restore, wire.MetaSubscription)
	switch m.Method {
	case wire.MethodProgress:
		if m.Body.Get("progressToken").Exists() { // else its tag names the call
			m.Body = m.Body.Edit(restore, "progressToken")
		}
	case wire.MethodCancelled: // a stateless server ends a subscription so
		if m.Body = m.Body.Edit(restore, "requestId"); !c.hello.Stateless() {
			err = errors.New("no such request")
		}
	}
	if s.session != "" {
		m.Meta = m.Meta.WithText(wire.MetaSession, s.session)
	}
	if s.session != "" && m.Method == wire.MethodUpdated {
		m.Meta = m.Meta.Without(wire.MetaCall) // so that it is for that session alone
	}
	return m, err
}
