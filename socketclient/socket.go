// Package socketclient speaks MCP over one socket.
//
// [Connect] attaches an [mcp.Server] to a bridge and keeps it attached. [Serve] and [NewTransport]
// work on a socket that you have opened yourself.
package socketclient

import (
	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ws"
)

// Socket is an open connection that carries whole frames, such as a WebSocket of any library.
// One goroutine reads and one at a time writes. Close may be called at any time, and must make a
// waiting Read or Write return.
type Socket interface {
	// Read returns the next frame, which the caller then owns. When the peer has closed the
	// socket with code 1000 it returns io.EOF; any other error means that the socket dropped.
	Read() (frame []byte, binary bool, err error)
	// Write sends one text frame.
	Write(frame []byte) error
	// Close ends the socket with a WebSocket close code.
	Close(code int, reason string) error
}

// WebSocket makes a [Socket] of conn, which must not be used in any other way afterwards. It pings
// the peer, and ends if the peer is dead. A message past maxMessage bytes is skipped and reported;
// zero means 32 MiB.
func WebSocket(conn *websocket.Conn, maxMessage int) Socket {
	return ws.Wrap(conn, limit(maxMessage), ws.DefaultKeepalive)
}

// limit leaves room for what the bridge adds to a message of the given size.
func limit(maxMessage int) int {
	if maxMessage <= 0 {
		maxMessage = wire.DefaultMaxMessage
	}
	return maxMessage + wire.Headroom
}
