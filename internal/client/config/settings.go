package config

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
)

// readSettings reads the root key "mcpbridge". These settings grant rights, so any mistake is an error.
func (f *file) readSettings() error {
	v := &values{file: f}
	for _, n := range f.root.all("mcpbridge") {
		f.hasSettings = true
		if timeout := v.duration(v.object(n).take("approval_timeout"), time.Second); timeout != 0 {
			f.ApprovalTimeout = timeout
		}
		rules := n.take("terminals")
		if rules != nil && !rules.is(list) {
			v.fail(rules, `"terminals" must be a list of rules, such as [{"command": "git status"}]`)
		}
		for _, rule := range rules.items() {
			f.Terminals = append(f.Terminals, v.terminalRule(rule))
		}
		v.refuseLeftovers(n, `"terminals" and "approval_timeout"`)
	}
	return v.err
}

func (v *values) terminalRule(n *node) approve.Rule {
	if n.get("command").String() == "" {
		v.fail(n, `a rule needs a command, as in {"command": "git status"}`)
	}
	rule := approve.Rule{Command: v.text(n.take("command")), Dir: v.filePath(n.take("cwd")), Input: v.texts(n.take("input"))}
	v.refuseLeftovers(n, `"command", "cwd" and "input"`)
	return rule
}

// refuseLeftovers fails if n has a member that nothing has read. known names the keys that it may have.
func (v *values) refuseLeftovers(n *node, known string) {
	for _, member := range n.members() {
		if !member.used {
			v.fail(member, "%q is unknown here, or given twice; the keys are %s", member.key, known)
		}
	}
}
