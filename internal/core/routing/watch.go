package routing

import (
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

// Watch reports the changes that concern an agent, for one name or for all, until stop is called.
// The table is locked during changed, which must neither block nor use it.
func (t *Table) Watch(name string, q Query, changed func(Change)) (stop func()) {
	w := &watcher{name, q, changed}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watchers[w] = struct{}{}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.watchers, w)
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
		t.notifyLocked(Change{Name: e.host.Name, Capabilities: []string{capability}}, concerns)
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
	t.notifyLocked(Change{Name: e.host.Name, Capabilities: offered, Routing: true}, concerns)
}

func (t *Table) notifyLocked(change Change, concerns func(Query) bool) {
	if change.Routing {
		close(t.changed)
		t.changed = make(chan struct{})
	}
	for w := range t.watchers {
		if (w.name == "" || w.name == change.Name) && concerns(w.query) {
			w.changed(change)
		}
	}
}
