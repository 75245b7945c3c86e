package presence

import (
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cluster/remotehost"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
)

// subscription receives what one peer tells of one tenant. Its records come one at a time.
type subscription struct {
	listener *Listener
	number   int64
	watch    *watch
	peer     *peer

	mu      sync.Mutex // is taken before the table's lock
	mirrors map[string]*mirror
	lost    bool
}

// mirror stands for one of a peer's sockets in this node's routing table.
type mirror struct {
	routing.Mirror
	host         *remotehost.Proxy
	subscription *subscription
	name, socket string
}

func (m *mirror) tell(n note) {
	n.Tenant, n.Socket = m.subscription.watch.tenant, m.socket
	m.subscription.peer.tell(n)
}

func (m *mirror) Evict(taken bool)       { m.tell(note{Evict: &taken}) }
func (m *mirror) Inherit(rank time.Time) { m.tell(note{Inherit: rank}) }
func (m *mirror) refresh()               { m.tell(note{Refresh: true}) }

// lose marks the peer's hosts as unreachable. Later records are ignored.
func (t *subscription) lose() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lost = true
	for _, m := range t.mirrors {
		m.host.Leave()
		m.Lost()
	}
}

// mirror applies a record to the routing table.
func (t *subscription) mirror(r *record) {
	t.mu.Lock()
	m := t.mirrors[r.ID]
	t.mu.Unlock()
	var about *hostconn.About
	if m == nil {
		var err error
		if r.About == nil {
			return
		}
		about, err = r.About.read()
		if err != nil {
			return
		}
		m = &mirror{subscription: t, name: about.Name, socket: r.ID}
		place := remotehost.Place{Mesh: t.listener.mesh, Node: t.peer.node, Tenant: t.watch.tenant, Socket: r.ID}
		m.host = remotehost.New(place, about, m.refresh)
	}
	lists := r.lists(m.name, t.listener.nameLength) // large ones take a while
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lost {
		return
	}
	m.host.Update(lists, r.Frozen, r.Stale)
	if r.Away || r.Removed {
		m.host.Leave()
	}
	if about != nil {
		if t.mirrors == nil {
			t.mirrors = map[string]*mirror{}
		}
		t.mirrors[r.ID] = m
		m.Mirror = t.watch.table.Mirror(&hostconn.Attached{About: about, Conn: m.host, Socket: r.ID}, r.Listing, m)
		return
	}
	m.Update(r.Listing)
	if r.Removed {
		delete(t.mirrors, r.ID)
	}
	for _, capability := range r.Changed {
		m.ListChanged(capability)
	}
}
