package config

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var yamlFault = regexp.MustCompile(`^yaml: (?:line (\d+): )?([^'"]*)`)

func parseYAML(text string) (*node, error) {
	var b budget
	root := &node{kind: object, line: 1}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, b.err
		} else if err != nil {
			e := &syntaxError{1, 0, "this is not YAML"}
			if m := yamlFault.FindStringSubmatch(err.Error()); m != nil {
				line, _ := strconv.Atoi(m[1])
				e.line, e.message = max(line, 1), strings.TrimSpace(m[2])
			}
			e.message += `; indent with spaces, and put text that has : # @ * or \ in single quotes`
			return nil, e
		}
		for _, content := range document.Content {
			root.kids = append(root.kids, convertYAML(&b, content, 0).members()...)
		}
	}
}

func convertYAML(b *budget, y *yaml.Node, depth int) *node {
	n := &node{line: y.Line}
	if !b.spend(y.Line, depth) {
		return n
	}
	switch y.Kind {
	case yaml.AliasNode:
		return convertYAML(b, y.Alias, depth+1)
	case yaml.SequenceNode:
		n.kind = list
		for _, item := range y.Content {
			n.kids = append(n.kids, convertYAML(b, item, depth+1))
		}
	case yaml.MappingNode:
		n.kind = object
		var bases []*node
		for pair := range slices.Chunk(y.Content, 2) {
			kid := convertYAML(b, pair[1], depth+1)
			if kid.key, kid.line = pair[0].Value, pair[0].Line; pair[0].Tag == "!!merge" {
				bases = append(append(bases, kid), kid.items()...)
			} else {
				n.kids = append(n.kids, kid)
			}
		}
		for _, base := range bases {
			n.inherit(base)
		}
	default:
		if y.Tag != "!!null" {
			n.kind, n.text = scalar, y.Value
		}
	}
	return n
}

// inherit gives n the members of base that it does not have. They go first, since of two spellings
// of a key the last counts.
func (n *node) inherit(base *node) {
	has := map[string]bool{}
	for _, kid := range n.kids {
		has[kid.key] = true
	}
	n.kids = append(slices.DeleteFunc(base.members(), func(member *node) bool { return has[member.key] }), n.kids...)
}
