package config

import (
	"fmt"
	"slices"
	"strings"
)

// dialect is what the root key above an entry says about how the entry is meant.
type dialect int

const (
	common dialect = iota // "mcpServers", which many clients share
	vscode
	codex
	opencode
	zed
	goose
	dockerAgent
)

// isEntry reports whether a value looks like a server.
func isEntry(n *node) bool {
	return n.get("command", "url", "serverUrl", "httpUrl").is(scalar) || n.get("command").is(list)
}

// has reports whether one of the file's entries is in this dialect.
func (f *file) has(d dialect) bool {
	return slices.ContainsFunc(f.entries, func(e *entry) bool { return e.dialect == d })
}

// findEntries tries the root keys of every dialect, since a file may be under any name.
func (f *file) findEntries() error {
	type root struct {
		dialect dialect
		lists   []*node
	}
	var roots []root
	for _, n := range f.root.all("mcpServers") {
		if strings.EqualFold(n.key, "mcp_servers") {
			roots = append(roots, root{codex, []*node{n}})
		} else {
			roots = append(roots, root{common, []*node{n}})
		}
	}
	roots = append(roots,
		root{vscode, f.root.all("servers", "mcp.servers")},
		root{vscode, f.root.dig("settings", "mcp").all("servers")}, // in a .code-workspace file
		root{zed, f.root.all("context_servers")},
		root{opencode, f.opencodeLists()},
		root{goose, f.gooseLists()},
	)
	for _, r := range roots {
		for _, servers := range r.lists {
			if err := f.addEntries(servers, r.dialect); err != nil {
				return err
			}
		}
	}
	if err := f.addProjectEntries(); err != nil {
		return err
	}
	f.addToolsets()
	f.addBareEntries()
	return nil
}

// addEntries adds an entry for each server in a list, or in an object of servers by name.
func (f *file) addEntries(servers *node, d dialect) error {
	f.hasList = true
	if servers.is(scalar) || isEntry(servers) {
		return fmt.Errorf(`%s: %q must hold servers by their names, as in {"files": {"command": …}}`, servers.at(), servers.key)
	}
	for _, n := range servers.children {
		f.addEntry(n, d, n.key)
	}
	return nil
}

func (f *file) addEntry(n *node, d dialect, name string) *entry {
	e := &entry{values: values{file: f}, node: n, dialect: d, givenName: name}
	f.entries = append(f.entries, e)
	return e
}

// addBareEntries reads servers that have no root key around them, as in a plugin's .mcp.json. Beside a
// list of servers they are more likely a misplaced brace, and get a warning.
func (f *file) addBareEntries() {
	bare := !f.hasList && len(f.entries) == 0
	for _, member := range f.root.members() {
		switch {
		case bare && isEntry(member):
			f.addEntry(member, common, member.key)
		case isEntry(member), slices.Contains([]string{"command", "args", "url", "headers"}, fold(member.key)):
			f.warn(member, `%q is at the top of the file, where it has no effect; `+
				`a server belongs under "mcpServers", and its keys under its name`, member.key)
		}
	}
}
