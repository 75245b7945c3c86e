package config

import "slices"

// policiesKey holds rule sets in an entry itself, so that a copy of an entry can keep the rules of its client. A release
// that does not know the key skips the entry, since it sounds like a rule.
const policiesKey = "tool_policies"

// readPolicies reads the entry's own rule sets.
func (e *entry) readPolicies() {
	for _, policies := range e.node.takeAll(policiesKey) {
		for _, set := range e.list(policies) {
			if !set.is(list) {
				e.fail(set, `%q must be a list of lists of rules, as in [[{"effect": "deny", "tools": ["write_*"]}]]`, policies.key)
			}
			var rules []Rule
			for _, n := range e.list(set) {
				rules = append(rules, e.readPolicyRule(n))
			}
			e.addRules(rules...)
		}
	}
}

func (e *entry) readPolicyRule(n *node) Rule {
	effect, tools := e.object(n).take("effect"), n.take("tools")
	if effect == nil || tools == nil {
		e.fail(n, `a rule in %q needs "effect" and "tools"`, policiesKey)
		return Rule{}
	}
	rule := newRule(n, e.effectOf(effect, string(Ask)), e.texts(tools))
	rule.Condition = Condition(e.text(n.take("condition")))
	rule.Note = e.text(n.take("note"))
	rule.ignoreCase = e.flag(n.take("ignore_case"))
	rule.standIn = e.flag(n.take("unless_auto_approved"))
	if !slices.Contains([]Condition{"", IfReadOnly, UnlessReadOnly}, rule.Condition) {
		e.fail(n, `a rule's "condition" is %q or %q`, IfReadOnly, UnlessReadOnly)
	}
	if rule.standIn && rule.Effect != Ask {
		e.fail(n, `"unless_auto_approved" is only for a rule that asks`)
	}
	e.refuseLeftovers(n, `"effect", "tools", "condition", "note", "ignore_case" and "unless_auto_approved"`)
	return rule
}

// writtenRule is a rule as [entry.readPolicyRule] reads it.
type writtenRule struct {
	Effect     Effect    `json:"effect"`
	Tools      []string  `json:"tools"`
	Condition  Condition `json:"condition,omitempty"`
	Note       string    `json:"note,omitempty"`
	IgnoreCase bool      `json:"ignore_case,omitempty"`
	StandIn    bool      `json:"unless_auto_approved,omitempty"`
}

func writePolicies(sets []RuleSet) (policies [][]writtenRule) {
	for _, set := range sets {
		var rules []writtenRule
		for _, r := range set {
			rules = append(rules, writtenRule{r.Effect, r.Tools, r.Condition, r.Note, r.ignoreCase, r.standIn})
		}
		policies = append(policies, rules)
	}
	return policies
}
