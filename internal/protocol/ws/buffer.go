package ws

import (
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpbridge/mcpbridge/internal/base/nowait"
)

// maxUnsent is far more than a fragment and the control frames that an honest peer can ask for.
const maxUnsent = 1 << 20

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// writeBuffer sits between the WebSocket library and the network, and accepts every write at once. Without it,
// the library would end a connection on which a ping or pong is not written within five seconds, as
// happens behind a large message on a slow link. It also joins the pieces of 4 KiB in which the library
// writes a client's messages.
type writeBuffer struct {
	conn       io.ReadWriteCloser
	descriptor nowait.Descriptor
	heard      atomic.Bool // bytes have come

	mu sync.Mutex
	// idle is signalled when sending becomes false.
	idle   sync.Cond
	unsent *[]byte // nil if there is nothing
	// sending is true while some goroutine is responsible for calling flush.
	sending bool
	closing bool
	err     error
}

func newWriteBuffer(conn io.ReadWriteCloser) *writeBuffer {
	b := &writeBuffer{conn: conn, descriptor: nowait.Of(conn)}
	b.idle.L = &b.mu
	return b
}

func (b *writeBuffer) Read(p []byte) (int, error) {
	n, err := b.conn.Read(p)
	b.heard.Store(true)
	// In the middle of a message, the library would take EOF for the end of that message.
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// Write never blocks. Outside of send, what it takes is sent in the background.
func (b *writeBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.unsent != nil && len(*b.unsent) > maxUnsent {
		return 0, errors.New("the peer pings and does not read the answers")
	}
	if b.err != nil {
		return 0, b.err
	}
	if b.unsent == nil {
		b.unsent = buffers.Get().(*[]byte)
	}
	*b.unsent = append(*b.unsent, p...)
	if !b.sending {
		b.sending = true
		go func() { _ = b.flush() }() // The next write reports any error.
	}
	return len(p), nil
}

// send calls write, and returns when the network has taken what it wrote.
func (b *writeBuffer) send(write func() error) error {
	if b == nil {
		return write()
	}
	b.mu.Lock()
	for b.sending {
		b.idle.Wait()
	}
	b.sending = true
	b.mu.Unlock()
	err := write()
	if failed := b.flush(); err == nil {
		return failed
	}
	return err
}

// trySend is send without the wait. It reports false if write fails, or was not called because the network is behind.
func (b *writeBuffer) trySend(more bool, write func() error) bool {
	b.mu.Lock()
	if b.unsent != nil && len(*b.unsent) > fragment {
		b.mu.Unlock()
		return false
	}
	alreadySending := b.sending
	b.sending = true
	b.mu.Unlock()
	err := write()
	switch {
	case alreadySending: // That goroutine takes this along.
	case more:
		go b.flushAfterOthers()
	case !b.tryFlush():
		go func() { _ = b.flush() }()
	}
	return err == nil
}

// flushAfterOthers first lets the goroutines run that may have something to add. A write to the network costs
// the same for ten small messages as for one.
func (b *writeBuffer) flushAfterOthers() {
	runtime.Gosched()
	_ = b.flush() // The next write reports any error.
}

// tryFlush sends what the network takes at once. If it reports false, flush must do the rest.
func (b *writeBuffer) tryFlush() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.unsent == nil || b.closing {
		return false
	}
	*b.unsent = slices.Delete(*b.unsent, 0, b.descriptor.TryWrite(*b.unsent))
	if len(*b.unsent) > 0 {
		return false
	}
	buffers.Put(b.unsent)
	b.unsent, b.sending = nil, false
	b.idle.Broadcast()
	return true
}

func (b *writeBuffer) flush() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.unsent != nil && b.err == nil {
		data := b.unsent
		b.unsent = nil
		b.mu.Unlock()
		_, err := b.conn.Write(*data)
		*data = (*data)[:0]
		buffers.Put(data)
		b.mu.Lock()
		b.err = err
	}
	if b.closing {
		b.hangUpLocked()
	}
	b.sending = false
	b.idle.Broadcast()
	return b.err
}

// Close ends the connection in the background, once what was written is sent.
func (b *writeBuffer) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closing = true
	if !b.sending {
		b.sending = true
		go func() { _ = b.flush() }()
	}
	return nil
}

// hangUpLocked closes the connection. It gives up the lock meanwhile, since TLS may block on its closing
// message.
func (b *writeBuffer) hangUpLocked() {
	b.err = net.ErrClosed
	b.mu.Unlock()
	b.cut()
	b.mu.Lock()
}

// cut ends the connection now, and with it any read or write.
func (b *writeBuffer) cut() { _ = b.conn.Close() }

// wait returns when nothing is being sent.
func (b *writeBuffer) wait() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.sending {
		b.idle.Wait()
	}
}
