package relay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// addedByAgents are arguments that agents add to the schema of every tool for their own purposes,
// and then pass on. Gemini CLI uses wait_for_previous to order its calls.
var addedByAgents = []string{"wait_for_previous"}

// checkArguments returns the arguments of a call without those that are null or "", which models
// write when they mean nothing. Its error says what the tool takes.
func (tool *ownTool) checkArguments(given wire.Object) (wire.Object, error) {
	given = given.Without(addedByAgents...)
	if tool.checksItself {
		return given, nil
	}
	schema, err := tool.schema()
	if err != nil {
		return nil, err
	}
	arguments := given.Drop(func(m wire.Member) bool { return !m.Value.Exists() || string(m.Value) == `""` })
	// An object may be large, and no schema here looks inside one.
	shallow := slices.Clone(arguments)
	for i, m := range shallow {
		if m.Value.IsObject() {
			shallow[i].Value = wire.Empty
		}
	}
	if err := schema.Check(shallow.Raw()); err != nil {
		problem := strings.TrimPrefix(err.Error(), "at '': ")
		return nil, fmt.Errorf("invalid arguments: %s. %s takes %s", problem, tool.name, tool.describeParameters())
	}
	return arguments, nil
}

func (tool *ownTool) describeParameters() string {
	var all []string
	for _, p := range tool.parameters {
		all = append(all, p.Name+" ("+p.Type+")")
	}
	return cmp.Or(strings.Join(all, ", "), "none")
}
