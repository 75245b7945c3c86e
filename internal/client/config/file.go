package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/pathx"
)

// file is one of the user's config files while it is read.
type file struct {
	*Config
	Source
	place
	path    string
	root    *node
	entries []*entry

	hasList     bool // It has a list of servers, if only an empty one.
	hasSettings bool // It has the root key "mcpbridge".

	// variables are those that the file's client finds besides the environment's.
	variables map[string]string
	// passedOn are those of the variables that the client also gives to each command.
	passedOn map[string]string
	// bareVariables says that $NAME is a variable too, and not only ${NAME}.
	bareVariables bool
	// ruleErr is why a file with rules could not be read. No entry is published then.
	ruleErr error
}

// place is where a file is, and what follows from that.
type place struct {
	home string // The user's home directory.
	dir  string // The file's own directory.
	name string // The file's base name.
	// workspace is what relative paths start from.
	workspace string
	// inWorkspace says that the file belongs to its workspace, and not to the user as a whole.
	inWorkspace bool
}

// clientFolders are those in which clients keep a workspace's files, or in the home directory the user's.
var clientFolders = []string{".vscode", ".cursor", ".gemini", ".zed", ".codex"}

func locate(path, project string) place {
	path, _ = filepath.Abs(path) // It has just been read, so there is a working directory.
	home, _ := os.UserHomeDir()
	p := place{home: home, dir: filepath.Dir(path), name: filepath.Base(path)}
	p.workspace = p.dir
	p.inWorkspace = p.name == ".mcp.json"
	if slices.Contains(clientFolders, filepath.Base(p.dir)) {
		p.workspace, p.inWorkspace = filepath.Dir(p.dir), true
		if pathx.Same(p.workspace, home) {
			p.workspace, p.inWorkspace = project, false
		}
	}
	return p
}

// inFolder reports whether the file's own directory has one of these names.
func (p place) inFolder(names ...string) bool { return slices.Contains(names, filepath.Base(p.dir)) }

func (f *file) warn(n *node, format string, args ...any) {
	f.addWarning(n.at() + ": " + fmt.Sprintf(format, args...))
}

func (f *file) ownText() (string, error) {
	if f.draft != nil {
		return *f.draft, nil
	}
	return f.readText(f.path)
}

// load reads the file's entries, with the rules for each, and its settings.
func (f *file) load() error {
	text, err := f.ownText()
	if err != nil {
		return err
	}
	f.root, err = parse(f.path, text)
	if err != nil {
		return err
	}
	if f.root == nil {
		return fmt.Errorf(`%s:1: the file is empty; list servers under "mcpServers"`, f.path)
	}
	f.place = locate(f.path, f.Project)
	f.variables, f.passedOn = map[string]string{}, map[string]string{}
	if err := f.findEntries(); err != nil {
		return err
	}
	if len(f.entries) > MaxServers {
		return tooManyServers(len(f.entries))
	}
	if err := f.checkServerLists(); err != nil {
		return err
	}
	rulebooks := f.readRulebooks()
	for _, e := range f.entries {
		e.read(rulebooks)
	}
	if err := f.readSettings(); err != nil {
		return err
	}

	switch {
	case len(f.entries) > 0 || f.hasSettings:
		return nil
	case f.hasList:
		hints := strings.Join(append([]string{""}, f.Warnings...), "; ")
		return fmt.Errorf("%s: %w; the keys are %s%s", f.path, ErrEmpty, f.root.keys(), hints)
	}
	return fmt.Errorf(`%s: no servers were found among the keys %s; list them under "mcpServers"`, f.root.at(), f.root.keys())
}
