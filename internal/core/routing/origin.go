package routing

import (
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

// Origin is the host that an upstream subscription reads from.
type Origin struct {
	Host *hostconn.Attached
	// Instance is empty for a shared host that gave none. All such hosts count as one.
	Instance string
	// Session is empty if the host serves every session at its location. If it serves every session of one user,
	// it is that user's key with no ID.
	Session string

	entry *entry
}

func originOf(e *entry, session string) *Origin {
	o := &Origin{Host: e.host, Session: session, entry: e}
	if e.hasInstance {
		o.Instance = e.host.Instance
	}
	if e.host.User != "" { // A cursor of a user's host must not be given to a shared host that takes its place.
		o.Instance = ident.SessionKey(e.host.User, o.Instance)
	}
	return o
}

// OriginFor returns the host whose events an agent gets: the one that gets its calls. That host may
// be reloading.
func (t *Table) OriginFor(name string, q Query) (*Origin, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	e, err := t.chooseLocked(name, q)
	if err != nil {
		return nil, err
	}
	if _, pinned := t.pins.get(q.Session, name); pinned && q.Instance == "" || e.claims != nil {
		return originOf(e, q.Session), nil
	}
	return originOf(e, ident.SessionKey(e.host.User, "")), nil
}

// Origin returns the host that now has the place of one that [Table.OriginFor] gave, or nil.
// The query has that host's location and the origin's session. If it has an instance, no other one is returned.
func (t *Table) Origin(name string, q Query) *Origin {
	t.mu.RLock()
	defer t.mu.RUnlock()
	session := q.Session
	pin, pinned := t.pinnedLocked(session, name)
	user := ident.UserOf(session)
	var best *entry
	for _, e := range t.byName[name] {
		fit := e.claims.fit(session)
		serves := fit > fitUnclaimed || fit == fitUnclaimed && session == ident.SessionKey(e.host.User, "")
		if q.Instance != "" {
			serves = serves && e.host.Instance == q.Instance
		} else if pinned {
			serves = e.host.Identity() == pin && fit != fitNone
		}
		if session != "" && ident.IDOf(session) == "" { // Only the user's own host serves all of a user's sessions.
			serves = serves && e.host.User != ""
		}
		if serves && e.openTo(user) && e.host.Location == q.Location && (best == nil || e.score(session) > best.score(session)) {
			best = e
		}
	}
	if best == nil {
		return nil
	}
	return originOf(best, session)
}

// Entitled reports whether the host's claims still let its events go to the origin's session, or to
// every session. It can still be asked after the host has left.
func (o *Origin) Entitled() bool {
	t := o.entry.table
	t.mu.RLock()
	defer t.mu.RUnlock()
	return o.entry.claims.allow(o.Session)
}
