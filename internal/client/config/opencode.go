package config

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/pathx"
)

// opencodeLists returns the lists of servers under "mcp": that key itself in version 1, and its "servers"
// in version 2. Gemini's and VS Code's settings have a key "mcp" too.
func (f *file) opencodeLists() (lists []*node) {
	for _, mcp := range f.root.all("mcp") {
		direct := &node{kind: object}
		for _, member := range mcp.members() {
			key := fold(member.key)
			switch {
			case key == "servers" && !isEntry(member):
				lists = append(lists, member)
			case member.is(object) && (key != "timeout" || isEntry(member)):
				direct.children = append(direct.children, member)
			case !slices.Contains([]string{"allowed", "excluded", "inputs", "timeout"}, key):
				f.warn(member, "%q is not a setting that bridge-client has, and has no effect", member.key)
			}
		}
		if len(direct.children) > 0 || len(mcp.members()) == 0 {
			lists = append(lists, direct)
		}
	}
	return lists
}

// opencodeRules is opencode's rulebook. Its rules are patterns for SERVER_TOOL, and the last that matches decides.
type opencodeRules struct {
	// layers are its config files, from the lowest precedence to the highest. An agent's Markdown file is
	// among them, as a config that has only that agent.
	layers []*node
}

func readOpencode(f *file) rulebook {
	o := &opencodeRules{layers: []*node{f.root}}
	custom := os.Getenv("OPENCODE_CONFIG")
	names := []string{"opencode.json", "opencode.jsonc"}
	global := filepath.Join(f.xdgConfig(), "opencode")
	user := inEach([]string{global}, "config.json", "opencode.json", "opencode.jsonc")
	isUsers := slices.ContainsFunc(append(user, custom), func(path string) bool { return pathx.Same(path, f.path) })
	if !isUsers && !slices.Contains(names, f.name) {
		return o
	}
	project := f.dir
	if isUsers || f.inFolder("opencode") && filepath.Base(filepath.Dir(f.dir)) == ".config" {
		project = f.Project
	} else if f.inFolder(".opencode") {
		project = filepath.Dir(f.dir)
	}
	projects := upToRepository(project)
	folders := inEach(append(slices.Clone(projects), f.home), ".opencode")
	if dir := os.Getenv("OPENCODE_CONFIG_DIR"); dir != "" {
		folders = append(folders, dir)
	}
	system := f.systemDir("/etc/opencode", "/Library/Application Support/opencode", `${ProgramData}\opencode`)

	o.layers = f.layers(append(user, custom), inEach(slices.Concat(projects, folders), names...))
	for _, dir := range inEach(append([]string{global}, folders...), "agent", "agents", "mode", "modes") {
		for _, path := range f.filesIn(dir, ".md") {
			o.layers = append(o.layers, readOpencodeAgent(f, path))
		}
	}
	o.layers = append(o.layers, f.parseOther("OPENCODE_CONFIG_CONTENT", os.Getenv("OPENCODE_CONFIG_CONTENT")))
	o.layers = append(o.layers, f.others(inEach([]string{system}, names...)...)...)
	o.layers = append(o.layers, under(f.parseOther("OPENCODE_PERMISSION", os.Getenv("OPENCODE_PERMISSION")), "permission"))
	f.completeEntries(o.layers, opencodeNamesakes)
	return o
}

var (
	frontMatter = regexp.MustCompile(`(?s)\A---[ \t]*\n.*?\n---`)
	// topKey is a key of front matter, with the indented lines under it.
	topKey = regexp.MustCompile(`(?m)^[\w-]+:.*(?:\n+(?:[ \t]|- ).*)*`)
)

// readOpencodeAgent reads the rules in the front matter of an agent's Markdown file.
func readOpencodeAgent(f *file, path string) *node {
	// Keys that hold no rules are blanked, since opencode forgives a description that is not valid YAML.
	text := topKey.ReplaceAllStringFunc(frontMatter.FindString(f.otherText(path)), func(block string) string {
		if strings.HasPrefix(block, "tools:") || strings.HasPrefix(block, "permission") || strings.HasPrefix(block, "disable") {
			return block
		}
		return strings.Repeat("\n", strings.Count(block, "\n"))
	})
	return under(f.parseOther(path, text), "agent", strings.TrimSuffix(filepath.Base(path), ".md"))
}

// under puts a value below a path of keys, so that it merges with a file that has it there.
func under(n *node, keys ...string) *node {
	if n == nil {
		return nil
	}
	for _, key := range slices.Backward(keys) {
		n.key = key
		n = &node{kind: object, path: n.path, line: n.line, children: []*node{n}}
	}
	return n
}

func opencodeNamesakes(layers []*node, name string) (found []*node) {
	for _, mcp := range digEach(layers, "mcp") {
		found = append(found, mcp.named(name), mcp.get("servers").named(name))
	}
	return found
}

func (o *opencodeRules) apply(e *entry) {
	if e.dialect != opencode {
		return
	}
	e.readEnabled(merge(opencodeNamesakes(o.layers, e.givenName)...))
	// A file above ours may tighten its rules but not loosen them, since the bridge serves other projects too.
	upToOurs := o.layers[:slices.Index(o.layers, e.file.root)+1]
	e.addRules(e.opencodePermissions(upToOurs, true)...)
	e.addRules(e.opencodePermissions(o.layers, true)...)

	defaultAgent := cmp.Or(setting(o.layers, "default_agent").String(), "build")
	agents := slices.Concat(digEach(o.layers, "agent"), digEach(o.layers, "agents"), digEach(o.layers, "mode"))
	for _, agent := range merge(agents...).members() {
		var layers []*node
		for _, table := range agents {
			layers = append(layers, table.named(agent.key))
		}
		switch {
		case agent.get("disable", "disabled").isTrue():
		case agent.key == defaultAgent:
			e.addRules(e.opencodePermissions(layers, true)...)
		default:
			// A rule for every tool is left out: opencode applies it to the bridge's tools as well.
			e.applyOtherAgent("the agent "+agent.key, e.opencodePermissions(layers, false))
		}
	}
}

// opencodePermissions returns the rules of some configs or agents, in opencode's order: the older "tools",
// then "permission", then the list "permissions" of version 2. withBlanket keeps the rules for *.
func (e *entry) opencodePermissions(layers []*node, withBlanket bool) (rules []Rule) {
	add := func(pattern, resource string, word *node) {
		tools := toolsUnder(e.givenName+"_", pattern)
		// opencode gives each call of an MCP tool the resource "*", so a rule for another never matches.
		isForCalls := strings.Trim(resource, "*") == "" || resource == "?"
		if len(tools) > 0 && isForCalls && (withBlanket || pattern != "*") {
			rules = append(rules, newRule(word, e.opencodeEffect(word), tools))
		}
	}

	tables := slices.DeleteFunc(digEach(layers, "tools"), func(tools *node) bool { return !tools.is(object) })
	for _, permission := range digEach(layers, "permission") {
		if permission.is(scalar) {
			permission = under(permission.withText(permission.text), "*")
		}
		tables = append(tables, e.object(permission))
	}
	for _, member := range merge(tables...).members() {
		if !member.is(object) {
			add(member.key, "*", member)
		}
		for _, byResource := range member.members() {
			add(member.key, byResource.key, byResource)
		}
	}
	for _, rule := range itemsOf(digEach(layers, "permissions")) {
		add(rule.get("action").String(), rule.get("resource").String(), cmp.Or(rule.get("effect"), rule))
	}
	return rules
}

func (e *entry) opencodeEffect(word *node) Effect {
	switch {
	case word.isTrue():
		return Allow
	case word.isFalse():
		return Deny
	}
	return e.effectOf(word, "ask")
}
