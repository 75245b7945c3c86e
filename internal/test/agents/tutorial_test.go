//go:build agents && linux

package agents

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// tutorial is a reader who goes through the code blocks of the tutorial in order.
type tutorial struct {
	*user
	blocks [][]string
}

// next returns the next code block, which must contain this text.
func (r *tutorial) next(part string) string {
	r.t.Helper()
	block := r.blocks[0][1]
	r.blocks = r.blocks[1:]
	testkit.Contains(r.t, block, part)
	return block
}

// begin starts the next block in a shell.
func (r *tutorial) begin(part string) *process {
	r.t.Helper()
	return startProcess(r.t, r.project("notes"), r.env, "sh", "-ec", r.next(part))
}

// finish runs the next block, which must succeed, and returns its output.
func (r *tutorial) finish(part string) string {
	r.t.Helper()
	p := r.begin(part)
	testkit.Equal(r.t, p.wait(), 0)
	return p.text()
}

func TestTutorialWorksAsWritten(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(readFile(t, "../../../docs/tutorial.md"), -1)
	r := &tutorial{newUser(t, claude), blocks}
	r.env = append(r.env, "PATH="+built("")+":"+os.Getenv("PATH"), "PYTHONUNBUFFERED=1", "TERM=xterm")
	t.Cleanup(func() { r.run("bridge-server", "stop") })

	r.finish("connect claude")
	r.write("notes/index.html", r.next("<!doctype html>"))
	r.begin("http.server").await("Serving HTTP")
	script, err := filepath.Abs("../../../web/test/tutorial.ts")
	testkit.Check(t, err)
	browser := startProcess(t, r.home, r.env, "node", script, strings.TrimSpace(r.finish("login")), "http://127.0.0.1:8000")
	browser.await("attached")
	testkit.Equal(t, r.finish("call notes_add"), "Added.\n")
	browser.await("note: Hello from the shell")

	r.approveEverythingIn(r.next("bridge-client tui"))
	c := r.converse(r.project("notes"))
	testkit.Contains(t, c.reach("terminal_open_terminal", `{"command": "uname"}`), "t1")
	testkit.Contains(t, c.reach("terminal_read_terminal", `{"id": "t1", "wait_for_exit": true}`), "Linux")
	testkit.Contains(t, c.reach("notes_add", `{"text": "Linux"}`), "Added.")
	browser.await("note: Linux")
	testkit.Contains(t, r.finish("sessions"), "claude-code", "notes_add")
	c.end()

	r.finish("doctor")
	r.finish("disconnect")
	testkit.Equal(t, len(r.blocks), 0)
}

// approveEverythingIn runs the TUI on a terminal until the test ends, and returns once it is attached.
// The TUI ignores keys that come just after a question, so y is pressed again and again.
func (r *tutorial) approveEverythingIn(command string) {
	ctx, cancel := context.WithCancel(context.Background())
	tui := exec.CommandContext(ctx, "sh", "-c", "exec "+command)
	tui.Env = r.env
	screen, err := pty.StartWithSize(tui, &pty.Winsize{Rows: 30, Cols: 100})
	testkit.Check(r.t, err)
	var working sync.WaitGroup
	r.t.Cleanup(func() {
		cancel()
		_ = tui.Wait()
		_ = screen.Close()
		working.Wait()
	})
	deadline := time.AfterFunc(patience, cancel)
	defer deadline.Stop()
	if !regexp.MustCompile("attached").MatchReader(bufio.NewReader(screen)) {
		r.t.Fatal("the TUI did not attach")
	}
	working.Go(func() { _, _ = io.Copy(io.Discard, screen) })
	working.Go(func() { syncx.Every(ctx, time.Second, func() { _, _ = screen.WriteString("y") }) })
}
