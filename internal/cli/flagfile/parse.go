package flagfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"

	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
)

// maxBrackets keeps the JSON parser, which recurses, within its stack.
const maxBrackets = 100_000

var (
	// plain undoes line endings, and the spaces that come with text from a web page.
	plain     = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\u200b", "", "\ufeff", "")
	fenced    = regexp.MustCompile("(?s)^(\\s*)```\\w*(\n.*\n)```\\s*$")
	blank     = regexp.MustCompile(`(?m)^[ \t]+$`)
	loneDash  = regexp.MustCompile(`(?m)^([\w-]+: +)-( *$| +#)`)
	yamlFault = regexp.MustCompile(`^yaml: (?:line (\d+): )?([^'"]*)`) // it may go on to quote the file
)

// parse returns the one document of a file.
func parse(path string, content []byte) (*yaml.Node, error) {
	content, err := textfile.Decode(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	text := fenced.ReplaceAllString(strings.TrimRight(plain.Replace(string(content)), "\x00\x1a"), "$1$2")
	if strings.TrimSpace(text) == "" { // as after a failed copy, and the defaults would hide that
		return nil, fmt.Errorf("%s is empty; for no settings, write {}", path)
	}
	if strings.Count(text, "{")+strings.Count(text, "[") > maxBrackets {
		return nil, fmt.Errorf("%s is past the limit of %d braces and brackets", path, maxBrackets)
	}
	text = loneDash.ReplaceAllString(blank.ReplaceAllString(fromJSON(text), ""), `$1"-"$2`)
	root := &yaml.Node{Tag: "!!null"}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			line, fault := 1, "this is not YAML"
			if m := yamlFault.FindStringSubmatch(err.Error()); m != nil {
				line, _ = strconv.Atoi(m[1])
				fault = strings.TrimSpace(m[2])
			}
			return nil, fmt.Errorf(`%s:%d: %s; indent with spaces, and put a value that has : # @ * { or \ in single quotes`, path, max(line, 1), fault)
		case isNull(document.Content[0]):
		case !isNull(root):
			return nil, fmt.Errorf("%s:%d: a second document begins here; remove the ---", path, document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// fromJSON rewrites what JSON files have and YAML does not: comments, tabs and some escapes. Each
// line stays where it is, and text that is no JSON stays as it is.
func fromJSON(text string) string {
	tree, err := hujson.Parse([]byte(text + "\n"))
	if err != nil {
		return text
	}
	tree.Standardize()
	for value := range tree.All() {
		if literal, is := value.Value.(hujson.Literal); is && literal.Kind() == '"' {
			value.Value = hujson.Literal(strconv.QuoteToASCII(literal.String()))
		}
	}
	return strings.ReplaceAll(tree.String(), "\t", " ")
}

func isNull(n *yaml.Node) bool { return n.Tag == "!!null" }

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// items takes one value for a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode || isNull(n) {
		return n.Content
	}
	return []*yaml.Node{n}
}
