package streamable

import (
	"slices"
	"sort"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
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
)

// stream is a numbered log of the messages for one event stream. Pushing never blocks. reader.go
// takes messages out of it, and memory.go keeps it within the node's memory limit.
type stream struct {
	id         int64 // set before it is read, if it can be resumed
	standalone bool
	replay     int // how much of what was sent is kept

	mu      sync.Mutex
	events  []event // in the order of their numbers
	last    int64   // the number of the newest event
	taken   int64   // the number of the last event that a reader has begun to send
	dropped int64   // the number of the last event that is no longer kept
	bytes   int     // the cost of events
	unread  int     // the cost of the events after taken

	listChanges map[string]int64 // the number of the last list change, by method
	reader      *reader
	caughtUp    chan struct{} // set while someone waits for the reader to take all that is unread
	ended       bool          // the last event is the final response
	code        int64         // that response's error code, if it has one
	onEnd       func(bytes int)
	streamMemory
}

// event is one message on a stream.
type event struct {
	number  int64
	frame   []byte
	answers wire.Raw // the ID of the request, if the message is a response
}

func (e event) cost() int { return len(e.frame) + eventOverhead }

func responseEvent(response *wire.Message) event {
	e := event{frame: response.Encode(), answers: response.ID.Clone()}
	if e.answers == nil {
		e.answers = wire.Null
	}
	return e
}

// push adds a request or a notification, and reports whether the agent may get it.
func (st *stream) push(m *wire.Message) bool {
	frame := m.Encode()
	st.mu.Lock()
	defer st.mu.Unlock()
	switch {
	case st.ended, st.unread >= MaxUnread, m.IsRequest() && (st.reader == nil || st.closed):
		return false
	case st.closed:
		return true // nobody will read it, but the call goes on
	case wire.IsListChange(m.Method) && st.standalone:
		previous := st.listChanges[m.Method]
		if previous > max(st.taken, st.dropped) {
			return true // the same notification is still unread
		}
		// An agent that resumes from before the previous one gets this one, which says the same.
		if i := st.indexAfterLocked(previous - 1); previous > st.dropped {
			st.bytes -= st.events[i].cost()
			st.events = slices.Delete(st.events, i, i+1)
		}
		if st.listChanges == nil {
			st.listChanges = map[string]int64{}
		}
		st.listChanges[m.Method] = st.last + 1
	}
	st.addLocked(event{frame: frame})
	st.chargeLocked()
	return true
}

// answer adds a response of a batch that is not its last.
func (st *stream) answer(response *wire.Message) {
	e := responseEvent(response)
	st.mu.Lock()
	defer st.mu.Unlock()
	st.addLocked(e)
	st.chargeLocked()
}

// end adds the final response.
func (st *stream) end(response *wire.Message) {
	e := responseEvent(response)
	st.mu.Lock()
	st.addLocked(e)
	st.ended, st.code = true, response.ErrorCode()
	st.takeRoomLocked(len(e.frame))
	st.chargeLocked()
	onEnd, bytes := st.onEnd, st.bytes
	st.mu.Unlock()
	if onEnd != nil {
		onEnd(bytes)
	}
}

// whenEnded calls ended with the stream's size once it has its response, which may be at once.
func (st *stream) whenEnded(ended func(bytes int)) {
	st.mu.Lock()
	already, bytes := st.ended, st.bytes
	st.onEnd = ended
	st.mu.Unlock()
	if already {
		ended(bytes)
	}
}

// addLocked appends an event, after dropping the oldest ones that are past the stream's limits.
func (st *stream) addLocked(e event) {
	for st.bytes-st.unread > st.replay || st.standalone && st.unread > MaxUnreadStandalone {
		st.dropOldestLocked()
	}
	st.last++
	e.number = st.last
	st.events = append(st.events, e)
	st.bytes += e.cost()
	st.unread += e.cost()
	st.wakeLocked()
}

func (st *stream) wakeLocked() {
	if st.reader != nil {
		syncx.Wake(st.reader.wake)
	}
}

func (st *stream) dropOldestLocked() {
	oldest := st.events[0]
	if oldest.number > st.taken {
		st.unread -= oldest.cost()
	}
	st.bytes -= oldest.cost()
	st.dropped = oldest.number
	st.events[0] = event{}
	st.events = st.events[1:]
	if len(st.events) == 0 {
		st.events = nil // the array may have grown large
	}
}

// indexAfterLocked returns where in events those after a number begin.
func (st *stream) indexAfterLocked(number int64) int {
	return sort.Search(len(st.events), func(i int) bool { return st.events[i].number > number })
}

// rewindLocked marks all that follows the given number as unread, and all else as sent.
func (st *stream) rewindLocked(after int64) {
	st.taken, st.unread = after, 0
	for _, e := range st.events[st.indexAfterLocked(after):] {
		st.unread += e.cost()
	}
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

// onlyResponse reports whether the stream has ended with nothing before its response, and that response's error code.
func (st *stream) onlyResponse() (code int64, ok bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.code, st.ended && st.last == 1
}

// hasEnded reports whether the stream has its final response.
func (st *stream) hasEnded() bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.ended
}
