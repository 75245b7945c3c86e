package config

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/pathx"
)

// zedRules is Zed's rulebook.
type zedRules struct {
	// layers are its settings: the user's, then the project's.
	layers []*node
}

func readZed(f *file) rulebook {
	user := filepath.Join(f.xdgConfig(), "zed", "settings.json")
	if appData := os.Getenv("APPDATA"); appData != "" {
		user = filepath.Join(appData, "Zed", "settings.json")
	}
	if !f.has(zed) || !f.inFolder(".zed", "zed", "Zed") && !pathx.Same(f.path, user) {
		return &zedRules{layers: []*node{f.root}}
	}
	return &zedRules{layers: f.layers([]string{user}, []string{filepath.Join(f.projectDir(), ".zed", "settings.json")})}
}

func (z *zedRules) apply(e *entry) {
	if e.dialect != zed {
		return
	}
	e.readEnabled(setting(z.layers, "context_servers").named(e.givenName))
	for _, disabled := range digEach(z.layers, "disable_ai") {
		if disabled.isTrue() {
			e.turnOff(disabled, "it is turned off by %q", disabled.key)
		}
	}
	// Each file counts by itself, since Zed does not let a project loosen its user's rules.
	for _, agent := range append(digEach(z.layers, "assistant"), digEach(z.layers, "agent")...) {
		e.addRules(e.zedPermissions(agent)...)
		e.applyZedProfiles(agent)
	}
}

// zedPermissions reads "tool_permissions", whose tools are named mcp:SERVER:TOOL.
func (e *entry) zedPermissions(agent *node) (rules []Rule) {
	permissions := agent.get("tool_permissions")
	if word := permissions.get("default"); word != nil {
		rules = append(rules, newRule(word, e.effectOf(word, "confirm"), everyTool))
	} else if older := agent.get("always_allow_tool_actions"); older.isFalse() {
		rules = append(rules, newRule(older, Ask, everyTool))
	}
	for _, tool := range permissions.get("tools").members() {
		name, ours := strings.CutPrefix(tool.key, "mcp:"+e.givenName+":")
		if !ours {
			continue
		}
		if word := tool.get("default", "default_mode"); word != nil {
			rules = append(rules, newRule(word, e.effectOf(word, "confirm"), []string{name}))
		}
		if patterns := tool.get("always_confirm"); len(patterns.items()) > 0 {
			e.addRules(newRule(patterns, Ask, []string{name}).forAnyArguments())
		}
		if patterns := tool.get("always_deny"); len(patterns.items()) > 0 {
			e.addRules(newRule(patterns, Deny, []string{name}).forAnyArguments())
		}
	}
	return rules
}

// applyZedProfiles reads the profiles, each of which has a switch for every tool.
func (e *entry) applyZedProfiles(agent *node) {
	chosen := agent.get("default_profile")
	defaultName := cmp.Or(chosen.String(), "write")
	var defaultRules []Rule
	// Only the built-in profile "write" has the tools that it does not list, unless a profile says otherwise.
	enablesAll := agent.get("profiles").named(defaultName).get("enable_all_context_servers")
	if enablesAll.isFalse() || enablesAll == nil && defaultName != "write" {
		defaultRules = append(defaultRules, newRule(cmp.Or(enablesAll, chosen), Deny, everyTool))
	}
	for _, profile := range agent.get("profiles").members() {
		var rules []Rule
		for _, enabled := range profile.get("context_servers").named(e.givenName).get("tools").members() {
			effect := Deny
			if e.flag(enabled) {
				effect = Allow
			}
			rules = append(rules, newRule(enabled, effect, []string{enabled.key}))
		}
		if profile.key == defaultName {
			defaultRules = append(defaultRules, rules...)
		} else {
			e.applyOtherAgent("the profile "+profile.key, rules)
		}
	}
	e.addRules(defaultRules...)
}
