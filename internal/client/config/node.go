package config

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpbridge/mcpbridge/internal/base/document"
)

const (
	scalar = document.Scalar
	list   = document.List
	object = document.Object
)

// node is a value in a file, whatever the file's format. A nil node is a value that is absent, and
// every method but at accepts one, so look-ups can be chained.
type node struct {
	kind     document.Kind
	key      string // Its key in its parent.
	path     string // The file that it is in.
	line     int
	text     string  // A scalar's value.
	children []*node // A list's items, or an object's members.
	used     bool    // Something has read it, so it needs no warning.
}

// newNode converts a parsed document.
func newNode(path string, from *document.Node) *node {
	n := &node{kind: from.Kind, key: from.Key, path: path, line: from.Line, text: from.Text}
	var inherited []*node
	for _, child := range from.Children {
		if child.Inherited {
			inherited = append(inherited, newNode(path, child))
		} else {
			n.children = append(n.children, newNode(path, child))
		}
	}
	n.children = append(inherited, n.children...) // Of two spellings of a key, the last counts.
	return n
}

// fold makes the spellings of a key equal: mcpServers, mcp_servers, MCP-Servers.
func fold(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, key)
}

// at says where a value is, as "file:line".
func (n *node) at() string { return fmt.Sprintf("%s:%d", n.path, n.line) }

func (n *node) is(kind document.Kind) bool { return n != nil && n.kind == kind }

// members returns the members of an object, except those that are null.
func (n *node) members() (members []*node) {
	if !n.is(object) {
		return nil
	}
	for _, child := range n.children {
		if child.kind != document.Null {
			members = append(members, child)
		}
	}
	return members
}

// items returns the items of a list.
func (n *node) items() []*node {
	if !n.is(list) {
		return nil
	}
	return n.children
}

// all returns the members that have any spelling of these keys, in the order of the keys.
func (n *node) all(keys ...string) (found []*node) {
	members := n.members()
	for _, key := range keys {
		key = fold(key)
		for _, member := range members {
			if fold(member.key) == key {
				found = append(found, member)
			}
		}
	}
	return found
}

// get returns the member with the first of these keys that is there. If a key is there twice, the last counts.
func (n *node) get(keys ...string) *node {
	for _, key := range keys {
		if found := n.all(key); found != nil {
			return found[len(found)-1]
		}
	}
	return nil
}

// dig follows a path of keys down through objects.
func (n *node) dig(keys ...string) *node {
	for _, key := range keys {
		n = n.get(key)
	}
	return n
}

// named is get for a key that is the user's own word, such as a server's name, whose spelling matters.
func (n *node) named(name string) *node {
	for _, member := range slices.Backward(n.members()) {
		if member.key == name {
			return member
		}
	}
	return nil
}

// take is get for a setting that the caller honours. Whatever nobody takes is reported as a leftover.
func (n *node) take(keys ...string) *node {
	found := n.get(keys...)
	if found != nil {
		found.used = true
	}
	return found
}

// takeAll is take for a setting of which every spelling counts, as is so for rules.
func (n *node) takeAll(keys ...string) []*node {
	found := n.all(keys...)
	for _, member := range found {
		member.used = true
	}
	return found
}

// String returns a scalar's text.
func (n *node) String() string {
	if n == nil {
		return ""
	}
	return n.text
}

// withText returns a scalar that errors will place where n is.
func (n *node) withText(text string) *node {
	return &node{kind: scalar, key: n.key, path: n.path, line: n.line, text: text}
}

// boolean reads the ways in which files say true and false.
func (n *node) boolean() (value, ok bool) {
	switch fold(n.String()) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

func (n *node) isFalse() bool {
	value, ok := n.boolean()
	return ok && !value
}

func (n *node) isTrue() bool {
	value, _ := n.boolean()
	return value
}

// keys lists the first keys of an object, for a message.
func (n *node) keys() string {
	members := n.members()
	var keys []string
	for _, member := range members[:min(len(members), 20)] {
		keys = append(keys, member.key)
	}
	return fmt.Sprintf("%.40q", keys)
}

// inherit gives n the members of base that it does not have. They go first, since of two spellings
// of a key the last counts.
func (n *node) inherit(base *node) {
	has := map[string]bool{}
	for _, child := range n.children {
		has[child.key] = true
	}
	missing := slices.DeleteFunc(base.members(), func(member *node) bool { return has[member.key] })
	n.children = append(missing, n.children...)
}

// merge lays each value over those before it, as clients merge their files. Objects are merged key by
// key, and a key keeps its first position. Any other value replaces what was there.
func merge(layers ...*node) (merged *node) {
	for _, layer := range layers {
		switch {
		case merged.is(object) && layer.is(object):
			merged = mergeObjects(merged, layer)
		case layer != nil:
			merged = layer
		}
	}
	return merged
}

func mergeObjects(under, over *node) *node {
	merged := *over
	merged.children = nil
	positions := map[string]int{}
	for _, member := range append(under.members(), over.members()...) {
		if i, twice := positions[member.key]; twice {
			merged.children[i] = merge(merged.children[i], member)
		} else {
			positions[member.key] = len(merged.children)
			merged.children = append(merged.children, member)
		}
	}
	return &merged
}

// digEach follows one path of keys in each of several files, and returns the values that are there.
func digEach(layers []*node, keys ...string) (found []*node) {
	for _, layer := range layers {
		if n := layer.dig(keys...); n != nil {
			found = append(found, n)
		}
	}
	return found
}

// setting returns the value at a path of keys, once several files are merged.
func setting(layers []*node, keys ...string) *node { return merge(digEach(layers, keys...)...) }

// itemsOf returns the items of several lists.
func itemsOf(lists []*node) (items []*node) {
	for _, each := range lists {
		items = append(items, each.items()...)
	}
	return items
}
