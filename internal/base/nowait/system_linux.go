//go:build !race

package nowait

import (
	"syscall"
	"unsafe"
)

func systemRead(fd uintptr, p []byte) (int, error)  { return rawCall(syscall.SYS_READ, fd, p) }
func systemWrite(fd uintptr, p []byte) (int, error) { return rawCall(syscall.SYS_WRITE, fd, p) }

// rawCall makes a system call without telling the runtime, which is safe only because it cannot block.
func rawCall(number, fd uintptr, p []byte) (int, error) {
	//nolint:gosec // The kernel needs the address.
	n, _, errno := syscall.RawSyscall(number, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
