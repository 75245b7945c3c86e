package catalog

import "github.com/mcpbridge/mcpbridge/internal/protocol/wire"

// These are the bridge's own tools that find and call all others. The bridge serves them, and bridge-client stdio
// lists them while the bridge is down.
var (
	ListToolsTool = wire.Raw(`{"name": "bridge_list_tools", "title": "List the hosts' tools",
		"description": "List the tools on offer right now, with their schemas. Hosts come and go, so your own list may lack some. ` +
		`Call them with bridge_call_tool.",
		"inputSchema": {"type": "object", "properties": {"host": {"type": "string"}}},
		"annotations": {"readOnlyHint": true, "openWorldHint": false}}`)

	SearchTool = wire.Raw(`{"name": "bridge_search_tools", "title": "Search for tools",
		"description": "Find tools by what they do. Returns the best five with their schemas; run one with bridge_call_tool. ` +
		`If none fits, try other words. Hosts come and go, so search before you say that something cannot be done.",
		"inputSchema": {"type": "object", "required": ["query"], "properties": {
			"query": {"type": "string", "description": "The task in a few words, with the host's name if you know it"}}},
		"annotations": {"readOnlyHint": true, "openWorldHint": false}}`)

	CallTool = wire.Raw(`{"name": "bridge_call_tool", "title": "Call a tool",
		"description": "Call a host's tool by its full name, with arguments that fit its inputSchema.",
		"inputSchema": ` + innerCall + `}`)

	// Agents grant permissions by the name of a tool, so a user can allow this one and be asked about the other.
	CallReadOnlyTool = wire.Raw(`{"name": "bridge_call_read_only_tool", "title": "Call a read-only tool",
		"description": "Like bridge_call_tool, but only for tools with readOnlyHint:true. Prefer it for those.",
		"inputSchema": ` + innerCall + `, "annotations": {"readOnlyHint": true}}`)
)

const innerCall = `{"type": "object", "required": ["name"],
	"properties": {"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": true}}}`
