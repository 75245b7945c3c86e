// Package terminal runs commands on pseudo-terminals, and serves them to agents as tools.
//
// Begin with tools.go, which has the tools that a [Set] serves. A [Terminal] is one running command: its output is
// read from a console (a PTY, or a ConPTY on Windows) and fed to a screen, which is a terminal emulator.
package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	uv "github.com/charmbracelet/ultraviolet"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
)

const (
	// MaxInput bounds one input, and what may wait for a program that does not read.
	MaxInput = 64 << 10
	// maxBacklog is how much output may wait for the emulator before the program has to.
	maxBacklog = 2 << 20
	// exitWait is how long a program has to end once hung up on, and its last output to arrive.
	exitWait = 2 * time.Second
)

// console is our end of a pseudo-terminal. Close hangs up, and interrupts a read or a write.
type console interface {
	io.ReadWriteCloser
	// wait returns the program's exit code.
	wait() int
}

// Terminal is one command and its screen. It is safe for concurrent use.
type Terminal struct {
	ID           string
	Command, Dir string
	Owner        approve.Caller

	console console
	family  *proc.Family
	screen  *screen
	input   *syncx.Queue[[]byte]
	notify  func() // is called after each change of the screen
	onExit  func(*Terminal)
	typedAt atomic.Int64 // the lines that had scrolled off by the last input
	done    chan struct{}
	code    int // valid once done

	mu      sync.Mutex
	room    sync.Cond // signalled when backlog or drained changes
	backlog []byte
	drained bool          // there will be no more output
	changed chan struct{} // closed and replaced with each change of the screen
}

func (t *Terminal) start(cols, rows int) error {
	cmd, err := proc.Shell(t.Command, map[string]string{"TERM": "xterm-256color"}, t.Dir)
	if err != nil {
		return err
	}
	t.console, t.family, err = openConsole(cmd, cols, rows)
	if err != nil {
		return fmt.Errorf("the terminal could not be opened: %w", err)
	}
	t.screen, t.input = newScreen(cols, rows), syncx.NewQueue[[]byte](4*MaxInput)
	t.done, t.changed, t.room.L = make(chan struct{}), make(chan struct{}), &t.mu
	go t.run() // Close waits for it
	return nil
}

// run moves input and output until the program has exited, and then cleans up.
func (t *Terminal) run() {
	var output, input sync.WaitGroup
	exited := make(chan struct{})
	output.Go(t.readOutput)
	output.Go(t.emulate)
	input.Go(t.readAnswers)
	input.Go(func() { t.writeInput(exited) })
	t.code = t.console.wait()
	t.family.Kill()
	close(exited)
	hangUp := time.AfterFunc(exitWait, func() { _ = t.console.Close() })
	output.Wait()
	t.backlog = nil
	hangUp.Stop()
	_ = t.console.Close()
	_ = t.screen.emulator.InputPipe().(io.Closer).Close() // the emulator's own Close races with its Read
	input.Wait()
	close(t.done)
	t.onExit(t)
	t.notify()
}

func (t *Terminal) writeInput(exited <-chan struct{}) {
	for {
		text, ok := t.input.Pop(exited)
		if !ok {
			return
		}
		_, _ = t.console.Write(text) // it fails only once the program is gone
	}
}

// readOutput moves the program's output to the backlog, and waits while that is full.
func (t *Terminal) readOutput() {
	buffer := make([]byte, 32<<10)
	for {
		n, err := t.console.Read(buffer)
		t.mu.Lock()
		for len(t.backlog)+n > maxBacklog {
			t.room.Wait()
		}
		if len(t.backlog)+n > max(cap(t.backlog), len(buffer)) { // in a flood, grow it to its limit in one step
			t.backlog = append(make([]byte, 0, maxBacklog), t.backlog...)
		}
		t.backlog = append(t.backlog, buffer[:n]...)
		t.drained = err != nil
		t.room.Broadcast()
		t.mu.Unlock()
		if err != nil {
			return
		}
	}
}

// emulate moves the backlog to the screen, a batch at a time.
func (t *Terminal) emulate() {
	var batch []byte
	for drained := false; !drained; {
		t.mu.Lock()
		for len(t.backlog) == 0 && !t.drained {
			batch, t.backlog = nil, nil // a quiet terminal holds no buffer
			t.room.Wait()
		}
		batch, t.backlog, drained = t.backlog, batch[:0], t.drained
		t.room.Broadcast()
		t.mu.Unlock()
		t.screen.write(batch)
		t.mu.Lock()
		close(t.changed)
		t.changed = make(chan struct{})
		t.mu.Unlock()
		t.notify()
	}
}

// readAnswers passes on the user's keys, and what the emulator answers to a program's questions.
func (t *Terminal) readAnswers() {
	buffer := make([]byte, 4<<10)
	for {
		n, err := t.screen.emulator.Read(buffer)
		if err != nil {
			return
		}
		t.input.PushUrgent(slices.Clone(buffer[:n]), n) // a program that reads none of it loses the rest
	}
}

// Exited returns the exit code, once the program has ended and its output is on the screen.
func (t *Terminal) Exited() (code int, exited bool) {
	select {
	case <-t.done:
		return t.code, true
	default:
		return 0, false
	}
}

func (t *Terminal) send(text string) error {
	if code, exited := t.Exited(); exited {
		return fmt.Errorf("the terminal's program has exited with code %d", code)
	}
	t.typedAt.Store(int64(t.screen.scrolledLines()))
	if !t.input.Push([]byte(text), len(text)) {
		return errors.New("the terminal's program has not read the input that waits for it")
	}
	return nil
}

// Press types a key of the user's.
func (t *Terminal) Press(key uv.Key) { t.screen.press(key) }

// Paste types text of the user's.
func (t *Terminal) Paste(text string) {
	t.screen.mu.Lock()
	defer t.screen.mu.Unlock()
	t.screen.emulator.Paste(text)
}

// Picture returns the screen, scrolled up by so many lines.
func (t *Terminal) Picture(up int) Picture { return t.screen.picture(up) }

// Scrollback returns how many lines are kept above the screen.
func (t *Terminal) Scrollback() int { return min(t.screen.scrolledLines(), MaxScrollback) }

// await waits until the program has exited or ctx has ended, or until pattern, which may be nil, is
// on the screen or in what has scrolled off since the last input. It reports whether it is.
func (t *Terminal) await(ctx context.Context, pattern *regexp.Regexp) bool {
	for {
		var changed chan struct{}
		_, exited := t.Exited()
		if pattern != nil {
			t.mu.Lock()
			changed = t.changed
			t.mu.Unlock()
			if pattern.MatchString(t.screen.text(t.screen.scrolledLines() - int(t.typedAt.Load()))) {
				return true
			}
		}
		if exited || ctx.Err() != nil {
			return false
		}
		select {
		case <-changed:
		case <-t.done:
		case <-ctx.Done():
		}
	}
}

// close hangs up, and ends by force what is still there after that.
func (t *Terminal) close() {
	t.screen.abandoned.Store(true)
	_ = t.console.Close()
	defer time.AfterFunc(exitWait, t.family.Kill).Stop()
	<-t.done
}
