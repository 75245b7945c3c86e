package relay

import (
	"fmt"
	"slices"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/toolsearch"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// MaxQuery is the longest query of a search, in bytes.
	MaxQuery = 1024

	searchResults = 5
)

// searchTool is listed with a line on each host added to its description; see [Exchange.searchDefinition].
var searchTool = defineAs(catalog.SearchTool, ownTool{group: groupSearch, run: (*Exchange).searchTools})

// ownIndex has the bridge's own tools, in the order of ownTools.
var ownIndex = sync.OnceValue(func() *toolsearch.Index {
	tools := make([]toolsearch.Tool, len(ownTools))
	for i, tool := range ownTools {
		tools[i] = toolsearch.Tool{Name: tool.name, Definition: tool.definition}
	}
	return toolsearch.NewIndex(routing.OwnName, tools)
})

// searchTools runs bridge_search_tools. It searches what a plain list would show the same caller.
func (x *Exchange) searchTools(arguments wire.Object) (any, error) {
	query := arguments.Get("query").Text()
	if len(query) > MaxQuery {
		return nil, fmt.Errorf("the query is longer than the limit of %d bytes", MaxQuery)
	}
	hosts := x.view.visible(x.relay.table.Listed("", x.query))
	lists := make([]*catalog.List, len(hosts))
	indexes := make([]*toolsearch.Index, len(hosts))
	for i, h := range hosts {
		lists[i] = h.List(x.ctx, catalog.Tools)
		indexes[i] = lists[i].SearchIndex()
	}
	indexes = append(indexes, ownIndex())
	offered := x.offeredOwnTools()

	// definition returns nil for a tool that this caller must not be shown.
	definition := func(hit toolsearch.Hit) wire.Raw {
		if hit.Index == len(hosts) {
			if tool := ownTools[hit.Tool]; !tool.reachesOthers() && slices.Contains(offered, tool) {
				return tool.definition
			}
			return nil
		}
		tool := lists[hit.Index].Entries[hit.Tool]
		// Instances of one name are listed together, and of two tools with one name the first counts.
		for i := hit.Index - 1; i >= 0 && hosts[i].Name == hosts[hit.Index].Name; i-- {
			if lists[i].FindShared(tool.SharedName) != nil {
				return nil
			}
		}
		if !x.view.showsModel(tool) {
			return nil
		}
		return tool.Shared
	}
	found := []wire.Raw{}
	for _, hit := range toolsearch.Search(query, indexes, searchResults, func(hit toolsearch.Hit) bool { return definition(hit) != nil }) {
		found = append(found, definition(hit))
	}
	return map[string]any{"tools": found}, nil
}
