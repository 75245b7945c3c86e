package relay

import (
	"context"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
)

// eventTypes returns the event types of hosts and of senders that the agent may read: all, or those under one name.
// A name under which events are sent has no events of a host.
func (x *Exchange) eventTypes(ctx context.Context, only string, hosts []*hostconn.Attached) []*catalog.Entry {
	// A failure is logged. The hosts' types need no database, and are listed all the same.
	sent, _ := x.relay.events.SentTypes(ctx)
	var entries []*catalog.Entry
	senders, seen := map[string]bool{}, map[string]bool{}
	for _, t := range sent {
		sender, event, _ := catalog.SplitEventName(t.Name)
		if t.User != "" && t.User != x.view.User || only != "" && sender != only {
			continue
		}
		senders[sender] = true
		if seen[t.Name] || !x.view.Scope.Events.Allow(t.Name) {
			continue
		}
		seen[t.Name] = true
		entry := t.Entry()
		shared := entry.Raw()
		entries = append(entries, &catalog.Entry{Name: event, SharedName: t.Name, Raw: entry.WithText("name", event).Raw(), Shared: shared})
	}
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(h *hostconn.Attached) bool { return senders[h.Name] })
	return append(x.entries(catalog.Events, hosts), entries...)
}
