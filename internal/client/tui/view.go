package tui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/client/supervise"
)

// The smallest screen on which a prompt can be read.
const minWidth, minHeight = 40, 10

func (m *model) View() tea.View {
	view := tea.View{AltScreen: true, Content: fmt.Sprintf("Make this window at least %d by %d.", minWidth, minHeight)}
	if m.width < minWidth || m.height < minHeight {
		return view
	}
	bottom := []string{m.keys()}
	if m.prompt != nil && !m.quitting {
		bottom = m.prompt.view(m.typing)
	}
	lines := []string{m.header()}
	if rows := min(max(len(m.statuses), 4), (m.height-len(bottom))/4); rows > 1 && (!m.typing || m.height >= 32) {
		lines = append(lines, m.overview(rows)...)
	}
	height := m.height - len(lines) - 1 - len(bottom)
	pane, cursor := m.pane(height) // this limits scrollUp, so it comes before the title that shows it
	lines = append(lines, m.paneTitle())
	if cursor != nil {
		cursor.Y += len(lines)
	}
	lines = slices.Concat(lines, pane, make([]string, height-len(pane)), bottom)
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, m.width, "…")
	}
	view.Content, view.Cursor = strings.Join(lines, "\n"), cursor
	return view
}

func (m *model) header() string {
	state := yellow("not connected")
	if slices.ContainsFunc(m.statuses, func(s supervise.Status) bool { return s.State == publish.Attached }) {
		state = green("connected")
	}
	header := bold("mcpbridge") + "  " + state + " to " + visible(m.Bridge)
	if problem := m.Servers.Problem(); problem != "" {
		header = bold("mcpbridge") + "  " + red("the config was not reloaded; press l") + "  " + state
	}
	return header
}

func (m *model) keys() string {
	switch {
	case m.quitting:
		return alert(fmt.Sprintf(" Quitting ends %d running terminal(s). Press q again, or any other key to stay. ", m.running()))
	case m.typing:
		return reverse(" Typing into "+m.shown.ID+" ") + "  " + bold("ctrl+]") + " stop"
	}
	var out []string
	for _, hint := range []string{"enter type", "tab next", "x close", "pgup scroll", "↑↓ server", "r restart", "l log", "q quit"} {
		key, action, _ := strings.Cut(hint, " ")
		out = append(out, bold(key)+" "+dim(action))
	}
	if m.shown == nil {
		out = out[4:]
	}
	return strings.Join(out, " ")
}

// overview puts the servers beside the latest calls, and the selected one's last error below.
func (m *model) overview(rows int) []string {
	names := 8
	for _, s := range m.statuses {
		names = max(names, min(len(s.Name), m.width/4))
	}
	left, calls := names+21, m.Servers.Calls()
	lines := []string{rule(fmt.Sprintf("Servers (%d)", len(m.statuses)), left) + rule("Calls", m.width-left)}
	for i := range rows {
		var server, call string
		if at := i + max(0, m.server-rows+1); at < len(m.statuses) {
			server = serverLine(m.statuses[at], names, at == m.server)
		}
		if i < len(calls) {
			call = callLine(calls[len(calls)-1-i])
		}
		lines = append(lines, fit(server, left)+"  "+call)
	}
	if len(m.statuses) > 0 && m.statuses[m.server].LastError != "" {
		text := strings.Split(ansi.Wrap("last error: "+visible(m.statuses[m.server].LastError), m.width-2, ""), "\n")
		for _, line := range text[:min(len(text), rows-1, 3)] {
			lines = append(lines, "  "+red(line))
		}
	}
	return lines
}

func serverLine(s supervise.Status, width int, selected bool) string {
	colour, mark, restarts := red, "  ", ""
	switch s.State {
	case publish.Attached:
		colour = green
	case publish.Starting, publish.Connecting:
		colour = yellow
	}
	if selected {
		mark = bold("> ")
	}
	if s.Restarts > 0 {
		restarts = dim(fmt.Sprintf(" ↻%d", s.Restarts))
	}
	return mark + fit(s.Name, width) + " " + colour(string(s.State)) + restarts
}

func callLine(c supervise.Call) string {
	outcome, took := red(fit(c.Outcome, 9)), c.Took
	switch c.Outcome {
	case "":
		outcome, took = yellow("running  "), time.Since(c.Started).Truncate(time.Second)
	case "ok":
		outcome = green("ok       ")
	}
	return fmt.Sprintf("%s %s %s_%s %s", dim(c.Started.Format(time.TimeOnly)), outcome, c.Server, visible(c.Tool),
		dim(took.Round(time.Millisecond).String()+" "+visible(c.Session)))
}

func (m *model) paneTitle() string {
	t := m.shown
	if m.showLog {
		return rule("Log", m.width)
	}
	if t == nil {
		return rule("Terminals", m.width)
	}
	state := green("running")
	if code, exited := t.Exited(); exited {
		state = fmt.Sprint("exited with ", code)
	}
	if m.scrollUp > 0 {
		state += yellow(fmt.Sprintf(", %d lines up", m.scrollUp))
	}
	return rule(fmt.Sprintf("%s %d/%d · %s · session %s · %s", bold(t.ID), slices.Index(m.terminals, t)+1, len(m.terminals),
		state, visible(fmt.Sprintf("%.16s", t.Owner.Session)), visible(fmt.Sprintf("%.300s", t.Command))), m.width)
}

// pane returns at most height lines: of the log, or of the part of a terminal that has the cursor.
func (m *model) pane(height int) ([]string, *tea.Cursor) {
	if m.showLog {
		return m.logPane(height), nil
	}
	if m.shown == nil {
		return []string{dim("  None yet. One appears here when an agent calls open_terminal.")}, nil
	}
	picture := m.shown.Picture(0)
	top := max(0, picture.Y+1-height)
	m.scrollUp = min(m.scrollUp, top+m.shown.Scrollback())
	if m.scrollUp > top {
		picture = m.shown.Picture(m.scrollUp - top)
	}
	top = max(0, top-m.scrollUp)
	lines, left := picture.Rows[top:min(top+height, len(picture.Rows))], 0
	if m.typing {
		left = max(0, picture.X+1-m.width)
	}
	for i, line := range lines {
		lines[i] = ansi.Cut(line, left, left+m.width)
	}
	if !m.typing || !picture.Cursor {
		return lines, nil
	}
	return lines, tea.NewCursor(picture.X-left, picture.Y-top)
}

func (m *model) logPane(height int) []string {
	var lines []string
	for _, line := range slices.Backward(m.Feed.log()) {
		lines = append(wrap(visible(line), m.width), lines...)
		if len(lines) >= height+m.scrollUp {
			break
		}
	}
	m.scrollUp = min(m.scrollUp, max(0, len(lines)-height))
	return lines[max(0, len(lines)-m.scrollUp-height) : len(lines)-m.scrollUp]
}
