package relay

import (
	"errors"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// ownTools are all of the bridge's own tools, in the order in which they are listed.
var ownTools []*ownTool

// Some of the tools list the others, and Go refuses such a cycle in a variable's initializer.
func init() {
	ownTools = slices.Concat(hostTools, eventTools, patternTools, []*ownTool{searchTool}, dispatchTools)
}

// findOwnTool returns nil if the bridge has no tool of that name.
func findOwnTool(name string) *ownTool {
	i := slices.IndexFunc(ownTools, func(tool *ownTool) bool { return tool.name == name })
	if i < 0 {
		return nil
	}
	return ownTools[i]
}

// callOwn runs the target, which is one of the bridge's own tools.
func (x *Exchange) callOwn() (*wire.Message, error) {
	t := &x.target
	tool := findOwnTool(t.name)
	if tool == nil {
		return nil, t.unknown("the bridge has no such tool of its own")
	}
	switch err := x.view.checkOwnTool(tool); {
	case errors.Is(err, errOutOfScope):
		return nil, access.Forbidden("tool", t.name)
	case err != nil:
		return nil, t.unknown(err.Error())
	case tool.run == nil:
		return toolError(errors.New(x.dispatcher.name + " cannot call itself, or another tool that calls tools")), nil
	case x.wantsReadOnly() && !tool.annotations.ReadOnly:
		return nil, notReadOnly(t.name)
	}
	if err := x.admitOwnCall(tool, t.arguments); err != nil {
		return nil, err
	}
	arguments, err := tool.checkArguments(t.arguments.Object())
	if err != nil {
		return toolError(err), nil
	}
	output, err := tool.run(x, arguments)
	if err != nil {
		return toolError(err), nil
	}
	structured := wire.Marshal(output)
	return wire.Result(textResult(string(structured)).With("structuredContent", structured)), nil
}

// admitOwnCall refuses a call of one of the bridge's tools that is malformed, or that the embedder forbids.
func (x *Exchange) admitOwnCall(tool *ownTool, arguments wire.Raw) error {
	if arguments.Exists() && !arguments.IsObject() {
		return badParams("the arguments of a tool must be an object")
	}
	return x.askEmbedder(routing.OwnName, wire.MethodCallTool, strings.TrimPrefix(tool.name, routing.OwnName+"_"), arguments)
}

// toolError reports a failure in a result, which the model gets to see, and not as a protocol error.
func toolError(err error) *wire.Message {
	texts := []string{err.Error()}
	if _, bad := errors.AsType[badPatternError](err); bad {
		texts = append(texts, pattern.Guide)
	}
	return wire.Result(textResult(texts...).With("isError", wire.True))
}

func textResult(texts ...string) wire.Object {
	blocks := make([]wire.Raw, len(texts))
	for i, text := range texts {
		blocks[i] = textBlock(text)
	}
	return wire.Object{{Key: "content", Value: wire.Array(blocks)}}
}
