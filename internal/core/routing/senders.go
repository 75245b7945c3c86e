package routing

import (
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

// HasHost reports whether a host of a name is listed for a user. With no user, anyone's host counts.
func (t *Table) HasHost(name, user string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.ContainsFunc(t.byName[name], func(e *entry) bool { return user == "" || e.openTo(user) })
}

// SentTypesChanged tells this node's watchers that the event types which senders post under a name have changed: those of
// one user, or with no user the shared ones.
func (t *Table) SentTypesChanged(name, user string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	concerns := func(q Query) bool { return user == "" || ident.UserOf(q.Session) == user }
	t.notifyLocked(Change{Name: name, Capabilities: []string{catalog.Events.Capability}}, concerns)
}
