package streamable

import (
	"context"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// endedOverhead is what a stream costs, beyond its messages, while it is kept for resuming.
	endedOverhead = 1 << 10
	// connectionCost is what an HTTP connection costs while a response is open on it.
	connectionCost = 32 << 10
	// readingCost is the same while a body is being read, for the buffer that it is read into.
	readingCost = connectionCost + 64<<10
)

// streamMemory is a stream's place within the node's memory limit. It is guarded by stream.mu.
type streamMemory struct {
	holder *membudget.Holder
	room   *membudget.Budget
	unsent *membudget.Charge // what the agent has yet to get
	sent   *membudget.Charge // what is kept in case the agent resumes
	hold   *membudget.Hold   // the room of a large response, which those two leave out

	cancel context.CancelCauseFunc // ends the calls that the stream answers; nil for the standalone stream
	forget func()                  // set if the stream can be resumed; takes it out of its session

	droppedForMemory int64 // what stream.dropped became when the limit last dropped events
	failed           bool  // its responses have been replaced by errors
	readers          int   // how many HTTP responses are reading it
	freed            bool  // no further reader will come
	closed           bool  // and the last one has gone, so it holds nothing that counts
}

// charge makes holder answer for the memory of a stream that is not in use yet.
func (e *Endpoint) charge(st *stream, holder *membudget.Holder) {
	st.holder, st.room = holder, e.relay.Config().Budget.Results
	st.unsent, st.sent = holder.Charge(st.dropUnsent), holder.Spare(st.dropSent)
}

// chargeLocked tells the limit what the stream holds now.
func (st *stream) chargeLocked() {
	unsent := st.unread
	if st.reader != nil {
		unsent += st.reader.size
	}
	sent := max(0, st.bytes-unsent)
	if st.ended {
		// The response and the stream itself count as unsent until all has been sent.
		share := &sent
		if unsent > 0 {
			share = &unsent
		}
		if st.hold != nil {
			*share = max(0, *share-len(st.events[len(st.events)-1].frame))
		}
		*share += endedOverhead
	}
	if st.forget == nil && st.ended {
		sent = 0 // it is about to be freed, and dropping it would gain nothing
	}
	st.unsent.Set(unsent)
	st.sent.Set(sent)
}

// receiveRoom takes over the room of a large result from the socket that has read it.
func (st *stream) receiveRoom(hold *membudget.Hold) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.ended || st.closed {
		hold.Release()
		return
	}
	st.hold.Release() // that of an earlier round of the call
	st.hold = hold
	hold.ChargeTo(st.holder)
	hold.Pass(membudget.Transfer, func() {}) // if it is dropped now, takeRoomLocked finds out
}

// takeRoomLocked is called with the size of the final response.
func (st *stream) takeRoomLocked(size int) {
	if size <= membudget.Small || st.closed {
		st.releaseRoomLocked()
		return
	}
	if st.hold == nil { // it has come from another node, or is the bridge's own
		st.hold = st.room.Hold(size, func() {})
		st.hold.ChargeTo(st.holder)
	}
	st.hold.Resize(size)
	st.hold.Pass(membudget.Transfer, st.dropLarge)
}

func (st *stream) releaseRoomLocked() {
	st.hold.Release()
	st.hold = nil
}

// delivered is called when a reader has written the last of the stream.
func (st *stream) delivered(r *reader) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.reader == r {
		st.hold.Spare()
	}
}

// resumable says that the stream is kept by a session, from which forget removes it.
func (st *stream) resumable(forget func()) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.forget = forget
	st.chargeLocked()
}

// free says that no further reader will come. The memory is given back once the present ones are done.
func (st *stream) free() {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.freed = true
	st.closeIfUnusedLocked()
}

func (st *stream) closeIfUnusedLocked() {
	if !st.freed || st.readers > 0 && !st.standalone {
		return
	}
	st.closed = true
	st.releaseRoomLocked()
	st.unsent.Release()
	st.sent.Release()
	// Hosts may go on remembering the session, and a call its stream, for long after this.
	st.interruptLocked()
	st.events, st.bytes, st.unread, st.dropped = nil, 0, 0, st.last
}

// dropLarge replaces a large response that has lost its room by an error.
func (st *stream) dropLarge() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.hold == nil {
		return
	}
	if st.taken == st.last {
		st.interruptLocked()
	}
	st.failLocked(len(st.events)-1, st.hold.Cause())
	st.releaseRoomLocked()
	st.rewindLocked(st.taken)
	st.chargeLocked()
}

// failLocked replaces the response at an index by an error that says why it was not kept.
func (st *stream) failLocked(i int, cause *wire.Error) {
	e := &st.events[i]
	st.bytes -= e.cost()
	e.frame = wire.Failure(wire.Lostf(cause.Reason, "the answer was not kept: %v", cause)).WithID(e.answers).Encode()
	st.bytes += e.cost()
	st.code = wire.CodeBridge
}

// dropSent lets go of what was kept for resuming. An agent that resumes from before that is told.
func (st *stream) dropSent() {
	st.mu.Lock()
	if forget := st.forget; st.ended && st.taken == st.last {
		st.mu.Unlock()
		if forget != nil {
			forget()
		}
		return
	}
	defer st.mu.Unlock()
	for len(st.events) > 0 && st.events[0].number <= st.taken {
		st.dropOldestLocked()
	}
	st.droppedForMemory = st.dropped
	st.chargeLocked()
}

// dropUnsent lets go of all that the stream holds, and fails its calls. Each request still gets an answer.
func (st *stream) dropUnsent() {
	st.mu.Lock()
	st.interruptLocked()
	if forget := st.forget; st.closed || st.unread == 0 || st.failed && st.ended {
		// The agent has caught up meanwhile, or only errors are left.
		spent := st.unread > 0 && forget != nil
		st.mu.Unlock()
		if spent {
			forget()
		}
		return
	}
	defer st.mu.Unlock()
	cause := st.holder.Dropped("what this call had yet to send")
	st.events = slices.Clone(slices.DeleteFunc(st.events, func(e event) bool { return e.answers == nil || e.number <= st.taken }))
	st.dropped = st.last - int64(len(st.events))
	st.droppedForMemory, st.failed, st.bytes = st.dropped, true, 0
	for i := range st.events {
		st.events[i].number = st.dropped + int64(i) + 1
		st.bytes += st.events[i].cost()
		st.failLocked(i, cause)
	}
	st.releaseRoomLocked()
	st.rewindLocked(st.taken)
	st.wakeLocked()
	if st.cancel != nil {
		st.cancel(cause)
	}
	if st.ended {
		st.chargeLocked()
	}
}
