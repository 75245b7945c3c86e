package streamable

import (
	"context"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

const (
	// AdoptService names the service between nodes that [Endpoint.ServeAdoption] serves.
	AdoptService = "sessions"
	maxOpening   = math.MaxInt64
)

// movedSession is a session on its way to another node. It crosses as JSON, so the names of its fields must stay.
type movedSession struct {
	ID string
	relay.SessionState
	// The successor numbers its streams and standalone events from these on, which the former node will not reach.
	Stream, Event int64
}

// nodeOf returns the node that should answer a request. The empty string means this one.
func (e *Endpoint) nodeOf(r *http.Request) string {
	id := r.Header.Get(mcphttp.SessionID)
	if e.mesh == nil || id == "" || hopOf(r).Direct {
		return ""
	}
	e.moving.RLock()
	defer e.moving.RUnlock()
	e.mu.Lock()
	s, successor := e.sessions[id], e.successor
	e.mu.Unlock()
	if s != nil {
		return successor
	}
	node, _, _ := strings.Cut(id, ".")
	return e.mesh.Heir(node)
}

// HandOver gives another node a copy of each session, and from then on sends it their requests and
// those for new ones. What is in flight here goes on. If it fails, nothing has changed.
func (e *Endpoint) HandOver(ctx context.Context, successor string) error {
	// An initialize may wait for a host, and that for an agent's answer, so other requests go on meanwhile.
	if e.opening.Acquire(ctx, maxOpening) != nil {
		return context.Cause(ctx)
	}
	defer e.opening.Release(maxOpening)
	e.moving.Lock()
	defer e.moving.Unlock()
	e.mu.Lock()
	sessions := slices.Collect(maps.Values(e.sessions))
	e.mu.Unlock()
	// A session of the SSE transport cannot outlive its connection, so it stays until this node stops.
	sessions = slices.DeleteFunc(sessions, func(s *session) bool { return s.sse != nil })
	var all []movedSession
	for _, s := range sessions {
		s.mu.Lock()
		last := s.lastStream
		s.mu.Unlock()
		all = append(all, movedSession{s.id, s.State(), last + relay.Leap, s.standalone.count() + relay.Leap})
	}
	if len(all) > 0 {
		var failure *peers.Failure
		_, err := e.mesh.Ask(ctx, successor, AdoptService, e.relay.Config().Tenant, all, nil, &failure)
		if err != nil || failure != nil {
			return errors.Join(err, failure.Err())
		}
	}
	for _, s := range sessions {
		s.standalone.endReader() // the agent's next GET goes to the successor
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.successor = successor
	return nil
}

// ServeAdoption takes over the sessions of a node that drains. One that there is no room for is lost.
func (e *Endpoint) ServeAdoption(stream *peers.Stream) {
	var all []movedSession
	if _, err := stream.Receive(stream.Context(), &all); err != nil {
		return
	}
	e.moving.RLock()
	defer e.moving.RUnlock()
	e.mu.Lock()
	successor := e.successor
	e.mu.Unlock()
	if successor != "" {
		_ = stream.Finish(stream.Context(), peers.Fail(errors.New("it is draining too")), nil)
		return
	}
	for _, m := range all {
		_ = e.adopt(m, stream.Node)
	}
	_ = stream.Finish(stream.Context(), nil, nil) // if this fails, the sessions idle here until they expire
}

// adopt goes on with a session that another process has served. formerNode is empty unless that one still finishes its calls.
func (e *Endpoint) adopt(m movedSession, formerNode string) error {
	s := newSession(m.ID, m.View)
	s.formerNode, s.lastStream, s.firstEvent = formerNode, m.Stream, m.Event
	s.standalone.skip(m.Event)
	s.record.wanted, s.record.stored = true, formerNode == ""
	s.restoring.Store(true)
	if err := e.add(s); err != nil {
		return err
	}
	s.Restore(m.SessionState)
	s.restoring.Store(false)
	s.leave()
	if formerNode != "" && e.archive != nil {
		e.archive.Go(func() { e.write(s) }) // It now has another node.
	}
	return nil
}

// count is the number of the stream's last event.
func (st *stream) count() int64 {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.last
}

// skip makes a new stream number its events from after the given number.
func (st *stream) skip(number int64) { st.last, st.dropped, st.taken = number, number, number }
