package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/pathx"
)

// claudeDisabledKeys are Claude Code's lists of servers that are off. The second is for a .mcp.json.
var claudeDisabledKeys = []string{"disabledMcpServers", "disabledMcpjsonServers"}

// claudeRules is Claude Code's rulebook.
type claudeRules struct {
	// layers are its settings and its records of the project, from the lowest precedence to the highest.
	layers []*node
	// managed are those of the layers that an administrator has set.
	managed []*node
	// managedServers is managed-mcp.json. If it exists, no other file's servers may run.
	managedServers *node
	plugin         *plugin // It is nil unless the file is a plugin's.
}

func (f *file) claudeDir() string {
	return cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(f.home, ".claude"))
}

// claudeState is the path of ~/.claude.json, which has the user's servers and a record for each project.
func (f *file) claudeState() string {
	return filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), f.home), ".claude.json")
}

func (f *file) belongsToClaude() bool {
	return slices.Contains([]string{".mcp.json", ".claude.json", "managed-mcp.json"}, f.name) ||
		f.inFolder(".claude", ".claude-plugin") || pathx.Same(f.path, f.claudeState())
}

func readClaude(f *file) rulebook {
	if !f.belongsToClaude() {
		return &claudeRules{layers: append(claudeProjects(f.root, f.projectDir()), f.root)}
	}
	c := &claudeRules{plugin: findPlugin(f)}
	system := f.systemDir("/etc/claude-code", "/Library/Application Support/ClaudeCode", `${ProgramFiles}\ClaudeCode`)
	managed := []string{filepath.Join(f.claudeDir(), "remote-settings.json"), filepath.Join(system, "managed-settings.json")}
	c.managed = f.others(append(managed, f.filesIn(filepath.Join(system, "managed-settings.d"), ".json")...)...)
	c.managedServers = f.other(filepath.Join(system, "managed-mcp.json"))

	// The folder beside the file counts too, for a .claude.json in another home than ours.
	projects := append([]string{f.dir}, upToRepository(f.projectDir())...)
	if c.plugin != nil {
		projects = append(projects, upToRepository(f.Project)...)
	}
	settings := append([]string{filepath.Join(f.claudeDir(), "settings.json")},
		inEach(projects, ".claude/settings.json", ".claude/settings.local.json")...)
	state := f.root
	if f.name != ".claude.json" {
		state = f.other(f.claudeState())
	}
	c.layers = slices.Concat(claudeProjects(state, f.projectDir()), f.layers(nil, settings), c.managed)

	for _, variable := range setting(c.layers, "env").members() {
		f.variables[variable.key] = variable.text
		f.passedOn[variable.key] = variable.text
	}
	f.addDefaults(map[string]string{"CLAUDE_PROJECT_DIR": f.projectDir()})
	if c.plugin != nil {
		c.layers = append(claudeProjects(state, f.Project), c.layers...)
		c.plugin.addVariables(f, c.layers)
	}
	return c
}

// claudeProjects returns the records that a .claude.json has for the project. There may be several, since
// Claude Code makes one for each spelling of the path, and keeps a repository's under its root.
func claudeProjects(state *node, project string) (records []*node) {
	dirs := []string{project}
	if above := upToRepository(project); len(above) > 1 && isRepository(above[0]) {
		dirs = []string{above[0], project}
	}
	for _, dir := range dirs {
		for _, record := range state.get("projects").members() {
			if pathx.Same(record.key, dir) {
				records = append(records, record)
			}
		}
	}
	return records
}

// addProjectEntries adds the servers that a .claude.json has for the project. Each replaces the user's
// server of the same name.
func (f *file) addProjectEntries() error {
	records := claudeProjects(f.root, f.projectDir())
	for _, record := range f.root.get("projects").members() {
		if len(record.get("mcpServers").members()) > 0 && !slices.Contains(records, record) {
			f.hasList = true
			f.warn(record, "the servers of the project %q are left out; to publish them, run there or give it as --project", record.key)
		}
	}
	for _, servers := range digEach(records, "mcpServers") {
		f.entries = slices.DeleteFunc(f.entries, func(e *entry) bool {
			return slices.ContainsFunc(servers.children, func(n *node) bool { return n.key == e.givenName })
		})
		if err := f.addEntries(servers, common); err != nil {
			return err
		}
	}
	return nil
}

func (c *claudeRules) apply(e *entry) {
	if e.dialect == dockerAgent { // It has the key "permissions" too, with a syntax of its own.
		return
	}
	names := []string{e.givenName}
	if c.plugin != nil {
		c.plugin.apply(e, c.layers)
		names = append(names, c.plugin.serverNames(e.givenName)...)
	}
	c.applyServerLists(e, names)
	c.applyPermissions(e, names)
	for _, name := range names {
		e.applyHooks(itemsOf(digEach(c.layers, "hooks", "PreToolUse")), namesOrExpression, "mcp__"+name+"__")
	}
}

// applyServerLists turns off a server that Claude Code would not start. It knows the server by these names.
func (c *claudeRules) applyServerLists(e *entry, names []string) {
	meansEntry := func(name string) bool { return e.isCalled(name) || slices.Contains(names, name) }
	for _, layer := range c.layers {
		for _, disabled := range layer.all(claudeDisabledKeys...) {
			forThisFile := fold(disabled.key) == "disabledmcpservers" || e.file.name == ".mcp.json" || disabled.path == e.file.path
			if forThisFile && slices.ContainsFunc(e.texts(disabled), meansEntry) {
				e.turnOff(disabled, "it is turned off by %q", disabled.key)
			}
		}
	}

	mayAllow := c.layers
	if setting(c.managed, "allowManagedMcpServersOnly").isTrue() {
		mayAllow = c.managed
	}
	e.applyServerMatchers(names, digEach(mayAllow, "allowedMcpServers"), digEach(c.layers, "deniedMcpServers"))

	if c.managedServers == e.file.root {
		return
	}
	if c.managedServers != nil {
		e.turnOff(c.managedServers, "an administrator allows only the servers in this file")
	}
	pluginsOnly := setting(c.managed, "strictPluginOnlyCustomization")
	coversMCP := pluginsOnly.isTrue() || slices.ContainsFunc(pluginsOnly.items(), func(n *node) bool { return n.text == "mcp" })
	if coversMCP && c.plugin == nil {
		e.turnOff(pluginsOnly, "an administrator allows only the servers of plugins")
	}
}

// applyPermissions adds the rules under "permissions". Deny beats ask and ask beats allow, whichever
// file each is in, so what is allowed matters only in the mode that denies all the rest.
func (c *claudeRules) applyPermissions(e *entry, names []string) {
	rules := func(effect Effect) (rules []Rule) {
		for _, written := range digEach(c.layers, "permissions", string(effect)) {
			for _, item := range e.list(written) {
				e.text(item) // A rule that is not text fails the entry.
				for _, server := range names {
					rules = append(rules, claudeRule(item, effect, server))
				}
			}
		}
		return rules
	}
	e.addRules(slices.Concat(rules(Ask), rules(Deny))...)

	mode := setting(c.layers, "permissions", "defaultMode")
	if mode.String() == "dontAsk" {
		e.addRules(append([]Rule{newRule(mode, Deny, everyTool)}, rules(Allow)...)...)
	}
}

// claudeRule reads mcp__SERVER or mcp__SERVER__TOOL. Either part may have a *.
func claudeRule(n *node, effect Effect, server string) Rule {
	pattern, _, hasArguments := strings.Cut(strings.TrimSpace(n.text), "(")
	rule := newRule(n, effect, toolsUnder("mcp__"+server+"__", pattern))
	if wildcardMatch(strings.TrimSuffix(pattern, "__"), "mcp__"+server) {
		rule.Tools = everyTool
	}
	if hasArguments {
		return rule.forAnyArguments()
	}
	return rule
}
