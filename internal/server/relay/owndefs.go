package relay

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/protocol/schema"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// ownTool is one of the bridge's own tools. Every model pays for its definition on every request,
// so the texts are short, and a test holds them to a budget.
type ownTool struct {
	name, title, description string
	parameters               []parameter
	annotations              annotations
	group                    toolGroup
	// run returns the tool's structured output. It is nil for a dispatcher, which calls another tool.
	run func(x *Exchange, arguments wire.Object) (any, error)
	// checksItself is set if run checks the arguments, because it can say more of a mistake than a schema can.
	checksItself bool

	definition wire.Raw // as tools/list shows it
	schema     func() (*schema.Schema, error)
}

// toolGroup says what a tool is about, which decides who is offered it.
type toolGroup int

const (
	groupHosts toolGroup = iota
	groupEvents
	groupPatterns
	groupDispatch
	groupSearch
)

// reachesOthers reports whether a tool is only there to find or call other tools.
func (tool *ownTool) reachesOthers() bool {
	return tool.group == groupDispatch || tool.group == groupSearch
}

// parameter is one property of a tool's input schema.
type parameter struct {
	Name        string `json:"-"`
	Required    bool   `json:"-"`
	Type        string `json:"type"`
	Minimum     *int   `json:"minimum,omitempty"`
	Description string `json:"description,omitempty"`
	// Open says that an object may have any properties. Some model providers assume that it has none.
	Open bool `json:"additionalProperties,omitempty"`
}

func stringParameter(name, description string) parameter {
	return parameter{Name: name, Type: "string", Description: description}
}

func objectParameter(name string) parameter {
	return parameter{Name: name, Type: "object", Open: true}
}

func integerParameter(name string, minimum int, description string) parameter {
	return parameter{Name: name, Type: "integer", Minimum: &minimum, Description: description}
}

func required(p parameter) parameter {
	p.Required = true
	return p
}

// annotations are the hints by which agents decide whether to ask their user before a call.
type annotations struct {
	ReadOnly    bool  `json:"readOnlyHint,omitempty"`
	Destructive *bool `json:"destructiveHint,omitempty"`
	Idempotent  bool  `json:"idempotentHint,omitempty"`
	OpenWorld   *bool `json:"openWorldHint,omitempty"`
}

var (
	onlyReads = annotations{ReadOnly: true, OpenWorld: new(false)}
	onlyAdds  = annotations{Destructive: new(false), Idempotent: true, OpenWorld: new(false)}
	destroys  = annotations{Destructive: new(true), OpenWorld: new(false)}
)

type inputSchema struct {
	Type       string      `json:"type"`
	Properties wire.Object `json:"properties"`
	Required   []string    `json:"required,omitempty"`
	Open       *bool       `json:"additionalProperties,omitempty"`
}

// define completes a tool with its definition in JSON and the check of its arguments.
func define(tool ownTool) *ownTool {
	input := inputSchema{Type: "object", Properties: wire.Object{}}
	for _, p := range tool.parameters {
		input.Properties = input.Properties.With(p.Name, wire.Marshal(p))
		if p.Required {
			input.Required = append(input.Required, p.Name)
		}
	}
	tool.definition = wire.Marshal(struct {
		Name        string      `json:"name"`
		Title       string      `json:"title,omitempty"`
		Description string      `json:"description"`
		InputSchema inputSchema `json:"inputSchema"`
		Annotations annotations `json:"annotations,omitzero"`
	}{tool.name, tool.title, tool.description, input, tool.annotations})

	input.Open = new(false) // A misspelled argument is refused, and not ignored.
	tool.schema = sync.OnceValues(func() (*schema.Schema, error) { return schema.Compile(wire.Marshal(input)) })
	return &tool
}

// defineAs is define for a tool that package catalog describes in JSON. It panics if that is not a definition.
func defineAs(definition wire.Raw, tool ownTool) *ownTool {
	var described struct {
		Name, Title, Description string
		Annotations              annotations
		InputSchema              struct {
			Properties map[string]parameter
			Required   []string
		}
	}
	if err := json.Unmarshal(definition, &described); err != nil {
		panic(err)
	}
	tool.name, tool.title, tool.description, tool.annotations = described.Name, described.Title, described.Description, described.Annotations
	for _, member := range definition.Get("inputSchema", "properties").Object() { // in their order, which the map has lost
		p := described.InputSchema.Properties[member.Key]
		p.Name, p.Required = member.Key, slices.Contains(described.InputSchema.Required, member.Key)
		tool.parameters = append(tool.parameters, p)
	}
	return define(tool)
}
