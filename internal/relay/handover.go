package relay

import (
	"context"

	"github.com/mcpbridge/mcpbridge/internal/catalog"
	"github.com/mcpbridge/mcpbridge/internal/host"
	"github.com/mcpbridge/mcpbridge/internal/route"
	"github.com/mcpbridge/mcpbridge/internal/wire"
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

// Subscribed is a subscription to a resource.
type Subscribed struct {
	Known, Host, URI string
	Query            route.Query
}

// State returns how the session stands.
func (s *Session) State() SessionState {
	s.mu.Lock()
	state := SessionState{View: s.view, Revision: s.revision, Level: s.level, Info: s.info, Capabilities: s.capabilities.Raw(), Asked: s.lastAsked + Leap}
	f := s.follower
	s.mu.Unlock()
	if f != nil && f.busy.Acquire(s.ctx, 1) == nil {
		defer f.busy.Release(1)
		for known, sub := range f.subscriptions {
			state.Subscriptions = append(state.Subscriptions, Subscribed{known, sub.name, sub.uri, sub.query})
		}
	}
	return state
}

// Restore has a new session go on from a state. Its agent is told to read again whatever may have changed.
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
		c := &host.Caller{Party: s.party(sub.Query.Session), Principal: s.view.Principal, Session: sub.Query.Session, Location: s.view.Location}
		if s.describe(c); s.relay.config.Meter.Subscriptions.Take() == nil {
			f.keep(sub.Known, &subscription{name: sub.Host, uri: sub.URI, caller: c, query: sub.Query})
		}
	}
	f.wake()
}

// Agent returns the session with this [Session.ID], or nil.
func (r *Relay) Agent(id string) host.Agent {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.sessions[id]; s != nil {
		return s
	}
	return nil
}

// Hold has draining wait for work that is no request of the relay's own, until release is called.
func (r *Relay) Hold() (release func()) {
	if r.enter(true) != nil {
		return func() {}
	}
	return r.leave
}

// Lull returns at a moment when no request is in flight or parked, or when ctx ends. It refuses none.
func (r *Relay) Lull(ctx context.Context) {
	r.mu.Lock()
	if r.working == 0 {
		r.mu.Unlock()
		return
	} else if r.lull == nil {
		r.lull = make(chan struct{})
	}
	lull := r.lull
	r.mu.Unlock()
	select {
	case <-lull:
	case <-ctx.Done():
	}
}
