package relay

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Leap is added to a session's counters when it moves, so that its two nodes use no number twice
// while the old one finishes its calls.
const Leap = 1_000_000

// SessionState is what another node needs to go on with a session.
type SessionState struct {
	View               *View
	Revision, Level    string
	Info, Capabilities wire.Raw
	Asked              int64
	Subscriptions      []Subscribed
}

// Subscribed is a subscription to a resource. Known is the URI that the agent knows, and URI is the host's own.
type Subscribed struct {
	Known, Host, URI string
	Query            routing.Query
}

// Portable returns the view as it can be sent to another node: JSON has no year after 9999.
func (v *View) Portable() *View {
	if v.Expires.Year() >= 9999 {
		v = new(*v)
		v.Expires = time.Time{}
	}
	return v
}

// State returns the session's state, including subscriptions that no host has confirmed yet. It never waits for a host.
func (s *Session) State() SessionState {
	s.mu.Lock()
	state := SessionState{
		View: s.view.Portable(), Revision: s.revision, Level: s.level,
		Info: s.info, Capabilities: s.capabilities.Raw(), Asked: s.lastAsked + Leap,
	}
	f := s.follower
	s.mu.Unlock()
	if f != nil {
		for _, sub := range f.wanted.Range {
			state.Subscriptions = append(state.Subscriptions, sub.(Subscribed))
		}
	}
	return state
}

// noteSettings tells the session's owner if the request, which has succeeded, has changed the session's state.
func (x *Exchange) noteSettings() {
	switch x.request.Method {
	case wire.MethodInitialize, wire.MethodSetLevel, wire.MethodSubscribe, wire.MethodUnsubscribe:
		if x.session != nil && x.session.OnChange != nil {
			x.session.OnChange()
		}
	}
}

// Restore makes a new session continue from a state. Its agent is told to read again whatever may have changed.
func (s *Session) Restore(state SessionState) {
	s.open(state.Revision, wire.Object{}.With("clientInfo", state.Info).With("capabilities", state.Capabilities))
	s.mu.Lock()
	s.level, s.lastAsked = state.Level, state.Asked
	f := s.follower
	s.mu.Unlock()
	for _, capability := range catalog.Capabilities {
		s.send(wire.New(catalog.ChangeMethod(capability), nil))
	}
	if f.busy.Acquire(s.ctx, 1) != nil {
		return
	}
	defer f.busy.Release(1)
	for _, sub := range state.Subscriptions {
		session := sub.Query.Session
		c := &hostconn.Caller{Party: s.party(session), Principal: s.view.Principal, Session: session, Location: s.view.workspace()}
		s.describe(c)
		if f.subscriptions[sub.Known] == nil && s.relay.config.Meter.Subscriptions.Take() == nil {
			f.keepLocked(sub.Known, &subscription{name: sub.Host, uri: sub.URI, caller: c, query: sub.Query})
		}
	}
	f.wake()
}

// Agent returns the session with this [Session.ID], or nil.
func (r *Relay) Agent(id string) hostconn.Agent {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.sessions[id]; s != nil {
		return s
	}
	return nil
}
