package config

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// galleryName matches a name from VS Code's gallery, such as io.github.acme/notes-mcp. Its groups are the
// publisher and the server.
var galleryName = regexp.MustCompile(`^(?:[\w-]+\.)*([\w-]+)/([\w.-]+)$`)

// readGalleryName gives a server from the gallery the last part of its name, or the publisher's if that
// part says nothing.
func (e *entry) readGalleryName() {
	fromGallery := len(e.node.takeAll("gallery", "version")) > 0
	match := galleryName.FindStringSubmatch(e.givenName)
	publisher, _, _ := strings.Cut(e.givenName, "/")
	if match == nil || !fromGallery && !strings.Contains(publisher, ".") {
		return
	}
	e.shortName = match[2]
	if slices.Contains([]string{"mcp", "server", "mcpserver", "bridge"}, fold(e.shortName)) {
		e.shortName = match[1]
	}
}

// workspaceFolder resolves ${workspaceFolder:NAME}, which names one folder of a workspace that has several.
func (v *values) workspaceFolder(n *node, name string) string {
	f := v.file
	for _, workspace := range f.codeWorkspaces() {
		if dir, found := foldersOf(workspace)[name]; found {
			return dir
		}
	}
	for _, dir := range []string{f.workspace, f.Project, filepath.Join(f.workspace, name), filepath.Join(f.workspace, "..", name)} {
		if info, err := os.Stat(dir); err == nil && info.IsDir() && filepath.Base(dir) == name {
			return dir
		}
	}
	if !f.inWorkspace {
		v.fail(n, "no folder of the workspace is named %q; give that folder as --project", name)
	}
	// A repository is often cloned under another name than its file expects.
	v.warn(n, "no folder of the workspace is named %q, so %s is used", name, f.workspace)
	return f.workspace
}

// codeWorkspaces returns the file itself, and the .code-workspace files that are in its workspace, or
// one directory up and have it as a folder.
func (f *file) codeWorkspaces() []*node {
	workspaces := []*node{f.root}
	for _, dir := range []string{f.workspace, filepath.Dir(f.workspace)} {
		entries, _ := os.ReadDir(dir) // These directories are too busy to watch.
		for _, each := range entries {
			if filepath.Ext(each.Name()) != ".code-workspace" {
				continue
			}
			workspace := f.other(filepath.Join(dir, each.Name()))
			if workspace != nil && (dir == f.workspace || slices.Contains(slices.Collect(maps.Values(foldersOf(workspace))), f.workspace)) {
				workspaces = append(workspaces, workspace)
			}
		}
	}
	return workspaces
}

// foldersOf returns the directories of a .code-workspace file, by their names.
func foldersOf(workspace *node) map[string]string {
	folders := map[string]string{}
	for _, folder := range workspace.get("folders").items() {
		dir := filepath.FromSlash(folder.get("path").String())
		if !filepath.IsAbs(dir) {
			dir, _ = filepath.Abs(filepath.Join(filepath.Dir(folder.path), dir))
		}
		folders[cmp.Or(folder.get("name").String(), filepath.Base(dir))] = dir
	}
	return folders
}

// vscodeRules is VS Code's rulebook.
type vscodeRules struct {
	// layers are its settings: the user's, then the workspace's.
	layers []*node
}

func readVSCode(f *file) rulebook {
	v := &vscodeRules{layers: []*node{f.root, f.root.get("settings")}}
	isProfile := f.inFolder("User") || filepath.Base(filepath.Dir(f.dir)) == "profiles"
	if !f.inFolder(".vscode") && !isProfile && filepath.Ext(f.name) != ".code-workspace" {
		return v
	}
	configDir, _ := os.UserConfigDir() // Without one, there are no settings of the user's.
	dirs := []string{filepath.Join(configDir, "Code", "User"), f.dir, filepath.Join(f.projectDir(), ".vscode")}
	v.layers = append(f.layers(nil, inEach(dirs, "settings.json")), digEach(f.codeWorkspaces(), "settings")...)
	f.note("VS Code keeps the switches of its tool picker and of its list of servers in a database of its own, which is not read")
	return v
}

func (v *vscodeRules) apply(e *entry) {
	for _, enabled := range digEach(v.layers, "chat.mcp.enabled") {
		if enabled.isFalse() {
			e.turnOff(enabled, "it is turned off by %q", enabled.key)
		}
	}
	for _, access := range digEach(v.layers, "chat.mcp.access") {
		if access.text == "none" || access.text == "registry" && e.node.get("gallery") == nil {
			e.turnOff(access, "it is turned off by %q", access.key)
		}
	}
	e.applyServerMatchers([]string{e.givenName}, digEach(v.layers, "chat.mcp.allowedServers"), digEach(v.layers, "chat.mcp.deniedServers"))

	// A key here is TOOL, SERVER/TOOL or SERVER/*.
	for _, table := range digEach(v.layers, "chat.tools.eligibleForAutoApproval") {
		for _, eligible := range table.members() {
			tool := eligible.key
			if slash := strings.LastIndex(tool, "/"); slash >= 0 && e.isCalled(tool[:slash]) {
				tool = tool[slash+1:]
			}
			if eligible.isFalse() && !strings.Contains(tool, "/") {
				e.addRules(newRule(eligible, Ask, []string{tool}))
			}
		}
	}
}
