package config

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"
)

// cursorRules is Cursor's rulebook, as far as Cursor keeps it in files: those of its command-line agent.
type cursorRules struct {
	settings []*node
	// disabled are the lists in which "agent mcp disable" turns servers off for a project.
	disabled []*node
	hooks    []*node
}

var notInSlug = regexp.MustCompile(`[^A-Za-z0-9]+`)

func readCursor(f *file) rulebook {
	switch {
	case f.name == "claude_desktop_config.json":
		f.note("Claude Desktop keeps the switches for each tool in storage of its own, which is not read")
		return &cursorRules{}
	case !f.inFolder(".cursor"):
		return &cursorRules{}
	}
	user := filepath.Join(f.home, ".cursor")
	dirs := []string{user, f.dir, filepath.Join(f.projectDir(), ".cursor")}
	slug := strings.Trim(notInSlug.ReplaceAllString(f.projectDir(), "-"), "-")
	f.note("Cursor's editor keeps its switches for servers and tools in a database of its own, which is not read")
	return &cursorRules{
		settings: f.others(inEach(dirs, "cli-config.json", "cli.json")...),
		disabled: f.others(filepath.Join(user, "projects", slug, "mcp-disabled.json")),
		hooks:    itemsOf(digEach(f.others(inEach(dirs, "hooks.json")...), "hooks", "beforeMCPExecution")),
	}
}

// cursorRule matches Mcp(SERVER:TOOL), in which the tool may be left out.
var cursorRule = regexp.MustCompile(`(?i)^\s*mcp\(\s*([^:]*?)\s*(?::\s*(.*?)\s*)?\)\s*$`)

func (c *cursorRules) apply(e *entry) {
	for _, disabled := range c.disabled {
		disabled.key = "mcp-disabled.json" // The list is the whole file, so it has no key for a message to name.
		e.turnOffIfIn(disabled)
	}
	for _, denied := range digEach(c.settings, "permissions", "deny") {
		for _, item := range e.list(denied) {
			match := cursorRule.FindStringSubmatch(e.text(item))
			if match != nil && wildcardMatch(strings.ToLower(match[1]), strings.ToLower(e.givenName)) {
				rule := newRule(item, Deny, []string{cmp.Or(match[2], "*")})
				rule.ignoreCase = true
				e.addRules(rule)
			}
		}
	}
	for _, hook := range c.hooks { // Unlike other clients' hooks, these are for MCP calls alone, and exist to refuse some.
		e.addRules(standInRule(hook.at(), everyTool, "a hook would decide, and it cannot run here"))
	}
}
