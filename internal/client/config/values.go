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

// values turns nodes into settings, and keeps the first fault. An absent node gives the zero value.
type values struct {
	*file
	err error
	// expanded are the values of variables that are likely to be credentials.
	expanded []string
	remote   bool // the entry is a remote server's
}

func (v *values) fail(n *node, format string, args ...any) {
	if v.err == nil {
		v.err = fmt.Errorf("%s: %s", v.at(n), fmt.Sprintf(format, args...))
	}
}

func (v *values) text(n *node) string {
	if n != nil && !n.is(scalar) {
		v.fail(n, "%q must be text; put it in quotes", n.key)
	} else if strings.Contains(n.String(), "\x00") {
		v.fail(n, "%q holds a NUL character; remove it", n.key)
	}
	return n.String()
}

func (v *values) object(n *node) *node {
	if n != nil && !n.is(object) {
		v.fail(n, `%q must hold keys and values, as in {"key": "value"}`, n.key)
	}
	return n
}

// list returns the items of a list of text. One text alone is a list of one.
func (v *values) list(n *node) []*node {
	if n.is(scalar) {
		return []*node{n}
	} else if n.is(object) {
		v.fail(n, `%q must be a list, as in ["one", "two"]`, n.key)
	}
	for _, item := range n.items() {
		item.key = n.key
	}
	return n.items()
}

// texts is nil only if n is.
func (v *values) texts(n *node) (texts []string) {
	if n != nil {
		texts = []string{}
	}
	for _, item := range v.list(n) {
		texts = append(texts, v.text(item))
	}
	return texts
}

func boolean(n *node) (value, ok bool) {
	value, ok = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}[fold(n.String())]
	return value, ok
}

func (v *values) flag(n *node) bool {
	value, ok := boolean(n)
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
	d, err := time.ParseDuration(text)
	if count, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && count >= 0 && count*float64(unit) <= float64(MaxTimeout) {
		d, err = time.Duration(count*float64(unit)), nil
	}
	if err != nil || d < 0 || d > MaxTimeout {
		v.fail(n, `%q must be a time of up to 30 days, such as "30s"`, n.key)
	}
	return d
}

// filePath expands a path, and makes it absolute.
func (v *values) filePath(n *node) string {
	path := v.argument(n)
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(v.workspace, path)
}

// first returns the first that is there of the places for one setting, and warns of those that say otherwise.
func (v *values) first(places ...*node) *node {
	chosen := cmp.Or(places...)
	for _, n := range places {
		if n != nil && n != chosen && (!n.is(scalar) || n.text != chosen.text) {
			v.warn(n, "%q has no effect beside %q on line %d; remove one", n.key, chosen.key, chosen.line)
		}
	}
	return chosen
}
