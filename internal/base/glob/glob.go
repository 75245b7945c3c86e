// Package glob matches the patterns that users write in rules: [Any] for names, such as those of
// tools, and [Command] for lines that a shell will run.
package glob

import (
	"regexp"
	"slices"
	"strings"
)

// plainWords matches words and spaces with no character that is special to any shell.
const plainWords = `[\pL\pN _./:=,@+-]*`

// Any reports whether a name matches one of the patterns, in which * is any run of characters.
func Any(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, name) })
}

func matches(pattern, name string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	name, ok := strings.CutPrefix(name, prefix)
	if !ok || !wild {
		return ok && name == ""
	}
	for {
		part, rest, wild := strings.Cut(pattern, "*")
		if !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
		if !ok {
			return false
		}
		pattern = rest
	}
}

// Command reports whether text for a shell matches a pattern. There, * is a run of plain words, so
// that "git *" does not match "git status; reboot", and ** is anything.
func Command(pattern, text string) bool {
	if !strings.Contains(pattern, "*") {
		return pattern == text
	}
	expression := strings.NewReplacer(`\*\*`, ".*", `\*`, plainWords).Replace(regexp.QuoteMeta(pattern))
	matched, _ := regexp.MatchString(`^(?s:`+expression+`)$`, text) // a pattern that is not UTF-8 matches nothing
	return matched
}
