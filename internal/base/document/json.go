package document

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

// JSON reads one JSON value, which may have comments and trailing commas.
func JSON(text string, budget *Budget) ([]*Node, error) {
	value, err := parseJSON(text)
	if err != nil {
		return nil, explainJSON(text, err)
	}
	return convertJSON(text, value, budget)
}

func parseJSON(text string) (hujson.Value, error) {
	return hujson.Parse([]byte(text + "\n")) // The line break ends a comment on the last line.
}

func convertJSON(text string, value hujson.Value, budget *Budget) ([]*Node, error) {
	converter := &jsonConverter{budget: budget, text: text, line: 1}
	root, err := converter.convert(value, value.StartOffset, 0)
	if err != nil || root.Kind == Null {
		return nil, err
	}
	return []*Node{root}, nil
}

// jsonConverter visits values in the order of the text, and counts lines on its way.
type jsonConverter struct {
	budget       *Budget
	text         string
	offset, line int
}

func (c *jsonConverter) convert(value hujson.Value, offset, depth int) (*Node, error) {
	c.line += strings.Count(c.text[c.offset:offset], "\n")
	c.offset = offset
	n := &Node{Line: c.line}
	if err := c.budget.Spend(n.Line, depth); err != nil {
		return nil, err
	}
	switch v := value.Value.(type) {
	case *hujson.Object:
		n.Kind, n.Tag = Object, "!!map"
		for _, member := range v.Members {
			child, err := c.convert(member.Value, member.Name.StartOffset, depth+1)
			if err != nil {
				return nil, err
			}
			child.Key = member.Name.Value.(hujson.Literal).String()
			n.Children = append(n.Children, child)
		}
	case *hujson.Array:
		n.Kind, n.Tag = List, "!!seq"
		for _, item := range v.Elements {
			child, err := c.convert(item, item.StartOffset, depth+1)
			if err != nil {
				return nil, err
			}
			n.Children = append(n.Children, child)
		}
	case hujson.Literal:
		n.Tag = literalTags[v.Kind()]
		if v.Kind() != 'n' {
			n.Kind, n.Text = Scalar, v.String()
		}
	}
	return n, nil
}

var literalTags = map[hujson.Kind]string{'n': "!!null", 't': "!!bool", 'f': "!!bool", '0': "!!float", '"': "!!str"}

// badEscape matches a string up to its first backslash that starts no valid escape.
var badEscape = regexp.MustCompile(`^"(?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*\\`)

// explainJSON puts a cure in the place of the library's message, which may quote a secret.
func explainJSON(text string, err error) error {
	e := &Error{Line: 1, Column: 1}
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &e.Line, &e.Column) // If that fails, the start is blamed.
	lines := strings.Split(text, "\n")
	e.Line = min(e.Line, len(lines))
	line := lines[e.Line-1]
	at := min(e.Column-1, len(line))
	rest, cause := line[at:], err.Error()
	escape := badEscape.FindString(rest)
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		e.Message = `the file ends too soon; add the missing }, ] or "`
	case strings.Contains(cause, "invalid literal") && escape != "" && !strings.HasPrefix(rest[len(escape):], `"`):
		at += len(escape) - 1
		e.Message = `a backslash starts an escape; in a path write \\ or /`
	case strings.Contains(cause, "invalid literal") && first == '"':
		e.Message = `this text is not closed on its line, or holds a raw tab; add the ", and write a backslash as \\`
	case strings.ContainsRune("'`“”‘’„", first):
		e.Message = `JSON needs straight double quotes; write "`
	case first == '#':
		e.Message = "start a comment with //"
	case strings.Contains(cause, "after top-level value"):
		e.Message = "there is more after the end; put everything inside one { }, and check for a } too many"
	case strings.Contains(cause, "after object name"):
		e.Message = "put a colon after the key"
	case strings.Contains(cause, "after object value"), strings.Contains(cause, "after array value"):
		e.Message = "a comma or a closing bracket is missing before this; add it"
	default:
		e.Message = "a key or a value should be here; put text in double quotes, and remove a comma too many"
	}
	e.Column = 1 + utf8.RuneCountInString(line[:at])
	return e
}
