package relay

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// MaxRequests is how many requests one session may have in flight.
const MaxRequests = 4096

var errSessionEnded = wire.Lostf(wire.ReasonSessionEnded, "the agent's session has ended")

// Session is one agent's MCP session, or its socket. It is safe for concurrent use.
type Session struct {
	// OnChange may be set before the session is used. It is called after a request that changes the session's
	// [SessionState], before that is answered.
	OnChange func()

	relay   *Relay
	view    *View
	derived string // the session ID of calls that name none
	send    Send   // for messages that belong to no request
	ctx     context.Context
	cancel  context.CancelCauseFunc
	forget  func() // takes it out of the relay and the tenant's count, once
	holder  *membudget.Holder
	charge  *membudget.Charge // for what it has said of itself, and the URIs that it subscribes to

	mu           sync.Mutex
	revision     string // empty before initialize
	info         wire.Raw
	capabilities wire.Object
	level        string // the log level that it has set
	follower     *follower
	requests     map[string]*Exchange
	asked        map[int64]*openQuestion
	lastAsked    int64
}

// NewSession returns a session that must be closed. Its id is secret; hosts get a digest.
func (r *Relay) NewSession(view *View, id string, send Send) (*Session, error) {
	if err := r.config.Meter.Sessions.Take(); err != nil {
		return nil, err
	}
	s := &Session{
		relay: r, view: view, derived: digest("mcp", id), send: send,
		requests: map[string]*Exchange{}, asked: map[int64]*openQuestion{},
	}
	s.ctx, s.cancel = context.WithCancelCause(r.ctx)
	s.holder = r.config.AgentHolder(view.Principal, s.derived)
	s.charge = s.holder.Charge(func() {
		s.cancel(s.holder.Dropped("this session"))
		s.Close()
	})
	s.forget = sync.OnceFunc(func() {
		s.charge.Release()
		r.config.Meter.Sessions.Give()
		r.Conversations.Close(view.connectionKey(s.derived))
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.sessions[s.derived] == s {
			delete(r.sessions, s.derived)
		}
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sessions[s.derived] = s
	return s, nil
}

// Context ends with the session.
func (s *Session) Context() context.Context { return s.ctx }

// Close cancels the session's requests and subscriptions, and refuses what it was asked.
func (s *Session) Close() {
	s.cancel(errSessionEnded)
	s.forget()
}

// ID is the session ID that is derived for the session.
func (s *Session) ID() string { return s.derived }

// Holder is who is charged for the session's memory.
func (s *Session) Holder() *membudget.Holder { return s.holder }

// Gone reports whether the session has ended.
func (s *Session) Gone() bool { return s.ctx.Err() != nil }

// Revision is the one that initialize settled on.
func (s *Session) Revision() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.revision
}

// open records what initialize said. It returns false if the session was initialized before.
func (s *Session) open(revision string, params wire.Object) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.revision != "" {
		return false
	}
	s.revision, s.info = revision, params.Get("clientInfo").Clone()
	s.capabilities = withoutTasks(params.Get("capabilities").Clone().Object())
	s.follower = s.relay.follow(s.ctx, s.view, s.view.query("", s.derived), catalog.Capabilities, s.send)
	s.follower.charge = s.charge
	s.charge.Add(len(s.info) + len(params.Get("capabilities")))
	return true
}

// party is [Exchange.party] for a conversation on this session.
func (s *Session) party(session string) string { return s.derived + "\x00" + session }

// describe fills in what a stateful agent said of itself in initialize.
func (s *Session) describe(c *hostconn.Caller) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.Info, c.Capabilities, c.LogLevel, c.Agent = s.info, s.capabilities, s.level, s
}

// track registers a request in flight, so that a cancellation can find it.
func (s *Session) track(x *Exchange) error {
	key := x.request.ID.Key()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.requests[key] != nil {
		return wire.Errorf(wire.CodeInvalidRequest, wire.ReasonDuplicateID, "a request of this session that is still in flight has the same id")
	}
	if len(s.requests) >= MaxRequests {
		return wire.Errorf(wire.CodeBridge, wire.ReasonBusy, "this session has reached the limit of %d requests in flight", MaxRequests)
	}
	s.requests[key] = x
	return nil
}

func (s *Session) untrack(x *Exchange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.requests, x.request.ID.Key())
}

// Tell passes on what a host sent outside a call.
func (s *Session) Tell(h *hostconn.Attached, e hostconn.Delivery) {
	var c hostconn.Caller
	s.describe(&c)
	if e.Question != nil {
		s.relayQuestion(h, e, c.Capabilities, s.send)
	} else if wantsNotification(e.Message, c.LogLevel, false) {
		s.send(s.view.forAgent(h, e.Message))
	}
}

// notPassed are the groups of methods that the bridge has rules for. Sent without an id, they
// would get around those rules.
var notPassed = []string{
	"initialize", "ping", "server", "tools", "prompts", "resources", "completion", "logging", "subscriptions", "tasks", "events",
}

// Receive takes an agent's notification or response. The session is nil if it has none.
func (r *Relay) Receive(view *View, s *Session, m *wire.Message) {
	switch m.Method {
	case "", wire.MethodCancelled, wire.MethodProgress, wire.MethodRootsChanged, wire.MethodInitialized:
		if s != nil {
			s.receive(m)
		}
		return
	}
	group, _, _ := strings.Cut(m.Method, "/")
	if view.shared() || slices.Contains(notPassed, group) || strings.HasPrefix(m.Method, "notifications/mcpbridge/") {
		return
	}
	x := &Exchange{relay: r, view: view, session: s, request: m, ctx: r.ctx}
	if x.identify() != nil || view.CheckScope() != nil || view.checkHost(view.Host) != nil {
		return
	}
	if r.config.Meter.Requests.Take() != nil {
		return
	}
	if h := r.table.Peek(view.Host, x.query); h != nil && x.askEmbedder(view.Host, m.Method, "", nil) == nil {
		h.Notify(x.caller, m)
	}
}

func (s *Session) receive(m *wire.Message) {
	switch m.Method {
	case "":
		s.answered(m)
	case wire.MethodProgress:
		s.progressed(m)
	case wire.MethodCancelled:
		s.mu.Lock()
		x := s.requests[m.Body.Get("requestId").Key()]
		s.mu.Unlock()
		if x != nil {
			x.cancel(hostconn.Withdrawn(m.Body.Get("reason").Text()))
		}
	case wire.MethodRootsChanged:
		for _, status := range s.relay.table.All() {
			status.Host.RootsChanged(s)
		}
	}
}
