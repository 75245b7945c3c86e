package config

import (
	"net/url"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/glob"
)

// applyServerMatchers applies the lists of allowed and denied servers that Claude Code and VS Code share.
// Each item has a serverName, a serverCommand or a serverUrl. The client knows the server by these names.
func (e *entry) applyServerMatchers(names []string, allowLists, denyLists []*node) {
	for _, denied := range denyLists {
		for _, matcher := range e.list(denied) {
			if e.matchesName(matcher, names) || e.matchesTarget(matcher) {
				e.turnOff(matcher, "it is turned off by %q", denied.key)
			}
		}
	}
	if len(allowLists) == 0 {
		return
	}
	// Once a list has any command, a name is not enough for a command; and the same for URLs.
	targetKey := "serverCommand"
	if e.URL != "" {
		targetKey = "serverUrl"
	}
	matchers := itemsOf(allowLists)
	needsTarget := len(digEach(matchers, targetKey)) > 0
	isAllowed := slices.ContainsFunc(matchers, func(matcher *node) bool {
		return e.matchesTarget(matcher) || !needsTarget && e.matchesName(matcher, names)
	})
	if !isAllowed {
		e.turnOff(allowLists[0], "it is not in %q", allowLists[0].key)
	}
}

func (e *entry) matchesName(matcher *node, names []string) bool {
	if matcher.is(scalar) {
		return slices.Contains(names, matcher.text)
	}
	return matcher.get("serverName") != nil && slices.Contains(names, matcher.get("serverName").text)
}

// matchesTarget compares the entry's command or URL, both as it is written and with its variables expanded.
func (e *entry) matchesTarget(matcher *node) bool {
	if command := e.texts(matcher.get("serverCommand")); len(command) > 0 {
		return slices.Equal(command, e.Command) || slices.Equal(command, e.written.command)
	}
	pattern := matcher.get("serverUrl").String()
	return pattern != "" && (matchesURL(pattern, e.URL) || pattern == e.written.url)
}

// matchesURL matches a URL to a pattern with *. A * in the host stays within the host, the host's case
// does not matter, and a pattern with no path matches every path.
func matchesURL(pattern, address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	}
	scheme, rest, hasScheme := strings.Cut(pattern, "://")
	if !hasScheme {
		return glob.Any([]string{pattern}, address)
	}
	host, path, hasPath := strings.Cut(rest, "/")
	if !hasPath {
		path = "*"
	}
	matches := func(pattern string, spellings ...string) bool {
		return slices.ContainsFunc(spellings, func(text string) bool { return glob.Any([]string{pattern}, text) })
	}
	name := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	hosts := []string{strings.ToLower(u.Host), name + ":" + portOf(u)}
	if portOf(u) == defaultPorts[u.Scheme] {
		hosts = append(hosts, name)
	}
	bare := strings.Trim(u.Path, "/")
	return matches(strings.ToLower(scheme), u.Scheme) && matches(strings.ToLower(host), hosts...) &&
		matches(path, bare, bare+"/", strings.TrimPrefix(u.RequestURI(), "/"))
}
