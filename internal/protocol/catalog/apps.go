package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// visibility returns who may call a tool according to MCP Apps. By default both the model and apps may.
func visibility(tool wire.Raw) (model, apps bool) {
	list := tool.Get("_meta", "ui", "visibility")
	if !list.IsArray() {
		return true, true
	}
	has := func(who string) bool {
		return slices.ContainsFunc(list.Items(), func(item wire.Raw) bool { return item.Text() == who })
	}
	return has("model"), has("app")
}

// AppURI returns the URI of the MCP App that shows a tool's results, or the empty string.
func AppURI(tool wire.Raw) string {
	meta := tool.Get("_meta")
	return cmp.Or(meta.Get("ui", "resourceUri").Text(), meta.Get("ui/resourceUri").Text(), meta.Get("openai/outputTemplate").Text())
}

// IsAppURI reports whether a URI has the scheme of MCP Apps.
func IsAppURI(uri string) bool { return strings.HasPrefix(uri, uiScheme) }

// HasApp reports whether a list of tools belongs to a host that has an MCP App.
func (l *List) HasApp() bool {
	return slices.ContainsFunc(l.Entries, func(e *Entry) bool { return e.Raw.Get("_meta", "ui").IsObject() || AppURI(e.Raw) != "" })
}
