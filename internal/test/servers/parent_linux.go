package servers

import "syscall"

// endWithParent has a child get a signal if the test binary is killed.
func endWithParent(attributes *syscall.SysProcAttr, signal syscall.Signal) {
	attributes.Pdeathsig = signal
}
