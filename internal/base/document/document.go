// Package document reads YAML and JSON as people write them, into a tree that remembers its lines.
// It is the one reader behind the server's settings, the clients' config files and pattern files.
//
// Begin with [Parse]. It takes text from [textfile.Text], and forgives what comes with copying from
// a web page. No error quotes the text, which may hold secrets.
package document

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
)

// Kind is the shape of a value.
type Kind int

// The kinds of value.
const (
	Null Kind = iota
	Scalar
	List
	Object
)

// Node is one value. YAML's aliases and merges are already spelled out.
type Node struct {
	Kind Kind
	// Key is its key, if it is a member of an object. An object may have one key twice.
	Key string
	// Line is the line of its key, or else of the value. It counts from 1.
	Line int
	// Text is a scalar's value.
	Text string
	// Tag is its type as YAML names it, such as "!!str", "!!bool" or "!!int". A custom tag has one "!".
	Tag      string
	Children []*Node
	// Inherited marks a member that its object took from another with <<. Such members come last.
	Inherited bool
}

// Error is a mistake at a place in the text.
type Error struct {
	Line, Column int // Column is 0 if it is not known.
	Message      string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// InFile adds a file's name to an error of this package, in the form that editors can jump to.
func InFile(path string, err error) error {
	e, ok := errors.AsType[*Error](err)
	switch {
	case !ok:
		return fmt.Errorf("%s: %w", path, err)
	case e.Column == 0:
		return fmt.Errorf("%s:%d: %s", path, e.Line, e.Message)
	}
	return fmt.Errorf("%s:%d:%d: %s", path, e.Line, e.Column, e.Message)
}

// Limits bound what a text may cost to read.
type Limits struct {
	// Values and Depth bound the tree, once its aliases are spelled out.
	Values, Depth int
	// Brackets bounds the { and [ in the text, since the parsers recurse before there is a tree.
	Brackets int
}

// Budget enforces limits while a [Format] builds its tree.
type Budget struct {
	limits Limits
	values int
}

// Spend counts one value at this depth, and fails once a limit is passed.
func (b *Budget) Spend(line, depth int) error {
	b.values++
	if b.values <= b.limits.Values && depth <= b.limits.Depth {
		return nil
	}
	const message = "it expands past the limit of %d values, or is nested past the limit of %d levels"
	return &Error{Line: line, Message: fmt.Sprintf(message, b.limits.Values, b.limits.Depth)}
}

// Format turns text into documents. [JSON], [YAML] and [JSONOrYAML] are formats.
type Format func(text string, budget *Budget) ([]*Node, error)

// Parse returns the documents of a text. YAML may have several; those that are empty are left out.
func Parse(text string, format Format, limits Limits) ([]*Node, error) {
	if strings.Count(text, "{")+strings.Count(text, "[") > limits.Brackets {
		return nil, &Error{Line: 1, Message: fmt.Sprintf("it is past the limit of %d braces and brackets", limits.Brackets)}
	}
	return format(plainSpaces(textfile.Unfence(text)), &Budget{limits: limits})
}

// JSONOrYAML reads text as JSON if it is that, and otherwise as YAML. YAML alone would refuse JSON's
// comments, its tabs and some of its escapes.
func JSONOrYAML(text string, budget *Budget) ([]*Node, error) {
	value, err := parseJSON(text)
	if err != nil {
		return YAML(text, budget)
	}
	return convertJSON(text, value, budget)
}

// oddSpace finds the no-break and zero-width spaces that come with text from a web page. Its first
// three alternatives match where one may be meant: in quotes, and between two words.
var oddSpace = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[\pL\pN](?:\x{a0}[\pL\pN])+|[\x{a0}\x{200b}\x{feff}]`)

func plainSpaces(text string) string {
	if !strings.ContainsAny(text, "\u00a0\u200b\ufeff") {
		return text
	}
	return oddSpace.ReplaceAllStringFunc(text, func(found string) string {
		switch found {
		case "\u00a0":
			return " "
		case "\u200b", "\ufeff":
			return ""
		}
		return found
	})
}
