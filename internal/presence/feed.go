package presence

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/catalog"
	"github.com/mcpbridge/mcpbridge/internal/mesh"
	"github.com/mcpbridge/mcpbridge/internal/route"
)

// SettleWait is how long a change waits for a node that does not acknowledge it.
const SettleWait = time.Second

// Feeds tells other nodes of this one's sockets and pins. It is safe for concurrent use.
type Feeds struct {
	table func(tenant string) *route.Table

	mu       sync.Mutex
	audience map[string]map[*feed]*audience // by tenant
}

// feed is the stream to one node. It sends how things stand, not each step, so it needs no bound.
// Feeds.mu guards its fields after the first two.
type feed struct {
	stream *mesh.Stream
	wake   chan struct{}

	due           []*job
	marked, acked int64
	progressed    chan struct{} // closed and replaced when acked grows
}

// audience is one node that listens to one tenant.
type audience struct {
	watch   int64
	waiting map[route.Socket]*job // Feeds.mu guards it
	sent    map[route.Socket]sent // only the feed's writer uses it
}

// job is an update that is still to be sent.
type job struct {
	to      *audience
	socket  route.Socket // or else
	update  *update
	changed []string
}

// NewFeeds adds its service to a mesh. table returns nil for a tenant that the node does not have.
func NewFeeds(m *mesh.Mesh, table func(tenant string) *route.Table) *Feeds {
	all := &Feeds{table: table, audience: map[string]map[*feed]*audience{}}
	m.Handle(service, all.serve)
	return all
}

// Changed is [route.Cluster.Changed] for a tenant.
func (all *Feeds) Changed(tenant string, s route.Socket, capability string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for f, to := range all.audience[tenant] {
		f.changed(to, s, capability)
	}
}

// Pinned tells a tenant's listeners of a pin.
func (all *Feeds) Pinned(tenant string, p route.Pin) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for f, to := range all.audience[tenant] {
		f.add(&job{to: to, update: &update{Pins: []route.Pin{p}}})
	}
}

func (f *feed) changed(to *audience, s route.Socket, capability string) {
	j := to.waiting[s]
	if j == nil {
		j = &job{to: to, socket: s}
		to.waiting[s] = j
		f.add(j)
	}
	if capability != "" && !slices.Contains(j.changed, capability) {
		j.changed = append(j.changed, capability)
	}
}

func (f *feed) add(j *job) {
	f.due = append(f.due, j)
	f.marked++
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// Settle is [route.Cluster.Settle] for a tenant.
func (all *Feeds) Settle(ctx context.Context, tenant string) {
	marks := map[*feed]int64{}
	all.mu.Lock()
	for f := range all.audience[tenant] {
		marks[f] = f.marked
	}
	all.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, SettleWait)
	defer cancel()
	for f, mark := range marks {
		for ctx.Err() == nil && f.stream.Context().Err() == nil {
			all.mu.Lock()
			acked, progressed := f.acked, f.progressed
			all.mu.Unlock()
			if acked >= mark {
				break
			}
			select {
			case <-progressed:
			case <-f.stream.Context().Done():
			case <-ctx.Done():
			}
		}
	}
}

func (all *Feeds) serve(s *mesh.Stream) {
	f := &feed{stream: s, wake: make(chan struct{}, 1), progressed: make(chan struct{})}
	var writing sync.WaitGroup
	defer writing.Wait()
	defer s.Close()
	writing.Go(func() { all.write(f) })
	tenants := map[string]bool{}
	defer func() {
		for tenant := range tenants {
			all.unwatch(f, tenant)
		}
	}()
	for {
		var n note
		if _, err := s.Receive(s.Context(), &n); err != nil {
			return
		}
		switch {
		case n.Watch != 0:
			tenants[n.Tenant] = true
			all.watch(f, n.Tenant, n.Watch)
		case n.Unwatch:
			delete(tenants, n.Tenant)
			all.unwatch(f, n.Tenant)
		case n.Ack != 0:
			all.mu.Lock()
			close(f.progressed)
			f.acked, f.progressed = n.Ack, make(chan struct{})
			all.mu.Unlock()
		case n.Socket != "":
			all.obey(n)
		}
	}
}

func (all *Feeds) watch(f *feed, tenant string, number int64) {
	to := &audience{watch: number, waiting: map[route.Socket]*job{}}
	all.mu.Lock()
	if all.audience[tenant] == nil {
		all.audience[tenant] = map[*feed]*audience{}
	}
	all.audience[tenant][f] = to
	all.mu.Unlock()
	var sockets []route.Socket
	synced := &update{Synced: true}
	if table := all.table(tenant); table != nil { // what changes from here on is sent too
		sockets, synced.Pins = table.Sockets(), table.Pins()
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range sockets {
		f.changed(to, s, "")
	}
	f.add(&job{to: to, update: synced})
}

func (all *Feeds) unwatch(f *feed, tenant string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if delete(all.audience[tenant], f); len(all.audience[tenant]) == 0 {
		delete(all.audience, tenant)
	}
}

func (all *Feeds) obey(n note) {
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
		s.Host().List(mesh.Now, catalog.Tools)
	}
}

func (all *Feeds) write(f *feed) {
	for ctx := f.stream.Context(); ; {
		select {
		case <-f.wake:
		case <-ctx.Done():
			return
		}
		all.mu.Lock()
		due, mark := f.due, f.marked
		f.due = nil
		for _, j := range due {
			delete(j.to.waiting, j.socket)
		}
		all.mu.Unlock()
		for _, j := range due {
			if u := j.prepare(); u != nil && f.stream.Send(ctx, u, nil) != nil {
				return
			}
		}
		if f.stream.Send(ctx, update{Mark: mark}, nil) != nil {
			return
		}
	}
}

// prepare returns nil if there is nothing to tell after all.
func (j *job) prepare() *update {
	to := j.to
	if j.update != nil {
		j.update.Watch = to.watch
		return j.update
	}
	listing, before := j.socket.Listing(), to.sent[j.socket]
	switch {
	case listing.Removed && before == nil:
		return nil
	case listing.Removed:
		delete(to.sent, j.socket)
		return &update{Watch: to.watch, Host: &record{Listing: listing}}
	case to.sent == nil:
		to.sent = map[route.Socket]sent{}
	}
	if before == nil {
		before = sent{}
		to.sent[j.socket] = before
	}
	r := newRecord(listing, j.socket.Host(), before)
	r.Changed = j.changed
	return &update{Watch: to.watch, Host: r}
}
