// Package patternfile turns patterns as people write them, in YAML or JSON, into JSON documents.
// Begin with [Read]. What a pattern must hold is for the bridge to check.
package patternfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/document"
	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// MaxSize is the limit of a file. With its aliases spelled out, it may be twice as large.
const MaxSize = 1 << 20

var limits = document.Limits{Values: 100_000, Depth: 100, Brackets: 100_000}

// Read returns the patterns in a text. YAML may have several, with --- between them.
func Read(text string) ([]wire.Raw, error) {
	if len(text) > MaxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", MaxSize>>20)
	}
	text, err := textfile.Text([]byte(text))
	if err != nil {
		return nil, err
	}
	roots, err := document.Parse(text, document.JSONOrYAML, limits)
	if err != nil {
		return nil, err
	}
	if len(roots) == 0 {
		return nil, errors.New("it holds no pattern")
	}
	c := converter{bytesLeft: 2 * MaxSize}
	var patterns []wire.Raw
	for _, root := range roots {
		pattern, err := c.convert(root)
		if err != nil {
			return nil, err
		}
		if !pattern.IsObject() {
			return nil, fmt.Errorf("line %d: a pattern is a mapping with a name and one operator; put --- between patterns", root.Line)
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// converter turns a tree into JSON. It counts bytes, since aliases can repeat a long text many times.
type converter struct{ bytesLeft int }

func (c *converter) convert(n *document.Node) (wire.Raw, error) {
	c.bytesLeft -= len(n.Key) + len(n.Text)
	if c.bytesLeft < 0 {
		return nil, fmt.Errorf("line %d: it expands past the limit of %d MiB", n.Line, 2*MaxSize>>20)
	}
	if !strings.HasPrefix(n.Tag, "!!") {
		return nil, fmt.Errorf("line %d: YAML takes a leading ! for a tag; put the condition in quotes", n.Line)
	}
	switch n.Kind {
	case document.List:
		return c.list(n)
	case document.Object:
		return c.object(n)
	case document.Scalar:
		return scalar(n)
	default:
		return wire.Null, nil
	}
}

func (c *converter) list(n *document.Node) (wire.Raw, error) {
	var items []wire.Raw
	for _, child := range n.Children {
		item, err := c.convert(child)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return wire.Array(items), nil
}

func (c *converter) object(n *document.Node) (wire.Raw, error) {
	object := wire.Object{}
	seen := map[string]bool{}
	for _, child := range n.Children {
		if seen[child.Key] {
			return nil, fmt.Errorf("line %d: the key %s is given twice; put --- between patterns", child.Line, wire.Quote(child.Key))
		}
		seen[child.Key] = true
		value, err := c.convert(child)
		if err != nil {
			return nil, err
		}
		object = append(object, wire.Member{Key: child.Key, Value: value})
	}
	return object.Raw(), nil
}

func scalar(n *document.Node) (wire.Raw, error) {
	switch n.Tag {
	case "!!bool":
		return wire.Marshal(strings.EqualFold(n.Text, "true")), nil
	case "!!int", "!!float":
		if number := wire.Raw(n.Text); number.IsNumber() && json.Valid(number) {
			return number, nil
		}
		return nil, fmt.Errorf("line %d: %s could be a number or a text; write it as plain digits, or in quotes",
			n.Line, wire.Quote(n.Text))
	}
	return wire.String(n.Text), nil
}
