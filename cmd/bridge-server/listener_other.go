//go:build !linux

package main

import "net"

// refuseNew stops a listener from establishing new connections.
func refuseNew(listener net.Listener) { _ = listener.Close() }
