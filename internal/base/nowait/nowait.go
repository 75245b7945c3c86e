// Package nowait reads and writes sockets and pipes with system calls that never wait.
//
// It saves a relay two costs that are as large as the work on a small message. [Descriptor.TryWrite] lets a
// goroutine that must not block do its own writing, and so spares it waking another. And Go's own reads and
// writes tell the runtime that they may block, which wakes a thread to watch them; on Linux these do not.
//
// Begin with [Of] or [Listener]. On a system that is not Unix, everything goes the usual way.
package nowait

import (
	"io"
	"net"
	"os"
	"syscall"
)

// maxSize bounds the buffers that are read and written here. A larger one keeps the kernel busy for long
// enough that the runtime should know.
const maxSize = 16 << 10

// Descriptor is a socket or a pipe that Go has put into non-blocking mode. It is safe for concurrent use.
type Descriptor struct {
	usual io.ReadWriter
	raw   syscall.RawConn // nil if every call has to go the usual way
}

// Of returns the descriptor of a connection or a file. If that has none, as with TLS, or it is one that
// blocks, then TryWrite writes nothing, and Read and Write are those of rw.
func Of(rw io.ReadWriter) Descriptor {
	var conn syscall.Conn
	switch rw := rw.(type) { // A type that wraps one of these may have a reason to see each read and write.
	case *listenerConn:
		return rw.descriptor
	case *net.TCPConn:
		conn = rw
	case *os.File:
		conn = rw
	default:
		return Descriptor{usual: rw}
	}
	raw, err := conn.SyscallConn()
	if err != nil || !isNonBlocking(raw) {
		return Descriptor{usual: rw}
	}
	return Descriptor{rw, raw}
}

// TryWrite writes as much as the system takes at once, and returns how much that was. It leaves any error
// for a Write of the rest to find. It waits only if another write is under way.
func (d Descriptor) TryWrite(p []byte) int {
	if d.raw == nil || len(p) == 0 || len(p) > maxSize {
		return 0
	}
	return tryWrite(d.raw, p)
}

// Write writes all of p, and waits if need be.
func (d Descriptor) Write(p []byte) (int, error) {
	tried := d.TryWrite(p)
	if tried > 0 && tried == len(p) {
		return tried, nil
	}
	n, err := d.usual.Write(p[tried:])
	return tried + n, err
}

// Read waits for something to read, and honours deadlines.
func (d Descriptor) Read(p []byte) (int, error) {
	if d.raw != nil && len(p) > 0 && len(p) <= maxSize {
		if n, err := read(d.raw, p); n > 0 || err != nil {
			return n, err
		}
	}
	// After the end of the input, a deadline or Close, this returns the error that callers know.
	return d.usual.Read(p)
}

// Listener is a listener whose TCP connections read and write through their [Descriptor]. Only one
// goroutine at a time may write to each.
type Listener struct{ net.Listener }

// Accept waits for the next connection.
func (l Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		return &listenerConn{tcp, Of(tcp)}, nil
	}
	return conn, err
}

type listenerConn struct {
	*net.TCPConn
	descriptor Descriptor
}

func (c *listenerConn) Read(p []byte) (int, error)  { return c.descriptor.Read(p) }
func (c *listenerConn) Write(p []byte) (int, error) { return c.descriptor.Write(p) }
