package terminal

import (
	"bytes"
	"os"
	"os/exec"
	"syscall"

	"github.com/charmbracelet/x/conpty"
	"golang.org/x/sys/windows"

	"github.com/mcpbridge/mcpbridge/internal/client/proc"
)

type windowsConsole struct {
	*conpty.ConPty
	cmd *exec.Cmd
}

func openConsole(cmd *exec.Cmd, cols, rows int) (console, *proc.Family, error) {
	pty, err := conpty.New(cols, rows, 0)
	if err != nil {
		return nil, nil, err
	}
	family, err := proc.Start(cmd, func() error {
		pid, handle, err := pty.Spawn(cmd.Path, cmd.Args, &syscall.ProcAttr{Dir: cmd.Dir, Env: cmd.Env, Sys: cmd.SysProcAttr})
		if err != nil {
			return err
		}
		defer func() { _ = windows.CloseHandle(windows.Handle(handle)) }()
		if cmd.Process, err = os.FindProcess(pid); err != nil {
			_ = windows.TerminateProcess(windows.Handle(handle), 1)
		}
		return err
	})
	if err != nil {
		_ = pty.Close()
		return nil, nil, err
	}
	return windowsConsole{pty, cmd}, family, nil
}

// Write sends a line break as Enter, which here is only a carriage return.
func (c windowsConsole) Write(input []byte) (int, error) {
	return c.ConPty.Write(bytes.ReplaceAll(bytes.ReplaceAll(input, []byte("\r\n"), []byte("\r")), []byte("\n"), []byte("\r")))
}

func (c windowsConsole) wait() int {
	state, _ := c.cmd.Process.Wait() // with no state the code is -1
	return state.ExitCode()
}
