//go:build unix

package background

import "syscall"

// detached gives a process a session of its own, so that neither a terminal's signals nor those for our process group reach it.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// terminate asks a process to finish its calls and exit.
func terminate(pid int) error { return syscall.Kill(pid, syscall.SIGTERM) }
