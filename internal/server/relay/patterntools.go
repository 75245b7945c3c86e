package relay

import (
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/events/patternrun"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	toolCreatePattern  = "bridge_create_pattern"
	toolListPatterns   = "bridge_list_patterns"
	toolInspectPattern = "bridge_inspect_pattern"
	toolDeletePattern  = "bridge_delete_pattern"
	toolDryRunPattern  = "bridge_dry_run_pattern"

	patternName = `{"type":"object","properties":{"name":{"type":"string","description":"The pattern's name."}},"required":["name"]}`
)

var otherPatternTools = []string{toolListPatterns, toolInspectPattern, toolDeletePattern, toolDryRunPattern}

var patternTools = []wire.Raw{
	wire.Raw(`{"name":"` + toolCreatePattern + `","title":"Create a pattern","description":` + string(wire.String(
		`Have the bridge watch hosts' events and tell you when something happens, or provably does not. `+
			`Give a name and exactly one operator: event, anyOf, allOf, sequence, count, notFollowedBy, notNext, notPresent or absence. `+
			`Each operand is a step, {event, arguments?, where?, as?, by?}, or another operator, such as {"sequence":{...}}. `+
			`Event types come from bridge_list_events. Spans are like "30s", "5m" or "2d". Example: `+
			`{"name":"deploy-unhealthy","notFollowedBy":{"first":{"event":"ci.deploy.started","as":"deploy"},`+
			`"then":{"event":"probe.health.ok","where":"event.data.service == deploy.data.service"},"within":"5m"}}. `+
			`Create it before you act, since it begins now. Then call bridge_wait_for_event with the result's wait as arguments. `+
			`The outcome inconclusive means that events may have been missed: never take it for a match, nor for all being well.`)) +
		`,"inputSchema":` + string(pattern.Schema) + `,"annotations":{"destructiveHint":false,"idempotentHint":true,"openWorldHint":false}}`),
	wire.Raw(`{"name":"` + toolListPatterns + `","title":"List patterns",` +
		`"description":"List this session's patterns, with their state and how often each has matched.",` +
		`"inputSchema":{"type":"object","properties":{}},"annotations":{"readOnlyHint":true,"openWorldHint":false}}`),
	wire.Raw(`{"name":"` + toolInspectPattern + `","title":"Inspect a pattern",` +
		`"description":"Show why a pattern has or has not matched: its latest outcomes, what is pending and which source and span ` +
		`hold that back, and how far each source is covered, with its gaps.",` +
		`"inputSchema":` + patternName + `,"annotations":{"readOnlyHint":true,"openWorldHint":false}}`),
	wire.Raw(`{"name":"` + toolDeletePattern + `","title":"Delete a pattern",` +
		`"description":"Stop a pattern for good. A pattern cannot be changed: delete it and create it again.",` +
		`"inputSchema":` + patternName + `,"annotations":{"destructiveHint":true,"openWorldHint":false}}`),
	wire.Raw(`{"name":"` + toolDryRunPattern + `","title":"Try a pattern",` +
		`"description":"Check a pattern, and show what it would have found in the stored events. It creates nothing and wakes nobody. ` +
		`Events are stored only while somebody is subscribed to them.",` +
		`"inputSchema":{"type":"object","properties":{` +
		`"pattern":{"type":"object","description":"What bridge_create_pattern takes as its arguments.","additionalProperties":true},` +
		`"since":{"type":"string","description":"A span before now, such as 2h, or an RFC 3339 time. The default is 24h."}},"required":["pattern"]},` +
		`"annotations":{"readOnlyHint":true,"openWorldHint":false}}`),
}

// created tells a model what to do next.
type created struct {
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
	result, handle := created{Summary: *summary}, summary.Name
	if x.session != nil && !x.query.Named {
		handle = summary.ID
		result.Note = "This connection names no session, so a later one will not list the pattern. It can give " + handle + " as its name."
	}
	if summary.Wakes == "" {
		result.Wait = map[string]any{
			"name": catalog.EventName(eventlog.OwnHost, eventlog.OutcomeName), "cursor": summary.Cursor,
			"arguments": map[string]any{"name": handle, "outcomes": []string{pattern.Matched, pattern.Inconclusive, pattern.BudgetExceeded}},
		}
	}
	result.ForOwner()
	return result, nil
}

func (x *Exchange) usePatterns(tool string, arguments wire.Object) (any, error) {
	patterns, one := x.relay.home, service.Pattern{Session: x.query.Session, Name: arguments.Get("name").Text()}
	switch tool {
	case toolDryRunPattern:
		if err := x.checkPattern(arguments.Get("pattern")); err != nil {
			return nil, err
		}
		return patterns.DryRun(x.ctx, service.Draft{Owner: x.query, Document: string(arguments.Get("pattern")), Since: arguments.Get("since").Text()})
	case toolListPatterns:
		all, err := patterns.ListPatterns(x.ctx, x.query.Session)
		for i := range all {
			all[i].ForOwner()
		}
		return map[string]any{"patterns": all}, err
	case toolDeletePattern:
		return map[string]any{"deleted": one.Name}, patterns.DeletePattern(x.ctx, one)
	}
	return patterns.InspectPattern(x.ctx, one)
}
