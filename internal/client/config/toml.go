package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

func parseTOML(text string) (*node, error) {
	var values map[string]any
	if err := toml.Unmarshal([]byte(text), &values); err != nil {
		e := &syntaxError{line: 1}
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			e.line, e.column = at.Position()
		}
		cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), `"`)
		e.message = strings.TrimSpace(cause) + "; define each key once, put text in quotes, and a Windows path in single ones"
		return nil, e
	}
	t := &tomlTree{lines: tomlLines(text)}
	root := t.convert(values, "", 1, 0)
	return root, t.err
}

// tomlLines returns where each table and key first appears, by its path. The decoder does not say.
func tomlLines(text string) map[string]int {
	lines := map[string]int{}
	var p unstable.Parser
	p.Reset([]byte(text))
	for table, line, offset := "", 1, 0; p.NextExpression(); {
		expression, path := p.Expression(), ""
		if expression.Kind == unstable.KeyValue {
			path = table
		}
		for keys, depth := expression.Key(), 0; keys.Next() && depth < MaxDepth; depth++ {
			at := max(offset, int(keys.Node().Raw.Offset))
			line, offset = line+strings.Count(text[offset:at], "\n"), at
			path += "\x00" + string(keys.Node().Data)
			lines[path] = cmp.Or(lines[path], line)
		}
		if expression.Kind != unstable.KeyValue {
			table = path
		}
	}
	return lines
}

type tomlTree struct {
	budget
	lines map[string]int
}

func (t *tomlTree) convert(value any, path string, line, depth int) *node {
	n := &node{line: cmp.Or(t.lines[path], line)}
	if !t.spend(n.line, depth) {
		return n
	}
	switch v := value.(type) {
	case map[string]any:
		n.kind = object
		for key, member := range v {
			kid := t.convert(member, path+"\x00"+key, n.line, depth+1)
			kid.key, n.kids = key, append(n.kids, kid)
		}
		slices.SortFunc(n.kids, func(a, b *node) int { return cmp.Or(a.line-b.line, strings.Compare(a.key, b.key)) })
	case []any:
		n.kind = list
		for _, item := range v {
			n.kids = append(n.kids, t.convert(item, path, n.line, depth+1))
		}
	default:
		n.kind, n.text = scalar, fmt.Sprint(v)
	}
	return n
}
