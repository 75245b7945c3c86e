package stdio

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/nowait"
	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// ExitWait is how long a child has to exit after its input is closed, and again after it is
	// asked to.
	ExitWait = 2 * time.Second
	// maxLogLine bounds a line of the child's that is logged.
	maxLogLine = 8 << 10
)

// Child is a server process, as a [wire.Socket]. It must be closed.
type Child struct {
	*Socket
	family         *proc.Family
	stdin          nowait.Descriptor
	stdout, stderr *os.File
	exited         chan struct{}
	exit           error // How it ended. It is set before exited is closed.
	logging        sync.WaitGroup
}

// Start runs a command from [proc.Command]. What it prints besides messages is logged.
func Start(cmd *exec.Cmd, limit int, log *slog.Logger) (*Child, error) {
	// The pipes are ours, because those of os/exec are closed at the child's exit, with its last output unread.
	stdout, stdoutEnd, errOut := os.Pipe()
	stderr, stderrEnd, errErr := os.Pipe()
	stdinEnd, stdin, errIn := os.Pipe()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdinEnd, stdoutEnd, stderrEnd
	c := &Child{stdout: stdout, stderr: stderr, exited: make(chan struct{})}
	err := cmp.Or(errOut, errErr, errIn)
	if err == nil {
		c.family, err = proc.Start(cmd, cmd.Start)
	}
	closeAll(stdinEnd, stdoutEnd, stderrEnd)
	if err != nil {
		closeAll(stdin, stdout, stderr)
		return nil, fmt.Errorf("the server could not be started: %w", err)
	}
	c.stdin = nowait.Of(stdin)
	c.Socket = New(nowait.Of(stdout), stdin, limit)
	c.Noise = func(line []byte) {
		log.Warn("a line of the server's output is not MCP, and was skipped", "line", forLog(line))
	}
	c.logging.Go(func() { logLines(stderr, log) })
	go c.wait(cmd) // Close waits for it.
	return c, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // A pipe has nothing left to flush.
	}
}

func forLog(line []byte) redact.Cut { return redact.Cut{Text: string(line), Most: maxLogLine} }

func logLines(r io.Reader, log *slog.Logger) {
	lines := wire.NewLines(r, 1<<20)
	for {
		line, err := lines.Next()
		if len(line) > 0 {
			log.Info("server", "stderr", forLog(line))
		}
		if _, long := errors.AsType[*wire.BadFrame](err); long {
			log.Info("the server printed a line too long to log")
		} else if err != nil {
			return
		}
	}
}

func (c *Child) wait(cmd *exec.Cmd) {
	_ = cmd.Wait() // ProcessState has all that the error would say.
	c.exit = fmt.Errorf("the server has exited (%v)", cmd.ProcessState)
	_ = c.w.Close() // This ends a write that waits, also if a daemon that left the group holds the pipe open.
	c.family.Kill()
	for _, f := range []*os.File{c.stdout, c.stderr} {
		_ = f.SetReadDeadline(time.Now().Add(ExitWait)) // A daemon that left the group may hold it open.
	}
	close(c.exited)
}

// Read fails with the child's exit status once it has exited.
func (c *Child) Read() ([]byte, bool, error) {
	frame, _, err := c.Socket.Read()
	if _, bad := errors.AsType[*wire.BadFrame](err); err == nil || bad {
		return wire.RepairUTF8(frame), false, err
	}
	if c.exitsSoon() {
		return nil, false, c.exit
	}
	return nil, false, errors.New("the server has closed its output")
}

// TryWrite implements [wire.TryWriter]. It takes only a line that a pipe writes whole or not at all.
func (c *Child) TryWrite(frame []byte, _ bool) bool {
	pipeBuf := 512 // PIPE_BUF is at least this on any Unix.
	if runtime.GOOS == "linux" {
		pipeBuf = 4096
	}
	return len(frame) < pipeBuf && c.stdin.TryWrite(append(frame, '\n')) > 0
}

// exitsSoon waits up to [ExitWait] for the child to exit, and reports whether it has.
func (c *Child) exitsSoon() bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(ExitWait):
		return false
	}
}

// Close ends the child and its descendants: by closing its input, then by asking, then by force.
func (c *Child) Close(int, string) error {
	_ = c.w.Close() // It fails only if the child has exited.
	if !c.exitsSoon() {
		c.family.Terminate()
		if !c.exitsSoon() {
			c.family.Kill()
		}
	}
	<-c.exited
	c.logging.Wait()
	closeAll(c.stdout, c.stderr)
	return nil
}
