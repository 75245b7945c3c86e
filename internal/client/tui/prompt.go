package tui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
)

const (
	// armAfter is how long a prompt is up before a key can approve it. A key that was meant for the
	// previous prompt must not count.
	armAfter = 400 * time.Millisecond
	// promptFrame is how many of a prompt's lines are not its text.
	promptFrame = 2
)

// prompt is a question on the screen.
type prompt struct {
	*approve.Question
	since  time.Time
	others int // how many more questions wait behind it

	lines         []string
	width, height int
	top           int  // the first line that is shown
	readToEnd     bool // its last line has been shown
}

// layout wraps the text for a screen, and notes when its end has been shown.
func (p *prompt) layout(width, height int) {
	if width != p.width {
		escape := exact
		if p.JSON {
			escape = visible
		}
		p.width = width
		who := "Session " + visible(p.Session)
		if p.Shared() {
			who += ", which other conversations share,"
		}
		p.lines = wrap(fmt.Sprintf("%s wants to %s:", who, visible(p.Action)), width)
		for line := range strings.Lines(p.Text) {
			for _, part := range wrap(escape(line), width-2) {
				p.lines = append(p.lines, yellow("┃ ")+bold(part))
			}
		}
	}
	p.height = max(1, min(height, len(p.lines)))
	p.top = max(0, min(p.top, len(p.lines)-p.height))
	p.readToEnd = p.readToEnd || p.top+p.height >= len(p.lines)
}

// armed reports whether a key may approve the request.
func (p *prompt) armed() bool { return p.readToEnd && time.Since(p.since) >= armAfter }

// key acts on a key, and reports whether it meant anything to the prompt.
func (p *prompt) key(key string) bool {
	step, scrolls := map[string]int{
		"up": -1, "down": 1, "pgup": -p.height, "pgdown": p.height, "space": p.height, "home": -len(p.lines), "end": len(p.lines),
	}[key]
	switch {
	case scrolls && len(p.lines) > p.height:
		p.top += step
	case key == "n", key == "esc":
		p.Answer(approve.Deny)
	case key == "y" && p.armed():
		p.Answer(approve.Once)
	case key == "s" && p.armed() && !p.Shared():
		p.Answer(approve.ForSession)
	default:
		return false
	}
	return true
}

func (p *prompt) view(typing bool) []string {
	title := fmt.Sprintf(" Approve? Denied in %v ", max(0, time.Until(p.Deadline)).Round(time.Second))
	if p.others > 0 {
		title += fmt.Sprintf("· %d more ", p.others)
	}
	keys := bold("n") + " deny"
	switch {
	case typing:
		keys = "Your keys go to the terminal. Press " + bold("ctrl+]") + " to answer."
	case !p.readToEnd:
		keys = fmt.Sprintf("%s  %s read on: %d more lines", keys, bold("↓ pgdn end"), len(p.lines)-p.top-p.height)
	case p.armed() && p.Shared():
		keys = fmt.Sprintf("%s  %s once", keys, bold("y"))
	case p.armed():
		keys = fmt.Sprintf("%s  %s once  %s for this session: %s", keys, bold("y"), bold("s"), p.Scope)
	}
	return slices.Concat([]string{rule(alert(title), p.width)}, p.lines[p.top:p.top+p.height], []string{keys})
}
