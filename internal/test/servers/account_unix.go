//go:build unix

package servers

import "syscall"

// runAs returns the attributes of a process that runs as a user, or as the test's own if that is nil.
func runAs(user *account) *syscall.SysProcAttr {
	if user == nil {
		return &syscall.SysProcAttr{}
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(user.uid), Gid: uint32(user.gid)}}
}
