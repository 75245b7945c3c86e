//go:build unix

package nowait

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func isNonBlocking(raw syscall.RawConn) bool {
	flags := 0
	err := raw.Control(func(fd uintptr) { flags, _ = unix.FcntlInt(fd, unix.F_GETFL, 0) })
	return err == nil && flags > 0 && flags&unix.O_NONBLOCK != 0
}

func tryWrite(raw syscall.RawConn, p []byte) int {
	written := 0
	_ = raw.Write(func(fd uintptr) (done bool) { // A usual write meets the same error.
		written, _ = systemWrite(fd, p)
		return true
	})
	return max(written, 0)
}

// read waits until the descriptor can be read, and reads it. It returns no error that a usual read
// would meet again.
func read(raw syscall.RawConn, p []byte) (int, error) {
	var result struct {
		n   int
		err error
	}
	_ = raw.Read(func(fd uintptr) (done bool) {
		result.n, result.err = systemRead(fd, p)
		return !errors.Is(result.err, syscall.EAGAIN)
	})
	switch {
	case result.err == nil:
		return result.n, nil
	case errors.Is(result.err, syscall.EAGAIN), errors.Is(result.err, syscall.EINTR):
		return 0, nil
	}
	return 0, os.NewSyscallError("read", result.err)
}
