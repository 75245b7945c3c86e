//go:build unix

package tui

import (
	"log/slog"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/client/supervise"
	"github.com/mcpbridge/mcpbridge/internal/client/terminal"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func TestKeysPickScrollPasteIntoAndCloseTerminals(t *testing.T) {
	set := &terminal.Set{Gate: &approve.Gate{}, Dir: t.TempDir(), Changed: func() {}, Log: slog.New(slog.DiscardHandler)}
	set.SetRules([]approve.Rule{{Command: "**"}})
	t.Cleanup(set.Close)
	socket, err := set.Open()
	testkit.Check(t, err)
	agent, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), socketclient.NewTransport(socket, nil), nil)
	testkit.Check(t, err)
	defer agent.Close()
	call := func(tool string, arguments map[string]any) {
		result, err := agent.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments, Meta: mcp.Meta{wire.MetaSession: "s"}})
		testkit.Check(t, err)
		testkit.Equal(t, result.IsError, false)
	}
	for range 3 {
		call("open_terminal", map[string]any{"command": `read line; seq 101 150; echo "[$line]"`})
	}
	m := &model{Desktop: Desktop{Servers: supervise.New(t.Context(), supervise.Options{}), Terminals: set, Gate: set.Gate, Feed: NewFeed()}}
	after := func(msg tea.Msg, parts ...string) {
		t.Helper()
		m.Update(msg)
		testkit.Contains(t, ansi.Strip(m.View().Content), parts...)
	}
	key := func(code rune) tea.Msg { return tea.KeyPressMsg{Code: code} }
	after(tea.WindowSizeMsg{Width: 100, Height: 24}, "t3 3/3")
	after(key(tea.KeyTab), "t1 1/3")
	after(key(tea.KeyLeft), "t3 3/3")
	after(key(tea.KeyLeft), "t2 2/3")

	after(tea.PasteMsg{Content: "x"}, "t2 2/3")
	after(key(tea.KeyEnter), "Typing into t2")
	after(tea.PasteMsg{Content: "q y\r"})
	call("read_terminal", map[string]any{"id": "t2", "wait_for_exit": true})
	after(tea.PasteMsg{Content: "too late"}, "[q y]", "exited with 0")
	after(tea.KeyPressMsg{Code: ']', Mod: tea.ModCtrl}, "enter type")

	after(key(tea.KeyPgUp), "8 lines up", "129")
	for range 10 {
		after(key(tea.KeyPgUp))
	}
	after(key(tea.KeyPgUp), "37 lines up", "q y", "101")
	after(key(tea.KeyPgDown), "29 lines up")

	after(key(tea.KeyLeft), "t1 1/3")
	set.Remove(set.All()[2])
	after(refresh{}, "t1 1/2")
	after(key('x'))
	m.work.Wait()
	after(refresh{}, "t2 1/1")
}

func TestLogScrollsWhileThereIsNoTerminal(t *testing.T) {
	m := &model{
		Desktop: Desktop{
			Servers:   supervise.New(t.Context(), supervise.Options{}),
			Terminals: &terminal.Set{},
			Gate:      &approve.Gate{},
			Feed:      NewFeed(),
		},
	}
	for i := range 30 {
		m.Feed.Logger().Info("line", "n", i)
	}
	inputs := []tea.Msg{tea.WindowSizeMsg{Width: 100, Height: 24}, tea.KeyPressMsg{Code: 'l'}, tea.KeyPressMsg{Code: tea.KeyPgUp}, refresh{}}
	for _, msg := range inputs {
		m.Update(msg)
	}
	testkit.Contains(t, m.View().Content, "n=6\n", "n=21\n")
}
