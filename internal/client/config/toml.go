package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/mcpbridge/mcpbridge/internal/base/document"
)

// parseTOML is a [document.Format]. It is here because only clients' files are in TOML.
func parseTOML(text string, budget *document.Budget) ([]*document.Node, error) {
	var values map[string]any
	if err := toml.Unmarshal([]byte(text), &values); err != nil {
		return nil, explainTOML(err)
	}
	converter := tomlConverter{budget: budget, lines: tomlLines(text)}
	root, err := converter.convert(values, "", 1, 0)
	return []*document.Node{root}, err
}

func explainTOML(err error) error {
	e := &document.Error{Line: 1}
	if at, ok := errors.AsType[*toml.DecodeError](err); ok {
		e.Line, e.Column = at.Position()
	}
	cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), `"`) // The rest may quote a secret.
	e.Message = strings.TrimSpace(cause) + "; define each key once, put text in quotes, and a Windows path in single ones"
	return e
}

// tomlLines returns the line on which each table and key first appears, which the decoder does not
// tell. The map's keys are paths, in which each key follows a NUL.
func tomlLines(text string) map[string]int {
	lines := map[string]int{}
	var parser unstable.Parser
	parser.Reset([]byte(text))
	table, line, offset := "", 1, 0
	for parser.NextExpression() {
		expression := parser.Expression()
		path := ""
		if expression.Kind == unstable.KeyValue {
			path = table
		}
		keys := expression.Key()
		for depth := 0; depth < MaxDepth && keys.Next(); depth++ {
			start := max(offset, int(keys.Node().Raw.Offset))
			line += strings.Count(text[offset:start], "\n")
			offset = start
			path += "\x00" + string(keys.Node().Data)
			lines[path] = cmp.Or(lines[path], line)
		}
		if expression.Kind != unstable.KeyValue {
			table = path
		}
		if expression.Kind == unstable.ArrayTable {
			table += tomlItem(countItems(lines, path))
			lines[table] = line
		}
	}
	return lines
}

// tomlItem is the step in a path that leads to one item of a list.
func tomlItem(index int) string { return fmt.Sprint("\x00\x00", index) }

// countItems returns how many tables a list of tables has had so far, and counts one more.
func countItems(lines map[string]int, path string) int {
	key := path + tomlItem(-1)
	lines[key]++
	return lines[key] - 1
}

type tomlConverter struct {
	budget *document.Budget
	lines  map[string]int
}

// convert turns a decoded value into a node. line is its parent's, in case its own is not known.
func (c tomlConverter) convert(value any, path string, line, depth int) (*document.Node, error) {
	n := &document.Node{Line: cmp.Or(c.lines[path], line)}
	if err := c.budget.Spend(n.Line, depth); err != nil {
		return nil, err
	}
	switch v := value.(type) {
	case map[string]any:
		n.Kind = object
		for key, member := range v {
			child, err := c.convert(member, path+"\x00"+key, n.Line, depth+1)
			if err != nil {
				return nil, err
			}
			child.Key = key
			n.Children = append(n.Children, child)
		}
		slices.SortFunc(n.Children, func(a, b *document.Node) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Key, b.Key)) })
	case []any:
		n.Kind = list
		for i, item := range v {
			child, err := c.convert(item, path+tomlItem(i), n.Line, depth+1)
			if err != nil {
				return nil, err
			}
			n.Children = append(n.Children, child)
		}
	default:
		n.Kind, n.Text = scalar, fmt.Sprint(v)
	}
	return n, nil
}
