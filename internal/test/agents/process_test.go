//go:build agents && linux

package agents

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// process is a running command. It is stopped when the test ends, and its output is shown if the test fails.
type process struct {
	t        *testing.T
	cmd      *exec.Cmd
	terminal *os.File // It is nil unless the process runs on one.
	exited   chan struct{}
	printed  chan struct{} // It holds a value if there is output that await has not seen.

	mu     sync.Mutex
	output bytes.Buffer
}

func startProcess(t *testing.T, dir string, env []string, program string, args ...string) *process {
	t.Helper()
	p := newProcess(t, dir, env, program, args...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = p, p, 5*time.Second
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	testkit.Check(t, p.cmd.Start())
	p.watch()
	return p
}

// startOnTerminal is like startProcess, for a program that wants a person at a terminal.
func startOnTerminal(t *testing.T, dir string, env []string, program string, args ...string) *process {
	t.Helper()
	p := newProcess(t, dir, env, program, args...)
	var err error
	p.terminal, err = pty.StartWithSize(p.cmd, &pty.Winsize{Rows: 50, Cols: 200})
	testkit.Check(t, err)
	go func() { _, _ = io.Copy(p, p.terminal) }()
	t.Cleanup(func() { _ = p.terminal.Close() })
	p.watch()
	return p
}

func newProcess(t *testing.T, dir string, env []string, program string, args ...string) *process {
	p := &process{t: t, exited: make(chan struct{}), printed: make(chan struct{}, 1)}
	p.cmd = exec.CommandContext(context.Background(), program, args...)
	p.cmd.Dir, p.cmd.Env = dir, env
	return p
}

// watch follows a process that has started, and ends it with the test.
func (p *process) watch() {
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	p.t.Cleanup(func() {
		p.kill()
		if p.t.Failed() || strings.Contains(p.text(), "DATA RACE") {
			p.t.Errorf("%s printed:\n%.20000s", p.cmd.Args, p.text())
		}
	})
}

// press types on the terminal of a process that has one.
func (p *process) press(keys string) {
	p.t.Helper()
	_, err := p.terminal.WriteString(keys)
	testkit.Check(p.t, err)
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.printed <- struct{}{}:
	default:
	}
	return p.output.Write(b)
}

// text returns all that the process has printed, on either stream.
func (p *process) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// await returns once the process has printed part.
func (p *process) await(part string) {
	p.t.Helper()
	deadline := time.After(patience)
	for !strings.Contains(p.text(), part) {
		select {
		case <-p.printed:
		case <-p.exited:
			testkit.Contains(p.t, p.text(), part)
		case <-deadline:
			p.t.Fatalf("%s did not print %q", p.cmd.Args, part)
		}
	}
}

// wait returns the exit code.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s did not exit", p.cmd.Args)
	}
	return p.cmd.ProcessState.ExitCode()
}

// kill kills the process and the rest of its process group, and waits for it to exit.
func (p *process) kill() {
	p.t.Helper()
	select {
	case <-p.exited:
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		p.wait()
	}
}
