//go:build unix

package e2e

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// person sits at the real TUI, on a PTY. Its process's output is the raw bytes.
type person struct {
	*process
	keyboard *os.File
	screen   *vt.Emulator
	fed      int
}

func startTUI(t testing.TB, s *server, program string, args ...string) *person {
	cmd := command(append([]string{"TERM=xterm-256color"}, s.env...), program, append([]string{"tui"}, args...)...)
	cmd.Dir = t.TempDir()
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 100, Rows: 30})
	testkit.Check(t, err)
	p := &person{&process{Cmd: cmd, t: t, exited: make(chan struct{}), changed: make(chan struct{}, 1)}, tty, vt.NewEmulator(100, 30), 0}
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(io.Discard, p.screen) })
	copying.Go(func() {
		_, _ = io.Copy(p, tty)
		_ = cmd.Wait()
		close(p.exited)
	})
	t.Cleanup(func() {
		p.stop()
		if strings.Contains(p.text(), "DATA RACE") {
			t.Error(p.text())
		}
		_, _ = tty.Close(), p.screen.InputPipe().(io.Closer).Close()
		copying.Wait()
	})
	p.see("terminal +attached")
	return p
}

// see waits until the screen matches a pattern.
func (p *person) see(pattern string) {
	p.t.Helper()
	for re, deadline := regexp.MustCompile(pattern), time.After(patience); ; {
		output := p.text()
		_, _ = p.screen.WriteString(output[p.fed:])
		p.fed = len(output)
		if re.MatchString(p.screen.String()) {
			return
		}
		select {
		case <-p.changed:
		case <-deadline:
			p.t.Fatalf("%s is not on the screen:\n%s", pattern, p.screen.String())
		}
	}
}

func (p *person) press(keys string) {
	_, err := p.keyboard.WriteString(keys)
	testkit.Check(p.t, err)
}

// answer has the agent call a tool, waits for a prompt with this text, and returns the outcome of the key.
func (p *person) answer(a *sdkAgent, tool, arguments, text, key string) string {
	p.t.Helper()
	a.start("callTool", wire.Raw(fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments)))
	p.see(`┃ ` + regexp.QuoteMeta(text) + `\s+n deny  y once`)
	p.press(key)
	p.see("q quit")
	return a.outcome()
}

// outcome returns the next line that is not a notification.
func (a *sdkAgent) outcome() string {
	a.t.Helper()
	for {
		if line := a.next(); !strings.HasPrefix(line, "notifications/") {
			return line
		}
	}
}

func TestPersonAtTheTUIApprovesOneCommandAndDeniesAnother(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	p, a := startTUI(t, s, built("bridge-client")), typescriptAgent(t, s, "/mcp?session=s1", "1", wire.Stateful)
	testkit.Contains(t, p.answer(a, "terminal_open_terminal", `{"command":"echo $((6*7))"}`, "echo $((6*7))", "y"), `"id":"t1"`)
	testkit.Contains(
		t,
		p.answer(a, "terminal_open_terminal", `{"command":"touch denied"}`, "touch denied", "n"),
		"denied by the user",
		`"isError":true`,
	)
	result := a.do("callTool", `{"name":"terminal_read_terminal","arguments":{"id":"t1","wait_for_exit":true}}`)
	testkit.Equal(t, testkit.Texts(result.Get("content"), "text"), []string{"42\n[t1: exited with code 0]"})
	p.see(`(?s)ok +terminal_read_terminal.*denied +terminal_open_terminal.*t1 1/1 · exited with 0 · session s1.*\n42\s`)
	testkit.Equal(t, run(t, 0, nil, "ls", p.Dir), "")
	testkit.Contains(
		t,
		run(t, 1, s.env, built("bridge-client"), "call", "--session", "s2", "terminal_read_terminal", `{"id":"t1"}`),
		"has no terminal",
	)
	p.press("q")
	testkit.Equal(t, p.wait(), 0)
}

func TestPersonTypesIntoATerminalAndNothingEscapesFromIt(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	const sequences = `\033]52;c;aGk=\007\033]0;owned\007\033]8;;http://owned\007`
	p := startTUI(t, s, built("bridge-client"), "--approve", "h", "--config", saveConfig(t, t.TempDir(), `{
		"mcpServers": {"h": {"command": "sh", "args": ["-c", %q, %q], "env": {"E2E_ROLE": "features"}}},
		"mcpbridge": {"terminals": [{"command": "sh"}]}}`, `printf '`+sequences+`\n' | tee /dev/tty >&2; exec "$0"`, os.Args[0]))
	p.see("h +attached")
	a := typescriptAgent(t, s, "/mcp?session=s1", "1", wire.Stateful)
	read := func(pattern string) string {
		return string(a.do("callTool", `{"name":"terminal_read_terminal","arguments":{"id":"t1","wait_for":%q}}`, pattern))
	}
	a.do("callTool", `{"name":"terminal_open_terminal","arguments":{"command":"sh"}}`)
	p.see("t1 1/1")
	p.press("\r")
	p.see("Typing into t1")
	a.start("callTool", wire.Raw(`{"name":"terminal_send_input","arguments":{"id":"t1","text":"\u001b]0;owned\u0007\u202e\n"}}`))
	p.see(`\\x1b\]0;owned\\a\\u\{202e\}\\n\s+Your keys go to the terminal`)
	a.hear(wire.MethodProgress)    // which keeps the agent waiting
	p.press("echo yes-$((1+1))\r") // whose y and s must not answer
	p.see("\nyes-2")
	p.press("\x1d")
	p.see("y once")
	p.press("n")
	testkit.Contains(t, a.outcome(), "denied by the user")
	testkit.Contains(t, read("^yes-2$"), `"matched":true`)

	p.answer(a, "terminal_send_input", `{"id":"t1","text":"true\n"}`, `true\n`, "s")
	a.do("callTool", `{"name":"terminal_send_input","arguments":{"id":"t1","text":%q}}`, `printf '`+sequences+`shown-%d\n' 3`+"\n")
	p.see("shown-3")

	testkit.Contains(t, p.answer(a, "h_echo", `{"word":"first"}`, `{"word":"first"}`, "n"), "error", "denied by the user")
	testkit.Contains(t, p.answer(a, "h_echo", `{"word":"second"}`, `{"word":"second"}`, "y"), "result", "second")
	p.press("r")
	p.see("h +attached ↻1")
	p.press("l")
	p.see(`stderr="\\x1b\]52`)
	p.press("q")
	p.see("Quitting ends 1 running")
	p.press("q")
	testkit.Equal(t, p.wait(), 0)
	testkit.Equal(t, regexp.MustCompile("\x1b\\](52|0;owned|8;;http)|\u202e").FindString(p.text()), "")
}

func TestHeadlessDoesOnlyWhatItsRulesAllow(t *testing.T) {
	t.Parallel()
	s, dir := startServer(t), t.TempDir()
	const file = `{"mcpbridge": {"terminals": [{"command": %q}]}, "mcpServers": {"h": {%s, "approve": true, "auto_approve": ["echo"]}}}`
	host := start(t, s.env, built("bridge-client"), "tui", "--headless", "--config", saveConfig(t, dir, file, "echo *", featuresEntry()))
	host.awaitAll("attached name=terminal", "attached name=h")
	s.client(t, "call", "--session", "s", "terminal_open_terminal", `{"command": "echo hello"}`)
	testkit.Contains(
		t,
		s.client(t, "call", "--session", "s", "terminal_read_terminal", `{"id": "t1", "wait_for_exit": true}`),
		"hello\n[t1: exited with code 0]\n",
	)
	s.client(t, "call", "h_echo")
	saveConfig(t, dir, file, "true *", featuresEntry())
	host.await("was reloaded")
	requests := [][]string{
		{"terminal_open_terminal", `{"command": "true a; id"}`},
		{"terminal_open_terminal", `{"command": "echo hello"}`},
		{"h_get-env"},
	}
	for _, call := range requests {
		testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), append([]string{"call"}, call...)...), "denied: no rule allows this")
	}
}

// BenchmarkTerminalFlood reports the peak resident memory of the TUI, built as users build it, while
// a terminal on its screen prints 1 GB. It needs Linux.
func BenchmarkTerminalFlood(b *testing.B) {
	program := b.TempDir() + "/bridge-client"
	run(b, 0, nil, "go", "build", "-o", program, "../../../cmd/bridge-client")
	s := startServer(b)
	p := startTUI(b, s, program, "--config", saveConfig(b, b.TempDir(), `{"mcpbridge": {"terminals": [{"command": "**"}]}}`))
	b.SetBytes(1e9)
	for id := 1; b.Loop(); id++ {
		s.client(
			b,
			"call",
			"--session",
			"s",
			"terminal_open_terminal",
			`{"command": "seq -f %079.0f 1000 >lines; for i in $(seq 12500); do echo lines; done | xargs cat; echo done"}`,
		)
		for text := ""; !strings.Contains(text, "1000\ndone\n[t"); {
			text = s.client(b, "call", "--session", "s", "terminal_read_terminal", fmt.Sprintf(`{"id": "t%d", "wait_for_exit": true}`, id))
			if strings.Contains(text, "exited") {
				testkit.Contains(b, text, "1000\ndone\n[t")
			}
		}
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	testkit.Check(b, err)
	peak, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	testkit.Check(b, err)
	b.ReportMetric(peak*1024/1e6, "peak-MB")
}
