package relay

import (
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/events/patternrun"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var patternTools = []*ownTool{createPatternTool, listPatternsTool, inspectPatternTool, deletePatternTool, dryRunPatternTool}

var createPatternTool = define(ownTool{
	name: "bridge_create_pattern", title: "Create a pattern", group: groupPatterns, annotations: onlyAdds,
	description: `Watch events from now on for something that happens, or provably does not. Give a name and one operator. ` +
		`bridge_dry_run_pattern with no arguments explains them. Example: ` +
		`{"name":"unhealthy","notFollowedBy":{"first":{"event":"ci.deploy.started","as":"d"},` +
		`"then":{"event":"probe.health.ok","where":"event.data.service == d.data.service"},"within":"5m"}}. ` +
		`Then pass the result's wait to bridge_wait_for_event. The outcome inconclusive is neither a match nor all clear.`,
	parameters: patternFields(),
	run:        (*Exchange).createPattern, checksItself: true,
})

// patternFields names every field of a document, since some agents let a model write only those that a
// schema names. What they mean is in [pattern.Guide].
func patternFields() []parameter {
	fields := []parameter{required(stringParameter("name", ""))}
	for _, name := range strings.Fields("description event where by expires session lateness clockError patience") {
		fields = append(fields, stringParameter(name, ""))
	}
	for _, name := range strings.Fields("arguments anyOf allOf sequence count notFollowedBy notNext notPresent absence") {
		fields = append(fields, objectParameter(name))
	}
	return append(fields, parameter{Name: "once", Type: "boolean"})
}

var patternName = []parameter{required(stringParameter("name", ""))}

var listPatternsTool = define(ownTool{
	name: "bridge_list_patterns", title: "List patterns", group: groupPatterns, annotations: onlyReads,
	description: "List your patterns, with their state and matches.",
	run:         (*Exchange).listPatterns,
})

var inspectPatternTool = define(ownTool{
	name: "bridge_inspect_pattern", title: "Inspect a pattern", group: groupPatterns, annotations: onlyReads,
	description: "Show why a pattern has or has not matched: outcomes, what is pending, and gaps.",
	parameters:  patternName,
	run:         (*Exchange).inspectPattern,
})

var deletePatternTool = define(ownTool{
	name: "bridge_delete_pattern", title: "Delete a pattern", group: groupPatterns, annotations: destroys,
	description: "Stop a pattern for good. To change one, delete it and create it again.",
	parameters:  patternName,
	run:         (*Exchange).deletePattern,
})

var dryRunPatternTool = define(ownTool{
	name: "bridge_dry_run_pattern", title: "Try a pattern", group: groupPatterns, annotations: onlyReads,
	description: "Show what a pattern would have found in stored events (only subscribed ones are stored). " +
		"With no pattern, return the grammar and examples.",
	parameters: []parameter{objectParameter("pattern"), stringParameter("since", "A span or an RFC 3339 time. Default 24h")},
	run:        (*Exchange).dryRunPattern,
})

// badPatternError is the error for a document that does not parse. The model gets the grammar with it.
type badPatternError struct{ error }

// explainMistake marks the error for a document if the document does not parse.
func explainMistake(document wire.Raw, err error) error {
	if err == nil {
		return nil
	}
	if _, mistake := pattern.Parse(document); mistake != nil {
		return badPatternError{err}
	}
	return err
}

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
	draft := service.Draft{Owner: x.query, Document: string(document.Raw())}
	summary, err := x.relay.events.CreatePattern(x.ctx, draft)
	if err != nil {
		return nil, explainMistake(document.Raw(), err)
	}
	result, handle := createdPattern{Summary: *summary}, summary.Name
	if x.session != nil && !x.query.Named {
		handle = summary.ID
		result.Note = "This connection names no session, so a later one will not list the pattern. " +
			"It can give " + handle + " as its name."
	}
	if summary.Wakes == "" {
		outcomes := []string{pattern.Matched, pattern.Inconclusive, pattern.BudgetExceeded}
		result.Wait = map[string]any{
			"name": outcomeEvent, "cursor": summary.Cursor,
			"arguments": map[string]any{"name": handle, "outcomes": outcomes},
		}
	}
	result.ForOwner()
	return result, nil
}

func (x *Exchange) listPatterns(wire.Object) (any, error) {
	all, err := x.relay.events.ListPatterns(x.ctx, x.query.Session)
	for i := range all {
		all[i].ForOwner()
	}
	return map[string]any{"patterns": all}, err
}

func (x *Exchange) inspectPattern(arguments wire.Object) (any, error) {
	return x.relay.events.InspectPattern(x.ctx, service.Pattern{Session: x.query.Session, Name: arguments.Get("name").Text()})
}

func (x *Exchange) deletePattern(arguments wire.Object) (any, error) {
	name := arguments.Get("name").Text()
	err := x.relay.events.DeletePattern(x.ctx, service.Pattern{Session: x.query.Session, Name: name})
	return map[string]any{"deleted": name}, err
}

func (x *Exchange) dryRunPattern(arguments wire.Object) (any, error) {
	document := arguments.Get("pattern")
	if !document.Exists() {
		return map[string]any{"grammar": pattern.Guide}, nil
	}
	if err := x.checkPattern(document); err != nil {
		return nil, err
	}
	draft := service.Draft{Owner: x.query, Document: string(document), Since: arguments.Get("since").Text()}
	found, err := x.relay.events.DryRun(x.ctx, draft)
	return found, explainMistake(document, err)
}
