package catalog

import (
	"slices"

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
