package routing

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Cluster tells other nodes of a table's own sockets and pins.
type Cluster interface {
	// Changed is called with the table locked, and must neither block nor use it. The capability
	// is that of a list whose change agents should hear of, or empty.
	Changed(s Socket, capability string)
	// Settle waits briefly, until the other nodes have all that has changed so far.
	Settle(ctx context.Context)
	// Pinned tells the other nodes of a pin that is stored, and waits briefly until they have it.
	Pinned(ctx context.Context, p Pin)
}

// successorWait is how long a socket that another node has replaced stays listed, until its successor is known here.
const successorWait = 500 * time.Millisecond

// Socket is a host on this node.
type Socket struct{ entry *entry }

// Listing is a socket's place in the routing.
type Listing struct {
	ID       string
	Returns  bool            `json:",omitempty"` // it gave an instance
	Sessions []string        `json:",omitzero"`  // nil if it has never claimed
	Within   access.Patterns `json:",omitzero"`
	Since    time.Time
	Rank     time.Time
	Focused  bool `json:",omitempty"` // its rank is a time of focus that it reported
	Away     bool `json:",omitempty"` // its calls wait for its next socket
	Removed  bool `json:",omitempty"`
	Awaited  bool `json:",omitempty"` // it is removed, but others should wait for its next socket
}

// exportLocked tells the cluster of a change.
func (e *entry) exportLocked(capability string) {
	if c := e.table.cluster; c != nil && e.local != nil && !e.isMount() && !e.since.IsZero() {
		c.Changed(Socket{e}, capability)
		e.exported.Add(1)
	}
}

// Touched tells other nodes of a change that does not affect routing here.
func (e *entry) Touched() {
	if e.table.cluster != nil {
		e.table.mu.Lock()
		defer e.table.mu.Unlock()
		e.exportLocked("")
	}
}

// Settle waits until other nodes know of the host's changes. It returns at once if there are no new ones.
func (e *entry) Settle(ctx context.Context) {
	exported := e.exported.Load()
	if e.settled.Load() == exported {
		return
	}
	e.table.cluster.Settle(ctx)
	if ctx.Err() == nil {
		e.settled.Store(exported)
	}
}

// Sockets returns the sockets that other nodes should list.
func (t *Table) Sockets() (all []Socket) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, entries := range t.byName {
		for _, e := range entries {
			if e.local != nil && !e.isMount() {
				all = append(all, Socket{e})
			}
		}
	}
	return all
}

// Socket returns a listed socket of this node.
func (t *Table) Socket(id string) (Socket, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	e := t.byID[id]
	return Socket{e}, e != nil && e.local != nil && !e.isMount()
}

// Host is the host at the other end.
func (s Socket) Host() *hostconn.Local { return s.entry.local }

// Listing returns how the socket stands now.
func (s Socket) Listing() Listing {
	e := s.entry
	e.table.mu.RLock()
	defer e.table.mu.RUnlock()
	movesToAnotherNode := e.table.closed && (e.hasInstance || e.handingOver)
	return Listing{
		ID: e.id, Returns: e.hasInstance, Sessions: e.claims.list(), Within: e.within,
		Since: e.since, Rank: e.rank, Focused: e.focused,
		Away: e.awayLocked(), Removed: !e.listed, Awaited: !e.listed && (e.replaced || movesToAnotherNode),
	}
}

// Serves reports whether the host's claims allow a session. The empty one stands for all.
func (s Socket) Serves(session string) bool {
	s.entry.table.mu.RLock()
	defer s.entry.table.mu.RUnlock()
	return s.entry.openTo(ident.UserOf(session)) && s.entry.claims.allow(session)
}

// Evict closes the socket for good, since another node has a socket of the same instance. Taken means
// that this socket is the newer one, but its token does not let it replace the other.
func (s Socket) Evict(taken bool) {
	cause := ErrReplaced
	if taken {
		cause = ErrTaken
	}
	e := s.entry
	e.table.mu.Lock()
	defer e.table.mu.Unlock()
	e.local.Close(wire.CloseConflict, cause)
	if e.unlistTimer != nil {
		e.unlistTimer.Reset(successorWait)
	}
	e.replaced = true
	e.unlistAfterLocked(successorWait)
}

// Inherit gives the socket the rank of the one that it has replaced on another node.
func (s Socket) Inherit(rank time.Time) {
	s.entry.table.mu.Lock()
	defer s.entry.table.mu.Unlock()
	s.entry.inheritRankLocked(rank)
}

// HandOver sends every host to another node, each between two calls, and returns when all are closed.
// A call that comes meanwhile waits for the host's next socket. When ctx ends, the rest are closed at once.
func (t *Table) HandOver(ctx context.Context) {
	t.mu.Lock()
	t.leaving = true
	entries := slices.Collect(maps.Values(t.open))
	t.mu.Unlock()
	var moving sync.WaitGroup
	defer moving.Wait()
	for _, e := range entries {
		if e.isMount() {
			continue
		}
		moving.Go(func() {
			e.local.AwaitCalls(ctx) // a long call must not keep new ones waiting
			t.mu.Lock()
			e.handingOver = true
			e.exportLocked("")
			t.mu.Unlock()
			e.local.Hold()
			e.Settle(ctx)
			e.local.AwaitCalls(ctx)
			e.local.Close(wire.CloseGoingAway, ErrClosed)
		})
	}
}
