package terminal

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"syscall"

	"github.com/charmbracelet/x/conpty"
	"golang.org/x/sys/windows"

	"github.com/mcpbridge/mcpbridge/internal/client/proc"
)

// windowsConsole reads and writes through its own copies of the library's pipes. The library closes its
// handles together with the pseudoconsole, which would lose the output that is still in the pipe.
type windowsConsole struct {
	pty           *conpty.ConPty
	input, output *os.File
	cmd           *exec.Cmd
}

func openConsole(cmd *exec.Cmd, cols, rows int) (console, *proc.Family, error) {
	pty, err := conpty.New(cols, rows, 0)
	if err != nil {
		return nil, nil, err
	}
	c := windowsConsole{pty: pty, cmd: cmd}
	var inputErr, outputErr error
	c.input, inputErr = duplicate(pty.InPipeWriteFd())
	c.output, outputErr = duplicate(pty.OutPipeReadFd())
	if err := errors.Join(inputErr, outputErr); err != nil {
		_ = c.Close()
		return nil, nil, err
	}
	family, err := proc.Start(cmd, func() error {
		pid, handle, err := pty.Spawn(cmd.Path, cmd.Args, &syscall.ProcAttr{Dir: cmd.Dir, Env: cmd.Env, Sys: cmd.SysProcAttr})
		if err != nil {
			return err
		}
		defer func() { _ = windows.CloseHandle(windows.Handle(handle)) }()
		cmd.Process, err = os.FindProcess(pid)
		if err != nil {
			_ = windows.TerminateProcess(windows.Handle(handle), 1)
		}
		return err
	})
	if err != nil {
		_ = c.Close()
		return nil, nil, err
	}
	return c, family, nil
}

func duplicate(handle uintptr) (*os.File, error) {
	var copied windows.Handle
	self := windows.CurrentProcess()
	if err := windows.DuplicateHandle(self, windows.Handle(handle), self, &copied, 0, false, windows.DUPLICATE_SAME_ACCESS); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(copied), "terminal"), nil
}

func (c windowsConsole) Read(buffer []byte) (int, error) { return c.output.Read(buffer) }

// Close closes the pipes first: closing a pseudoconsole may block until its output is read or its pipe is broken.
func (c windowsConsole) Close() error {
	return errors.Join(c.input.Close(), c.output.Close(), c.pty.Close())
}

// Write sends a line break as Enter, which here is only a carriage return.
func (c windowsConsole) Write(input []byte) (int, error) {
	return c.input.Write(bytes.ReplaceAll(bytes.ReplaceAll(input, []byte("\r\n"), []byte("\r")), []byte("\n"), []byte("\r")))
}

// wait also closes the pseudoconsole. Unlike a PTY, it outlives its program, and its output ends only when it is closed.
func (c windowsConsole) wait() int {
	state, _ := c.cmd.Process.Wait() // with no state the code is -1
	_ = c.pty.Close()
	return state.ExitCode()
}
