package relay

import (
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// dispatchTools let an agent that ignores list_changed find and call the tools of a later host.
var dispatchTools = []*ownTool{listToolsTool, callToolTool, callReadOnlyTool}

var (
	listToolsTool    = defineAs(catalog.ListToolsTool, ownTool{group: groupDispatch, run: (*Exchange).listTools})
	callToolTool     = defineAs(catalog.CallTool, ownTool{group: groupDispatch})
	callReadOnlyTool = defineAs(catalog.CallReadOnlyTool, ownTool{group: groupDispatch})
)

func (x *Exchange) listTools(arguments wire.Object) (any, error) {
	host := arguments.Get("host").Text()
	tools := []wire.Raw{}
	if x.view.Own == OwnAuto && (host == "" || host == routing.OwnName) {
		// These may have become useful since the agent read its list.
		for _, tool := range x.offeredOwnTools() {
			if !tool.reachesOthers() && tool != listHostsTool {
				tools = append(tools, tool.definition)
			}
		}
	}
	for _, tool := range x.entries(catalog.Tools, x.relay.table.Listed(host, x.query)) {
		if tool.ForModel {
			tools = append(tools, tool.Shared)
		}
	}
	return map[string]any{"tools": tools}, nil
}

// dispatcherOf returns the target as a tool that calls other tools, or nil if it is none in this view.
func (v *View) dispatcherOf(t *target) *ownTool {
	if !v.shared() || !t.isOwnTool() {
		return nil
	}
	if tool := findOwnTool(t.name); tool != nil && tool.run == nil && v.checkOwnTool(tool) == nil {
		return tool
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

// checkDispatched refuses a host's tool that the request's dispatcher may not call. The entry is that of
// the instance which will get the call, since two instances may mark one name differently.
func (x *Exchange) checkDispatched(tool *catalog.Entry) error {
	switch {
	case x.dispatcher == nil:
		return nil
	case !tool.ForModel:
		return x.target.unknown("its host offers it only to its own MCP App")
	case x.wantsReadOnly() && !tool.Raw.Get("annotations", "readOnlyHint").IsTrue():
		return notReadOnly(tool.SharedName)
	}
	return nil
}

func (x *Exchange) wantsReadOnly() bool {
	return x.dispatcher != nil && x.dispatcher.annotations.ReadOnly
}

func notReadOnly(name string) error {
	const format = "the tool %s is not marked read-only; call it with bridge_call_tool"
	return wire.Errorf(wire.CodeInvalidParams, wire.ReasonNotReadOnly, format, wire.Quote(name))
}
