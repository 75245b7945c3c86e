package servers

import (
	"net"
	"syscall"
	"testing"
)

// NATS is a running nats-server.
type NATS struct {
	server
	URL string
}

// StartNATS starts a nats-server with its defaults, but for these flags.
func StartNATS(t testing.TB, flags ...string) *NATS {
	t.Helper()
	address := FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	args := append([]string{find(t, "nats-server", ""), "--addr", host, "--port", port}, flags...)
	n := &NATS{URL: "nats://" + address, server: server{t: t, args: args, ready: "Server is ready", quit: syscall.SIGKILL}}
	n.run()
	return n
}
