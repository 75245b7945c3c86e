package publish

import (
	"sync/atomic"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// maxBacklog bounds the bytes that wait for one server.
const maxBacklog = 128 << 20

// outbox keeps what is to be sent to a server in order, also while the server starts. Each of its functions gets
// the link to the server, or nil if the server has ended.
type outbox struct {
	queue *syncx.Queue[func(*rpc.Link)]
	// link is set once the handshake is done.
	link atomic.Pointer[rpc.Link]
	// unsent counts the functions that are queued or running.
	unsent atomic.Int64
}

func newOutbox() *outbox { return &outbox{queue: syncx.NewQueue[func(*rpc.Link)](maxBacklog)} }

// startAtOnce sends a request without waking the outbox's goroutine. It reports false if the request must be queued:
// because the server is starting, something else comes first, or the link refuses it.
func (o *outbox) startAtOnce(id int64, m *wire.Message, answered func(*wire.Message)) bool {
	link := o.link.Load()
	return link != nil && o.unsent.Load() == 0 && link.Start(id, m, answered) == nil
}

// push queues send, unless the outbox is full.
func (o *outbox) push(send func(*rpc.Link), size int) bool {
	o.unsent.Add(1)
	queued := o.queue.Push(send, size)
	if !queued {
		o.unsent.Add(-1)
	}
	return queued
}

// pushUrgent is push for what must not be lost. It may use a reserve.
func (o *outbox) pushUrgent(send func(*rpc.Link), size int) {
	o.unsent.Add(1)
	if !o.queue.PushUrgent(send, size) {
		o.unsent.Add(-1)
	}
}

// run sends what is queued until the link ends.
func (o *outbox) run(link *rpc.Link) {
	o.link.Store(link)
	for send, ok := o.queue.Pop(link.Done()); ok; send, ok = o.queue.Pop(link.Done()) {
		send(link)
		o.unsent.Add(-1)
	}
}

// fail tells what is still queued that the server has ended.
func (o *outbox) fail() {
	for _, send := range o.queue.Drain() {
		send(nil)
	}
}
