package cli

import (
	"regexp"
	"runtime"
	"strings"
)

var plainArgument = regexp.MustCompile(`^[\w@+=:./-]+$`)

// QuoteArgument returns text as one argument of a command that the user is to paste into a shell.
func QuoteArgument(text string) string {
	switch {
	case plainArgument.MatchString(text):
		return text
	case runtime.GOOS == "windows": // No path there has a double quote, and cmd.exe knows no other kind.
		return `"` + text + `"`
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
