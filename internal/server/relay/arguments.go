package relay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/protocol/schema"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// ownSchemas has the input schema of each of the bridge's tools, compiled when it is first called.
var ownSchemas sync.Map

// checkArguments returns the arguments of one of the bridge's own tools, less those that are null
// or "", which models write for nothing. Its error says what the tool takes.
func checkArguments(tool wire.Raw, given wire.Object) (wire.Object, error) {
	name, input := tool.Get("name").Text(), tool.Get("inputSchema").Object()
	compiled, ok := ownSchemas.Load(name)
	if !ok {
		s, err := schema.Compile(input.With("additionalProperties", wire.False).Raw())
		if err != nil {
			return nil, err
		}
		compiled, _ = ownSchemas.LoadOrStore(name, s)
	}
	arguments := given.Drop(func(m wire.Member) bool { return !m.Value.Exists() || string(m.Value) == `""` })
	top := slices.Clone(arguments)
	for i, m := range top {
		if m.Value.IsObject() { // it may be large, and no schema here looks inside one
			top[i].Value = wire.Empty
		}
	}
	if err := compiled.(*schema.Schema).Check(top.Raw()); err != nil {
		var takes []string
		for _, property := range input.Get("properties").Object() {
			takes = append(takes, property.Key+" ("+property.Value.Get("type").Text()+")")
		}
		return nil, fmt.Errorf("invalid arguments: %s. %s takes %s", strings.TrimPrefix(err.Error(), "at '': "), name, cmp.Or(strings.Join(takes, ", "), "none"))
	}
	return arguments, nil
}
