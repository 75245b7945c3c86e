package routing

import (
	"maps"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
)

// Change says that what an agent is shown under one name may differ from before.
type Change struct {
	Name         string
	Capabilities []string // whose lists are affected
	Routing      bool     // another host may now get the calls
}

type watcher struct {
	name    string
	query   Query
	changed func(Change)
}

// watchers are kept by their session, so that a change in a host which claims a few sessions need not look
// at the watchers of all others.
type watchers map[audience]map[*watcher]struct{}

// audience is one named session, or with its zero value all the agents that name none.
type audience struct {
	named   bool
	session string
}

func audienceOf(q Query) audience {
	if !q.Named {
		return audience{}
	}
	return audience{true, q.Session}
}

// audiencesOf returns whom a host with any of these claims may concern, or nil if that is everyone.
func audiencesOf(all ...*claims) map[audience]bool {
	audiences := map[audience]bool{{}: true}
	for _, c := range all {
		if c == nil || len(c.patterns) > 0 {
			return nil
		}
		for session := range c.sessions {
			audiences[audience{true, c.key(session)}] = true
		}
	}
	return audiences
}

// Watch reports the changes that concern an agent, for one name or for all, until stop is called.
// The table is locked during changed, which must neither block nor use it.
func (t *Table) Watch(name string, q Query, changed func(Change)) (stop func()) {
	w, a := &watcher{name, q, changed}, audienceOf(q)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watchers[a] == nil {
		t.watchers[a] = map[*watcher]struct{}{}
	}
	t.watchers[a][w] = struct{}{}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.watchers[a], w)
		if len(t.watchers[a]) == 0 {
			delete(t.watchers, a)
		}
	}
}

// ListChanged passes a host's own announcement on.
func (e *entry) ListChanged(capability string) {
	t := e.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.listed {
		e.exportLocked(capability)
		concerns := func(q Query) bool { return q.sees(e) && q.lists(e.claims) }
		t.notifyAmongLocked(audiencesOf(e.claims), Change{Name: e.host.Name, Capabilities: []string{capability}}, concerns)
	}
}

// announceLocked reports that a host has come, gone, or changed its claims from before.
func (t *Table) announceLocked(e *entry, before *claims) {
	e.exportLocked("")
	// The change may also hide or reveal what other hosts of this name offer.
	offered := slices.DeleteFunc(slices.Clone(catalog.AllCapabilities), func(capability string) bool {
		offers := func(e *entry) bool { return e.host.Offers(capability) }
		return capability != catalog.Tools.Capability && !offers(e) && !slices.ContainsFunc(t.byName[e.host.Name], offers)
	})
	concerns := func(q Query) bool { return q.sees(e) && (q.lists(e.claims) || q.lists(before)) }
	t.notifyAmongLocked(audiencesOf(e.claims, before), Change{Name: e.host.Name, Capabilities: offered, Routing: true}, concerns)
}

func (t *Table) notifyLocked(change Change, concerns func(Query) bool) {
	t.notifyAmongLocked(nil, change, concerns)
}

// notifyAmongLocked tells the watchers that a change concerns. Unless audiences is nil, it looks only at theirs.
func (t *Table) notifyAmongLocked(audiences map[audience]bool, change Change, concerns func(Query) bool) {
	if change.Routing {
		close(t.changed)
		t.changed = make(chan struct{})
	}
	among := maps.Keys(audiences)
	if audiences == nil {
		among = maps.Keys(t.watchers)
	}
	for a := range among {
		for w := range t.watchers[a] {
			if (w.name == "" || w.name == change.Name) && concerns(w.query) {
				w.changed(change)
			}
		}
	}
}
