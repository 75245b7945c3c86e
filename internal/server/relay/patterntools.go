package relay

import (
	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/events/patternrun"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var patternTools = []*ownTool{createPatternTool, listPatternsTool, inspectPatternTool, deletePatternTool, dryRunPatternTool}

var createPatternTool = withSchema(pattern.Schema, define(ownTool{
	name: "bridge_create_pattern", title: "Create a pattern", group: groupPatterns, annotations: onlyAdds,
	description: `Have the bridge watch hosts' events and tell you when something happens, or provably does not. ` +
		`Give a name and exactly one operator: event, anyOf, allOf, sequence, count, notFollowedBy, notNext, notPresent or absence. ` +
		`Each operand is a step, {event, arguments?, where?, as?, by?}, or another operator, such as {"sequence":{...}}. ` +
		`Event types come from bridge_list_events. Spans are like "30s", "5m" or "2d". Example: ` +
		`{"name":"deploy-unhealthy","notFollowedBy":{"first":{"event":"ci.deploy.started","as":"deploy"},` +
		`"then":{"event":"probe.health.ok","where":"event.data.service == deploy.data.service"},"within":"5m"}}. ` +
		`Create it before you act, since it begins now. Then call bridge_wait_for_event with the result's wait as arguments. ` +
		`The outcome inconclusive means that events may have been missed: never take it for a match, nor for all being well.`,
	run: (*Exchange).createPattern, checksItself: true,
}))

func withSchema(schema wire.Raw, tool *ownTool) *ownTool {
	tool.definition = tool.definition.Object().With("inputSchema", schema).Raw()
	return tool
}

var patternName = []parameter{required(stringParameter("name", "The pattern's name."))}

var listPatternsTool = define(ownTool{
	name: "bridge_list_patterns", title: "List patterns", group: groupPatterns, annotations: onlyReads,
	description: "List this session's patterns, with their state and how often each has matched.",
	run:         (*Exchange).listPatterns,
})

var inspectPatternTool = define(ownTool{
	name: "bridge_inspect_pattern", title: "Inspect a pattern", group: groupPatterns, annotations: onlyReads,
	description: "Show why a pattern has or has not matched: its latest outcomes, what is pending and which source and span " +
		"hold that back, and how far each source is covered, with its gaps.",
	parameters: patternName,
	run:        (*Exchange).inspectPattern,
})

var deletePatternTool = define(ownTool{
	name: "bridge_delete_pattern", title: "Delete a pattern", group: groupPatterns, annotations: destroys,
	description: "Stop a pattern for good. A pattern cannot be changed: delete it and create it again.",
	parameters:  patternName,
	run:         (*Exchange).deletePattern,
})

var dryRunPatternTool = define(ownTool{
	name: "bridge_dry_run_pattern", title: "Try a pattern", group: groupPatterns, annotations: onlyReads,
	description: "Check a pattern, and show what it would have found in the stored events. It creates nothing and wakes nobody. " +
		"Events are stored only while somebody is subscribed to them.",
	parameters: []parameter{
		required(objectParameter("pattern", "What bridge_create_pattern takes as its arguments.")),
		stringParameter("since", "A span before now, such as 2h, or an RFC 3339 time. The default is 24h."),
	},
	run: (*Exchange).dryRunPattern,
})

// createdPattern is the output of bridge_create_pattern. It tells a model what to do next.
type createdPattern struct {
	patternrun.Summary
	Wait map[string]any `json:"wait,omitempty"`
	Note string         `json:"note,omitempty"`
}

func (x *Exchange) createPattern(document wire.Object) (any, error) {
	if err := x.checkPattern(document.Raw()); err != nil {
		return nil, err
	}
	summary, err := x.relay.home.CreatePattern(x.ctx, service.Draft{Owner: x.query, Document: string(document.Raw())})
	if err != nil {
		return nil, err
	}
	result, handle := createdPattern{Summary: *summary}, summary.Name
	if x.session != nil && !x.query.Named {
		handle = summary.ID
		result.Note = "This connection names no session, so a later one will not list the pattern. " +
			"It can give " + handle + " as its name."
	}
	if summary.Wakes == "" {
		result.Wait = map[string]any{
			"name": outcomeEvent, "cursor": summary.Cursor,
			"arguments": map[string]any{"name": handle, "outcomes": []string{pattern.Matched, pattern.Inconclusive, pattern.BudgetExceeded}},
		}
	}
	result.ForOwner()
	return result, nil
}

func (x *Exchange) listPatterns(wire.Object) (any, error) {
	all, err := x.relay.home.ListPatterns(x.ctx, x.query.Session)
	for i := range all {
		all[i].ForOwner()
	}
	return map[string]any{"patterns": all}, err
}

func (x *Exchange) inspectPattern(arguments wire.Object) (any, error) {
	return x.relay.home.InspectPattern(x.ctx, service.Pattern{Session: x.query.Session, Name: arguments.Get("name").Text()})
}

func (x *Exchange) deletePattern(arguments wire.Object) (any, error) {
	name := arguments.Get("name").Text()
	err := x.relay.home.DeletePattern(x.ctx, service.Pattern{Session: x.query.Session, Name: name})
	return map[string]any{"deleted": name}, err
}

func (x *Exchange) dryRunPattern(arguments wire.Object) (any, error) {
	document := arguments.Get("pattern")
	if err := x.checkPattern(document); err != nil {
		return nil, err
	}
	return x.relay.home.DryRun(x.ctx, service.Draft{Owner: x.query, Document: string(document), Since: arguments.Get("since").Text()})
}
