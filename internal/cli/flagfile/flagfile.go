// Package flagfile fills a command's flags from a YAML or JSON file whose keys are their names,
// and describes that file with a JSON Schema. Begin with [Format.Load].
package flagfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/internal/base/document"
	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
	"github.com/mcpbridge/mcpbridge/internal/cli"
)

// Limits on a file.
const (
	MaxSize     = 1 << 20
	maxBrackets = 100_000
	maxFaults   = 20 // Further mistakes are not reported.
)

var limits = document.Limits{Values: 200_000, Depth: 64, Brackets: maxBrackets}

// Format says which keys a file may have.
type Format struct {
	// Flags are the keys at the top. One that is set already keeps its value.
	Flags *pflag.FlagSet
	// Hints say where a setting belongs that is no key.
	Hints map[string]string
	// Section is one more key at the top.
	Section Section
}

// Section is a mapping from names to settings of their own.
type Section struct {
	Key, Usage string
	// Check refuses a name, and Pattern says the same to a schema.
	Check   func(name string) error
	Pattern string
	// Flags returns the keys under one name. A schema asks for those of the empty name.
	Flags func(name string) *pflag.FlagSet
}

// Load reads a file into the flags. Each line of its error begins with the file, the line and the
// key, and none quotes a value. A relative path in the file is relative to it.
func (f Format) Load(path string) error {
	content, err := textfile.ReadFile(path, MaxSize)
	if err != nil {
		return err
	}
	return f.read(path, content)
}

func (f Format) read(path string, content []byte) error {
	root, err := parse(path, content)
	if err != nil {
		return err
	}
	r := reader{Format: f, path: path}
	r.readSettings(member{Node: root}, f.Flags)
	return errors.Join(r.faults...)
}

// loneDash is a value of "-", which means standard output to us and the start of a list to YAML.
var loneDash = regexp.MustCompile(`(?m)^([\w-]+: +)-( *$| +#)`)

// parse returns the one document of a file.
func parse(path string, content []byte) (*document.Node, error) {
	text, err := textfile.Text(content)
	if err != nil {
		return nil, document.InFile(path, err)
	}
	if strings.TrimSpace(text) == "" { // A failed copy leaves such a file, and the defaults would hide that.
		return nil, fmt.Errorf("%s is empty; for no settings, write {}", path)
	}
	roots, err := document.Parse(loneDash.ReplaceAllString(text, `$1"-"$2`), document.JSONOrYAML, limits)
	switch {
	case err != nil:
		return nil, document.InFile(path, err)
	case len(roots) == 0:
		return &document.Node{}, nil
	case len(roots) > 1:
		return nil, fmt.Errorf("%s:%d: a second document begins here; remove the ---", path, roots[1].Line)
	}
	return roots[0], nil
}

// reader collects the mistakes of one file while it fills the flags.
type reader struct {
	Format
	path   string
	faults []error
}

// member is a key and its value. The file itself is a member with no key.
type member struct {
	*document.Node
	within string // The keys above it, each followed by a dot.
}

// place names a member as "file:line: key".
func (r *reader) place(m member) string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %s%.80s", r.path, m.Line, m.within, m.Key), ": ")
}

func (r *reader) report(err error) {
	if err != nil && len(r.faults) < maxFaults {
		r.faults = append(r.faults, err)
	}
}

func (r *reader) fail(m member, format string, args ...any) {
	r.report(fmt.Errorf("%s: %s", r.place(m), fmt.Sprintf(format, args...)))
}

// members returns the members of a mapping, and reports a key that is there twice.
func (r *reader) members(parent member) []member {
	if parent.Kind != document.Object && parent.Kind != document.Null {
		r.fail(parent, `it takes lines of "key: value", with a space after the colon`)
		return nil
	}
	within := strings.TrimPrefix(fmt.Sprintf("%s%.80s.", parent.within, parent.Key), ".")
	firstLines := map[string]int{}
	var members []member
	for _, child := range parent.Children {
		m := member{Node: child, within: within}
		if first, twice := firstLines[m.Key]; twice {
			r.fail(m, "it is on line %d too; remove one", first)
			continue
		}
		firstLines[m.Key] = m.Line
		members = append(members, m)
	}
	return members
}

// readSettings fills flags from the members of a mapping.
func (r *reader) readSettings(parent member, flags *pflag.FlagSet) {
	top := flags == r.Flags
	for _, m := range r.members(parent) {
		flag := flags.Lookup(m.Key)
		switch {
		case len(r.faults) == maxFaults:
			return
		case flag != nil:
			r.set(m, flag)
		case top && m.Key == "$schema":
		case top && m.Key == r.Section.Key:
			r.readSection(m)
		default:
			r.fail(m, "there is no such setting%s", r.hint(m.Key, flags))
		}
	}
}

func (r *reader) readSection(section member) {
	for _, named := range r.members(section) {
		if err := r.Section.Check(named.Key); err != nil {
			r.fail(named, "%v", err)
		} else {
			r.readSettings(named, r.Section.Flags(named.Key))
		}
	}
}

// hint completes the message about an unknown key with what may have been meant.
func (r *reader) hint(key string, flags *pflag.FlagSet) string {
	top := flags == r.Flags
	var known []string
	flags.VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	if top {
		known = append(known, r.Section.Key)
	}
	meant := nearest(key, known)
	switch {
	case !top && r.Flags.Lookup(key) != nil:
		return " here; it belongs at the top, with no indent"
	case r.Hints[key] != "":
		return "; " + r.Hints[key]
	case meant != "":
		return fmt.Sprintf("; did you mean %q?", meant)
	case !top:
		return " here; there are " + strings.Join(known, ", ")
	}
	return "; --help lists them"
}

// set gives a flag a member's value, or its values if the flag is repeatable.
func (r *reader) set(m member, flag *pflag.Flag) {
	nodes := []*document.Node{m.Node}
	if cli.Repeatable(flag) && (m.Kind == document.List || m.Kind == document.Null) {
		nodes = m.Children
	}
	var values []string
	for _, node := range nodes {
		value, err := r.text(node, flag)
		if err != nil {
			m.Line = max(m.Line, node.Line)
			r.fail(m, "%v", err)
			return
		}
		values = append(values, value)
	}
	if !flag.Changed {
		r.report(cli.Fill(flag, r.place(m), values...))
	}
}

// booleans are the other words that YAML files use for true and false.
var booleans = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}

// text returns a value as it would be written on the command line.
func (r *reader) text(node *document.Node, flag *pflag.Flag) (string, error) {
	value := strings.TrimSpace(node.Text)
	switch {
	case node.Kind == document.List || node.Kind == document.Object:
		return "", errors.New("it takes a plain value; put one that has brackets or braces in quotes")
	case value == "":
		return "", errors.New("it has no value; give one, or remove the line")
	case strings.Contains(value, "${"):
		return "", errors.New("variables are not expanded here; remove the line, and set the flag's own variable")
	case strings.ContainsAny(value, "\n\t\u201c\u201d\u2018\u2019") && !cli.IsPath(flag):
		return "", errors.New("it has a line break, a tab or curly quotes; write it on one line, with straight quotes or none")
	case flag.Value.Type() == "bool" && booleans[strings.ToLower(value)] != "":
		return booleans[strings.ToLower(value)], nil
	case !cli.IsPath(flag) || value == "-" || filepath.IsAbs(value):
		return value, nil
	case strings.HasPrefix(value, "~/"), strings.HasPrefix(value, "~"+string(filepath.Separator)):
		home, err := os.UserHomeDir()
		return filepath.Join(home, value[2:]), err
	}
	return filepath.Abs(filepath.Join(filepath.Dir(r.path), value))
}
