package rpc

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// smallReserve is how much of small requests may be queued when large ones have filled the queue.
const smallReserve = 4 << 20

// outgoing is a frame that waits to be written.
type outgoing struct {
	frame  []byte
	large  int64 // the id, if it is a large request
	passed bool  // it is in the reserve
}

// queueRequest reports whether there was room. Link.mu is held.
func (l *Link) queueRequest(id int64, frame []byte) bool {
	switch size := len(frame); {
	case size > membudget.Small:
		if !l.out.Push(outgoing{frame: frame, large: id}, size) {
			return false
		}
		l.large++
	case l.out.Push(outgoing{frame: frame}, size):
	case l.large > 0 && l.passed < smallReserve && l.out.PushUrgent(outgoing{frame: frame, passed: true}, size):
		l.passed += size
	default:
		return false
	}
	return true
}

// Withdraw frees a large request that still waits to be written, and reports whether it did. The
// peer will then never see it.
func (l *Link) Withdraw(id int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	withdrawn := l.large > 0 && l.out.Remove(func(o outgoing) bool { return o.large == id })
	if withdrawn {
		l.large--
	}
	return withdrawn
}

// startWriter sees to it that what is queued is written. Link.mu is held.
func (l *Link) startWriter() {
	if l.running && !l.writing && l.pending != nil {
		l.writing = true
		l.workers.Go(l.write)
	}
}

func (l *Link) write() {
	for frame := l.next(); frame != nil; frame = l.next() {
		if err := l.socket.Write(frame); err != nil {
			l.writeFailed(err)
			return
		}
	}
}

// next returns nil when the writer is to end.
func (l *Link) next() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	o, ok := l.out.TryPop()
	switch {
	case !ok || l.pending == nil:
		l.writing = false
		return nil
	case o.large != 0:
		l.large--
	case o.passed:
		l.passed -= len(o.frame)
	}
	return o.frame
}

// writeFailed gives the reader a moment to end the link first: it has the peer's last answers and
// its close code, which say more than a broken pipe does.
func (l *Link) writeFailed(err error) {
	select {
	case <-l.done:
	case <-time.After(250 * time.Millisecond):
		l.Close(wire.CloseGoingAway, err)
	}
}
