//go:build !linux

package main

import "net"

// refuseNew has a listener make no more connections.
func refuseNew(listener net.Listener) { _ = listener.Close() }
