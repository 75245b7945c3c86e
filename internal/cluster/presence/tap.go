package presence

import (
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cluster/remotehost"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
)

// tap is what one peer tells of one tenant. Its records come one at a time.
type tap struct {
	listener *Listener
	number   int64
	watch    *watch
	peer     *peer

	mu      sync.Mutex // is taken before the table's lock
	mirrors map[string]*mirror
	lost    bool
}

// mirror is one socket of a peer's.
type mirror struct {
	routing.Mirror
	host         *remotehost.Proxy
	tap          *tap
	name, socket string
}

func (m *mirror) tell(n note) {
	n.Tenant, n.Socket = m.tap.watch.tenant, m.socket
	m.tap.peer.tell(n)
}

func (m *mirror) Evict(taken bool)       { m.tell(note{Evict: &taken}) }
func (m *mirror) Inherit(rank time.Time) { m.tell(note{Inherit: rank}) }
func (m *mirror) refresh()               { m.tell(note{Refresh: true}) }

// lose says that the peer cannot be reached. No record counts after that.
func (t *tap) lose() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lost = true
	for _, m := range t.mirrors {
		m.host.Leave()
		m.Lost()
	}
}

func (t *tap) mirror(r *record) {
	t.mu.Lock()
	m := t.mirrors[r.ID]
	t.mu.Unlock()
	var about *hostconn.About
	if m == nil {
		var err error
		if r.About == nil {
			return
		} else if about, err = r.About.read(); err != nil {
			return
		}
		m = &mirror{tap: t, name: about.Name, socket: r.ID}
		m.host = remotehost.New(remotehost.Place{Mesh: t.listener.mesh, Node: t.peer.node, Tenant: t.watch.tenant, Socket: r.ID}, about, m.refresh)
	}
	lists := r.lists(m.name, t.listener.nameLength) // large ones take a while
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lost {
		return
	}
	if m.host.Update(lists, r.Frozen, r.Stale); r.Away || r.Removed {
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
	if m.Update(r.Listing); r.Removed {
		delete(t.mirrors, r.ID)
	}
	for _, capability := range r.Changed {
		m.ListChanged(capability)
	}
}
