package publish

import (
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Shape is how the user wants agents to see a tool.
type Shape struct {
	// Name, if set, replaces the tool's name.
	Name string `json:"name,omitempty"`
	// Description, if not nil, replaces the tool's description. An empty one removes it.
	Description *string `json:"description,omitempty"`
}

// Shapes holds the user's changes to a server's tools, by the names that the server gives them.
type Shapes map[string]Shape

// serverName returns the server's name for the tool that agents know under this one. It reports false for
// the old name of a renamed tool, so that a scope or a filter for the new name cannot be got around.
func (s Shapes) serverName(shown string) (name string, ok bool) {
	for original, shape := range s {
		if shape.Name != "" && shape.Name == shown {
			return original, true
		}
	}
	return shown, s[shown].Name == ""
}

// apply returns a tool's definition as agents see it. It reports false if another tool was given this one's name.
func (s Shapes) apply(tool wire.Raw) (shaped wire.Raw, ok bool) {
	name := tool.Get("name").Text()
	shape, changed := s[name]
	if owner, _ := s.serverName(name); shape.Name == "" && owner != name {
		return nil, false
	}
	if !changed {
		return tool, true
	}
	definition := tool.Object()
	if shape.Name != "" {
		definition = definition.With("name", wire.String(shape.Name))
	}
	switch {
	case shape.Description == nil:
	case *shape.Description == "":
		definition = definition.Without("description")
	default:
		definition = definition.With("description", wire.String(*shape.Description))
	}
	return definition.Raw(), true
}
