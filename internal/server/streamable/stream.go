package streamable

import (
	"slices"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// MaxUnread is how far an agent may fall behind on a request's stream before the call fails.
	MaxUnread = 64 << 20
	// MaxUnreadStandalone is the same for the standalone stream, which then loses its oldest
	// messages and says so.
	MaxUnreadStandalone = 4 << 20
	// MaxReplay is how much of what was already sent on a stream is kept for resuming it.
	MaxReplay = 1 << 20

	// eventOverhead is what a message is taken to cost beyond its own bytes.
	eventOverhead = 64
	// fromUnread makes a new reader begin where the last one stopped.
	fromUnread = -1
)

// stream is a numbered log of the messages of one event stream. Pushing never blocks.
type stream struct {
	id         int64 // set before it is read, if it can be resumed
	standalone bool
	replay     int               // how much of what was sent is kept
	room       *membudget.Budget // where a large response is counted

	mu          sync.Mutex
	frames      [][]byte
	dropped     int64            // frames[i] has the number dropped+i+1
	taken       int64            // the number of the last frame that a reader has
	bytes       int              // the cost of frames
	unread      int              // the cost of the frames after taken
	listChanges map[string]int64 // the number of the last list change, by method
	reader      *reader
	caughtUp    chan struct{} // set while someone waits for the reader to take all that is unread
	response    *wire.Message // set once the stream has ended; it has only the response's ID
	code        int64         // the response's error code, if it has one
	onEnd       func(bytes int)
	responseRoom
}

// reader is one HTTP response. A stream has one at a time.
type reader struct {
	wake     chan struct{}
	replaced chan struct{}
}

// chunk is the frames that a reader takes and writes at once.
type chunk struct {
	after  int64 // the number before that of the first frame
	frames [][]byte
	lost   int64 // how many frames before these are no longer kept
	last   bool  // the reader should stop after these
}

func cost(frame []byte) int { return len(frame) + eventOverhead }

// push adds a request or a notification, and reports whether the agent may get it.
func (st *stream) push(m *wire.Message) bool {
	frame := m.Encode()
	st.mu.Lock()
	defer st.mu.Unlock()
	switch {
	case st.response != nil, st.unread >= MaxUnread, m.IsRequest() && st.reader == nil:
		return false
	case wire.IsListChange(m.Method) && st.standalone:
		if st.listChanges[m.Method] > max(st.taken, st.dropped) {
			return true // the same notification is still unread
		}
		if st.listChanges == nil {
			st.listChanges = map[string]int64{}
		}
		st.listChanges[m.Method] = st.dropped + int64(len(st.frames)) + 1
	}
	st.addLocked(frame)
	return true
}

// end adds the response.
func (st *stream) end(response *wire.Message) {
	frame := response.Encode()
	st.mu.Lock()
	st.addLocked(frame)
	st.response, st.code = &wire.Message{ID: response.ID.Clone()}, response.ErrorCode()
	st.takeRoomLocked(len(frame))
	ended, bytes := st.onEnd, st.bytes
	st.mu.Unlock()
	if ended != nil {
		ended(bytes)
	}
}

// whenEnded calls ended with the stream's size once it has its response, which may be at once.
func (st *stream) whenEnded(ended func(bytes int)) {
	st.mu.Lock()
	already, bytes := st.response != nil, st.bytes
	st.onEnd = ended
	st.mu.Unlock()
	if already {
		ended(bytes)
	}
}

// addLocked appends a frame, after dropping the oldest ones that are past the stream's limits.
func (st *stream) addLocked(frame []byte) {
	for st.bytes-st.unread > st.replay || st.standalone && st.unread > MaxUnreadStandalone {
		st.dropped++
		if st.dropped > st.taken {
			st.unread -= cost(st.frames[0])
		}
		st.bytes -= cost(st.frames[0])
		st.frames[0], st.frames = nil, st.frames[1:]
	}
	st.frames = append(st.frames, frame)
	st.bytes += cost(frame)
	st.unread += cost(frame)
	if st.reader != nil {
		syncx.Wake(st.reader.wake)
	}
}

// attach returns a reader that gets what follows the given number, in place of any earlier one.
func (st *stream) attach(after int64) *reader {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.reader != nil {
		close(st.reader.replaced)
	}
	st.reader = &reader{wake: make(chan struct{}, 1), replaced: make(chan struct{})}
	if after != fromUnread {
		st.rewindLocked(min(after, st.dropped+int64(len(st.frames))))
	}
	return st.reader
}

// rewindLocked marks all that follows the given number as unread.
func (st *stream) rewindLocked(after int64) {
	st.taken, st.unread = after, 0
	for _, frame := range st.frames[max(after-st.dropped, 0):] {
		st.unread += cost(frame)
	}
}

// take returns all that is unread.
func (st *stream) take(r *reader) chunk {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.reader != r {
		return chunk{last: true}
	}
	b := chunk{after: max(st.taken, st.dropped), lost: max(st.dropped-st.taken, 0), last: st.response != nil}
	b.frames = slices.Clone(st.frames[b.after-st.dropped:])
	st.taken, st.unread = b.after+int64(len(b.frames)), 0
	if st.caughtUp != nil {
		close(st.caughtUp)
		st.caughtUp = nil
	}
	return b
}

// flushed returns a channel that is closed once a reader has taken all that is unread.
func (st *stream) flushed() <-chan struct{} {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.unread == 0 {
		return syncx.Closed
	}
	if st.caughtUp == nil {
		st.caughtUp = make(chan struct{})
	}
	return st.caughtUp
}

// giveBack undoes take, for a chunk that could not be written.
func (st *stream) giveBack(r *reader, b chunk) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.reader == r {
		st.rewindLocked(b.after - b.lost)
	}
}

// onlyResponse returns the response if nothing came before it, with its error code.
func (st *stream) onlyResponse() (frame []byte, code int64) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.response == nil || len(st.frames) > 1 {
		return nil, 0
	}
	return st.frames[0], st.code
}
