package relay

import (
	"errors"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	toolListHosts = "bridge_list_hosts"
	toolUseHost   = "bridge_use_host"
	toolListTools = "bridge_list_tools"
	toolCallTool  = "bridge_call_tool"
)

var hostTools = []wire.Raw{
	wire.Raw(`{"name":"` + toolListHosts + `","title":"List hosts",` +
		`"description":"List the hosts (apps, terminals, browser tabs) that this session can use, with their tools and instructions. ` +
		`Several instances may share a name; the one with serves:true gets this session's calls.",` +
		`"inputSchema":{"type":"object","properties":{}},"annotations":{"readOnlyHint":true,"openWorldHint":false}}`),
	wire.Raw(`{"name":"` + toolUseHost + `","title":"Choose a host",` +
		`"description":"Send this session's calls for a host name to one instance, such as one of several tabs. If that instance ` +
		`leaves, calls fail rather than go to another. Leave out instance to undo the choice.",` +
		`"inputSchema":{"type":"object","properties":{"name":{"type":"string","description":"The host's name."},` +
		`"instance":{"type":"string","description":"An instance from bridge_list_hosts."}},"required":["name"]},` +
		`"annotations":{"destructiveHint":false,"idempotentHint":true,"openWorldHint":false}}`),
}

var dispatchTools = []wire.Raw{
	wire.Raw(`{"name":"` + toolListTools + `","title":"List the hosts' tools",` +
		`"description":"List the tools that hosts offer right now, with their schemas. Hosts come and go, so this may show tools ` +
		`that your own list lacks. Call them with bridge_call_tool.",` +
		`"inputSchema":{"type":"object","properties":{"host":{"type":"string","description":"Only this host's tools."}}},` +
		`"annotations":{"readOnlyHint":true,"openWorldHint":false}}`),
	wire.Raw(`{"name":"` + toolCallTool + `","title":"Call a host's tool",` +
		`"description":"Call any tool that bridge_list_tools shows, and return its result.",` +
		`"inputSchema":{"type":"object","properties":{"name":{"type":"string","description":"The tool's name, as listed."},` +
		`"arguments":{"type":"object","description":"Arguments that fit the tool's inputSchema.","additionalProperties":true}},` +
		`"required":["name"]}}`),
}

// ownTools are those that the agent gets. The ones that find hosts and tools pass any filter, since
// they show only what it lets through.
func (x *Exchange) ownTools() []wire.Raw {
	filtered := slices.DeleteFunc(slices.Concat(eventTools, patternTools), func(tool wire.Raw) bool {
		if len(x.view.Tools) == 0 && x.view.Scope.Events == nil {
			return false
		}
		name := tool.Get("name").Text()
		return !x.view.allows(name) || !x.view.ownInScope(name)
	})
	if x.view.Dispatch {
		return slices.Concat(hostTools, filtered, dispatchTools)
	}
	return slices.Concat(hostTools, filtered)
}

// callOwn reports a mistake in the arguments as a tool error, which the model gets to see.
func (x *Exchange) callOwn(m *wire.Message) (*wire.Message, error) {
	s, arguments := subjectOf(m), m.Body.Get("arguments").Object()
	tools := x.ownTools()
	i := slices.IndexFunc(tools, func(tool wire.Raw) bool { return tool.Get("name").Text() == s.name })
	switch {
	case i < 0 && (s.name == toolListTools || s.name == toolCallTool):
		return nil, s.unknown("it is offered only with ?dispatch=1")
	case i < 0 && !x.view.allows(s.name):
		return nil, s.unknown("it is not in this endpoint's filter")
	case i < 0 && !x.view.ownInScope(s.name):
		return nil, access.Forbidden("tool", s.name)
	case i < 0:
		return nil, s.unknown("the bridge has no such tool of its own")
	case arguments == nil && m.Body.Get("arguments").Exists():
		return nil, badParams("the arguments of a tool must be an object")
	}
	if err := x.authorize(routing.OwnName, m.Method, strings.TrimPrefix(s.name, routing.OwnName+"_"), m.Body.Get("arguments")); err != nil {
		return nil, err
	}
	var output any
	var err error
	if s.name != toolCreatePattern { // its own check names the path of a mistake
		arguments, err = checkArguments(tools[i], arguments)
	}
	switch name := arguments.Get("name").Text(); {
	case err != nil:
	case s.name == toolCreatePattern:
		output, err = x.createPattern(arguments)
	case slices.Contains(otherPatternTools, s.name):
		output, err = x.usePatterns(s.name, arguments)
	case s.name == toolListHosts:
		output = x.listHosts("")
	case s.name == toolUseHost:
		if err = access.Forbidden("host", name); x.view.Scope.Sees(name) {
			err = x.relay.table.Pin(x.ctx, name, arguments.Get("instance").Text(), x.query)
		}
		output = x.listHosts(name)
	case s.name == toolListTools:
		output = x.listTools(arguments.Get("host").Text())
	case s.name == toolListEvents:
		output = x.listEvents(arguments.Get("host").Text())
	case s.name == toolWait:
		output, err = x.waitForEvent(arguments)
	case name == toolCallTool:
		err = errors.New(toolCallTool + " cannot call itself")
	default:
		m = m.Copy()
		m.Body = m.Body.WithText("name", name).With("arguments", arguments.Get("arguments").Object().Raw())
		x.CheckHeaders = nil // the agent has not seen that tool's schema
		return x.callTool(m)
	}
	if err != nil {
		return wire.Result(textResult(err.Error()).With("isError", wire.True)), nil
	}
	structured := wire.Marshal(output)
	return wire.Result(textResult(string(structured)).With("structuredContent", structured)), nil
}

func textResult(text string) wire.Object {
	return wire.Object{{Key: "content", Value: wire.Array([]wire.Raw{textBlock(text)})}}
}

// usableHost leaves out the sessions that a host claims: they are other agents' business.
type usableHost struct {
	Name         string   `json:"name"`
	Instance     string   `json:"instance"`
	Title        string   `json:"title,omitempty"`
	Location     string   `json:"location,omitempty"`
	State        string   `json:"state"`
	Serves       bool     `json:"serves"`
	Pinned       bool     `json:"pinned"`
	Tools        []string `json:"tools"`
	Instructions string   `json:"instructions,omitempty"`
}

func (x *Exchange) listHosts(name string) any {
	hosts := []usableHost{}
	for _, status := range x.relay.table.Usable(name, x.query) {
		h, tools := status.Host, []string{}
		for _, tool := range h.List(x.ctx, catalog.Tools).Entries {
			if x.view.allows(tool.SharedName) && x.view.Scope.Tools.Allow(tool.SharedName) {
				tools = append(tools, tool.SharedName)
			}
		}
		if len(tools) > 0 || len(x.view.Tools) == 0 && x.view.Scope.Sees(h.Name) {
			hosts = append(hosts, usableHost{
				h.Name, h.Instance, h.Title, h.Location, status.State(), status.Serves, status.Pinned, tools,
				h.Server.Answer.Body.Get("instructions").Text(),
			})
		}
	}
	return map[string]any{"hosts": hosts}
}

func (x *Exchange) listTools(name string) any {
	tools := []wire.Raw{}
	for _, tool := range x.entries(catalog.Tools, x.relay.table.Listed(name, x.query)) {
		tools = append(tools, tool.Shared)
	}
	return map[string]any{"tools": tools}
}
