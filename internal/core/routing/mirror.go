package routing

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
)

// Remote passes word to the node of a socket, as [Socket] has it. Its methods must not block.
type Remote interface {
	Evict(taken bool)
	Inherit(rank time.Time)
}

// Mirror is a host on another node.
type Mirror struct{ entry *entry }

// Mirror lists a host of another node. All nodes that are told the same route alike.
func (t *Table) Mirror(h *hostconn.Attached, l Listing, remote Remote) Mirror {
	e := &entry{table: t, host: h, id: l.ID, remote: remote, returns: l.Returns, within: l.Within, since: l.Since, rank: l.Rank, focused: l.Focused, held: l.Away}
	e.claims, _ = newClaims(l.Sessions, nil) // its node has checked them
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.witness(l.Since, l.Rank); t.closed || t.checkFree(h.Name) != nil {
		return Mirror{e}
	}
	if err := t.list(e); err != nil {
		e.close(err)
	}
	return Mirror{e}
}

// Update takes the next listing. The host must be gone by now if that says so.
func (m Mirror) Update(l Listing) {
	e, t := m.entry, m.entry.table
	claimed, _ := newClaims(l.Sessions, nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.witness(l.Rank)
	switch e.focused, e.held = l.Focused, l.Away; {
	case l.Awaited:
		e.await(ReloadWait)
	case l.Removed:
		t.unlist(e)
	default:
		e.change(claimed, l.Rank)
	}
}

// ListChanged passes the host's announcement on.
func (m Mirror) ListChanged(capability string) { m.entry.ListChanged(capability) }

// Lost says that the host's node cannot be reached. The host is waited for if it may come back on another.
func (m Mirror) Lost() {
	e, t := m.entry, m.entry.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.returns || e.held {
		e.await(ReloadWait)
	} else {
		t.unlist(e)
	}
}

// ByID returns the host of a socket on any node, or nil.
func (t *Table) ByID(id string) *hostconn.Attached {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if e := t.byID[id]; e != nil {
		return e.host
	}
	return nil
}
