package presence

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
)

// Listener mirrors other nodes' sockets and pins in this one's tables. It is safe for concurrent use.
type Listener struct {
	mesh       *peers.Mesh
	nameLength int

	mu            sync.Mutex
	last          int64
	watches       map[*watch]bool
	subscriptions map[int64]*subscription
	peers         map[string]*peer
	joined        chan struct{} // closed and replaced when a peer is added
}

// watch is the listener's interest in one tenant. Listener.mu guards its maps.
type watch struct {
	tenant        string
	table         *routing.Table
	subscriptions map[*peer]*subscription
	// unsynced holds the peers whose first full copy is still awaited.
	unsynced map[*peer]bool
	synced   chan struct{}
}

// peer is another node that the listener follows.
type peer struct {
	node  string
	notes *syncx.Queue[note] // each is caused by a tenant or a socket, so they need no bound of their own
	gone  chan struct{}      // closed once none of its sockets counts as reachable
}

func (p *peer) tell(n note) { p.notes.Push(n, 0) }

// NewListener adds its service to a mesh. It has no peers yet.
func NewListener(m *peers.Mesh, nameLength int) *Listener {
	l := &Listener{
		mesh:          m,
		nameLength:    nameLength,
		watches:       map[*watch]bool{},
		subscriptions: map[int64]*subscription{},
		peers:         map[string]*peer{},
		joined:        make(chan struct{}),
	}
	m.Handle(serviceUpdates, l.serve)
	return l
}

// Watch mirrors a tenant in a table until stop is called. Synced is closed once each node that can be
// reached has told what it has.
func (l *Listener) Watch(tenant string, table *routing.Table) (synced <-chan struct{}, stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := &watch{tenant, table, map[*peer]*subscription{}, map[*peer]bool{}, make(chan struct{})}
	for _, p := range l.peers {
		w.unsynced[p] = true
		l.subscribeLocked(w, p)
	}
	l.watches[w] = true
	if len(w.unsynced) == 0 {
		close(w.synced)
	}
	return w.synced, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.watches, w)
		for p, t := range w.subscriptions {
			l.unsubscribeLocked(t)
			p.tell(note{Unwatch: t.number})
		}
	}
}

// subscribeLocked asks a peer for a tenant's updates.
func (l *Listener) subscribeLocked(w *watch, p *peer) {
	l.last++
	t := &subscription{listener: l, number: l.last, watch: w, peer: p}
	l.subscriptions[t.number], w.subscriptions[p] = t, t
	p.tell(note{Tenant: w.tenant, Watch: t.number})
}

// unsubscribeLocked stops taking a subscription's updates.
func (l *Listener) unsubscribeLocked(t *subscription) {
	delete(l.subscriptions, t.number)
	delete(t.watch.subscriptions, t.peer)
	t.watch.markSyncedLocked(t.peer)
}

// markSyncedLocked notes that the first full copy is no longer awaited from a peer.
func (w *watch) markSyncedLocked(p *peer) {
	if w.unsynced[p] {
		delete(w.unsynced, p)
		if len(w.unsynced) == 0 {
			close(w.synced)
		}
	}
}

// Await returns once these nodes are followed, or ctx has ended.
func (l *Listener) Await(ctx context.Context, nodes []string) {
	for ctx.Err() == nil {
		l.mu.Lock()
		nodes = slices.DeleteFunc(nodes, func(node string) bool { return l.peers[node] != nil })
		joined := l.joined
		l.mu.Unlock()
		if len(nodes) == 0 {
			return
		}
		select {
		case <-joined:
		case <-ctx.Done():
		}
	}
}

// Follow listens to a node until it is lost.
func (l *Listener) Follow(node string) {
	p := &peer{node, syncx.NewQueue[note](math.MaxInt32 / 2), make(chan struct{})}
	l.add(p)
	defer l.remove(p)
	s, err := l.mesh.Start(context.Background(), node, serviceNotes, "", note{}, nil)
	if err != nil {
		return
	}
	defer s.Close()
	ctx := s.Context()
	for n, ok := p.notes.Pop(ctx.Done()); ok && s.Send(ctx, n, nil) == nil; {
		n, ok = p.notes.Pop(ctx.Done())
	}
}

// add starts to follow a peer. It first waits until an earlier connection to that node is cleaned up, so
// that old news cannot replace newer.
func (l *Listener) add(p *peer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for old := l.peers[p.node]; old != nil; old = l.peers[p.node] {
		l.mu.Unlock()
		<-old.gone
		l.mu.Lock()
	}
	l.peers[p.node] = p
	close(l.joined)
	l.joined = make(chan struct{})
	for w := range l.watches {
		l.subscribeLocked(w, p)
	}
}

// remove marks every host of a lost peer as unreachable.
func (l *Listener) remove(p *peer) {
	defer close(p.gone)
	l.mu.Lock()
	defer l.mu.Unlock()
	for again := true; again; { // a watch may begin while the lock is given up
		var lost []*subscription
		for w := range l.watches {
			if t := w.subscriptions[p]; t != nil {
				l.unsubscribeLocked(t)
				lost = append(lost, t)
			}
		}
		again = len(lost) > 0
		if again {
			l.mu.Unlock()
			for _, t := range lost {
				t.lose()
			}
			l.mu.Lock()
		}
	}
	delete(l.peers, p.node)
}

// serve takes one batch of updates.
func (l *Listener) serve(s *peers.Stream) {
	for {
		var u update
		if _, err := s.Receive(s.Context(), &u); err != nil {
			return
		}
		l.mu.Lock()
		t := l.subscriptions[u.Watch]
		l.mu.Unlock()
		if t == nil {
			return
		}
		if u.Host != nil {
			t.mirror(u.Host)
			continue
		}
		t.watch.table.SetPins(u.Pins)
		if u.Synced {
			l.mu.Lock()
			t.watch.markSyncedLocked(t.peer)
			l.mu.Unlock()
		}
		return
	}
}
