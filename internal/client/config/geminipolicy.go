package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Gemini's policies have tiers. A rule's priority is its tier's, plus its own from 0 to 999.
const (
	extensionTier = 2000
	workspaceTier = 3000
	userTier      = 4000
	adminTier     = 5000
)

// geminiPolicy is one [[rule]] of a policy file.
type geminiPolicy struct {
	*node
	tier int
}

// readPolicies reads policy files, or the directories that hold them. A file counts once, in its first tier.
func (g *geminiRules) readPolicies(f *file, tier int, paths ...string) {
	for _, path := range paths {
		files := []string{path}
		if filepath.Ext(path) != ".toml" {
			files = f.filesIn(path, ".toml")
		}
		files = slices.DeleteFunc(files, func(file string) bool {
			return slices.ContainsFunc(g.policies, func(known geminiPolicy) bool { return known.path == file })
		})
		for _, rule := range itemsOf(digEach(f.others(files...), "rule")) {
			g.policies = append(g.policies, geminiPolicy{rule, tier})
		}
	}
}

// rankedRules returns the policies and the settings that compete with them, the highest priority last.
func (g *geminiRules) rankedRules(e *entry, prefix string) []Rule {
	type ranked struct {
		Rule
		priority int
	}
	var all []ranked
	addList := func(key string, effect Effect, priority int) {
		lists := digEach(g.layers, "tools", key)
		if effect == Allow { // The last file's list replaces the others. A restriction counts from every file.
			lists = lists[max(0, len(lists)-1):]
		}
		for _, names := range lists {
			for _, item := range e.list(names) {
				all = append(all, ranked{newRule(item, effect, geminiTools(prefix, item.text)), userTier + priority})
			}
		}
	}
	// The numbers are those that Gemini gives to these settings.
	addList("confirmationRequired", Ask, 350)
	addList("allowed", Allow, 300)
	addList("core", Allow, 250)
	if core := setting(g.layers, "tools", "core"); core != nil {
		all = append(all, ranked{newRule(core, Deny, everyTool), userTier + 240})
	}
	if trust := e.node.get("trust"); trust.isTrue() {
		all = append(all, ranked{newRule(trust, Allow, everyTool), userTier + 200})
	}
	for _, policy := range g.policies {
		priority, _ := strconv.Atoi(policy.get("priority").String()) // Without one, it has the lowest of its tier.
		all = append(all, ranked{policy.rule(e, prefix), policy.tier + min(max(priority, 0), 999)})
	}

	strictness := func(r ranked) int { return slices.Index([]Effect{Allow, Ask, Deny}, r.Effect) }
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Or(a.priority-b.priority, strictness(a)-strictness(b)) })
	var rules []Rule
	for _, each := range all {
		rules = append(rules, each.Rule)
	}
	return rules
}

// tools returns the patterns for the entry's tools that a policy names.
func (p geminiPolicy) tools(e *entry, prefix string) (tools []string) {
	server := p.get("mcpName")
	if server != nil && !e.isCalled(server.text) || p.get("commandPrefix", "commandRegex") != nil { // Those two are for its shell.
		return nil
	}
	names := e.texts(p.get("toolName"))
	if names == nil {
		return everyTool
	}
	for _, name := range names {
		tools = append(tools, geminiTools(prefix, name)...)
		if server != nil && !strings.HasPrefix(name, prefix) && name != "*" {
			tools = append(tools, name)
		}
	}
	return tools
}

// rule translates a policy. Where it has a condition that cannot be checked here, a policy that allows
// is dropped, and one that restricts holds always.
func (p geminiPolicy) rule(e *entry, prefix string) Rule {
	tools := p.tools(e, prefix)
	modes := e.texts(p.get("modes"))
	if len(tools) == 0 || slices.Equal(modes, []string{"plan"}) {
		return Rule{}
	}
	rule := newRule(p.node, e.effectOf(cmp.Or(p.get("decision"), p.node), "ask_user"), tools)
	annotations := p.get("toolAnnotations").members()
	readOnly := p.dig("toolAnnotations", "readOnlyHint")

	if rule.Effect == Allow {
		isConditional := p.get("argsPattern", "subagent", "interactive") != nil || len(modes) > 0 && !slices.Contains(modes, "default")
		switch {
		case isConditional, p.tier < userTier: // Nor does Gemini let an extension or a workspace allow.
			return Rule{}
		case len(annotations) == 1 && readOnly.isTrue():
			return rule.when(IfReadOnly)
		case len(annotations) > 0:
			return Rule{}
		}
		return rule
	}

	if subagent := p.get("subagent"); subagent != nil {
		if p.get("mcpName") == nil && cmp.Or(p.get("toolName").String(), "*") == "*" { // Gemini applies it to the bridge's tools too.
			return Rule{}
		}
		e.addRules(standInRule(rule.From, tools, "the rule is for the subagent "+subagent.text+" alone"))
		return Rule{}
	}
	if readOnly.isFalse() || p.dig("toolAnnotations", "destructiveHint").isTrue() {
		rule = rule.when(UnlessReadOnly)
	} else if len(annotations) > 0 {
		rule.Note = "its client looks at the tool's annotations; here it holds whatever they are"
	}
	if p.get("argsPattern") != nil {
		return rule.forAnyArguments()
	}
	return rule
}
