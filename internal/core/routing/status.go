package routing

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
)

// Status is a listed host at one moment.
type Status struct {
	Host     *hostconn.Attached
	Sessions []string // nil if it has never claimed
	Since    time.Time
	Mounted  bool

	// For one agent:
	Serves bool // it gets the agent's calls
	Pinned bool
}

// State is "ready", "reloading" or "unresponsive".
func (s Status) State() string {
	switch {
	case s.Host.Gone():
		return "reloading"
	case s.Host.Frozen():
		return "unresponsive"
	}
	return "ready"
}

// All returns every listed host, by name and newest first.
func (t *Table) All() []Status { return t.statuses("", nil) }

// Usable returns the hosts of one name, or of all, that the agent could call or pin.
func (t *Table) Usable(name string, q Query) []Status { return t.statuses(name, &q) }

func (t *Table) statuses(name string, q *Query) []Status {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var all []Status
	for _, name := range t.namesLocked(name) {
		var chosen *entry
		var pinned bool
		if q != nil {
			chosen, _ = t.chooseLocked(name, *q) // after an error no host serves
			_, pinned = t.pins.get(q.Session, name)
		}
		for _, e := range t.byName[name] {
			if q != nil && (!q.sees(e) || !e.claims.allow(q.Session)) {
				continue
			}
			all = append(all, Status{
				Host: e.host, Sessions: e.claims.list(), Since: e.since, Mounted: e.isMount(),
				Serves: e == chosen, Pinned: pinned && e == chosen,
			})
		}
	}
	return all
}
