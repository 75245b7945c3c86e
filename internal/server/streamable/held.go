package streamable

import (
	"context"
	"net/http"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// held is a stream's place in the node's budget, which it needs for a large response. stream.mu guards it.
type held struct {
	hold    *membudget.Hold
	outputs []*output       // that may be writing the response
	session context.Context // set if the stream can be resumed
	expire  func()          // ends the wait for that
	freed   bool
}

// takeRoom is called when the response has come. stream.mu is held.
func (st *stream) takeRoom(size int) {
	if size > membudget.Small && !st.freed {
		st.hold = st.room.Hold(size, st.drop)
		st.awaitExpiry()
	}
}

// keepFor has a large response keep its room for as long as the stream can be resumed.
func (st *stream) keepFor(session context.Context) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.session = session
	st.awaitExpiry()
}

func (st *stream) awaitExpiry() {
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

// output returns one that is aborted if the response loses its room, until done is called.
func (st *stream) output(w http.ResponseWriter) *output {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.outputs = append(st.outputs, &output{w: w, mu: &st.mu})
	return st.outputs[len(st.outputs)-1]
}

func (st *stream) done(o *output) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.outputs = slices.DeleteFunc(st.outputs, func(other *output) bool { return other == o }); st.freed && len(st.outputs) == 0 {
		st.release()
	}
}

// free says that no further reader will come. The room is given back once the present ones are done.
func (st *stream) free() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.freed = true; len(st.outputs) == 0 {
		st.release()
	}
}

// drop cuts off whoever is being sent the response. An agent that resumes is told why.
func (st *stream) drop() {
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, o := range st.outputs {
		o.abort()
	}
	if st.hold != nil && st.session != nil {
		last := len(st.frames) - 1
		failure := wire.Failure(wire.Lostf("busy", "the answer was not kept: %v", st.room.Full())).WithID(st.response.ID).Encode()
		st.bytes += cost(failure) - cost(st.frames[last])
		st.frames[last], st.code = failure, wire.CodeBridge
		st.rewind(st.taken)
	}
	st.release()
}

func (st *stream) release() {
	if st.hold.Release(); st.expire != nil {
		st.expire()
	}
	st.hold, st.expire = nil, nil
}
