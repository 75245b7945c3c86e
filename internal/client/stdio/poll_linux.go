package stdio

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Poll returns a copy of an input for which Go's poller waits, as it does for a connection. No thread then has to be
// woken to hand a message on. Call restore once the input is no longer read.
//
// That takes a mode which all users of the file share. So Poll returns nil for anything but a pipe or a socket, and
// for one that is also among the outputs.
func Poll(input *os.File, outputs ...*os.File) (polled *os.File, restore func()) {
	info, err := input.Stat()
	if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return nil, nil
	}
	for _, output := range outputs {
		if other, err := output.Stat(); err == nil && os.SameFile(info, other) {
			return nil, nil
		}
	}
	fd := input.Fd()
	flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
	if err != nil {
		return nil, nil
	}
	copied, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil
	}
	_, _ = unix.FcntlInt(fd, unix.F_SETFL, flags|unix.O_NONBLOCK) // If this fails, the copy blocks as the input does.
	polled = os.NewFile(uintptr(copied), input.Name())
	return polled, func() {
		_ = polled.Close()
		_, _ = unix.FcntlInt(fd, unix.F_SETFL, flags)
	}
}
