package streamable

import (
	"fmt"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// fromUnread makes a new reader begin where the last one stopped.
	fromUnread = -1
	// pieceSize is about how much a reader takes at once.
	pieceSize = 64 << 10
	// abandonEvent ends an event that was cut short. It changes the event's type, so that agents pass over it.
	abandonEvent = "\nevent: abandoned\n\n"
)

// reader is one HTTP response. A stream has one at a time.
//
// A reader copies the stream out in small pieces. So one that is blocked in a write keeps no message
// alive, and the stream can drop a message without cutting the connection.
type reader struct {
	wake     chan struct{}
	replaced chan struct{}

	// Guarded by stream.mu.
	rest     []byte // what is left of the frame that it is in the middle of
	size     int    // of that whole frame
	before   int64  // the number of the event before that frame
	cutShort bool   // that frame was dropped
	safe     int64  // where a later reader must go on from, if the last piece could not be written
	stride   int    // bytes since the budget was last told of progress
}

// attach returns a reader that gets what follows the given number, in place of any earlier one.
// The caller must call detach when its HTTP response is over.
func (st *stream) attach(after int64) *reader {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.endReaderLocked()
	st.reader = &reader{wake: make(chan struct{}, 1), replaced: make(chan struct{})}
	st.readers++
	if after != fromUnread {
		st.rewindLocked(min(after, st.last))
	}
	st.chargeLocked()
	return st.reader
}

func (st *stream) detach() {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.readers--
	st.closeIfUnusedLocked()
}

// hasReader reports whether an HTTP response is reading the stream.
func (st *stream) hasReader() bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.readers > 0
}

// endReader ends the HTTP response that reads the stream, if there is one.
func (st *stream) endReader() {
	st.attach(fromUnread)
	st.detach()
}

func (st *stream) endReaderLocked() {
	if st.reader != nil {
		st.interruptLocked()
		close(st.reader.replaced)
	}
}

// interruptLocked takes away the frame that the reader is in the middle of, and marks its event as unread.
func (st *stream) interruptLocked() {
	if r := st.reader; r != nil && r.rest != nil {
		r.rest, r.size, r.cutShort = nil, 0, true
		st.rewindLocked(r.before)
	}
}

// position returns the number of the last event that was sent, and whether more may follow it.
func (st *stream) position() (number int64, more bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.taken, !st.ended || st.taken < st.last
}

// nextEvents appends the next piece of the event stream to piece, and reports whether that is the last.
// It appends nothing if there is nothing to send for now. Only a stream that can be resumed has IDs.
func (st *stream) nextEvents(r *reader, piece []byte, withIDs bool) (_ []byte, last bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if r.cutShort {
		piece, r.cutShort = append(piece, abandonEvent...), false
	}
	if st.reader != r || st.closed {
		return piece, true
	}
	r.safe = st.taken
	if r.rest != nil {
		r.safe = r.before
	}
	for len(piece) < pieceSize {
		if r.rest == nil {
			piece = st.appendLossLocked(piece)
			i := st.indexAfterLocked(st.taken)
			if i == len(st.events) {
				break
			}
			e := st.events[i]
			piece = append(piece, "event: message\n"...)
			if withIDs {
				piece = fmt.Appendf(piece, "id: %d-%d\n", st.id, e.number)
			}
			piece = append(piece, "data: "...)
			r.rest, r.size, r.before = e.frame, e.cost(), st.taken
			st.taken, st.unread = e.number, st.unread-e.cost()
		}
		piece = st.copyLocked(r, piece)
		if r.rest == nil {
			piece = append(piece, "\n\n"...)
		}
	}
	if st.unread == 0 && st.caughtUp != nil {
		close(st.caughtUp)
		st.caughtUp = nil
	}
	st.chargeLocked()
	return piece, st.ended && st.taken == st.last && r.rest == nil
}

// copyLocked fills a piece from the frame that the reader is in the middle of.
func (st *stream) copyLocked(r *reader, piece []byte) []byte {
	n := max(0, min(len(r.rest), pieceSize-len(piece)))
	piece = append(piece, r.rest[:n]...)
	r.rest = r.rest[n:]
	if len(r.rest) == 0 {
		r.rest, r.size = nil, 0
	}
	r.stride += n
	if r.stride >= membudget.Stride {
		r.stride = 0
		st.hold.Progressed()
	}
	return piece
}

// appendLossLocked tells the agent if the events that come next are no longer kept, and has it read
// again the lists whose changes they may have announced.
func (st *stream) appendLossLocked(piece []byte) []byte {
	if st.dropped <= st.taken {
		return piece
	}
	data := wire.Object{}.WithText("reason", wire.ReasonMessagesLost).With("count", wire.Int(st.dropped-st.taken))
	if st.dropped == st.droppedForMemory {
		data = data.WithText("cause", membudget.Reason)
	}
	st.taken = st.dropped
	warning := wire.Object{}.WithText("level", "warning").WithText("logger", "mcpbridge").With("data", data.Raw())
	piece = appendEvent(piece, wire.New(wire.MethodLog, warning).Encode())
	if st.standalone {
		for _, capability := range catalog.Capabilities {
			piece = appendEvent(piece, wire.New(catalog.ChangeMethod(capability), nil).Encode())
		}
	}
	return piece
}

// appendEvent appends a whole event that has no ID.
func appendEvent(piece, frame []byte) []byte {
	return fmt.Appendf(piece, "event: message\ndata: %s\n\n", frame)
}

// giveBack marks as unread what was in a piece that could not be written.
func (st *stream) giveBack(r *reader) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.reader == r && !st.closed {
		r.rest, r.size = nil, 0
		st.rewindLocked(r.safe)
		st.chargeLocked()
	}
}

// beginJSON readies the reader to send a stream that has ended as one JSON body, and returns its
// length. The body is the only response or, for a batch, the array of them all.
func (st *stream) beginJSON(r *reader, array bool) int {
	st.mu.Lock()
	defer st.mu.Unlock()
	r.rest = st.events[len(st.events)-1].frame
	if array {
		responses := make([]wire.Raw, len(st.events))
		for i, e := range st.events {
			responses[i] = e.frame
		}
		r.rest = wire.Array(responses)
	}
	r.size, r.before = len(r.rest), st.taken
	st.rewindLocked(st.last)
	st.chargeLocked()
	return len(r.rest)
}

// nextJSON appends the next piece of that body, or nothing if it is complete or was dropped.
func (st *stream) nextJSON(r *reader, piece []byte) []byte {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.copyLocked(r, piece)
}
