package main

import (
	"net"

	"golang.org/x/sys/unix"
)

// refuseNew stops a listener from establishing new connections. Closing it would also reset the
// connections that are established but not yet accepted, on which a proxy may have sent a call that
// it cannot send again. So a socket filter drops each SYN instead. The client retransmits its SYN,
// and is refused once the listener is closed.
func refuseNew(listener net.Listener) {
	const flagsAt, syn = 13, 0x02 // in the TCP header
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsAt},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},
		{Code: unix.BPF_RET | unix.BPF_K, K: ^uint32(0)},
	}
	socket, err := listener.(*net.TCPListener).SyscallConn()
	if err == nil {
		_ = socket.Control(func(fd uintptr) {
			err = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 4, Filter: &filter[0]})
		})
	}
	if err != nil {
		_ = listener.Close()
	}
}
