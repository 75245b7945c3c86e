//go:build unix

package terminal

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

type args = map[string]any

// serve returns a function that calls a tool in a session, and returns its text.
func serve(t *testing.T, rules ...approve.Rule) (*Set, func(session, tool string, arguments args) string) {
	s := &Set{Gate: &approve.Gate{}, Dir: t.TempDir(), Changed: func() {}, Log: slog.New(slog.DiscardHandler)}
	s.SetRules(rules)
	t.Cleanup(s.Close)
	socket, err := s.Open()
	testkit.Check(t, err)
	client, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), socketclient.NewTransport(socket, nil), nil)
	testkit.Check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return s, func(session, tool string, arguments args) string {
		t.Helper()
		result, err := client.CallTool(
			t.Context(),
			&mcp.CallToolParams{Name: tool, Arguments: arguments, Meta: mcp.Meta{wire.MetaSession: session}},
		)
		testkit.Check(t, err)
		return result.Content[0].(*mcp.TextContent).Text
	}
}

var anything = approve.Rule{Command: "**", Input: []string{"**"}}

func TestProgramRunsOnARealTerminal(t *testing.T) {
	t.Setenv("MCPBRIDGE_TOKEN", "private")
	_, call := serve(t, anything)
	testkit.Contains(t, call("s", "open_terminal", args{
		"cols":    50,
		"rows":    5,
		"command": `stty size </dev/tty; echo "[$MCPBRIDGE_TOKEN]"; printf 'name? '; read name; echo "hi $name"; seq 20; read more; exit 3`,
	}), `"id":"t1"`)
	testkit.Equal(t, call("s", "read_terminal", args{"id": "t1", "wait_for": `^name\?`}), "5 50\n[]\nname?\n[t1: running]")
	testkit.Contains(t, call("s", "read_terminal", args{"id": "t1", "wait_for": "never", "timeout_seconds": 0.01}), "timed out", "not found")
	call("s", "send_input", args{"id": "t1", "text": "Ada\r"})
	testkit.Equal(t, call("s", "read_terminal", args{"id": "t1", "wait_for": `(?s)^hi Ada$.*^20$`}), "17\n18\n19\n20\n[t1: running]")
	call("s", "send_input", args{"id": "t1", "text": "\n"})
	testkit.Contains(
		t,
		call("s", "read_terminal", args{"id": "t1", "wait_for_exit": true, "scrollback": 100}),
		"name? Ada\nhi Ada\n1\n",
		"exited with code 3",
	)
	testkit.Contains(t, call("s", "send_input", args{"id": "t1", "text": "x"}), "has exited")
}

func TestWaitReportsProgressUntilItEnds(t *testing.T) {
	s, call := serve(t, anything)
	call("s", "open_terminal", args{"command": "read line"})
	socket, err := s.Open()
	testkit.Check(t, err)
	defer socket.Close(wire.CloseNormal, "")
	read := (&rpc.Server{Revision: wire.Stateless}).Request(
		wire.MethodCallTool,
		wire.Raw(`{"name":"read_terminal","arguments":{"id":"t1","wait_for_exit":true}}`).Object(),
	)
	read.Meta = read.Meta.WithText(wire.MetaSession, "s").WithText(wire.MetaCall, "tag")
	testkit.Check(t, socket.Write(read.WithID(wire.Int(1)).Encode()))
	m, _, err := wire.Receive(socket, 1<<20)
	testkit.Check(t, err)
	testkit.Equal(t, []string{m.Method, m.Meta.Get(wire.MetaCall).Text()}, []string{wire.MethodProgress, "tag"})
}

func TestControlCInterruptsAndCloseEndsWhatIgnoresIt(t *testing.T) {
	s, call := serve(t, anything)
	call("s", "open_terminal", args{"command": "echo ready; exec cat"})
	call("s", "read_terminal", args{"id": "t1", "wait_for": "ready"})
	call("s", "send_input", args{"id": "t1", "text": "\x03"})
	testkit.Contains(t, call("s", "read_terminal", args{"id": "t1", "wait_for_exit": true}), "code 130")

	call("s", "open_terminal", args{"command": "trap '' HUP TERM; stty raw -echo; echo ready; sleep 999"})
	call("s", "read_terminal", args{"id": "t2", "wait_for": "ready"})
	var last string
	for range 8 {
		last = call("s", "send_input", args{"id": "t2", "text": strings.Repeat("x", MaxInput)})
	}
	testkit.Contains(t, last, "has not read the input")
	testkit.Contains(t, call("s", "close_terminal", args{"id": "t2"}), `"exit_code":137`)
	testkit.Equal(t, len(s.All()), 1)
}

func TestTerminalBelongsToItsSession(t *testing.T) {
	_, call := serve(t, anything)
	call("mine", "open_terminal", args{"command": "cat"})
	testkit.Equal(t, call("other", "list_terminals", nil), `{"terminals":[]}`)
	testkit.Contains(t, call("other", "read_terminal", args{"id": "t1"}), "has no terminal")
	testkit.Contains(t, call("other", "send_input", args{"id": "t1", "text": "x"}), "has no terminal")
	testkit.Contains(t, call("other", "close_terminal", args{"id": "t1"}), "has no terminal")
	testkit.Contains(t, call("mine", "list_terminals", nil), `"running":true`)
}

func TestOnlyWhatARuleAllowsIsDone(t *testing.T) {
	s, call := serve(t, approve.Rule{Command: "cat", Input: []string{"yes\n"}}, approve.Rule{Command: "sh", Input: []string{"**"}})
	testkit.Check(t, os.Symlink(t.TempDir(), s.Dir+"/out"))
	for _, arguments := range []args{{"command": "cat; id"}, {"command": "cat", "cwd": ".."}, {"command": "cat", "cwd": "out"}} {
		testkit.Contains(t, call("s", "open_terminal", arguments), "denied: no rule allows this")
	}
	call("s", "open_terminal", args{"command": "cat"})
	testkit.Contains(t, call("s", "send_input", args{"id": "t1", "text": "no\n"}), "denied")
	call("s", "send_input", args{"id": "t1", "text": "yes\r"})
	testkit.Equal(t, call("s", "read_terminal", args{"id": "t1", "wait_for": "yes\nyes"}), "yes\nyes\n[t1: running]")
	s.SetRules(nil)
	testkit.Contains(t, call("s", "send_input", args{"id": "t1", "text": "yes\r"}), "denied")
}

func TestLimits(t *testing.T) {
	_, call := serve(t, anything)
	testkit.Contains(t, call("s", "open_terminal", args{"cols": MaxCols + 1}), "20 to 240 columns")
	testkit.Contains(t, call("s", "open_terminal", args{"cwd": "missing"}), "no directory")
	for range MaxTerminals {
		call("s", "open_terminal", args{"command": "read line", "cols": 20, "rows": 2})
	}
	testkit.Contains(t, call("s", "open_terminal", args{"command": "true"}), "limit of 32")
	testkit.Contains(t, call("s", "read_terminal", args{"id": "t1", "wait_for": "("}), "wait_for: error parsing")
	testkit.Contains(t, call("s", "read_terminal", args{"id": "t1", "timeout_seconds": 601}), "from 0 to 600")
	testkit.Contains(t, call("s", "send_input", args{"id": "t1", "text": strings.Repeat("x", MaxInput+1)}), "1 to 65536 bytes")
	call("s", "send_input", args{"id": "t1", "text": "\n"})
	call("s", "read_terminal", args{"id": "t1", "wait_for_exit": true})
	testkit.Contains(t, call("s", "open_terminal", args{"command": "true"}), `"id":"t33"`)
}
