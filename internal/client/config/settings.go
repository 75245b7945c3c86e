package config

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
)

// settings reads the root key "mcpbridge". These are ours and grant rights, so any fault is an error.
func (f *file) settings() error {
	v := &values{file: f}
	for _, n := range f.root.all("mcpbridge") {
		f.own = true
		if timeout := v.duration(v.object(n).take("approval_timeout"), time.Second); timeout != 0 {
			f.ApprovalTimeout = timeout
		}
		rules := n.take("terminals")
		if rules != nil && !rules.is(list) {
			v.fail(rules, `"terminals" must be a list of rules, such as [{"command": "git status"}]`)
		}
		for _, rule := range rules.items() {
			if rule.get("command").String() == "" {
				v.fail(rule, `a rule needs a command, as in {"command": "git status"}`)
			}
			f.Terminals = append(f.Terminals, approve.Rule{
				Command: v.text(rule.take("command")), Dir: v.filePath(rule.take("cwd")), Input: v.texts(rule.take("input")),
			})
			v.only(rule, `"command", "cwd" and "input"`)
		}
		v.only(n, `"terminals" and "approval_timeout"`)
	}
	return v.err
}

func (v *values) only(n *node, known string) {
	for _, member := range n.members() {
		if !member.used {
			v.fail(member, "%q is unknown here, or given twice; the keys are %s", member.key, known)
		}
	}
}
