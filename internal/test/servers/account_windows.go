package servers

import "syscall"

// runAs has nothing to set, since only root on Unix needs another user.
func runAs(*account) *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
