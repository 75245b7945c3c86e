package rpc

import (
	"fmt"
	"io"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Join returns two sockets for two links in one process. The links hand each other their messages as they are, with no
// encoding and no copy, and with no check of their size.
//
// A sender usually runs the other link's handler itself, which saves waking a goroutine. It does not while that handler is
// busy, nor from within a handler that is itself run so. No goroutine thus comes back to its own side, where it may hold a lock.
// The messages then wait, within the bounds of a link whose messages have up to limit bytes.
func Join(limit int) (wire.Socket, wire.Socket) {
	j := &joint{}
	newEnd := func() *jointEnd {
		return &jointEnd{joint: j, inbox: syncx.NewQueue[*wire.Message](maxQueued(limit)), changed: sync.NewCond(&j.mu)}
	}
	a, b := newEnd(), newEnd()
	a.other, b.other = b, a
	return a, b
}

// CloseError is how a socket from [Join] ends, unless it was closed with [wire.CloseNormal].
type CloseError struct {
	Code   int
	Reason string
}

func (e CloseError) Error() string { return fmt.Sprintf("closed with code %d: %s", e.Code, e.Reason) }

// joint is what the two ends share.
type joint struct {
	mu       sync.Mutex
	borrowed bool  // A sender is running a handler, of either end.
	cause    error // It is set once either end is closed.
}

// jointEnd is one of the sockets from [Join].
type jointEnd struct {
	*joint
	other *jointEnd

	// joint.mu guards the rest.
	inbox   *syncx.Queue[*wire.Message]
	waiting int                 // It counts the messages in the inbox.
	receive func(*wire.Message) // It is set while a link is running on this end.
	busy    bool                // A message is being received.
	changed *sync.Cond          // It wakes the reader.
}

// send gives m to the other end, which may then change it. It reports false if that end has no room for it.
func (e *jointEnd) send(m *wire.Message) bool {
	to := e.other
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.cause != nil:
		return true
	case to.receive != nil && !to.busy && to.waiting == 0 && !e.borrowed:
		e.borrowed = true
		to.receiveLocked(m)
		e.borrowed = false
	case to.queueLocked(m):
		to.waiting++
	default:
		return false
	}
	if to.waiting > 0 || e.cause != nil {
		to.changed.Signal()
	}
	return true
}

// queueLocked leaves m in the inbox, and reports whether there was room for it. Large requests stay out of the reserve,
// since the link ends if a notification or a response finds no room.
func (e *jointEnd) queueLocked(m *wire.Message) bool {
	size := m.Size()
	if m.IsRequest() && size > membudget.Small {
		return e.inbox.Push(m, size)
	}
	return e.inbox.PushUrgent(m, size)
}

// receiveLocked hands m to this end's link. It releases the lock meanwhile.
func (e *jointEnd) receiveLocked(m *wire.Message) {
	e.busy = true
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		e.busy = false
	}()
	e.receive(m)
}

// serve has receive called with each message, in order and one at a time. It returns why the socket has ended.
func (e *jointEnd) serve(receive func(*wire.Message)) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.receive = receive
	for {
		m, err := e.nextLocked()
		if err != nil {
			return err
		}
		e.receiveLocked(m)
	}
}

// nextLocked waits for a message that its sender has left in the inbox. What was sent before the end is still returned.
func (e *jointEnd) nextLocked() (*wire.Message, error) {
	for e.busy || e.waiting == 0 && e.cause == nil {
		e.changed.Wait()
	}
	m, ok := e.inbox.TryPop()
	if !ok {
		return nil, e.cause
	}
	e.waiting--
	return m, nil
}

// Read is for a user of the socket that is not a link.
func (e *jointEnd) Read() ([]byte, bool, error) {
	e.mu.Lock()
	m, err := e.nextLocked()
	e.mu.Unlock()
	if err != nil {
		return nil, false, err
	}
	return m.Encode(), false, nil
}

// Write is for a user of the socket that is not a link.
func (e *jointEnd) Write(frame []byte) error {
	m, err := wire.Parse(frame)
	if err == nil && !e.send(m) {
		return errNotReading
	}
	return err
}

func (e *jointEnd) Close(code int, reason string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.cause != nil {
		return nil
	}
	e.cause = io.EOF
	if code != wire.CloseNormal {
		e.cause = CloseError{code, reason}
	}
	e.changed.Signal()
	e.other.changed.Signal()
	return nil
}

// readJoined is [Link.read] for a socket from [Join].
func (l *Link) readJoined(h Handler) {
	l.closeAfter(l.joined.serve(func(m *wire.Message) {
		l.heard.Store(true)
		l.dispatch(h, m)
	}))
}

// sendJoined is [Link.Send] for a socket from [Join].
func (l *Link) sendJoined(m *wire.Message) {
	if l.Err() == nil && !l.joined.send(m.Copy()) {
		l.Close(wire.CloseOverflow, errNotReading)
	}
}

// startJoined is [Link.Start] for a socket from [Join].
func (l *Link) startJoined(id int64, m *wire.Message, answered func(*wire.Message)) error {
	l.mu.Lock()
	open := l.pending != nil
	if open {
		l.pending[id] = newRequest(m, answered)
	}
	l.mu.Unlock()
	if !open {
		return l.errNotConnected()
	}
	// If the request cannot be forgotten, the link has just ended and answered it.
	if !l.joined.send(m.WithID(wire.Int(id))) && l.Forget(id) {
		return l.errBusy()
	}
	return nil
}
