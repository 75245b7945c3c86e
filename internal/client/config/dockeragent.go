package config

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// addToolsets finds docker-agent's entries. A definition that no toolset refers to is published as it is.
func (f *file) addToolsets() {
	f.addToolsetsOf(f.root)
	for _, agent := range append(f.root.get("agents").members(), f.root.get("agents").items()...) {
		f.hasList = f.hasList || agent.get("toolsets") != nil
		f.addToolsetsOf(agent)
	}
	for _, definition := range f.root.get("mcps").members() {
		if !definition.used {
			f.addEntry(definition, dockerAgent, definition.key)
		}
	}
}

func (f *file) addToolsetsOf(agent *node) {
	for _, toolset := range agent.get("toolsets").items() {
		if fold(toolset.get("type").String()) != "mcp" {
			f.warn(toolset, "the toolset of type %q is not an MCP server, and is left out", toolset.get("type"))
			continue
		}
		e := f.addEntry(toolset, dockerAgent, "")
		e.agent = agent
		ref := toolset.get("ref")
		if ref == nil {
			continue
		}
		definition := f.root.get("mcps").take(ref.text)
		if definition == nil {
			continue
		}
		e.nameHint = ref.text
		toolset.children = slices.DeleteFunc(toolset.children, func(child *node) bool { return child == ref })
		for _, key := range []string{"env", "experimental"} {
			if toolset.get(key).is(object) {
				toolset.get(key).inherit(definition.get(key))
			}
		}
		toolset.inherit(definition)
	}
}

// dockerAgentRules is docker-agent's rulebook.
type dockerAgentRules struct {
	// layers are the user's settings and the file itself.
	layers []*node
}

func readDockerAgent(f *file) rulebook {
	if !f.has(dockerAgent) {
		return &dockerAgentRules{}
	}
	user := f.others(filepath.Join(f.home, ".config", "cagent", "config.yaml"))
	return &dockerAgentRules{layers: append(digEach(user, "settings"), f.root)}
}

func (d *dockerAgentRules) apply(e *entry) {
	if e.dialect != dockerAgent {
		return
	}
	// Deny beats allow, and allow beats ask.
	var rules []Rule
	for _, effect := range []Effect{Ask, Allow, Deny} {
		for _, patterns := range digEach(d.layers, "permissions", string(effect)) {
			for _, item := range e.list(patterns) {
				rules = append(rules, e.dockerAgentRule(item, effect))
			}
		}
	}
	e.addRules(rules...)

	for _, readOnly := range []*node{e.node.take("readonly"), e.agent.get("readonly")} {
		if e.flag(readOnly) {
			e.addRules(newRule(readOnly, Deny, everyTool).when(UnlessReadOnly))
		}
	}
	prefix := ""
	if e.givenName != "" {
		prefix = e.givenName + "_"
	}
	e.applyHooks(itemsOf(digEach(append(slices.Clone(d.layers), e.agent), "hooks", "pre_tool_use")), namesOrExpression, prefix)
}

var (
	argumentCondition = regexp.MustCompile(`:[^:=]+=.*$`)
	characterClass    = regexp.MustCompile(`\[[^\]]*\]`)
)

// dockerAgentRule reads a pattern for TOOL, NAME_TOOL or mcp:NAME:TOOL, which :ARGUMENT=PATTERN may follow.
func (e *entry) dockerAgentRule(item *node, effect Effect) Rule {
	written := strings.ToLower(e.text(item))
	name := argumentCondition.ReplaceAllString(written, "")
	pattern := characterClass.ReplaceAllString(name, "?")
	rule := newRule(item, effect, nil)
	rule.ignoreCase = true
	server := strings.ToLower(e.preferredName())
	given := strings.ToLower(e.givenName)
	switch {
	case effect == Allow && pattern != name: // A ? would allow more than the class does.
	case strings.HasPrefix(pattern, "mcp:"):
		rule.Tools = toolsUnder("mcp:"+cmp.Or(given, server)+":", pattern)
	case given == "":
		rule.Tools = []string{pattern}
	default:
		rule.Tools = toolsUnder(given+"_", pattern)
		if effect != Allow && len(rule.Tools) == 0 { // The user may have left the toolset's name out.
			rule.Tools = []string{pattern}
		}
	}
	if name != written {
		return rule.forAnyArguments()
	}
	return rule
}
