package routing

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
)

// Remote calls the methods of a [Socket] on the node that has it. Its methods must not block.
type Remote interface {
	Evict(taken bool)
	Inherit(rank time.Time)
}

// Mirror is a host on another node.
type Mirror struct{ entry *entry }

// Mirror lists a host of another node. All nodes that are told the same route alike.
func (t *Table) Mirror(h *hostconn.Attached, l Listing, remote Remote) Mirror {
	e := &entry{
		table: t, host: h, id: l.ID, remote: remote, hasInstance: l.Returns, within: l.Within,
		since: l.Since, rank: l.Rank, focused: l.Focused, handingOver: l.Away,
	}
	e.claims, _ = newClaims(h.Labels, l.Sessions, nil) // its node has checked them
	t.mu.Lock()
	defer t.mu.Unlock()
	t.observeTimeLocked(l.Since, l.Rank)
	if t.closed || t.checkFreeLocked(h.Name) != nil {
		return Mirror{e}
	}
	if err := t.listLocked(e); err != nil {
		e.close(err)
	}
	return Mirror{e}
}

// Update applies a new listing. If the listing says that the host is gone, its connection must say so already.
func (m Mirror) Update(l Listing) {
	e, t := m.entry, m.entry.table
	claimed, _ := newClaims(e.host.Labels, l.Sessions, nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.observeTimeLocked(l.Rank)
	e.focused, e.handingOver = l.Focused, l.Away
	switch {
	case l.Awaited:
		e.unlistAfterLocked(ReloadWait)
	case l.Removed:
		t.unlistLocked(e)
	default:
		e.updateLocked(claimed, l.Rank)
	}
}

// ListChanged passes the host's announcement on.
func (m Mirror) ListChanged(capability string) { m.entry.ListChanged(capability) }

// Lost says that the host's node cannot be reached. The host is waited for if it may come back on another.
func (m Mirror) Lost() {
	e, t := m.entry, m.entry.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.hasInstance || e.handingOver {
		e.unlistAfterLocked(ReloadWait)
	} else {
		t.unlistLocked(e)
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
