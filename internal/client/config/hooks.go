package config

import (
	"regexp"
	"strings"
)

// applyHooks stands in for the hooks that a client runs before a call, and that may refuse it. They
// cannot run here: they expect that client's conversation, its names and its answers.
//
// A hook whose matcher singles out some of this server's tools has a person asked about those. One that
// matches every tool is as likely to log as to guard, and the client still runs it for calls through the
// bridge, so it gets a note. The tools' full names begin with one of the prefixes, and patternsOf reads a matcher.
func (e *entry) applyHooks(hooks []*node, patternsOf func(matcher string) []string, prefixes ...string) {
	for _, hook := range hooks {
		matcher := hook.get("matcher")
		patterns := patternsOf(matcher.String())
		if patterns == nil {
			e.file.note(hook.at() + ": this hook for every tool is not run by bridge-client")
		}
		for _, pattern := range patterns {
			for _, prefix := range prefixes {
				e.addRules(standInRule(matcher.at(), toolsUnder(prefix, pattern), "a hook would decide, and it cannot run here"))
			}
		}
	}
}

var (
	plainMatcher = regexp.MustCompile(`^[\w|, -]+$`)
	anyText      = strings.NewReplacer(".*", "*", ".+", "*", `\w+`, "*", `\w*`, "*", ".", "?")
)

// namesOrExpression reads a matcher that is a list of exact names, unless it looks like a regular expression.
func namesOrExpression(matcher string) []string {
	if plainMatcher.MatchString(matcher) {
		return strings.FieldsFunc(matcher, func(r rune) bool { return strings.ContainsRune("|, ", r) })
	}
	return expressionPatterns(matcher)
}

// expressionPatterns turns a regular expression into patterns that match the names that it was written for,
// and perhaps more. It returns nil if the expression is for every tool, or for all but a few.
func expressionPatterns(expression string) (patterns []string) {
	if strings.HasPrefix(strings.TrimPrefix(expression, "^"), "(?!") {
		return nil
	}
	for alternative := range strings.SplitSeq(expression, "|") {
		alternative = strings.TrimSpace(alternative)
		pattern := anyText.Replace(strings.TrimLeft(alternative, "^(?:"))
		if end := strings.IndexAny(pattern, `()[]{}\+$`); end >= 0 {
			pattern = pattern[:end] // A pattern cannot say what follows, so anything may.
		}
		if strings.Trim(pattern, "*?") == "" {
			continue
		}
		// An expression matches anywhere in a name. But a piece of a group says too little to be let loose.
		isAtStart := strings.HasPrefix(alternative, "^") || strings.HasPrefix(pattern, "mcp") || strings.Contains(expression, "(")
		if !isAtStart {
			pattern = "*" + strings.TrimPrefix(pattern, "*")
		}
		patterns = append(patterns, strings.TrimSuffix(pattern, "*")+"*")
	}
	return patterns
}

// applyOtherAgent stands in for the rules of one of the client's agents, other than its default one.
// The bridge cannot tell which agent calls, so a person is asked about the tools that they restrict.
func (e *entry) applyOtherAgent(name string, rules []Rule) {
	for i, rule := range rules {
		if rule.Effect != Allow {
			rules[i] = standInRule(rule.From, rule.Tools, "the rule is for "+name+" alone, which cannot be told from other callers")
		}
	}
	e.addRules(rules...)
}
