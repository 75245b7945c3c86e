package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// MaxTimeout is the longest that a setting may name.
const MaxTimeout = 30 * 24 * time.Hour

// values turns nodes into settings. An absent node gives the zero value. It keeps the first mistake
// that it meets, so its callers need not check after each step.
type values struct {
	file *file
	err  error
	expansion
}

// fail records a mistake at n, unless there is one already.
func (v *values) fail(n *node, format string, args ...any) {
	if v.err == nil {
		v.err = fmt.Errorf("%s: %s", n.at(), fmt.Sprintf(format, args...))
	}
}

func (v *values) warn(n *node, format string, args ...any) { v.file.warn(n, format, args...) }

func (v *values) text(n *node) string {
	if n != nil && !n.is(scalar) {
		v.fail(n, "%q must be text; put it in quotes", n.key)
	} else if strings.Contains(n.String(), "\x00") {
		v.fail(n, "%q holds a NUL character; remove it", n.key)
	}
	return n.String()
}

// object returns n, which must be an object.
func (v *values) object(n *node) *node {
	if n != nil && !n.is(object) {
		v.fail(n, `%q must hold keys and values, as in {"key": "value"}`, n.key)
	}
	return n
}

// list returns the items of a list. One text alone is a list of one.
func (v *values) list(n *node) []*node {
	if n.is(scalar) {
		return []*node{n}
	}
	if n.is(object) {
		v.fail(n, `%q must be a list, as in ["one", "two"]`, n.key)
	}
	for _, item := range n.items() {
		item.key = n.key // A message about an item names its list.
	}
	return n.items()
}

// texts returns a list of texts. It is nil only if n is.
func (v *values) texts(n *node) (texts []string) {
	if n != nil {
		texts = []string{}
	}
	for _, item := range v.list(n) {
		texts = append(texts, v.text(item))
	}
	return texts
}

func (v *values) flag(n *node) bool {
	value, ok := n.boolean()
	if n != nil && !ok {
		v.fail(n, "%q must be true or false", n.key)
	}
	return value
}

// duration reads a number of units, or text such as "30s".
func (v *values) duration(n *node, unit time.Duration) time.Duration {
	if n == nil {
		return 0
	}
	text := strings.TrimSpace(n.text)
	if count, err := strconv.ParseFloat(text, 64); err == nil && count >= 0 && count*float64(unit) <= float64(MaxTimeout) {
		return time.Duration(count * float64(unit))
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > MaxTimeout {
		v.fail(n, `%q must be a time of up to 30 days, such as "30s"`, n.key)
	}
	return d
}

// filePath expands a path, and makes it absolute.
func (v *values) filePath(n *node) string {
	path := v.argument(n)
	switch {
	case path == "" || filepath.IsAbs(path):
		return path
	case n.path != v.file.path: // The entry has inherited it from another of the client's files.
		return filepath.Join(filepath.Dir(n.path), path)
	}
	return filepath.Join(v.file.workspace, path)
}

// first chooses among the places where one setting may be written. It returns the first that is there,
// and warns of the others if they say something else.
func (v *values) first(places ...*node) *node {
	chosen := cmp.Or(places...)
	for _, n := range places {
		if n != nil && n != chosen && (!n.is(scalar) || n.text != chosen.text) {
			v.warn(n, "%q has no effect beside %q on line %d; remove one", n.key, chosen.key, chosen.line)
		}
	}
	return chosen
}
