package document

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	// blankWithTab is a line that looks empty, and that YAML would refuse.
	blankWithTab = regexp.MustCompile(`(?m)^ *\t[ \t]*$`)
	// yamlMessage takes the library's message up to where it begins to quote the text.
	yamlMessage = regexp.MustCompile(`^yaml: (?:line (\d+): )?([^'"]*)`)
)

// YAML reads the documents of a text, which have --- between them.
func YAML(text string, budget *Budget) ([]*Node, error) {
	var roots []*Node
	decoder := yaml.NewDecoder(strings.NewReader(blankWithTab.ReplaceAllString(text, "")))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			return nil, explainYAML(err)
		}
		for _, content := range document.Content {
			root, err := convertYAML(content, budget, 0)
			if err != nil {
				return nil, err
			}
			if root.Kind != Null {
				root.Line = document.Line
				roots = append(roots, root)
			}
		}
	}
}

func explainYAML(err error) error {
	e := &Error{Line: 1, Message: "this is not YAML"}
	if match := yamlMessage.FindStringSubmatch(err.Error()); match != nil {
		line, _ := strconv.Atoi(match[1]) // Some messages name no line.
		e.Line = max(line, 1)
		e.Message = strings.TrimSpace(match[2])
	}
	e.Message += `; indent with spaces, and put a value that has : # @ * { or \ in single quotes`
	return e
}

func convertYAML(y *yaml.Node, budget *Budget, depth int) (*Node, error) {
	if err := budget.Spend(y.Line, depth); err != nil {
		return nil, err
	}
	n := &Node{Line: y.Line, Tag: y.ShortTag()}
	switch {
	case y.Kind == yaml.AliasNode:
		return convertYAML(y.Alias, budget, depth+1)
	case y.Kind == yaml.MappingNode:
		n.Kind = Object
		return n, addMembers(n, y, budget, depth)
	case y.Kind == yaml.SequenceNode:
		n.Kind = List
		for _, item := range y.Content {
			child, err := convertYAML(item, budget, depth+1)
			if err != nil {
				return nil, err
			}
			n.Children = append(n.Children, child)
		}
	case n.Tag != "!!null":
		n.Kind, n.Text = Scalar, y.Value
	}
	return n, nil
}

// addMembers gives an object its own members, and then those that it takes from others with <<.
func addMembers(n *Node, y *yaml.Node, budget *Budget, depth int) error {
	var bases []*Node
	has := map[string]bool{}
	for pair := range slices.Chunk(y.Content, 2) {
		key := pair[0]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return &Error{Line: pair[0].Line, Message: "a key must be a plain word; put a value that has braces or brackets in quotes"}
		}
		child, err := convertYAML(pair[1], budget, depth+1)
		if err != nil {
			return err
		}
		child.Key, child.Line = key.Value, pair[0].Line
		switch {
		case key.Tag != "!!merge":
			n.Children = append(n.Children, child)
			has[child.Key] = true
		case child.Kind == List:
			bases = append(bases, child.Children...)
		default:
			bases = append(bases, child)
		}
	}
	for _, base := range bases {
		if base.Kind != Object && base.Kind != Null {
			return &Error{Line: base.Line, Message: "<< takes a mapping, or a list of mappings"}
		}
		for _, member := range base.Children {
			if !has[member.Key] {
				member.Inherited = true
				n.Children = append(n.Children, member)
				has[member.Key] = true
			}
		}
	}
	return nil
}
