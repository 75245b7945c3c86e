package main

import (
	"context"
	"fmt"
	"net"
	"syscall"
)

// listen opens the bridge's TCP listener.
func listen(ctx context.Context, address string) (net.Listener, error) {
	return listenWith(ctx, net.ListenConfig{}, address)
}

// tryAddress fails if the bridge could not listen on an address. It releases the address again, so that a load balancer
// sends nothing here before it can be served. Meanwhile it establishes no connection, since the release would reset it.
func tryAddress(ctx context.Context, address string) error {
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		_ = dropSYNs(socket) // The address is worth trying even on a system that cannot do this.
		return nil
	}}
	trial, err := listenWith(ctx, config, address)
	if err != nil {
		return err
	}
	return trial.Close()
}

// listenWith opens a plain TCP listener. It turns multipath TCP off, since [dropSYNs] has no effect on such sockets.
func listenWith(ctx context.Context, config net.ListenConfig, address string) (net.Listener, error) {
	config.SetMultipathTCP(false)
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen, or run bridge-server stop if a background bridge has it", err)
	}
	return listener, nil
}

// refuseNew stops a listener from establishing new connections. Closing it would also reset the
// connections that are established but not yet accepted, on which a proxy may have sent a call that
// it cannot send again. So it is closed only if the system cannot drop its SYNs.
func refuseNew(listener net.Listener) {
	if conn, ok := listener.(syscall.Conn); ok {
		socket, err := conn.SyscallConn()
		if err == nil && dropSYNs(socket) == nil {
			return
		}
	}
	_ = listener.Close()
}
