package config

import (
	"regexp"
	"strings"
)

// entryKeys are named in advice about a key that is misspelt or misplaced.
var entryKeys = []string{
	"command", "args", "env", "environment", "envFile", "cwd", "url", "serverUrl", "httpUrl", "headers", "type", "timeout", "oauth",
	"disabled", "enabled", "disabledTools", "disabled_tools", "enabled_tools", "includeTools", "excludeTools",
	"allow_tools", "deny_tools", "approve", "auto_approve", "standalone_sse", "per_session", "protocol", "roots", "ca_file",
}

// soundsLikeRule matches a folded key that some client may use to forbid a tool or to ask first.
var soundsLikeRule = regexp.MustCompile(`approv|confirm|^permissions?$|^(deny|ask)$|` +
	`(den[yi]|block|forbid|exclud|disabl|hid[de]|ignor|allow|inclu|enabl|filter|whitelist|blacklist).*tool|` +
	`tool.*(den[yi]|block|exclu|allow|inclu|filter|polic|permi|whitelist|blacklist)`)

// reportLeftovers reports the members of n that nothing has read. If one may have been meant to
// restrict the server or to say what it is, the entry fails. Any other gets a warning.
func (e *entry) reportLeftovers(n *node) {
	for _, member := range n.members() {
		isEmpty := !member.is(scalar) && len(member.children) == 0
		if !member.used && !isEmpty {
			e.reportLeftover(n, member)
		}
		member.used = true
	}
}

func (e *entry) reportLeftover(parent, member *node) {
	const moveUp = "%q is inside %q; move it up, directly under the server's name"
	key := member.key
	meant := nearestKey(key)
	inner := member.get(entryKeys...)
	switch {
	case parent.get(key) != member:
		e.warn(member, "%q is given twice, and the last counts; remove one", key)
	case isEntry(member) && parent.get("command", "url") != nil:
		e.warn(member, "%q is a server inside another's entry, and is left out; close the entry before it", key)
	case inner != nil && meant == "" && fold(key) != "settings":
		e.fail(inner, moveUp, inner.key, key)
	case parent != e.node && meant != "":
		e.fail(member, moveUp, key, parent.key)
	case meant != "" && fold(meant) != fold(key) && (parent.get(meant) == nil || soundsLikeRule.MatchString(fold(meant))):
		e.fail(member, "%q is not a setting; did you mean %q?", key, meant)
	case meant != "":
		e.warn(member, "%q has no effect beside this entry's other keys; remove it", key)
	case key == strings.ToUpper(key) && member.is(scalar) && e.Command != nil:
		e.warn(member, `%q has no effect here; a variable belongs under "env"`, key)
	case soundsLikeRule.MatchString(fold(key)) && !member.isFalse():
		e.fail(member, `%q looks like a rule for tools, and bridge-client does not know it; `+
			`say the same with "allow_tools", "deny_tools" or "approve"`, key)
	default:
		e.warn(member, "%q is not a setting that bridge-client has, and has no effect", key)
	}
}

// nearestKey returns the known key that is at most one typo away, if there is one.
func nearestKey(key string) string {
	key = fold(key)
	nearest := ""
	for _, known := range entryKeys {
		if fold(known) == key {
			return known
		}
		if nearest == "" && oneTypoApart(key, fold(known)) {
			nearest = known
		}
	}
	return nearest
}

// oneTypoApart reports whether a letter was added, dropped or changed, or two were swapped.
func oneTypoApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	swapped := len(a) == 2 && b == string([]byte{a[1], a[0]})
	return swapped || len(a) <= 1 && len(b) <= 1
}
