package tui

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// visible writes as an escape each character that would act on a terminal, or leave no mark on it.
// Every text that is not our own goes through it.
func visible(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r < 0x80 && unicode.IsControl(r):
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		case !unicode.IsPrint(r), r == '\u2800', unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
			fmt.Fprintf(&out, `\u{%x}`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// exact is [visible] such that no two texts look alike: a backslash is doubled, and a space at the
// end is shown.
func exact(text string) string {
	text = visible(strings.ReplaceAll(text, `\`, `\\`))
	if body, ok := strings.CutSuffix(text, " "); ok {
		return body + `\x20`
	}
	return text
}

func wrap(text string, width int) []string {
	return strings.Split(ansi.Hardwrap(text, max(width, 2), true), "\n")
}

// fit cuts or pads a line to a width.
func fit(line string, width int) string {
	line = ansi.Truncate(line, width, "…")
	return line + strings.Repeat(" ", max(0, width-ansi.StringWidth(line)))
}

// rule is a line across, with a title in it.
func rule(title string, width int) string {
	title = ansi.Truncate(dim("─ ")+title+" ", width, "")
	return title + dim(strings.Repeat("─", max(0, width-ansi.StringWidth(title))))
}

func styled(codes string) func(string) string {
	return func(text string) string { return "\x1b[" + codes + "m" + text + "\x1b[m" }
}

var (
	bold, dim, reverse = styled("1"), styled("2"), styled("7")
	red, green, yellow = styled("31"), styled("32"), styled("33")
	alert              = styled("1;30;43")
)
