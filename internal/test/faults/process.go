package faults

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// process is a command under the memory cap. It fails the run if it ends unasked, or reports a race.
type process struct {
	run     *run
	cmd     *exec.Cmd
	address chan string // gets what bridge-server listens on
	asked   atomic.Bool
	exited  chan struct{}

	mu    sync.Mutex
	lines []string // the last ones, or the first ones of a crash
	fatal bool
}

// command returns a command with the run's environment, under the memory cap.
func (r *run) command(path string, args ...string) *exec.Cmd {
	limited := fmt.Sprintf(`ulimit -d %d && exec "$0" "$@"`, r.MemoryCap>>10)
	words := slices.Concat([]string{"-c", limited}, r.enter, []string{path}, args)
	cmd := exec.CommandContext(context.Background(), "sh", words...) //nolint:gosec // the commands under test
	cmd.Env = append(os.Environ(), "MCPBRIDGE_TOKEN="+token, "MCPBRIDGE_DATA="+r.data)
	return cmd
}

func (r *run) start(path string, args ...string) *process {
	cmd := r.command(path, args...)
	output, input, err := os.Pipe()
	r.must(err)
	defer input.Close()
	cmd.Stdout, cmd.Stderr = input, input
	r.must(cmd.Start())
	p := &process{run: r, cmd: cmd, address: make(chan string, 1), exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		defer output.Close()
		for lines := bufio.NewReader(output); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				break
			}
			p.note(line)
		}
		if err := cmd.Wait(); !p.asked.Load() || p.fatal {
			r.failf("%s crashed or raced (%v):\n%s", path, err, p.output())
		}
	}()
	return p
}

func (p *process) note(line string) {
	if _, address, ok := strings.Cut(line, "is listening on http://"); ok {
		p.address <- strings.TrimSpace(address)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, sign := range []string{"DATA RACE", "panic", "fatal error", "ThreadSanitizer"} {
		if !p.fatal && strings.Contains(line, sign) {
			p.fatal, p.lines = true, nil
		}
	}
	if len(p.lines) < 60 {
		p.lines = append(p.lines, line)
	} else if !p.fatal {
		p.lines = append(p.lines[1:], line)
	}
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(p.lines, "")
}

// stop returns when the process has ended. After SIGTERM it must do so cleanly.
func (p *process) stop(signal syscall.Signal) {
	p.run.ledger.peak("MiB of the cap in use", p.status("VmData")>>20)
	p.asked.Store(true)
	_ = p.cmd.Process.Signal(signal)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = p.cmd.Process.Kill() })()
	<-p.exited
	if signal == syscall.SIGTERM && !p.cmd.ProcessState.Success() {
		p.run.failf("after SIGTERM %s ended with %v:\n%s", p.cmd.Args[3+len(p.run.enter)], p.cmd.ProcessState, p.output())
	}
}

// status returns a size from /proc, in bytes.
func (p *process) status(field string) int {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)) // none once it has ended
	_, rest, _ := strings.Cut(string(content), field+":")
	text, _, _ := strings.Cut(rest, "kB")
	size, _ := strconv.Atoi(strings.TrimSpace(text))
	return size << 10
}

// descriptors counts those that are open, and the sockets among them.
func (p *process) descriptors() (all, sockets int) {
	dir := fmt.Sprintf("/proc/%d/fd/", p.cmd.Process.Pid)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if target, _ := os.Readlink(dir + entry.Name()); strings.HasPrefix(target, "socket:") {
			sockets++
		}
	}
	return len(entries), sockets
}
