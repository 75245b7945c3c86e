package config

import (
	"fmt"
	"strings"
	"unicode"
)

type kind int

const (
	null kind = iota
	scalar
	list
	object
)

// node is a value of a file, whatever its format. The methods take nil for an absent one.
type node struct {
	kind kind
	key  string // in its parent
	line int
	text string  // of a scalar
	kids []*node // of a list or an object
	used bool    // it was looked at, and needs no warning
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

func (n *node) is(k kind) bool { return n != nil && n.kind == k }

// members returns those of an object that are not null.
func (n *node) members() (members []*node) {
	if n.is(object) {
		for _, kid := range n.kids {
			if kid.kind != null {
				members = append(members, kid)
			}
		}
	}
	return members
}

func (n *node) items() []*node {
	if !n.is(list) {
		return nil
	}
	return n.kids
}

// all returns the members with any of these keys, in the order of the keys.
func (n *node) all(keys ...string) (found []*node) {
	members := n.members()
	for _, key := range keys {
		for _, member := range members {
			if fold(member.key) == fold(key) {
				found = append(found, member)
			}
		}
	}
	return found
}

// get returns the member with the first of these keys that is there. Of equal keys the last counts.
func (n *node) get(keys ...string) *node {
	for _, key := range keys {
		if found := n.all(key); found != nil {
			return found[len(found)-1]
		}
	}
	return nil
}

// take is get for a setting that is then honoured.
func (n *node) take(keys ...string) *node {
	found := n.get(keys...)
	if found != nil {
		found.used = true
	}
	return found
}

func (n *node) String() string {
	if n == nil {
		return ""
	}
	return n.text
}

func (n *node) keys() string {
	var keys []string
	for _, member := range n.members() {
		if keys = append(keys, member.key); len(keys) == 20 {
			break
		}
	}
	return fmt.Sprintf("%.40q", keys)
}

// syntaxError is a fault at a place in a file. It never quotes the file, which holds secrets.
type syntaxError struct {
	line, column int
	message      string
}

func (e *syntaxError) Error() string {
	if e.column == 0 {
		return fmt.Sprintf("%d: %s", e.line, e.message)
	}
	return fmt.Sprintf("%d:%d: %s", e.line, e.column, e.message)
}

// budget bounds a tree while it is built.
type budget struct {
	values int
	err    error
}

func (b *budget) spend(line, depth int) bool {
	if b.values++; b.err == nil && (b.values > MaxValues || depth > MaxDepth) {
		b.err = tooComplex(line)
	}
	return b.err == nil
}

func tooComplex(line int) error {
	return &syntaxError{line, 0, fmt.Sprintf("the file is past the limit of %d values or %d levels; move the servers to a file of their own", MaxValues, MaxDepth)}
}
