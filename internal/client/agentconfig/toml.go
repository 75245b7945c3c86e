package agentconfig

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// tomlFormat is TOML. It edits whole lines, which the library's parser finds.
type tomlFormat struct{}

func (tomlFormat) decode(text string) (values map[string]any, err error) {
	err = toml.Unmarshal([]byte(text), &values)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := syntax.Position()
		return nil, fmt.Errorf("it is not valid TOML at line %d, column %d", line, column)
	}
	if err != nil {
		return nil, errors.New("it is not valid TOML; look for a key or a table that is there twice")
	}
	return values, nil
}

func (tomlFormat) edit(text, newline, section, name string, entry Entry) (string, error) {
	before, after := cutEntry(text, section, name)
	if entry == nil {
		if strings.HasSuffix(before, "\n"+newline) && (after == "" || strings.HasPrefix(after, newline)) {
			before = strings.TrimSuffix(before, newline) // This blank line set the entry apart.
		}
		return before + after, nil
	}
	var table strings.Builder
	if before != "" && before == text {
		table.WriteString("\n")
	}
	fmt.Fprintf(&table, "[%s.%s]\n", section, name)
	for _, key := range entry.keys() {
		if err := toml.NewEncoder(&table).SetTablesInline(true).Encode(map[string]any{key: entry[key]}); err != nil {
			return "", err
		}
	}
	return before + strings.ReplaceAll(table.String(), "\n", newline) + after, nil
}

// cutEntry returns text without the lines that define an entry. The two parts meet where
// the entry's first table header was or, if it has none, at the end.
func cutEntry(text, section, name string) (before, after string) {
	var (
		parser unstable.Parser
		kept   strings.Builder
		table  []string // The path of the table that the parser is in.
		copied int      // The text up to here has been kept or dropped.
		place  = -1
	)
	parser.Reset([]byte(text))
	for parser.NextExpression() {
		expression := parser.Expression()
		var path []string
		span := expression.Raw
		for keys := expression.Key(); keys.Next(); {
			path = append(path, string(keys.Node().Data))
			if expression.Kind != unstable.KeyValue {
				span = keys.Node().Raw // A header is on one line, so any of its keys finds that.
			}
		}
		if expression.Kind == unstable.KeyValue {
			path = slices.Concat(table, path)
		} else {
			table = path
		}
		if len(path) < 2 || path[0] != section || path[1] != name {
			continue
		}
		start, end := int(span.Offset), int(span.Offset+span.Length)
		kept.WriteString(text[copied : strings.LastIndexByte(text[:start], '\n')+1])
		copied = end + strings.IndexByte(text[end:], '\n') + 1
		if place < 0 && expression.Kind != unstable.KeyValue {
			place = kept.Len()
		}
	}
	rest := kept.String() + text[copied:]
	if place < 0 {
		return rest, ""
	}
	return rest[:place], rest[place:]
}
