// Package patternfile turns patterns as people write them, in YAML or JSON, into JSON documents.
// What those must hold is for the bridge to check.
package patternfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on a file.
const (
	MaxSize   = 1 << 20
	maxValues = 100_000 // once its aliases are spelled out
	maxDepth  = 100
)

// indent holds the spaces that come with text from a web page.
var indent = regexp.MustCompile(`(?m)^[ \x{a0}]+|[:-]\x{a0}`)

// Read returns the documents of a text. YAML may have several, with --- between them.
func Read(text string) ([]wire.Raw, error) {
	if len(text) > MaxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", MaxSize>>20)
	}
	text = textfile.Unfence(strings.TrimPrefix(text, "\ufeff"))
	if trimmed := strings.TrimSpace(text); strings.HasPrefix(trimmed, "{") && json.Valid([]byte(trimmed)) {
		return []wire.Raw{wire.Raw(trimmed)}, nil
	}
	documents, err := readYAML(text)
	if err != nil && strings.Contains(text, "\u00a0") || err == nil && slices.ContainsFunc(documents, oddKey) {
		return readYAML(indent.ReplaceAllStringFunc(text, func(odd string) string { return strings.ReplaceAll(odd, "\u00a0", " ") }))
	}
	return documents, err
}

func oddKey(document wire.Raw) bool {
	return slices.ContainsFunc(document.Object(), func(m wire.Member) bool { return strings.Contains(m.Key, "\u00a0") })
}

func readYAML(text string) (documents []wire.Raw, err error) {
	c := converter{values: maxValues, bytes: 2 * MaxSize}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s; indent with spaces, and put a condition in quotes", strings.TrimPrefix(err.Error(), "yaml: "))
		}
		for _, root := range document.Content {
			switch value, err := c.convert(root, 0); {
			case err != nil:
				return nil, err
			case value.IsObject():
				documents = append(documents, value)
			case value.Exists():
				return nil, fmt.Errorf("line %d: a pattern is a mapping with a name and one operator; put --- between patterns", root.Line)
			}
		}
	}
	if len(documents) == 0 {
		return nil, errors.New("it holds no pattern")
	}
	return documents, nil
}

// converter counts down what a file may still expand to.
type converter struct{ values, bytes int }

func (c *converter) convert(n *yaml.Node, depth int) (wire.Raw, error) {
	if c.values, c.bytes = c.values-1, c.bytes-len(n.Value); c.values < 0 || c.bytes < 0 || depth > maxDepth {
		return nil, fmt.Errorf("line %d: it expands past the limit of %d values, %d MiB or %d levels", n.Line, maxValues, 2*MaxSize>>20, maxDepth)
	}
	if n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!") {
		return nil, fmt.Errorf("line %d: YAML takes a leading ! for a tag; put the condition in quotes", n.Line)
	}
	switch n.Kind {
	case yaml.AliasNode:
		return c.convert(n.Alias, depth+1)
	case yaml.SequenceNode:
		items := make([]wire.Raw, len(n.Content))
		for i, item := range n.Content {
			var err error
			if items[i], err = c.convert(item, depth+1); err != nil {
				return nil, err
			}
		}
		return wire.Array(items), nil
	case yaml.MappingNode:
		return c.mapping(n, depth)
	}
	return scalar(n)
}

func (c *converter) mapping(n *yaml.Node, depth int) (wire.Raw, error) {
	object, seen := wire.Object{}, map[string]bool{}
	var inherited wire.Object
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		c.bytes -= len(key.Value)
		switch value, err := c.convert(pair[1], depth+1); {
		case err != nil:
			return nil, err
		case key.Tag == "!!merge":
			for _, base := range append(value.Items(), value) {
				inherited = append(inherited, base.Object()...)
			}
		case key.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf("line %d: a key must be a plain word", key.Line)
		case seen[key.Value]:
			return nil, fmt.Errorf("line %d: the key %s is given twice; put --- between patterns", key.Line, wire.Quote(key.Value))
		default:
			object, seen[key.Value] = append(object, wire.Member{Key: key.Value, Value: value}), true
		}
	}
	for _, member := range inherited {
		if !seen[member.Key] {
			object, seen[member.Key] = append(object, member), true
		}
	}
	return object.Raw(), nil
}

func scalar(n *yaml.Node) (wire.Raw, error) {
	switch n.ShortTag() {
	case "!!null":
		return wire.Null, nil
	case "!!bool":
		return wire.Marshal(strings.EqualFold(n.Value, "true")), nil
	case "!!int", "!!float":
		if number := wire.Raw(n.Value); number.IsNumber() && json.Valid(number) {
			return number, nil
		}
		return nil, fmt.Errorf("line %d: %s could be a number or a text; write it as plain digits, or in quotes", n.Line, wire.Quote(n.Value))
	}
	return wire.String(n.Value), nil
}
