package document

import (
	"fmt"
	"strings"
	"testing"
)

var limits = Limits{Values: 1000, Depth: 10, Brackets: 1000}

// flatten writes a tree on one line, with the line of each member after an @.
func flatten(nodes []*Node) string {
	var parts []string
	for _, n := range nodes {
		part := n.Text
		if n.Kind == List || n.Kind == Object {
			part = "(" + flatten(n.Children) + ")"
		}
		if n.Key != "" {
			part = fmt.Sprintf("%s@%d=%s", n.Key, n.Line, part)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

var samples = map[string]string{
	"a: 1\nb: [x, y]":                            "(a@1=1 b@2=(x y))",
	"{\"a\": 1, // one\n\t\"b\": [\"x\",],}":     "(a@1=1 b@2=(x))",
	"```yaml\na: 1\n```":                         "(a@2=1)",
	"a: 1\n\t\n---\n---\nb: 2":                   "(a@1=1) (b@5=2)",
	"a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}":      "(a@1=(x@1=1 y@1=2) b@2=(y@2=3 x@1=1))",
	"a:\n\u00a0\u00a0b:\u00a0c\u00a0#\u00a0note": "(a@1=(b@2=c))",
	"\u200ba: two\u00a0words":                    "(a@1=two\u00a0words)",
	"{\"a\":\u00a0\"\u00a0!\"}":                  "(a@1=\u00a0!)",
	"# nothing":                                  "",
}

func TestTextAsPeopleWriteIt(t *testing.T) {
	for text, want := range samples {
		if documents, err := Parse(text, JSONOrYAML, limits); err != nil || flatten(documents) != want {
			t.Errorf("%q gave %q, %v; want %q", text, flatten(documents), err, want)
		}
	}
}

func TestMistakeNamesItsPlaceAndQuotesNothing(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\nb: *s3cret":        "single quotes",
		"a: 1\n<<: s3cret":        "f:2: << takes a mapping",
		"a: 1\nb: {{s3cret}}":     "f:2: a key must be a plain word",
		"a: &a [*a]":              "past the limit of 10 levels",
		strings.Repeat("[", 1001): "limit of 1000 braces",
	} {
		_, err := Parse(text, JSONOrYAML, limits)
		if got := InFile("f", err).Error(); !strings.Contains(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("%.40q gave %q, want %q", text, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range samples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range []Format{JSON, YAML} {
			_, err := Parse(text, format, limits)
			if err != nil && !strings.HasPrefix(err.Error(), "line ") {
				t.Fatalf("the error names no line: %v", err)
			}
		}
	})
}
