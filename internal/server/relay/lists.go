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
	// PageSize is large because many agents read only the first page.
	PageSize     = 8 << 20
	cursorPrefix = "mcpbridge-"
)

func (x *Exchange) list(kind catalog.Kind) (*wire.Message, error) {
	hosts, err := x.listed()
	if err != nil {
		return nil, err
	}
	given := x.request.Body.Get("cursor")
	cursor := given.Text()
	offset, ours := strings.CutPrefix(cursor, cursorPrefix)
	if !x.view.shared() && !ours && kind != catalog.Events && len(hosts) == 1 && x.view.checkHost(x.view.Host) == nil &&
		x.relay.table.Peek(x.view.Host, x.query) == x.host && !x.host.Frozen() {
		return x.listLive(kind)
	}
	var entries []wire.Raw
	if kind == catalog.Tools && x.view.shared() {
		entries = x.ownTools()
	} else if kind == catalog.Events && x.view.shared() && x.view.Scope.Events.Allow(outcomeEvent) {
		entries = append(entries, x.forAgent(kind, eventlog.OutcomeType))
	}
	for _, e := range x.entries(kind, hosts) {
		if x.view.shared() {
			entries = append(entries, x.forAgent(kind, e.Shared))
		} else {
			entries = append(entries, x.forAgent(kind, e.Raw))
		}
	}
	start := 0
	if cursor != "" || given.Exists() && !given.IsString() {
		if start, err = strconv.Atoi(offset); err != nil || !ours || start < 0 {
			return nil, badParams("the cursor is not one of this list; start again without one")
		}
	}
	return page(kind, entries, min(start, len(entries))), nil
}

func page(kind catalog.Kind, entries []wire.Raw, start int) *wire.Message {
	end := start
	for size := 0; end < len(entries) && (end == start || size+len(entries[end]) <= PageSize); end++ {
		size += len(entries[end])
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
	response, err := x.rounds("", x.request)
	if err != nil {
		return nil, err
	}
	response.Body = response.Body.Edit(func(list wire.Raw) wire.Raw {
		entries := slices.DeleteFunc(list.Items(), func(entry wire.Raw) bool {
			return catalog.Check(kind, entry) != nil || kind == catalog.Tools && !x.view.allows(entry.Get("name").Text())
		})
		for i, entry := range entries {
			entries[i] = x.forAgent(kind, entry)
		}
		return wire.Array(entries)
	}, kind.Field)
	return response, nil
}

// forAgent gives an event type the bridge's own modes. From a tool it removes an output schema that
// is not of an object, for which a stateful agent would refuse the whole list.
func (x *Exchange) forAgent(kind catalog.Kind, entry wire.Raw) wire.Raw {
	if kind == catalog.Events {
		return entry.Object().With("delivery", x.view.delivery()).Raw()
	}
	if kind != catalog.Tools || x.stateless || !x.view.shared() && !x.crosses() {
		return entry
	}
	if schema := entry.Get("outputSchema"); schema.Exists() && schema.Get("type").Text() != "object" {
		return entry.Object().Without("outputSchema").Raw()
	}
	return entry
}
