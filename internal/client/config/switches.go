package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/glob"
)

// switches applies what turns servers and tools off from outside their entries. A list that cannot
// be read is an error: to go on would publish what was meant to be off.
func (f *file) switches() error {
	var siblings []string
	if filepath.Base(f.path) == ".mcp.json" {
		siblings = []string{".claude/settings.json", ".claude/settings.local.json"}
	}
	v := &values{file: f}
	v.switchLists(f.root)
	v.switchLists(f.project())
	v.switchTools()
	for _, name := range siblings {
		other, err := f.sibling(name)
		if err != nil {
			return err
		}
		v.file = other
		v.switchLists(other.root)
	}
	if f.gemini {
		other, err := f.sibling("mcp-server-enablement.json")
		if err != nil {
			return err
		}
		v.file = other
		for _, n := range other.root.members() {
			if enabled := n.get("enabled"); enabled != nil && !v.flag(enabled) {
				v.turnOff(n, n.key)
			}
		}
	}
	return v.err
}

func (v *values) named(n *node, name string) (found []*entry) {
	for _, e := range v.entries {
		if strings.EqualFold(e.given, name) {
			found = append(found, e)
		}
	}
	if found == nil {
		v.warn(n, "no server in %s is named %q; correct or remove the name", n.key, name)
	}
	return found
}

func (v *values) turnOff(n *node, name string) {
	for _, e := range v.named(n, name) {
		e.off = fmt.Sprintf("%s: it is turned off by %q", v.at(n), n.key)
	}
}

func (v *values) switchLists(parent *node) {
	for _, n := range append(parent.all("disabledMcpServers", "disabledMcpjsonServers"), parent.get("mcp").all("excluded")...) {
		if !n.is(object) || fold(n.key) != "excluded" { // which would be a server of that name
			for _, name := range v.texts(n) {
				v.turnOff(n, name)
			}
		}
	}
	if n := parent.get("mcp").get("allowed"); n != nil && !n.is(object) {
		var allowed []*entry
		for _, name := range v.texts(n) {
			allowed = append(allowed, v.named(n, name)...)
		}
		for _, e := range v.entries {
			if !slices.Contains(allowed, e) {
				e.off = v.at(n) + `: it is not in "allowed"`
			}
		}
	}
	for _, e := range v.entries {
		e.Deny = append(e.Deny, toolsOf(e, v.texts(parent.get("permissions").get("deny")))...)
		e.Approve = append(e.Approve, toolsOf(e, v.texts(parent.get("permissions").get("ask")))...)
	}
}

// notInRule is what Claude Code writes as _ where a rule names a server.
var notInRule = regexp.MustCompile(`[^A-Za-z0-9_*-]`)

// toolsOf picks a server's tools from Claude Code's rules, which are mcp__SERVER or mcp__SERVER__TOOL.
// Either part may have a *, and a server's name may have __ in it.
func toolsOf(e *entry, rules []string) (tools []string) {
	names := func(pattern string) bool {
		return glob.Any([]string{notInRule.ReplaceAllString(pattern, "_")}, notInRule.ReplaceAllString(e.given, "_"))
	}
	for _, rule := range rules {
		rule, ok := strings.CutPrefix(rule, "mcp__")
		for i := 0; ok && i <= len(rule); i++ {
			if tool, cut := strings.CutPrefix(rule[i:], "__"); (cut || i == len(rule)) && names(rule[:i]) {
				tools = append(tools, cmp.Or(tool, "*"))
				break
			}
		}
	}
	return tools
}

// switchTools reads opencode's root "tools", whose keys are patterns for SERVER_TOOL.
func (v *values) switchTools() {
	for _, e := range v.entries {
		if e.dialect != opencode {
			continue
		}
		for _, n := range v.root.get("tools").members() {
			tool, ok := strings.CutPrefix(n.key, e.given+"_")
			if before, after, wild := strings.Cut(n.key, "*"); !ok && wild && strings.HasPrefix(e.given+"_", before) {
				tool, ok = "*"+strings.TrimPrefix(after, "_"), true
			}
			if ok && !v.flag(n) {
				e.Deny = append(e.Deny, tool)
			} else if ok && glob.Any(e.Deny, tool) {
				v.warn(n, "%q stays off, since a denial wins; deny the other tools by name", n.key)
			}
		}
	}
}
