package main

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// dropSYNs has a socket ignore the packet that opens a connection. The client retransmits its SYN,
// and is refused once the socket is closed.
func dropSYNs(socket syscall.RawConn) error {
	const flagsAt, syn = 13, 0x02 // in the TCP header
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsAt},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},
		{Code: unix.BPF_RET | unix.BPF_K, K: ^uint32(0)},
	}
	var attachErr error
	err := socket.Control(func(fd uintptr) {
		attachErr = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 4, Filter: &filter[0]})
	})
	return errors.Join(err, attachErr)
}
