package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// plugin is a plugin of Claude Code's or Codex's, whose servers a file lists.
type plugin struct {
	root     string
	manifest *node // It is nil if the plugin has none.
	// names are those that it may have: that of its manifest, or else those of its folders.
	names []string
}

// pluginOption begins a reference to one of the options that a plugin asks its user for.
const pluginOption = "user_config."

// findPlugin returns the plugin that a file belongs to, if any.
func findPlugin(f *file) *plugin {
	p := &plugin{root: f.dir}
	if f.inFolder(".claude-plugin") {
		p.root = filepath.Dir(f.dir)
	} else if f.name != ".mcp.json" {
		return nil
	}
	p.manifest = cmp.Or(f.others(inEach([]string{p.root}, ".claude-plugin/plugin.json", ".codex-plugin/plugin.json")...)...)
	if name := p.manifest.get("name").String(); name != "" {
		p.names = []string{name}
	} else {
		p.names = []string{filepath.Base(p.root), filepath.Base(filepath.Dir(p.root))} // An installed one is in NAME/VERSION.
	}
	if p.manifest == nil && f.hasList { // It may be a project's file, but for the variable.
		f.addDefaults(map[string]string{"CLAUDE_PLUGIN_ROOT": p.root})
		return nil
	}
	return p
}

// serverNames returns the names under which Claude Code knows one of the plugin's servers.
func (p *plugin) serverNames(server string) (names []string) {
	for _, name := range p.names {
		names = append(names, "plugin:"+name+":"+server)
	}
	return names
}

// settingsIn returns the plugin's members of a table whose keys are NAME@MARKETPLACE.
func (p *plugin) settingsIn(table *node) []*node {
	return slices.DeleteFunc(table.members(), func(member *node) bool {
		name, _, _ := strings.Cut(member.key, "@")
		return !slices.Contains(p.names, name)
	})
}

// addVariables offers the plugin's folders and options.
func (p *plugin) addVariables(f *file, layers []*node) {
	id := p.names[0] + "@inline"
	if installed := p.settingsIn(setting(layers, "enabledPlugins")); len(installed) > 0 {
		id = installed[0].key
	}
	folders := map[string]string{
		"CLAUDE_PLUGIN_ROOT": p.root,
		"CLAUDE_PLUGIN_DATA": filepath.Join(f.claudeDir(), "plugins", "data", oddInName.ReplaceAllString(id, "-")),
	}
	maps.Copy(f.variables, folders)
	maps.Copy(f.passedOn, folders)
	f.variables["CLAUDE_PROJECT_DIR"] = f.Project

	for _, option := range p.manifest.get("userConfig").members() {
		if preset := option.get("default"); preset != nil {
			f.variables[pluginOption+option.key] = preset.text
		}
	}
	for _, option := range setting(p.settingsIn(setting(layers, "pluginConfigs")), "options").members() {
		f.variables[pluginOption+option.key] = option.text
	}
}

// apply turns the entry off if its plugin is.
func (p *plugin) apply(e *entry, layers []*node) {
	for _, enabled := range p.settingsIn(setting(layers, "enabledPlugins")) {
		if enabled.isFalse() {
			e.turnOff(enabled, "its plugin is turned off")
		}
	}
}
