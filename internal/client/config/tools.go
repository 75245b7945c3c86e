package config

import (
	"cmp"
	"regexp"

	"github.com/mcpbridge/mcpbridge/internal/client/publish"
)

// These are the spellings of an entry's own lists of tools.
var (
	allowKeys = []string{"allow_tools", "allowedTools", "includeTools", "enabled_tools", "available_tools", "tools"}
	denyKeys  = []string{"deny_tools", "excludeTools", "disabledTools"}
)

// only stands for an effect where "check" shows an entry's list of allowed tools.
const only Effect = "only"

// readTools reads what the entry itself says about its tools.
func (e *entry) readTools() {
	n := e.node
	for i, allowed := range allowLists(n) {
		if i == 0 {
			e.Allow = e.ownList(allowed, only)
		} else {
			e.allowOnly(allowed)
		}
	}
	for _, denied := range n.takeAll(denyKeys...) {
		e.Deny = append(e.Deny, e.ownList(denied, Deny)...)
	}
	for _, asked := range n.takeAll("approve") {
		if asked.isTrue() {
			asked = asked.withText("*")
		}
		if !asked.isFalse() {
			e.Approve = append(e.Approve, e.ownList(asked, Ask)...)
		}
	}
	if exempt := n.take("auto_approve", "alwaysAllow"); exempt != nil {
		e.AutoApprove = e.texts(exempt)
		e.written.exempt = newRule(exempt, Allow, e.AutoApprove)
	}
	e.readToolTable(n)
	e.readPolicies()
	e.readShapes()
}

// ownList reads one of the entry's lists, and remembers its place for "check".
func (e *entry) ownList(n *node, effect Effect) []string {
	patterns := e.texts(n)
	if len(patterns) > 0 || effect == only {
		e.written.lists = append(e.written.lists, newRule(n, effect, patterns))
	}
	return patterns
}

// allowLists returns the lists in an entry that say which tools are the only ones to publish.
func allowLists(n *node) (lists []*node) {
	for _, key := range allowKeys {
		allowed := n.take(key)
		isTable := key == "tools" && allowed.is(object)
		// For docker-agent and Goose, an empty list is no filter.
		isNoFilter := (key == "tools" || key == "available_tools") && allowed.is(list) && len(allowed.children) == 0
		if allowed != nil && !isTable && !isNoFilter {
			lists = append(lists, allowed)
		}
	}
	return lists
}

// allowOnly denies every tool that is not in a list.
func (e *entry) allowOnly(allowed *node) {
	e.addRules(newRule(allowed, Deny, everyTool), newRule(allowed, Allow, e.texts(allowed)))
}

// restrictBy adds what an entry of the same name, in another of the client's files, says about tools.
func (e *entry) restrictBy(namesake *node) {
	if namesake == nil || namesake == e.node {
		return
	}
	for _, allowed := range allowLists(namesake) {
		e.allowOnly(allowed)
	}
	for _, denied := range namesake.all(denyKeys...) {
		e.addRules(newRule(denied, Deny, e.texts(denied)))
	}
	e.readToolTable(namesake)
}

// readToolTable reads the rules in an entry's table "tools", which has a member for each tool, and the
// default that they are exceptions to. Both are Codex's.
func (e *entry) readToolTable(n *node) {
	var approvals []Rule
	if mode := n.take("default_tools_approval_mode"); mode != nil {
		approvals = e.approvalMode(mode, everyTool)
	}
	for _, tool := range toolTable(n) {
		name := []string{tool.key}
		if mode := tool.take("approval_mode"); mode != nil {
			approvals = append(approvals, e.approvalMode(mode, name)...)
		}
		enabled := tool.take("enabled")
		if !tool.is(object) {
			enabled = tool
		}
		if enabled != nil && !e.flag(enabled) {
			e.addRules(newRule(enabled, Deny, name))
		}
	}
	e.addRules(approvals...)
}

func toolTable(n *node) (tools []*node) {
	for _, table := range n.all("tools") {
		tools = append(tools, table.members()...)
	}
	return tools
}

// approvalMode translates one of Codex's modes. Under "auto" Codex also spares a tool that says that it
// is neither destructive nor open to the world, which is asked about here.
func (e *entry) approvalMode(mode *node, tools []string) []Rule {
	switch fold(mode.text) {
	case "approve":
		return []Rule{newRule(mode, Allow, tools)}
	case "prompt":
		return []Rule{newRule(mode, Ask, tools)}
	case "writes", "auto":
		return []Rule{newRule(mode, Allow, tools).when(IfReadOnly), newRule(mode, Ask, tools).when(UnlessReadOnly)}
	}
	e.fail(mode, `%q must be "prompt", "writes", "auto" or "approve"`, mode.key)
	return nil
}

// MaxDescription is the longest description that an entry may give a tool, in bytes.
const MaxDescription = 64 << 10

// toolName is what MCP allows in the name of a tool.
var toolName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)

// readShapes reads the names and descriptions that the table "tools" gives to tools.
func (e *entry) readShapes() {
	renamedFrom := map[string]string{}
	for _, tool := range toolTable(e.node) {
		name, description := tool.take("name"), tool.take("description")
		if limit := tool.take("output_token_limit"); limit != nil {
			e.warn(limit, "%q is not a setting that bridge-client has, and has no effect", limit.key)
		}
		e.refuseLeftovers(tool, `"name", "description", "enabled" and "approval_mode"`)
		if name == nil && description == nil {
			continue
		}

		shape := publish.Shape{Name: e.text(name)}
		if description != nil {
			shape.Description = new(e.text(description))
		}
		shownAs := cmp.Or(shape.Name, tool.key)
		other, taken := renamedFrom[shownAs]
		switch {
		case name != nil && !toolName.MatchString(shape.Name):
			e.fail(name, "a tool's name has 1 to 128 letters, digits, dots, dashes and underscores")
		case len(description.String()) > MaxDescription:
			e.fail(description, "a description is longer than the limit of %d KiB", MaxDescription>>10)
		case taken:
			e.fail(tool, "the tools %q and %q would both be named %q; rename one", other, tool.key, shownAs)
		}
		renamedFrom[shownAs] = tool.key
		if e.Shapes == nil {
			e.Shapes = publish.Shapes{}
		}
		e.Shapes[tool.key] = shape
	}
}
