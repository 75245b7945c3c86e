// Package flagfile fills a command's flags from a YAML or JSON file whose keys are their names,
// and describes that file with a JSON Schema.
package flagfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/mcpbridge/mcpbridge/internal/cli"
)

// Limits on a file.
const (
	MaxSize   = 1 << 20
	maxValues = 200_000 // once its aliases are spelled out
	maxMerges = 10      // of one << inside another
	maxFaults = 20      // that are reported
)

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
	file, err := os.Open(path) //nolint:gosec // the user's own file
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return err
	}
	return f.read(path, content)
}

func (f Format) read(path string, content []byte) error {
	if len(content) > MaxSize {
		return fmt.Errorf("%s is larger than the limit of %d MiB", path, MaxSize>>20)
	}
	root, err := parse(path, content)
	if err != nil {
		return err
	}
	r := reader{Format: f, path: path}
	r.settings(member{value: root, line: root.Line}, f.Flags)
	if r.values > maxValues {
		return fmt.Errorf("%s expands past the limit of %d values", path, maxValues)
	}
	return errors.Join(r.faults...)
}

type reader struct {
	Format
	path   string
	values int
	faults []error
}

// member is a key and its value. The file itself is one with no key.
type member struct {
	key, within string // within is the keys above it, each with a dot
	line        int
	value       *yaml.Node
}

func (r *reader) place(m member) string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %s%.80s", r.path, m.line, m.within, m.key), ": ")
}

func (r *reader) report(err error) {
	if err != nil && len(r.faults) < maxFaults {
		r.faults = append(r.faults, err)
	}
}

func (r *reader) fail(m member, format string, args ...any) {
	r.report(fmt.Errorf("%s: %s", r.place(m), fmt.Sprintf(format, args...)))
}

// spent counts a value, and reports whether there is no use in reading on.
func (r *reader) spent() bool {
	r.values++
	return r.values > maxValues || len(r.faults) == maxFaults
}

// members returns those of a mapping, and then those that it takes over with <<.
func (r *reader) members(parent member, depth int) (all []member) {
	switch {
	case isNull(parent.value):
		return nil
	case depth > maxMerges:
		r.fail(parent, "<< is nested past the limit of %d levels", maxMerges)
		return nil
	case parent.value.Kind != yaml.MappingNode:
		r.fail(parent, `it takes lines of "key: value", with a space after the colon`)
		return nil
	}
	lines, within := map[string]int{}, strings.TrimPrefix(fmt.Sprintf("%s%.80s.", parent.within, parent.key), ".")
	var bases []*yaml.Node
	for pair := range slices.Chunk(parent.value.Content, 2) {
		switch m := (member{resolve(pair[0]).Value, within, pair[0].Line, resolve(pair[1])}); {
		case r.spent():
			return nil
		case pair[0].Tag == "!!merge":
			bases = append(bases, items(m.value)...)
		case lines[m.key] != 0:
			r.fail(m, "it is on line %d too; remove one", lines[m.key])
		default:
			all, lines[m.key] = append(all, m), m.line
		}
	}
	for _, base := range bases {
		if parent.value = resolve(base); r.spent() {
			return nil
		}
		for _, m := range r.members(parent, depth+1) {
			if lines[m.key] == 0 {
				all, lines[m.key] = append(all, m), m.line
			}
		}
	}
	return all
}

func (r *reader) settings(parent member, flags *pflag.FlagSet) {
	top := flags == r.Flags
	for _, m := range r.members(parent, 0) {
		switch flag := flags.Lookup(m.key); {
		case r.spent():
			return
		case flag != nil:
			r.set(m, flag)
		case top && m.key == "$schema":
		case top && m.key == r.Section.Key:
			for _, named := range r.members(m, 0) {
				if err := r.Section.Check(named.key); err != nil {
					r.fail(named, "%v", err)
				} else {
					r.settings(named, r.Section.Flags(named.key))
				}
			}
		default:
			r.fail(m, "there is no such setting%s", r.hint(m.key, flags))
		}
	}
}

func (r *reader) hint(key string, flags *pflag.FlagSet) string {
	var known []string
	flags.VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	if flags == r.Flags {
		known = append(known, r.Section.Key)
	} else if r.Flags.Lookup(key) != nil {
		return " here; it belongs at the top, with no indent"
	}
	if hint := r.Hints[key]; hint != "" {
		return "; " + hint
	} else if meant := nearest(key, known); meant != "" {
		return fmt.Sprintf("; did you mean %q?", meant)
	} else if flags != r.Flags {
		return " here; there are " + strings.Join(known, ", ")
	}
	return "; --help lists them"
}

func (r *reader) set(m member, flag *pflag.Flag) {
	nodes := []*yaml.Node{m.value}
	if cli.Repeatable(flag) {
		nodes = items(m.value)
	}
	var values []string
	for _, node := range nodes {
		value, err := r.text(resolve(node), flag)
		if err != nil {
			m.line = max(m.line, node.Line)
			r.fail(m, "%v", err)
		}
		if values = append(values, value); r.spent() || err != nil {
			return
		}
	}
	if !flag.Changed {
		r.report(cli.Fill(flag, r.place(m), values...))
	}
}

var truths = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}

// text returns a value as it would be written on the command line.
func (r *reader) text(node *yaml.Node, flag *pflag.Flag) (string, error) {
	value := strings.TrimSpace(node.Value)
	switch rest, atHome := strings.CutPrefix(value, "~/"); {
	case node.Kind != yaml.ScalarNode:
		return "", errors.New("it takes a plain value; put one that has brackets or braces in quotes")
	case isNull(node) || value == "":
		return "", errors.New("it has no value; give one, or remove the line")
	case strings.Contains(value, "${"):
		return "", errors.New("variables are not expanded here; remove the line, and set the flag's own variable")
	case strings.ContainsAny(value, "\n\t\u201c\u201d\u2018\u2019") && !cli.IsPath(flag):
		return "", errors.New("it has a line break, a tab or curly quotes; write it on one line, with straight quotes or none")
	case flag.Value.Type() == "bool" && truths[strings.ToLower(value)] != "":
		return truths[strings.ToLower(value)], nil
	case !cli.IsPath(flag) || value == "-" || filepath.IsAbs(value):
		return value, nil
	case atHome:
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	return filepath.Abs(filepath.Join(filepath.Dir(r.path), value))
}
