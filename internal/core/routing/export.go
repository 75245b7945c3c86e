package routing

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Cluster tells other nodes of a table's own sockets and pins.
type Cluster interface {
	// Changed is called with the table locked, and must neither block nor use it. The capability
	// is that of a list whose change agents should hear of, or empty.
	Changed(s Socket, capability string)
	// Settle waits briefly, until the other nodes have all that has changed so far.
	Settle(ctx context.Context)
	// Pin returns when every node would find the pin.
	Pin(ctx context.Context, p Pin) error
}

// successorWait is how long a socket that another node has replaced stays listed, while word of that one arrives.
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
	Focused  bool `json:",omitempty"` // its rank is its own word
	Away     bool `json:",omitempty"` // its calls wait for its next socket
	Removed  bool `json:",omitempty"`
	Awaited  bool `json:",omitempty"` // though it is removed, since its next socket may not be known yet
}

// export tells the cluster of a change. Table.mu is held.
func (e *entry) export(capability string) {
	if c := e.table.cluster; c != nil && e.local != nil && e.ready == nil && !e.since.IsZero() {
		c.Changed(Socket{e}, capability)
		e.exported.Add(1)
	}
}

// Touched passes on what concerns only other nodes.
func (e *entry) Touched() {
	if e.table.cluster != nil {
		e.table.mu.Lock()
		defer e.table.mu.Unlock()
		e.export("")
	}
}

// Settle costs nothing unless the host has changed since the last time.
func (e *entry) Settle(ctx context.Context) {
	if n := e.exported.Load(); e.settled.Load() != n {
		if e.table.cluster.Settle(ctx); ctx.Err() == nil {
			e.settled.Store(n)
		}
	}
}

// Sockets returns those that other nodes should list.
func (t *Table) Sockets() (all []Socket) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, entries := range t.byName {
		for _, e := range entries {
			if e.local != nil && e.ready == nil {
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
	return Socket{e}, e != nil && e.local != nil && e.ready == nil
}

// Host is the host at the other end.
func (s Socket) Host() *hostconn.Local { return s.entry.local }

// Listing returns how the socket stands now.
func (s Socket) Listing() Listing {
	e := s.entry
	e.table.mu.RLock()
	defer e.table.mu.RUnlock()
	return Listing{
		ID: e.id, Returns: e.returns, Sessions: e.claims.list(), Within: e.within, Since: e.since, Rank: e.rank, Focused: e.focused,
		Away: e.away(), Removed: !e.listed, Awaited: !e.listed && (e.replaced || e.table.closed && (e.returns || e.held)),
	}
}

// Serves reports whether the host's claims allow a session. The empty one stands for all.
func (s Socket) Serves(session string) bool {
	s.entry.table.mu.RLock()
	defer s.entry.table.mu.RUnlock()
	return s.entry.claims.allow(session)
}

// Evict closes the socket for good, since another node has one of its instance. Taken means that it
// is the newer one, and may not replace that.
func (s Socket) Evict(taken bool) {
	cause := ErrReplaced
	if taken {
		cause = ErrTaken
	}
	e := s.entry
	e.table.mu.Lock()
	defer e.table.mu.Unlock()
	if e.local.Close(wire.CloseConflict, cause); e.waiting != nil {
		e.waiting.Reset(successorWait)
	}
	e.replaced = true
	e.await(successorWait)
}

// Inherit gives the socket the rank of the one that it has replaced on another node.
func (s Socket) Inherit(rank time.Time) {
	s.entry.table.mu.Lock()
	defer s.entry.table.mu.Unlock()
	s.entry.succeed(rank)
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
		if e.ready != nil {
			continue
		}
		moving.Go(func() {
			e.local.AwaitCalls(ctx) // a long call must not keep new ones waiting
			t.mu.Lock()
			e.held = true
			e.export("")
			t.mu.Unlock()
			e.local.Hold()
			e.Settle(ctx)
			e.local.AwaitCalls(ctx)
			e.local.Close(wire.CloseGoingAway, ErrClosed)
		})
	}
}
