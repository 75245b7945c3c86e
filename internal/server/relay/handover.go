package relay

import (
	"context"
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

// Subscribed is a subscription to a resource.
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

// State returns how the session stands, with the subscriptions that it is still asking for. It waits for no host.
func (s *Session) State() SessionState {
	s.mu.Lock()
	state := SessionState{View: s.view.Portable(), Revision: s.revision, Level: s.level, Info: s.info, Capabilities: s.capabilities.Raw(), Asked: s.lastAsked + Leap}
	f := s.follower
	s.mu.Unlock()
	if f != nil {
		for _, sub := range f.wanted.Range {
			state.Subscriptions = append(state.Subscriptions, sub.(Subscribed))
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
		c := &hostconn.Caller{Party: s.party(sub.Query.Session), Principal: s.view.Principal, Session: sub.Query.Session, Location: s.view.Location}
		if s.describe(c); f.subscriptions[sub.Known] == nil && s.relay.config.Meter.Subscriptions.Take() == nil {
			f.keep(sub.Known, &subscription{name: sub.Host, uri: sub.URI, caller: c, query: sub.Query})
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

// Hold has draining wait for work that is no request of the relay's own, until release is called.
func (r *Relay) Hold() (release func()) {
	if r.enter(true) != nil {
		return func() {}
	}
	return r.leave
}

// Admit is Hold for a new call that another node makes. It fails if the relay drains.
func (r *Relay) Admit() (release func(), err error) { return r.leave, r.enter(false) }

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
