package streamable

import (
	"context"
	"net/http"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// responseRoom is the room that a stream's large response has in the node's budget. It is guarded by stream.mu.
type responseRoom struct {
	hold    *membudget.Hold
	outputs []*output       // the HTTP responses that may be writing it
	session context.Context // set if the stream can be resumed
	expire  func()          // stops the timer that frees the stream
	freed   bool            // no further reader will come
}

// takeRoomLocked is called when the response has come.
func (st *stream) takeRoomLocked(size int) {
	if size > membudget.Small && !st.freed {
		st.hold = st.room.Hold(size, st.drop)
		st.awaitExpiryLocked()
	}
}

// keepFor makes a large response keep its room for as long as the stream can be resumed.
func (st *stream) keepFor(session context.Context) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.session = session
	st.awaitExpiryLocked()
}

func (st *stream) awaitExpiryLocked() {
	if st.hold != nil && st.session != nil {
		ctx, cancel := context.WithTimeout(st.session, ResumeWindow)
		context.AfterFunc(ctx, st.free)
		st.expire = cancel
	}
}

// delivered is called when a reader has written the last of the stream.
func (st *stream) delivered(r *reader) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.reader == r {
		st.hold.Spare()
	}
}

// output wraps an HTTP response. Until done is called, it is aborted if the stream's response loses its room.
func (st *stream) output(w http.ResponseWriter) *output {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.outputs = append(st.outputs, &output{w: w, mu: &st.mu})
	return st.outputs[len(st.outputs)-1]
}

func (st *stream) done(o *output) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.outputs = slices.DeleteFunc(st.outputs, func(other *output) bool { return other == o })
	if st.freed && len(st.outputs) == 0 {
		st.releaseLocked()
	}
}

// free says that no further reader will come. The room is given back once the present ones are done.
func (st *stream) free() {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.freed = true
	if len(st.outputs) == 0 {
		st.releaseLocked()
	}
}

// drop cuts off whoever is being sent the response. An agent that resumes is told why.
func (st *stream) drop() {
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, o := range st.outputs {
		o.abortLocked()
	}
	if st.hold != nil && st.session != nil {
		last := len(st.frames) - 1
		failure := wire.Failure(wire.Lostf(reasonBusy, "the answer was not kept: %v", st.room.Full())).WithID(st.response.ID).Encode()
		st.bytes += cost(failure) - cost(st.frames[last])
		st.frames[last], st.code = failure, wire.CodeBridge
		st.rewindLocked(st.taken)
	}
	st.releaseLocked()
}

func (st *stream) releaseLocked() {
	st.hold.Release()
	if st.expire != nil {
		st.expire()
	}
	st.hold, st.expire = nil, nil
}
