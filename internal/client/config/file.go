package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// dialect is what a file's structure says about how its entries are meant.
type dialect int

const (
	common dialect = iota
	opencode
	zed
	dockerAgent
)

// file is one file while it is read.
type file struct {
	*Config
	Source
	path    string
	root    *node
	entries []*entry
	listed  bool // it has a list of servers, if only an empty one
	own     bool // it has settings of ours

	workspace string // what relative paths start from
	local     bool   // the file belongs to its workspace, so servers start there
	gemini    bool   // $VAR is a variable
}

// at says where a value is.
func (f *file) at(n *node) string { return fmt.Sprintf("%s:%d", f.path, n.line) }

func (f *file) warn(n *node, format string, args ...any) {
	if warning := f.at(n) + ": " + fmt.Sprintf(format, args...); !slices.Contains(f.Warnings, warning) {
		f.Warnings = append(f.Warnings, warning)
	}
}

func (f *file) load() (err error) {
	if f.root, err = f.tree(f.path); err != nil {
		return err
	}
	f.locate()
	if err := f.findEntries(); err != nil {
		return err
	}
	for _, e := range f.entries {
		e.read()
	}
	if err := errors.Join(f.switches(), f.settings()); err != nil {
		return err
	}
	switch {
	case len(f.entries) > 0 || f.own:
		return nil
	case f.listed:
		return fmt.Errorf("%s: %w; the keys are %s%s", f.path, ErrEmpty, f.root.keys(), strings.Join(append([]string{""}, f.Warnings...), "; "))
	}
	return fmt.Errorf(`%s: no servers were found among the keys %s; list them under "mcpServers"`, f.at(f.root), f.root.keys())
}

func (f *file) tree(path string) (*node, error) {
	text, err := f.read(path)
	if err != nil {
		return nil, err
	}
	root, err := parse(path, text)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	return root, nil
}

// sibling reads a file that a dialect keeps beside its main one, if it is there.
func (f *file) sibling(name string) (*file, error) {
	other := *f
	other.path = filepath.Join(filepath.Dir(f.path), name)
	var err error
	if other.root, err = f.tree(other.path); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return &other, err
}

func (f *file) locate() {
	path, _ := filepath.Abs(f.path) // it was just read
	f.workspace, f.local = filepath.Dir(path), filepath.Base(path) == ".mcp.json"
	folder := filepath.Base(f.workspace)
	if slices.Contains([]string{".vscode", ".cursor", ".gemini", ".zed", ".codex"}, folder) {
		f.workspace, f.local = filepath.Dir(f.workspace), true
		if home, _ := os.UserHomeDir(); f.workspace == home {
			f.workspace, f.local = f.Project, false
		}
	}
	f.gemini = folder == ".gemini" || f.root.get("mcp").get("allowed", "excluded").is(list) ||
		slices.ContainsFunc(f.root.get("mcpServers").members(), func(n *node) bool {
			return n.get("httpUrl", "includeTools", "excludeTools", "trust") != nil
		})
}

func isEntry(n *node) bool {
	return n.get("command", "url", "serverUrl", "httpUrl").is(scalar) || n.get("command").is(list)
}

// findEntries tries the root keys of every dialect.
func (f *file) findEntries() error {
	type root struct {
		*node
		dialect
	}
	var roots []root
	add := func(d dialect, nodes []*node) {
		for _, n := range nodes {
			roots = append(roots, root{n, d})
		}
	}
	add(common, f.root.all("mcpServers", "servers", "mcp.servers"))
	add(zed, f.root.all("context_servers"))
	for _, mcp := range f.root.all("mcp") {
		direct := &node{kind: object}
		for _, member := range mcp.members() {
			switch key := fold(member.key); {
			case key == "servers" && !isEntry(member):
				add(opencode, []*node{member})
			case member.is(object) && (key != "timeout" || isEntry(member)):
				direct.kids = append(direct.kids, member)
			case !slices.Contains([]string{"allowed", "excluded", "inputs", "timeout"}, key):
				f.warn(member, "%q is not a setting that bridge-client has, and has no effect", member.key)
			}
		}
		add(opencode, []*node{direct})
	}
	for _, r := range roots {
		if err := f.addAll(r.node, r.dialect); err != nil {
			return err
		}
	}
	if err := f.addProject(); err != nil {
		return err
	}
	f.addToolsets()
	for _, member := range f.root.members() {
		if isEntry(member) || slices.Contains([]string{"command", "args", "url", "headers"}, fold(member.key)) {
			f.warn(member, `%q is at the top of the file, where it has no effect; a server belongs under "mcpServers", and its keys under its name`, member.key)
		}
	}
	return nil
}

func (f *file) addAll(servers *node, d dialect) error {
	f.listed = f.listed || servers.line > 0
	if servers.is(scalar) || isEntry(servers) {
		return fmt.Errorf(`%s: %q must hold servers by their names, as in {"files": {"command": …}}`, f.at(servers), servers.key)
	}
	for _, n := range servers.kids {
		f.entries = append(f.entries, &entry{file: f, node: n, dialect: d, given: n.key})
	}
	return nil
}

// project returns Claude Code's settings for the project.
func (f *file) project() *node {
	for _, project := range f.root.get("projects").members() {
		if filepath.Clean(filepath.FromSlash(project.key)) == filepath.Clean(f.Project) {
			return project
		}
	}
	return nil
}

// addProject lets a project's entry replace the user's of the same name.
func (f *file) addProject() error {
	chosen := f.project()
	for _, project := range f.root.get("projects").members() {
		if len(project.get("mcpServers").members()) > 0 && project != chosen {
			f.listed = true
			f.warn(project, "the servers of the project %q are left out; to publish them, run there or give it as --project", project.key)
		}
	}
	servers := chosen.get("mcpServers")
	if servers == nil {
		return nil
	}
	f.entries = slices.DeleteFunc(f.entries, func(e *entry) bool {
		return slices.ContainsFunc(servers.kids, func(n *node) bool { return n.key == e.given })
	})
	return f.addAll(servers, common)
}

// addToolsets reads docker-agent's form. A definition that no toolset refers to is published as it is.
func (f *file) addToolsets() {
	toolsets, definitions := f.root.get("toolsets").items(), f.root.get("mcps")
	for _, agent := range append(f.root.get("agents").members(), f.root.get("agents").items()...) {
		f.listed = f.listed || agent.get("toolsets") != nil
		toolsets = slices.Concat(toolsets, agent.get("toolsets").items())
	}
	for _, n := range toolsets {
		if fold(n.get("type").String()) != "mcp" {
			f.warn(n, "the toolset of type %q is not an MCP server, and is left out", n.get("type"))
			continue
		}
		e := &entry{file: f, node: n, dialect: dockerAgent}
		if ref := n.get("ref"); ref != nil {
			if definition := definitions.take(ref.text); definition != nil {
				n.kids, e.hint = slices.DeleteFunc(n.kids, func(kid *node) bool { return kid == ref }), ref.text
				for _, key := range []string{"env", "experimental"} {
					if n.get(key).is(object) {
						n.get(key).inherit(definition.get(key))
					}
				}
				n.inherit(definition)
			}
		}
		f.entries = append(f.entries, e)
	}
	for _, n := range definitions.members() {
		if !n.used {
			f.entries = append(f.entries, &entry{file: f, node: n, dialect: dockerAgent, given: n.key})
		}
	}
}
