package catalog

import "github.com/mcpbridge/mcpbridge/internal/protocol/wire"

// SharedInstructions are those of the shared endpoint.
const SharedInstructions = "Tools here come from hosts, such as apps and browser tabs, that attach and leave at any time. " +
	"Each is named <host>_<tool>."

// SharedCapabilities returns what the shared endpoint announces to an agent of either family of revisions.
// That is all that a host might bring, since agents often connect first.
func SharedCapabilities(stateless bool) wire.Raw {
	capabilities := wire.Raw(`{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
		`"resources":{"listChanged":true,"subscribe":true},"logging":{},"completions":{}}`).Object()
	if !stateless {
		return capabilities.With("tasks", wire.Raw(`{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}`)).Raw()
	}
	extensions := wire.Object{}.With("io.modelcontextprotocol/tasks", wire.Empty).With(wire.ExtensionEvents, wire.Raw(`{"listChanged":true}`))
	return capabilities.With("extensions", extensions.Raw()).Raw()
}
