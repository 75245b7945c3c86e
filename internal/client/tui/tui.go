// Package tui shows a person what agents do on their machine, and asks for their approval.
//
// It is a Bubble Tea program. Begin with [Run]; the model in this file handles keys, view.go draws the screen,
// and prompt.go is the question that the person answers.
package tui

import (
	"context"
	"slices"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
	uv "github.com/charmbracelet/ultraviolet"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/client/supervise"
	"github.com/mcpbridge/mcpbridge/internal/client/terminal"
)

// redrawEvery bounds the work that a busy terminal causes.
const redrawEvery = 50 * time.Millisecond

// Desktop is what the screen shows.
type Desktop struct {
	Bridge    string
	Servers   *supervise.Supervisor
	Terminals *terminal.Set
	Gate      *approve.Gate
	Feed      *Feed
}

// Run takes over the user's terminal until they quit or ctx ends.
func Run(ctx context.Context, d Desktop) error {
	ctx, stop := context.WithCancel(ctx)
	m := &model{Desktop: d}
	program := tea.NewProgram(m, tea.WithoutSignalHandler())
	m.work.Go(func() {
		defer program.Quit()
		for {
			select {
			case <-ctx.Done():
				return
			case <-d.Feed.changed:
			case <-time.After(armAfter): // for the prompt's clocks
			}
			program.Send(refresh{})
			time.Sleep(redrawEvery)
		}
	})
	defer m.work.Wait()
	defer stop()
	_, err := program.Run()
	return err
}

type refresh struct{}

type model struct {
	Desktop
	work          sync.WaitGroup
	width, height int

	statuses  []supervise.Status
	server    int // the selected one
	terminals []*terminal.Terminal
	shown     *terminal.Terminal
	known     []*terminal.Terminal // the terminals at the last look, to tell which is new
	scrollUp  int                  // how many lines the pane is scrolled up
	showLog   bool                 // the pane shows the log, not a terminal
	// typing sends keys to the shown terminal. Only the user ends it, even if the terminal is gone:
	// what they type must never answer a prompt.
	typing   bool
	quitting bool // they have been asked whether they mean it
	prompt   *prompt
}

func (m *model) Init() tea.Cmd { return nil }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case tea.PasteMsg:
		if m.typing {
			m.shown.Paste(msg.Content)
		}
	case tea.KeyPressMsg:
		switch key := msg.String(); {
		case !m.typing:
			cmd = m.command(key)
		case key == "ctrl+]", key == "ctrl+5": // some terminals report the first as the second
			m.typing = false
		default:
			m.shown.Press(uv.Key(msg))
		}
	}
	m.sync()
	return m, cmd
}

// sync takes in what has changed elsewhere.
func (m *model) sync() {
	m.statuses, m.terminals = m.Servers.Statuses(), m.Terminals.All()
	m.server = max(0, min(m.server, len(m.statuses)-1))
	if !m.typing {
		m.follow()
	}
	m.syncPrompt()
}

// syncPrompt shows the oldest open question, with the terminal that it is about.
func (m *model) syncPrompt() {
	waiting := m.Gate.Waiting()
	if len(waiting) == 0 {
		m.prompt = nil
		return
	}
	if m.prompt == nil || m.prompt.Question != waiting[0] {
		m.prompt = &prompt{Question: waiting[0], since: time.Now()}
	}
	m.prompt.others = len(waiting) - 1
	if m.width >= minWidth && m.height >= minHeight { // on a smaller screen it is not shown, and cannot be approved
		m.prompt.layout(m.width, m.height/2-promptFrame)
	}
	if m.typing || m.quitting {
		m.prompt.since = time.Now() // keys mean something else now, so the prompt must not be armed
		return
	}
	if i := slices.IndexFunc(m.terminals, func(t *terminal.Terminal) bool { return t.ID == m.prompt.About }); i >= 0 {
		m.shown, m.showLog, m.scrollUp = m.terminals[i], false, 0
	}
}

// follow shows the last terminal if it is new, or the one shown is gone.
func (m *model) follow() {
	var last *terminal.Terminal
	if len(m.terminals) > 0 {
		last = m.terminals[len(m.terminals)-1]
	}
	if !slices.Contains(m.known, last) || !slices.Contains(m.terminals, m.shown) {
		m.shown = last
		if !m.showLog {
			m.scrollUp = 0
		}
	}
	m.known = m.terminals
}

func (m *model) command(key string) tea.Cmd {
	if m.quitting {
		m.quitting = false
		if key == "q" || key == "ctrl+c" {
			return tea.Quit
		}
		return nil
	}
	if m.prompt != nil && m.prompt.key(key) {
		return nil
	}
	switch key {
	case "q", "ctrl+c":
		m.quitting = m.running() > 0
		if !m.quitting {
			return tea.Quit
		}
	case "up", "k":
		m.server--
	case "down", "j":
		m.server++
	case "r":
		if len(m.statuses) > 0 {
			_ = m.Servers.Restart(m.statuses[m.server].Name) // one that is skipped already shows why
		}
	case "l":
		m.showLog, m.scrollUp = !m.showLog, 0
	case "pgup":
		m.scrollUp += m.height / 3
	case "pgdown":
		m.scrollUp = max(0, m.scrollUp-m.height/3)
	default:
		m.terminalCommand(key)
	}
	return nil
}

func (m *model) terminalCommand(key string) {
	at := slices.Index(m.terminals, m.shown)
	if at < 0 {
		return
	}
	switch key {
	case "tab", "right":
		m.shown = m.terminals[(at+1)%len(m.terminals)]
	case "shift+tab", "left":
		m.shown = m.terminals[(at+len(m.terminals)-1)%len(m.terminals)]
	case "enter":
		m.typing = true
	case "x":
		if t := m.shown; !m.showLog {
			m.work.Go(func() { m.Terminals.Remove(t) })
		}
	default:
		return
	}
	m.showLog, m.scrollUp = false, 0
}

func (m *model) running() (count int) {
	for _, t := range m.terminals {
		if _, exited := t.Exited(); !exited {
			count++
		}
	}
	return count
}
