package presence

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
)

// SettleWait is how long a change waits for a node that does not acknowledge it.
const SettleWait = time.Second

// Feeds tells other nodes of this one's sockets and pins. It is safe for concurrent use.
type Feeds struct {
	table func(tenant string) *routing.Table

	mu    sync.Mutex
	feeds map[string]map[*feed]bool // by tenant
}

// feed tells one node about one tenant. It sends the present state and not each step, so it needs no
// bound.
type feed struct {
	tenant  string
	watch   int64
	notes   *peers.Stream
	writers *sync.WaitGroup
	sent    map[routing.Socket]sent // only its writer uses it

	// due collects changes for the next batch. It is nil if there are none.
	due *batch
	// going is the batch that is being sent. It is nil while no writer runs.
	going *batch
}

// batch is what has changed since the last one was taken.
type batch struct {
	sockets []routing.Socket
	changed map[routing.Socket][]string // capabilities
	pins    []routing.Pin
	synced  bool
	done    chan struct{} // closed once the other node has it, or never will
}

// NewFeeds registers its service with a mesh. The function table returns nil for a tenant that is not in
// memory.
func NewFeeds(m *peers.Mesh, table func(tenant string) *routing.Table) *Feeds {
	all := &Feeds{table: table, feeds: map[string]map[*feed]bool{}}
	m.Handle(serviceNotes, all.serve)
	return all
}

// Changed is [routing.Cluster.Changed] for a tenant.
func (all *Feeds) Changed(tenant string, s routing.Socket, capability string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for f := range all.feeds[tenant] {
		all.dueLocked(f).add(s, capability)
	}
}

// Pinned tells a tenant's listeners of a pin.
func (all *Feeds) Pinned(tenant string, p routing.Pin) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for f := range all.feeds[tenant] {
		b := all.dueLocked(f)
		b.pins = append(b.pins, p)
	}
}

// dueLocked returns the batch that still takes changes, and starts a writer if none runs.
func (all *Feeds) dueLocked(f *feed) *batch {
	if f.due == nil {
		f.due = &batch{changed: map[routing.Socket][]string{}, done: make(chan struct{})}
	}
	if f.going == nil {
		f.going = f.due
		f.writers.Go(func() { all.write(f) })
	}
	return f.due
}

func (b *batch) add(s routing.Socket, capability string) {
	changed, known := b.changed[s]
	if !known {
		b.sockets = append(b.sockets, s)
	}
	if capability != "" && !slices.Contains(changed, capability) {
		changed = append(changed, capability)
	}
	b.changed[s] = changed
}

// Settle is [routing.Cluster.Settle] for a tenant.
func (all *Feeds) Settle(ctx context.Context, tenant string) {
	var awaited []*batch
	all.mu.Lock()
	for f := range all.feeds[tenant] {
		if b := cmp.Or(f.due, f.going); b != nil {
			awaited = append(awaited, b)
		}
	}
	all.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, SettleWait)
	defer cancel()
	for _, b := range awaited {
		select {
		case <-b.done:
		case <-ctx.Done():
		}
	}
}

func (all *Feeds) serve(s *peers.Stream) {
	var writers sync.WaitGroup
	defer writers.Wait()
	feeds := map[int64]*feed{}
	defer func() {
		for _, f := range feeds {
			all.unwatch(f)
		}
	}()
	for {
		var n note
		if _, err := s.Receive(s.Context(), &n); err != nil {
			return
		}
		switch {
		case n.Watch != 0:
			feeds[n.Watch] = &feed{tenant: n.Tenant, watch: n.Watch, notes: s, writers: &writers}
			all.watch(feeds[n.Watch])
		case feeds[n.Unwatch] != nil:
			all.unwatch(feeds[n.Unwatch])
			delete(feeds, n.Unwatch)
		case n.Socket != "":
			all.execute(n)
		}
	}
}

func (all *Feeds) watch(f *feed) {
	all.mu.Lock()
	if all.feeds[f.tenant] == nil {
		all.feeds[f.tenant] = map[*feed]bool{}
	}
	all.feeds[f.tenant][f] = true
	all.mu.Unlock()
	var sockets []routing.Socket
	var pins []routing.Pin
	if table := all.table(f.tenant); table != nil { // what changes from here on is sent too
		sockets, pins = table.Sockets(), table.Pins()
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	b := all.dueLocked(f)
	for _, s := range sockets {
		b.add(s, "")
	}
	b.pins, b.synced = append(b.pins, pins...), true
}

func (all *Feeds) unwatch(f *feed) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.feeds[f.tenant], f)
	if len(all.feeds[f.tenant]) == 0 {
		delete(all.feeds, f.tenant)
	}
}

// execute carries out a note about one of this node's sockets.
func (all *Feeds) execute(n note) {
	table := all.table(n.Tenant)
	if table == nil {
		return
	}
	switch s, open := table.Socket(n.Socket); {
	case !open:
	case n.Evict != nil:
		s.Evict(*n.Evict)
	case !n.Inherit.IsZero():
		s.Inherit(n.Inherit)
	case n.Refresh:
		s.Host().List(peers.Now, catalog.Tools)
	}
}

// write sends batches until none is due.
func (all *Feeds) write(f *feed) {
	for {
		all.mu.Lock()
		b := f.due
		f.due, f.going = nil, b
		all.mu.Unlock()
		if b == nil {
			return
		}
		f.send(b)
		close(b.done)
	}
}

// send sends a batch and waits for its acknowledgement. It fails only if the other node no longer listens,
// or will ask for everything again.
func (f *feed) send(b *batch) {
	s, err := f.notes.Beside(serviceUpdates, f.tenant)
	if err != nil {
		return
	}
	defer s.Close()
	ctx := f.notes.Context()
	for _, socket := range b.sockets {
		if r := f.record(socket, b.changed[socket]); r != nil && s.Send(ctx, update{Watch: f.watch, Host: r}, nil) != nil {
			return
		}
	}
	if s.Send(ctx, update{Watch: f.watch, Pins: b.pins, Synced: b.synced}, nil) == nil {
		_, _ = s.Receive(ctx, nil)
	}
}

// record describes a socket. It returns nil for one that came and went before the listener heard of it.
func (f *feed) record(s routing.Socket, changed []string) *record {
	listing, before := s.Listing(), f.sent[s]
	switch {
	case listing.Removed && before == nil:
		return nil
	case listing.Removed:
		delete(f.sent, s)
		return &record{Listing: listing}
	case f.sent == nil:
		f.sent = map[routing.Socket]sent{}
	}
	if before == nil {
		before = sent{}
		f.sent[s] = before
	}
	r := newRecord(listing, s.Host(), before)
	r.Changed = changed
	return r
}
