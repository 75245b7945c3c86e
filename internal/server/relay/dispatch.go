package relay

import (
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// dispatchTools let an agent that ignores list_changed find and call the tools of a later host.
var dispatchTools = []*ownTool{listToolsTool, callToolTool}

var listToolsTool = define(ownTool{
	name: "bridge_list_tools", title: "List the hosts' tools", group: groupDispatch, annotations: onlyReads,
	description: "List the tools that hosts offer right now, with their schemas. Hosts come and go, so this may show tools " +
		"that your own list lacks. Call them with bridge_call_tool.",
	parameters: []parameter{stringParameter("host", "Only this host's tools.")},
	run:        (*Exchange).listTools,
})

var callToolTool = define(ownTool{
	name: "bridge_call_tool", title: "Call a host's tool", group: groupDispatch,
	description: "Call any tool that bridge_list_tools shows, and return its result.",
	parameters: []parameter{
		required(stringParameter("name", "The tool's name, as listed.")),
		objectParameter("arguments", "Arguments that fit the tool's inputSchema."),
	},
})

func (x *Exchange) listTools(arguments wire.Object) (any, error) {
	hosts := x.relay.table.Listed(arguments.Get("host").Text(), x.query)
	tools := []wire.Raw{}
	for _, tool := range x.entries(catalog.Tools, hosts) {
		tools = append(tools, tool.Shared)
	}
	return map[string]any{"tools": tools}, nil
}

// dispatcherOf returns the target as a tool that calls other tools, or nil if it is none in this view.
func (v *View) dispatcherOf(t *target) *ownTool {
	if v.shared() && v.Dispatch && t.isTool() && t.name == callToolTool.name {
		return callToolTool
	}
	return nil
}

// callThroughDispatcher checks the outer call, and then makes the inner one as if the agent had sent it.
func (x *Exchange) callThroughDispatcher() (*wire.Message, error) {
	outer := x.request.Body.Get("arguments")
	if err := x.admitOwnCall(x.dispatcher, outer); err != nil {
		return nil, err
	}
	if _, err := x.dispatcher.checkArguments(outer.Object()); err != nil {
		return toolError(err), nil
	}
	if !x.target.arguments.IsObject() {
		x.target.arguments = wire.Empty
	}
	inner := x.request.Copy()
	inner.Body = inner.Body.WithText("name", x.target.name).With("arguments", x.target.arguments)
	x.CheckHeaders = nil // The agent's HTTP client has not seen the inner tool's schema.
	return x.callTarget(inner)
}
