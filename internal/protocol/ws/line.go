package ws

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// maxUnsent is far more than a fragment and the control frames that an honest peer can ask for.
const maxUnsent = 1 << 20

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// line lies between the library and the network, and takes every write at once. The library ends a
// connection on which a ping or a pong is not written within five seconds, which a large message on
// a slow link would bring about. It also writes what a client sends in pieces of 4 KiB.
type line struct {
	conn  io.ReadWriteCloser
	heard atomic.Bool // bytes have come

	mu      sync.Mutex
	idle    sync.Cond // sending has become false
	unsent  *[]byte   // nil if there is nothing
	sending bool      // someone has the duty to call flush
	closing bool
	err     error
}

func newLine(conn io.ReadWriteCloser) *line {
	l := &line{conn: conn}
	l.idle.L = &l.mu
	return l
}

func (l *line) Read(p []byte) (int, error) {
	n, err := l.conn.Read(p)
	l.heard.Store(true)
	if errors.Is(err, io.EOF) { // within a message, the library would take it for the end of that
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// Write never blocks. Outside of send, what it takes is sent in the background.
func (l *line) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unsent != nil && len(*l.unsent) > maxUnsent {
		return 0, errors.New("the peer pings and does not read the answers")
	} else if l.err != nil {
		return 0, l.err
	}
	if l.unsent == nil {
		l.unsent = buffers.Get().(*[]byte)
	}
	*l.unsent = append(*l.unsent, p...)
	if !l.sending {
		l.sending = true
		go func() { _ = l.flush() }() // the next write has the error, and wait waits for it
	}
	return len(p), nil
}

// send calls write, and returns when the network has taken what that wrote.
func (l *line) send(write func() error) error {
	if l == nil {
		return write()
	}
	l.mu.Lock()
	for l.sending {
		l.idle.Wait()
	}
	l.sending = true
	l.mu.Unlock()
	err := write()
	if failed := l.flush(); err == nil {
		return failed
	}
	return err
}

func (l *line) flush() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.unsent != nil && l.err == nil {
		data := l.unsent
		l.unsent = nil
		l.mu.Unlock()
		_, err := l.conn.Write(*data)
		*data = (*data)[:0]
		buffers.Put(data)
		l.mu.Lock()
		l.err = err
	}
	if l.closing {
		l.hangUp()
	}
	l.sending = false
	l.idle.Broadcast()
	return l.err
}

// Close ends the connection in the background, once what was written is sent.
func (l *line) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing = true; !l.sending {
		l.sending = true
		go func() { _ = l.flush() }()
	}
	return nil
}

// hangUp may block, since TLS has a last word to write. line.mu is held, but not meanwhile.
func (l *line) hangUp() {
	l.err = net.ErrClosed
	l.mu.Unlock()
	l.cut()
	l.mu.Lock()
}

// cut ends the connection now, and with it any read or write.
func (l *line) cut() { _ = l.conn.Close() }

// wait returns when nothing is being sent.
func (l *line) wait() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.sending {
		l.idle.Wait()
	}
}
