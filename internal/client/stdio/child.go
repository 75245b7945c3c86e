package stdio

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"time"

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
	stdout, stderr *os.File
	exited         chan struct{}
	exit           error
	logging        sync.WaitGroup
}

// Start runs a command from [proc.Command]. What it prints besides messages is logged.
func Start(cmd *exec.Cmd, limit int, log *slog.Logger) (*Child, error) {
	// The pipes are ours, so that the child's exit does not cut off its last words.
	stdout, stdoutEnd, errOut := os.Pipe()
	stderr, stderrEnd, errErr := os.Pipe()
	cmd.Stdout, cmd.Stderr = stdoutEnd, stderrEnd
	stdin, errIn := cmd.StdinPipe()
	c := &Child{stdout: stdout, stderr: stderr, exited: make(chan struct{})}
	err := cmp.Or(errOut, errErr, errIn)
	if err == nil {
		c.family, err = proc.Start(cmd, cmd.Start)
	}
	closeAll(stdoutEnd, stderrEnd)
	if err != nil {
		closeAll(stdout, stderr)
		return nil, fmt.Errorf("the server could not be started: %w", err)
	}
	c.Socket = New(stdout, stdin, limit)
	c.Noise = func(line []byte) {
		log.Warn("a line of the server's output is not MCP, and was skipped", "line", short(line))
	}
	c.logging.Go(func() { logLines(stderr, log) })
	go c.wait(cmd) // Close waits for it
	return c, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // of a pipe, so nothing is left to flush
	}
}

func short(line []byte) redact.Cut { return redact.Cut{Text: string(line), Most: maxLogLine} }

func logLines(r io.Reader, log *slog.Logger) {
	lines := wire.NewLines(r, 1<<20)
	for {
		line, err := lines.Next()
		if len(line) > 0 {
			log.Info("server", "stderr", short(line))
		}
		if _, long := errors.AsType[*wire.BadFrame](err); long {
			log.Info("the server printed a line too long to log")
		} else if err != nil {
			return
		}
	}
}

func (c *Child) wait(cmd *exec.Cmd) {
	_ = cmd.Wait() // the state says it all
	c.exit = fmt.Errorf("the server has exited (%v)", cmd.ProcessState)
	c.family.Kill()
	for _, f := range []*os.File{c.stdout, c.stderr} {
		_ = f.SetReadDeadline(time.Now().Add(ExitWait)) // a daemon that left the group may hold it open
	}
	close(c.exited)
}

// Read fails with the child's exit status once it has exited.
func (c *Child) Read() ([]byte, bool, error) {
	frame, _, err := c.Socket.Read()
	if _, bad := errors.AsType[*wire.BadFrame](err); err == nil || bad {
		return frame, false, err
	}
	select {
	case <-c.exited:
		return nil, false, c.exit
	case <-time.After(ExitWait):
		return nil, false, errors.New("the server has closed its output")
	}
}

// Close ends the child and its descendants: by closing its input, then by asking, then by force.
func (c *Child) Close(int, string) error {
	for _, step := range []func(){func() { _ = c.w.Close() }, c.family.Terminate, c.family.Kill} {
		step()
		select {
		case <-c.exited:
		case <-time.After(ExitWait):
			continue
		}
		break
	}
	<-c.exited
	c.logging.Wait()
	closeAll(c.stdout, c.stderr)
	return nil
}
