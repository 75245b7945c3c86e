package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

func parseJSON(text string) (*node, error) {
	value, err := hujson.Parse([]byte(text + "\n")) // which ends a comment on the last line
	if err != nil {
		return nil, explainJSON(text, err)
	}
	t := &jsonTree{text: text, line: 1}
	root := t.convert(value, value.StartOffset, 0)
	return root, t.err
}

// jsonTree visits values in the order of the text, and counts lines on its way.
type jsonTree struct {
	budget
	text         string
	offset, line int
}

func (t *jsonTree) convert(value hujson.Value, offset, depth int) *node {
	t.line, t.offset = t.line+strings.Count(t.text[t.offset:offset], "\n"), offset
	n := &node{line: t.line}
	if !t.spend(t.line, depth) {
		return n
	}
	switch v := value.Value.(type) {
	case *hujson.Object:
		n.kind = object
		for _, member := range v.Members {
			kid := t.convert(member.Value, member.Name.StartOffset, depth+1)
			kid.key = member.Name.Value.(hujson.Literal).String()
			n.kids = append(n.kids, kid)
		}
	case *hujson.Array:
		n.kind = list
		for _, item := range v.Elements {
			n.kids = append(n.kids, t.convert(item, item.StartOffset, depth+1))
		}
	case hujson.Literal:
		if v.Kind() != 'n' {
			n.kind, n.text = scalar, v.String()
		}
	}
	return n
}

var badEscape = regexp.MustCompile(`^"(?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*\\`)

// explainJSON puts a cure in the place of the library's message, which may quote a secret.
func explainJSON(text string, err error) error {
	e := &syntaxError{line: 1, column: 1}
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &e.line, &e.column) // else it is the start
	lines := strings.Split(text, "\n")
	e.line = min(e.line, len(lines))
	line := lines[e.line-1]
	at := min(e.column-1, len(line))
	rest, cause := line[at:], err.Error()
	escape := badEscape.FindString(rest)
	switch first, _ := utf8.DecodeRuneInString(rest); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		e.message = `the file ends too soon; add the missing }, ] or "`
	case strings.Contains(cause, "invalid literal") && escape != "" && !strings.HasPrefix(rest[len(escape):], `"`):
		at += len(escape) - 1
		e.message = `a backslash starts an escape; in a path write \\ or /`
	case strings.Contains(cause, "invalid literal") && first == '"':
		e.message = `this text is not closed on its line, or holds a raw tab; add the ", and write a backslash as \\`
	case strings.ContainsRune("'`“”‘’„", first):
		e.message = `JSON needs straight double quotes; write "`
	case first == '#':
		e.message = "start a comment with //"
	case strings.Contains(cause, "after top-level value"):
		e.message = "there is more after the end; put everything inside one { }, and check for a } too many"
	case strings.Contains(cause, "after object name"):
		e.message = "put a colon after the key"
	case strings.Contains(cause, "after object value"), strings.Contains(cause, "after array value"):
		e.message = "a comma or a closing bracket is missing before this; add it"
	default:
		e.message = "a key or a value should be here; put text in double quotes, and remove a comma too many"
	}
	e.column = 1 + utf8.RuneCountInString(line[:at])
	return e
}
