package relay

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// PageSize is the size of a page of a list, in bytes. It is large because many agents read only the first page.
	PageSize     = 8 << 20
	cursorPrefix = "mcpbridge-"
)

// list serves the methods that list tools, prompts, resources, templates and event types.
func (x *Exchange) list(kind catalog.Kind) (*wire.Message, error) {
	hosts, err := x.listedHosts()
	if err != nil {
		return nil, err
	}
	cursor := x.request.Body.Get("cursor")
	if !strings.HasPrefix(cursor.Text(), cursorPrefix) && x.canListLive(kind, hosts) {
		return x.listLive(kind)
	}
	start, err := parseCursor(cursor)
	if err != nil {
		return nil, err
	}
	var entries []wire.Raw
	if x.view.shared() {
		entries = x.ownEntries(kind)
	}
	var listed []*catalog.Entry
	if kind == catalog.Events {
		listed = x.eventTypes(x.ctx, x.view.Host, hosts)
	} else {
		listed = x.entries(kind, hosts)
	}
	for _, e := range listed {
		if kind == catalog.Tools && !x.view.keepsListed(e.SharedName) {
			continue
		}
		if x.view.shared() {
			entries = append(entries, x.entryForAgent(kind, e.Shared))
		} else {
			entries = append(entries, x.entryForAgent(kind, e.Raw))
		}
	}
	return page(kind, entries, min(start, len(entries))), nil
}

// canListLive reports whether the request can be passed to a host. That takes a view of one host,
// all of which is in scope, and which would answer now.
func (x *Exchange) canListLive(kind catalog.Kind, hosts []*hostconn.Attached) bool {
	if x.view.shared() || kind == catalog.Events || len(hosts) != 1 || x.view.checkHost(x.view.Host) != nil {
		return false
	}
	return x.relay.table.Peek(x.view.Host, x.query) == x.host && !x.host.Frozen()
}

// ownEntries returns what the bridge itself adds to a list of the shared endpoint.
func (x *Exchange) ownEntries(kind catalog.Kind) []wire.Raw {
	switch {
	case kind == catalog.Tools:
		return x.listedOwnTools()
	case kind == catalog.Events && x.view.Scope.Events.Allow(outcomeEvent):
		return []wire.Raw{x.entryForAgent(kind, eventlog.OutcomeType)}
	}
	return nil
}

// parseCursor returns the index at which a page begins.
func parseCursor(cursor wire.Raw) (int, error) {
	if !cursor.Exists() || string(cursor) == `""` {
		return 0, nil
	}
	offset, ours := strings.CutPrefix(cursor.Text(), cursorPrefix)
	start, err := strconv.Atoi(offset)
	if err != nil || !ours || start < 0 {
		return 0, badParams("the cursor is not one of this list; start again without one")
	}
	return start, nil
}

// page returns the entries from start that fit into one page, and at least one.
func page(kind catalog.Kind, entries []wire.Raw, start int) *wire.Message {
	end, size := start, 0
	for end < len(entries) && (end == start || size+len(entries[end]) <= PageSize) {
		size += len(entries[end])
		end++
	}
	result := wire.Object{{Key: kind.Field, Value: wire.Array(entries[start:end])}}
	if end < len(entries) {
		result = result.WithText("nextCursor", cursorPrefix+strconv.Itoa(end))
	}
	return wire.Result(result)
}

// entries merges the cached lists of hosts. Of two entries with one name, the first counts.
func (x *Exchange) entries(kind catalog.Kind, hosts []*hostconn.Attached) []*catalog.Entry {
	var entries []*catalog.Entry
	seen := map[string]bool{}
	for _, h := range hosts {
		for _, e := range h.List(x.ctx, kind).Entries {
			name := e.Name
			if x.view.shared() {
				name = e.SharedName
			}
			if !seen[name] && (kind != catalog.Tools || x.view.allows(name)) && x.view.inScope(kind, h.Name, e.SharedName) {
				seen[name] = true
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// listLive asks the host itself, whose pages, cursors and cache hints then reach the agent.
func (x *Exchange) listLive(kind catalog.Kind) (*wire.Message, error) {
	response, err := x.forward(x.request)
	if err != nil {
		return nil, err
	}
	response.Body = response.Body.Edit(func(list wire.Raw) wire.Raw {
		entries := slices.DeleteFunc(list.Items(), func(entry wire.Raw) bool {
			return catalog.Check(kind, entry) != nil || kind == catalog.Tools && !x.view.allows(entry.Get("name").Text())
		})
		for i, entry := range entries {
			entries[i] = x.entryForAgent(kind, entry)
		}
		return wire.Array(entries)
	}, kind.Field)
	return response, nil
}

// entryForAgent gives an event type the bridge's own delivery modes. From a tool it removes an output
// schema that is not of an object, for which a stateful agent would refuse the whole list.
func (x *Exchange) entryForAgent(kind catalog.Kind, entry wire.Raw) wire.Raw {
	if kind == catalog.Events {
		return entry.Object().With("delivery", x.view.delivery()).Raw()
	}
	if kind != catalog.Tools || x.stateless || !x.view.shared() && !x.crossesRevisions() {
		return entry
	}
	if schema := entry.Get("outputSchema"); schema.Exists() && schema.Get("type").Text() != "object" {
		return entry.Object().Without("outputSchema").Raw()
	}
	return entry
}
