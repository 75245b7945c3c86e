package presence

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/far"
	"github.com/mcpbridge/mcpbridge/internal/host"
	"github.com/mcpbridge/mcpbridge/internal/mesh"
	"github.com/mcpbridge/mcpbridge/internal/queue"
	"github.com/mcpbridge/mcpbridge/internal/route"
)

// Listener mirrors other nodes' sockets and pins in this one's tables. It is safe for concurrent use.
type Listener struct {
	mesh       *mesh.Mesh
	nameLength int

	mu      sync.Mutex
	last    int64
	watches map[int64]*watch
	peers   map[*peer]bool
	joined  chan struct{} // closed and replaced when a peer is added
}

// watch is one tenant. Listener.mu guards its maps.
type watch struct {
	number   int64
	tenant   string
	table    *route.Table
	mirrors  map[*peer]map[string]*mirror // each inner map is only its peer's to use
	unsynced map[*peer]bool               // of those that were there when it began
	synced   chan struct{}
}

type peer struct {
	node  string
	notes *queue.Queue[note] // each is caused by a tenant or a socket, so they need no bound of their own
}

// mirror is one socket of a peer's.
type mirror struct {
	route.Mirror
	host *far.Host
	name string
	peer *peer
	to   note // has its tenant and its socket
}

func (p *peer) tell(n note) { p.notes.Push(n, 0) }

func (m *mirror) Evict(taken bool) {
	m.peer.tell(note{Tenant: m.to.Tenant, Socket: m.to.Socket, Evict: &taken})
}

func (m *mirror) Inherit(rank time.Time) {
	m.peer.tell(note{Tenant: m.to.Tenant, Socket: m.to.Socket, Inherit: rank})
}

func (m *mirror) refresh() {
	m.peer.tell(note{Tenant: m.to.Tenant, Socket: m.to.Socket, Refresh: true})
}

// NewListener returns one that has no peers yet.
func NewListener(m *mesh.Mesh, nameLength int) *Listener {
	return &Listener{mesh: m, nameLength: nameLength, watches: map[int64]*watch{}, peers: map[*peer]bool{}, joined: make(chan struct{})}
}

// Watch mirrors a tenant in a table until stop is called. Synced is closed once each node that can be
// reached has told what it has.
func (l *Listener) Watch(tenant string, table *route.Table) (synced <-chan struct{}, stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	w := &watch{l.last, tenant, table, map[*peer]map[string]*mirror{}, maps.Clone(l.peers), make(chan struct{})}
	if l.watches[w.number] = w; len(l.peers) == 0 {
		close(w.synced)
	}
	for p := range l.peers {
		p.tell(note{Tenant: tenant, Watch: w.number})
	}
	return w.synced, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.watches, w.number)
		for p := range l.peers {
			w.heardAll(p)
			p.tell(note{Tenant: tenant, Unwatch: true})
		}
	}
}

// heardAll notes that nothing more is to be waited for from a peer. Listener.mu is held.
func (w *watch) heardAll(p *peer) {
	if w.unsynced[p] {
		if delete(w.unsynced, p); len(w.unsynced) == 0 {
			close(w.synced)
		}
	}
}

// Await returns once these nodes are followed, or ctx has ended.
func (l *Listener) Await(ctx context.Context, nodes []string) {
	for ctx.Err() == nil {
		l.mu.Lock()
		for p := range l.peers {
			nodes = slices.DeleteFunc(nodes, func(node string) bool { return node == p.node })
		}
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
	s, err := l.mesh.Start(context.Background(), node, service, "", note{}, nil)
	if err != nil {
		return
	}
	p := &peer{node, queue.New[note](math.MaxInt32 / 2)}
	l.add(p)
	defer l.remove(p)
	var writing sync.WaitGroup
	defer writing.Wait()
	defer s.Close()
	ctx := s.Context()
	writing.Go(func() {
		for n, ok := p.notes.Pop(ctx.Done()); ok && s.Send(ctx, n, nil) == nil; {
			n, ok = p.notes.Pop(ctx.Done())
		}
	})
	for {
		var u update
		if _, err := s.Receive(ctx, &u); err != nil {
			return
		} else if u.Mark != 0 {
			p.tell(note{Ack: u.Mark})
		} else {
			l.apply(p, &u)
		}
	}
}

func (l *Listener) add(p *peer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.peers[p] = true
	close(l.joined)
	l.joined = make(chan struct{})
	for _, w := range l.watches {
		p.tell(note{Tenant: w.tenant, Watch: w.number})
	}
}

func (l *Listener) remove(p *peer) {
	var lost []*mirror
	l.mu.Lock()
	delete(l.peers, p)
	for _, w := range l.watches {
		lost = slices.AppendSeq(lost, maps.Values(w.mirrors[p]))
		delete(w.mirrors, p)
		w.heardAll(p)
	}
	l.mu.Unlock()
	for _, m := range lost {
		m.host.Leave()
		m.Lost()
	}
}

func (l *Listener) apply(p *peer, u *update) {
	l.mu.Lock()
	w := l.watches[u.Watch]
	var mirrors map[string]*mirror
	if w != nil && u.Host != nil {
		if w.mirrors[p] == nil {
			w.mirrors[p] = map[string]*mirror{}
		}
		mirrors = w.mirrors[p]
	}
	l.mu.Unlock()
	if w == nil {
		return
	}
	if w.table.SetPins(u.Pins); u.Host != nil {
		l.mirror(w, p, mirrors, u.Host)
	}
	if u.Synced {
		l.mu.Lock()
		defer l.mu.Unlock()
		w.heardAll(p)
	}
}

func (l *Listener) mirror(w *watch, p *peer, mirrors map[string]*mirror, r *record) {
	m := mirrors[r.ID]
	var about *host.About
	if m == nil {
		var err error
		if r.About == nil {
			return
		} else if about, err = r.About.read(); err != nil {
			return
		}
		m = &mirror{name: about.Name, peer: p, to: note{Tenant: w.tenant, Socket: r.ID}}
		m.host = far.New(far.Place{Mesh: l.mesh, Node: p.node, Tenant: w.tenant, Socket: r.ID}, about, m.refresh)
		mirrors[r.ID] = m
	}
	if m.host.Update(r.lists(m.name, l.nameLength), r.Frozen, r.Stale); r.Away || r.Removed {
		m.host.Leave()
	}
	if about != nil {
		m.Mirror = w.table.Mirror(&host.Host{About: about, Conn: m.host, Socket: r.ID}, r.Listing, m)
		return
	}
	if m.Update(r.Listing); r.Removed {
		delete(mirrors, r.ID)
	}
	for _, capability := range r.Changed {
		m.ListChanged(capability)
	}
}
