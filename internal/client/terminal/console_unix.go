//go:build unix

package terminal

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/mcpbridge/mcpbridge/internal/client/proc"
)

type unixConsole struct {
	*os.File
	cmd *exec.Cmd
}

func openConsole(cmd *exec.Cmd, cols, rows int) (console, *proc.Family, error) {
	blocking, tty, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer func() { _, _ = blocking.Close(), tty.Close() }()
	if err := pty.Setsize(blocking, &pty.Winsize{Cols: uint16(cols), Rows: uint16(rows)}); err != nil { //nolint:gosec // both are bounded
		return nil, nil, err
	}
	// The library leaves its file in blocking mode, in which Close would not interrupt a read.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	err = unix.SetNonblock(fd, true)
	c := unixConsole{os.NewFile(uintptr(fd), "terminal"), cmd}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = tty, tty, tty, &syscall.SysProcAttr{Setctty: true}
	var family *proc.Family
	if err == nil {
		family, err = proc.Start(cmd, cmd.Start)
	}
	if err != nil {
		_ = c.Close()
		return nil, nil, err
	}
	return c, family, nil
}

// wait reports death by a signal as shells do: 128 plus its number.
func (c unixConsole) wait() int {
	_ = c.cmd.Wait() // the state says it all
	if status, ok := c.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return c.cmd.ProcessState.ExitCode()
}
