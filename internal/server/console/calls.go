package console

import (
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/core/activity"
)

type callRow struct {
	activity.Call
	// Why says why the call's host was chosen.
	Why string `json:"why,omitempty"`
}

// explanations has a sentence for each routing rule, in the order in which the rules apply.
var explanations = []struct {
	rule     activity.Rules
	sentence string
}{
	{activity.ByInstance, "The caller named this instance."},
	{activity.ByEarlierRound, "It began this call in an earlier round."},
	{activity.ByPin, "The conversation is pinned to it."},
	{activity.ByOwner, "It is the user's own host."},
	{activity.ByClaim, "It claims this conversation."},
	{activity.ByWildcard, "It claims this conversation with a wildcard."},
	{activity.ByProject, "Its directory is the nearest around the agent's project."},
	{activity.ByLocation, "It is at the agent's location."},
	{activity.ByRank, "Of several that fit equally, it was the last to attach or to get the focus."},
	{activity.ByDefault, "It is the only host of this name that the conversation can use."},
}

func explain(rules activity.Rules) string {
	var sentences []string
	for _, e := range explanations {
		if rules&e.rule != 0 {
			sentences = append(sentences, e.sentence)
		}
	}
	return strings.Join(sentences, " ")
}

// calls returns the calls that have changed since the last update, without the private text that this console has not asked for.
func (f *feed) calls() []callRow {
	var changed []activity.Call
	changed, f.revision = f.Activity.Calls(f.revision)
	var rows []callRow
	for _, call := range f.visibleCalls(changed) {
		if !f.arguments.On() { // another console may have asked for them
			call.Arguments = ""
		}
		if !f.showErrors {
			call.HostError = ""
		}
		rows = append(rows, callRow{call, explain(call.Rules)})
	}
	return rows
}
