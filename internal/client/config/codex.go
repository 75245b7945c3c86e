package config

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/pathx"
)

// codexRules is Codex's rulebook. The rules in an entry itself are read in tools.go.
type codexRules struct {
	// layers are its config files, from the lowest precedence to the highest.
	layers []*node
	hooks  []*node
	// required is the administrator's table of the only servers that may run, if there is one.
	required *node
	plugin   *plugin // It is nil unless the file is that of a plugin for Codex.
}

func readCodex(f *file) rulebook {
	c := &codexRules{layers: []*node{f.root}}
	home := cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(f.home, ".codex"))
	if p := findPlugin(f); p != nil && f.other(filepath.Join(p.root, ".codex-plugin", "plugin.json")) != nil {
		c.plugin = p
	}
	belongs := f.inFolder(".codex", "codex") || pathx.Same(f.dir, home) || pathx.Same(f.path, filepath.Join(home, "config.toml"))
	if !belongs && c.plugin == nil {
		c.hooks = f.root.dig("hooks", "PreToolUse").items()
		return c
	}
	system := f.systemDir("/etc/codex", "/etc/codex", `${ProgramData}\OpenAI\Codex`)
	projects := inEach(upToRepository(f.projectDir()), ".codex")
	lower := inEach([]string{system, home}, "config.toml")
	managed := inEach([]string{home, system}, "managed_config.toml")
	higher := append(inEach(projects, "config.toml"), managed...)
	c.layers = f.layers(lower, higher)
	requirements := f.others(filepath.Join(system, "requirements.toml"))
	c.required = setting(requirements, "mcp_servers")
	hookFiles := f.others(inEach(append([]string{system, home, f.dir}, projects...), "hooks.json")...)
	c.hooks = itemsOf(digEach(slices.Concat(c.layers, requirements, hookFiles), "hooks", "PreToolUse"))

	maps.Copy(f.variables, f.optionalEnvFile(filepath.Join(home, ".env")))
	f.completeEntries(c.layers, c.namesakes)
	return c
}

// namesakes returns what each file says under an entry's name.
func (c *codexRules) namesakes(layers []*node, name string) (found []*node) {
	if c.plugin != nil {
		layers = c.plugin.settingsIn(setting(layers, "plugins"))
	}
	for _, servers := range digEach(layers, "mcp_servers") {
		found = append(found, servers.named(name))
	}
	return found
}

func (c *codexRules) apply(e *entry) {
	if e.dialect != codex && c.plugin == nil {
		return
	}
	namesakes := c.namesakes(c.layers, e.givenName)
	e.readEnabled(merge(namesakes...))
	for _, namesake := range namesakes {
		e.restrictBy(namesake)
	}
	e.applyHooks(c.hooks, namesOrExpression, "mcp__"+e.givenName+"__", "mcp__"+strings.ReplaceAll(e.givenName, "-", "_")+"__")

	if c.plugin != nil {
		e.readEnabled(merge(c.plugin.settingsIn(setting(c.layers, "plugins"))...))
	} else if c.required != nil && !e.hasIdentity(c.required.named(e.givenName).get("identity")) {
		e.turnOff(c.required, "it is not among the servers that an administrator allows")
	}
}

// hasIdentity reports whether the entry's command or URL is the one that requirements.toml names.
func (e *entry) hasIdentity(identity *node) bool {
	command := identity.get("command")
	switch {
	case e.URL != "":
		return matchesCodexValue(identity.get("url"), e.URL)
	case len(e.Command) == 0 || command == nil:
		return false
	case command.is(scalar):
		return command.text == e.Command[0]
	}
	return command.get("executable").String() == e.Command[0] &&
		slices.EqualFunc(command.get("args").items(), e.Command[1:], matchesCodexValue)
}

// matchesCodexValue compares a value with a text, or with {match = "exact", "prefix" or "regex"}.
func matchesCodexValue(matcher *node, value string) bool {
	switch matcher.get("match").String() {
	case "exact":
		return value == matcher.get("value").String()
	case "prefix":
		return strings.HasPrefix(value, matcher.get("value").String())
	case "regex":
		matched, _ := regexp.MatchString(`\A(?:`+matcher.get("expression").String()+`)\z`, value) // A bad one allows nothing.
		return matched
	}
	return matcher.is(scalar) && matcher.text == value
}
