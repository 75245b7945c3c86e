package config

import (
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/glob"
)

// Effect is what happens to a call of a tool.
type Effect string

// The effects, from the mildest to the strictest.
const (
	Allow Effect = "allow" // The tool runs.
	Ask   Effect = "ask"   // A person must approve each call.
	Deny  Effect = "deny"  // Agents neither see nor call the tool.
)

func strictest(effects ...Effect) Effect {
	for _, effect := range []Effect{Deny, Ask} {
		if slices.Contains(effects, effect) {
			return effect
		}
	}
	return Allow
}

// Condition narrows a rule by what the server says of a tool in its readOnlyHint.
type Condition string

// The conditions. A rule with none applies to every tool that it names.
const (
	IfReadOnly     Condition = "if read-only"
	UnlessReadOnly Condition = "unless read-only"
)

// Rule is one thing that a client's files say about a server's tools.
type Rule struct {
	Effect Effect `json:"effect"`
	// Tools are patterns for the names that the server gives its tools. * is any text, and ? any character.
	Tools     []string  `json:"tools"`
	Condition Condition `json:"condition,omitempty"`
	// From is the file and line.
	From string `json:"from"`
	// Note says how the rule differs from what the client does, if it does.
	Note string `json:"note,omitempty"`

	// standIn marks an Ask that stands in for a decision that only the client can make, such as a hook's.
	// The entry's auto_approve lifts it.
	standIn    bool
	ignoreCase bool
}

// RuleSet is a list of rules of which the last that matches a tool decides. With none, the tool is allowed.
type RuleSet []Rule

// Decide says what happens to a call of a tool. tool is the name that the server gives it, and readOnly
// is its readOnlyHint. The strictest of the entry's own lists and of each rule set wins.
//
// A tool that is renamed is restricted under either name. But a pattern that allows counts only for
// the server's own name, so that renaming a tool never frees it by accident.
func (s *Server) Decide(tool string, readOnly bool) Effect {
	newName := s.Shapes[tool].Name
	grants := func(patterns []string) bool {
		return glob.Any(patterns, tool) || newName != "" && slices.Contains(patterns, newName)
	}
	restricts := func(patterns []string) bool {
		return glob.Any(patterns, tool) || newName != "" && glob.Any(patterns, newName)
	}
	if restricts(s.Deny) || s.Allow != nil && !grants(s.Allow) {
		return Deny
	}
	effect := Allow
	autoApproved := grants(s.AutoApprove)
	if restricts(s.Approve) && !autoApproved {
		effect = Ask
	}
	for _, set := range s.RuleSets {
		for _, rule := range slices.Backward(set) {
			named := rule.names(tool) || rule.Effect != Allow && newName != "" && rule.names(newName)
			if named && rule.holdsFor(readOnly) && (!rule.standIn || !autoApproved) {
				effect = strictest(effect, rule.Effect)
				break
			}
		}
	}
	return effect
}

// HasRules reports whether [Server.Decide] can say anything but Allow.
func (s *Server) HasRules() bool {
	return s.Allow != nil || len(s.Deny) > 0 || len(s.Approve) > 0 || len(s.RuleSets) > 0
}

// MayAsk reports whether a call may need a person's approval.
func (s *Server) MayAsk() bool {
	asks := func(rule Rule) bool { return rule.Effect == Ask }
	return len(s.Approve) > 0 || slices.ContainsFunc(slices.Concat(s.RuleSets...), asks)
}

func (r Rule) holdsFor(readOnly bool) bool {
	return r.Condition == "" || readOnly == (r.Condition == IfReadOnly)
}

// names reports whether one of the rule's patterns matches a tool.
func (r Rule) names(tool string) bool {
	tool = asClientsName(tool)
	return slices.ContainsFunc(r.Tools, func(pattern string) bool {
		if r.ignoreCase {
			return wildcardMatch(strings.ToLower(pattern), strings.ToLower(tool))
		}
		return wildcardMatch(pattern, tool)
	})
}

// Clients write _ for each character that a model's API does not allow in a name, and their rules are
// for that spelling. Patterns and names are both brought to it before they are compared.
var (
	oddInName    = regexp.MustCompile(`[^A-Za-z0-9_-]`)
	oddInPattern = regexp.MustCompile(`[^A-Za-z0-9_*?-]`)
)

func asClientsName(name string) string { return oddInName.ReplaceAllString(name, "_") }

func wildcardMatch(pattern, name string) bool {
	matched, _ := path.Match(oddInPattern.ReplaceAllString(pattern, "_"), asClientsName(name)) // With no [ or \, every pattern is valid.
	return matched
}

// toolsUnder turns a pattern for full names into patterns for one server's tools, whose full names begin
// with prefix. Under "files_", "*_wipe" becomes "*_wipe" and "wipe", and "mail_*" becomes nothing.
func toolsUnder(prefix, pattern string) (tools []string) {
	pattern = oddInPattern.ReplaceAllString(pattern, "_")
	// reached[i] says that pattern[:i] can match what has been read of the prefix.
	reached := make([]bool, len(pattern)+1)
	reached[0] = true
	for _, c := range []byte(asClientsName(prefix)) {
		next := make([]bool, len(pattern)+1)
		for i := range len(pattern) {
			switch {
			case !reached[i]:
			case pattern[i] == '*':
				next[i] = true      // The * takes this character,
				reached[i+1] = true // or it ends before it.
			case pattern[i] == '?', pattern[i] == c:
				next[i+1] = true
			}
		}
		reached = next
	}
	for i := range len(pattern) {
		if reached[i] {
			tools = append(tools, pattern[i:])
		}
	}
	if slices.Contains(tools, "*") {
		return everyTool
	}
	return tools
}

var everyTool = []string{"*"}

// newRule returns the rule that the setting n makes.
func newRule(n *node, effect Effect, tools []string) Rule {
	return Rule{Effect: effect, Tools: tools, From: n.at()}
}

// when returns the rule with a condition.
func (r Rule) when(condition Condition) Rule {
	r.Condition = condition
	return r
}

// standInRule asks a person where the client would decide by something that bridge-client cannot know.
func standInRule(from string, tools []string, why string) Rule {
	return Rule{Effect: Ask, Tools: tools, From: from, Note: why + `, so a person decides; "auto_approve" lifts this`, standIn: true}
}

// addRules gives the entry one more rule set, less the rules that can change nothing.
func (e *entry) addRules(rules ...Rule) {
	var set RuleSet
	for _, rule := range rules {
		if len(rule.Tools) > 0 && (rule.Effect != Allow || len(set) > 0) {
			set = append(set, rule)
		}
	}
	isRepeat := slices.ContainsFunc(e.RuleSets, func(other RuleSet) bool { return reflect.DeepEqual(other, set) })
	if len(set) > 0 && !isRepeat {
		e.RuleSets = append(e.RuleSets, set)
	}
}

// effectOf reads the word for an effect. Clients differ only in their word for asking.
func (e *entry) effectOf(n *node, ask string) Effect {
	switch fold(n.String()) {
	case "allow":
		return Allow
	case fold(ask):
		return Ask
	case "deny":
		return Deny
	}
	e.fail(n, "the rule for %.40q must be %q, %q or %q", n.key, "allow", ask, "deny")
	return Deny
}

// forAnyArguments adapts a rule that the client applies only to calls with certain arguments. One that
// restricts is widened to every call, and one that allows is dropped.
func (r Rule) forAnyArguments() Rule {
	if r.Effect == Allow {
		r.Tools = nil
	}
	r.Note = "its client looks at the arguments; here it holds for every call"
	return r
}
