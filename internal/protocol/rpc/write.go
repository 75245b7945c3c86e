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
	frame []byte
	// large is the request's ID if the frame is a large request, and otherwise zero.
	large int64
	// reserved is true if the frame is queued in the reserve.
	reserved bool
}

// frameCost is about how much memory a queued frame takes.
func frameCost(frame []byte) int { return cap(frame) + 64 }

// tryWriteLocked writes a frame on the sender's own goroutine, which saves waking another. It reports false if
// the frame must be queued: because others wait before it, or the socket cannot take it at once.
func (l *Link) tryWriteLocked(frame []byte) bool {
	othersInFlight := len(l.pending) > 0
	return l.running && !l.writing && wire.TryWrite(l.socket, frame, othersInFlight)
}

// sendLocked writes or queues a notification or a response, and reports whether there was room for it.
func (l *Link) sendLocked(frame []byte) bool {
	if l.tryWriteLocked(frame) {
		return true
	}
	if !l.out.PushUrgent(outgoing{frame: frame}, len(frame)) {
		return false
	}
	l.Backlog.Add(frameCost(frame))
	l.startWriterLocked()
	return true
}

// sendRequestLocked is sendLocked for a request.
func (l *Link) sendRequestLocked(id int64, frame []byte) bool {
	if l.tryWriteLocked(frame) {
		return true
	}
	if !l.queueRequestLocked(id, frame) {
		return false
	}
	l.Backlog.Add(frameCost(frame))
	l.startWriterLocked()
	return true
}

// queueRequestLocked queues a request, and reports whether there was room for it.
func (l *Link) queueRequestLocked(id int64, frame []byte) bool {
	switch size := len(frame); {
	case size > membudget.Small:
		if !l.out.Push(outgoing{frame: frame, large: id}, size) {
			return false
		}
		l.large++
	case l.out.Push(outgoing{frame: frame}, size):
	case l.large > 0 && l.reserved < smallReserve && l.out.PushUrgent(outgoing{frame: frame, reserved: true}, size):
		l.reserved += size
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
	cost := 0
	withdrawn := l.large > 0 && l.out.Remove(func(o outgoing) bool {
		cost = frameCost(o.frame)
		return o.large == id
	})
	if withdrawn {
		l.Backlog.Add(-cost)
		l.large--
	}
	return withdrawn
}

// startWriterLocked starts the goroutine that writes the queue, unless it is running.
func (l *Link) startWriterLocked() {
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
		l.Backlog.Add(-frameCost(frame))
	}
}

// next returns the next frame to write, or nil when the writer must end.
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
	case o.reserved:
		l.reserved -= len(o.frame)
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
