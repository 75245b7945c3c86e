package catalog

import (
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/protocol/toolsearch"
)

// lazyIndex is built by the first search, so an endpoint that nobody searches pays nothing for it.
type lazyIndex struct {
	once  sync.Once
	index *toolsearch.Index
}

// SearchIndex returns the index of a host's list of tools, in which they have the order of l.Entries.
func (l *List) SearchIndex() *toolsearch.Index {
	l.search.once.Do(func() {
		var host string
		tools := make([]toolsearch.Tool, len(l.Entries))
		for i, e := range l.Entries {
			host, _, _ = SplitName(e.SharedName)
			tools[i] = toolsearch.Tool{Name: e.SharedName, Definition: e.Raw}
		}
		l.search.index = toolsearch.NewIndex(host, tools)
	})
	return l.search.index
}
