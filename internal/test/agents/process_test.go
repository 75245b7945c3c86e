//go:build agents && linux

package agents

import (
	"bytes"
	"context"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// process is a running command. It is stopped when the test ends, and its output is shown if the test fails.
type process struct {
	t       *testing.T
	cmd     *exec.Cmd
	exited  chan struct{}
	printed chan struct{} // It holds a value if there is output that await has not seen.

	mu     sync.Mutex
	output bytes.Buffer
}

func startProcess(t *testing.T, dir string, env []string, program string, args ...string) *process {
	t.Helper()
	p := &process{t: t, exited: make(chan struct{}), printed: make(chan struct{}, 1)}
	p.cmd = exec.CommandContext(context.Background(), program, args...)
	p.cmd.Dir, p.cmd.Env = dir, env
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = p, p, 5*time.Second
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	testkit.Check(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.signal(syscall.SIGKILL)
		if t.Failed() || strings.Contains(p.text(), "DATA RACE") {
			t.Errorf("%s printed:\n%.20000s", p.cmd.Args, p.text())
		}
	})
	return p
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

// signal signals the process and the rest of its process group, and waits for it to exit.
func (p *process) signal(signal syscall.Signal) {
	p.t.Helper()
	select {
	case <-p.exited:
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, signal)
		p.wait()
	}
}
