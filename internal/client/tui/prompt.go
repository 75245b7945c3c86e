package tui

import (
	"fmt"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
)

const (
	// armAfter is how long a prompt is up before a key can approve it. One that was meant for the
	// prompt before it must not count.
	armAfter = 400 * time.Millisecond
	// promptFrame is how many of a prompt's lines are not its text.
	promptFrame = 2
)

// prompt is a question on the screen.
type prompt struct {
	*approve.Question
	since  time.Time
	others int // that wait behind it

	lines         []string
	width, height int
	top           int
	read          bool // its last line has been shown
}

func (p *prompt) layout(width, height int) {
	if width != p.width {
		escape := exact
		if p.JSON {
			escape = visible
		}
		p.lines, p.width = wrap(fmt.Sprintf("Session %s wants to %s:", visible(p.Session), visible(p.Action)), width), width
		for line := range strings.Lines(p.Text) {
			for _, part := range wrap(escape(line), width-2) {
				p.lines = append(p.lines, yellow("┃ ")+bold(part))
			}
		}
	}
	p.height = max(1, min(height, len(p.lines)))
	p.top = max(0, min(p.top, len(p.lines)-p.height))
	p.read = p.read || p.top+p.height >= len(p.lines)
}

func (p *prompt) armed() bool { return p.read && time.Since(p.since) >= armAfter }

// key reports whether the key was one of the prompt's.
func (p *prompt) key(key string) bool {
	step, scrolls := map[string]int{"up": -1, "down": 1, "pgup": -p.height, "pgdown": p.height, "space": p.height, "home": -len(p.lines), "end": len(p.lines)}[key]
	switch {
	case scrolls && len(p.lines) > p.height:
		p.top += step
	case key == "n", key == "esc":
		p.Answer(approve.Deny)
	case key == "y" && p.armed():
		p.Answer(approve.Once)
	case key == "s" && p.armed():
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
	case !p.read:
		keys = fmt.Sprintf("%s  %s read on: %d more lines", keys, bold("↓ pgdn end"), len(p.lines)-p.top-p.height)
	case p.armed():
		keys = fmt.Sprintf("%s  %s once  %s for this session: %s", keys, bold("y"), bold("s"), p.Scope)
	}
	return append(append([]string{rule(alert(title), p.width)}, p.lines[p.top:p.top+p.height]...), keys)
}
