// Package rpc runs JSON-RPC over one socket. A [Link] has a reader, a writer, and a table of the requests that
// wait for an answer. Sending never blocks, so a peer that stops reading holds nobody up.
//
// Begin with [Link.Run] and [Link.Start]. handshake.go opens an MCP connection, and write.go bounds what
// is queued. join.go connects two links in one process.
package rpc

import (
	"context"
	"errors"
	"io"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// minBacklog keeps a small message limit from making the send queue small too.
const minBacklog = 64 << 20

// maxQueued is how many bytes fill the send queue of a link whose messages have up to limit bytes.
func maxQueued(limit int) int { return max(2*limit, minBacklog) }

var errNotReading = errors.New("the peer does not read its messages")

// Handler receives what the peer sends, in order and one message at a time. It must not block.
type Handler interface {
	// Message is called with each request and notification, and each error that has no id.
	Message(*wire.Message)
	// BadFrame is called for each unreadable frame, after its call was failed or its request refused.
	BadFrame(*wire.BadFrame)
}

// Link is one JSON-RPC connection. It is safe for concurrent use. While idle it has no goroutine but the
// one that runs it.
type Link struct {
	// Ended, if set before Run, is called as soon as the link has ended, before its socket is closed.
	Ended func()
	// Backlog, if set before the link is used, is charged for what waits to be written.
	Backlog *membudget.Charge

	socket  wire.Socket
	joined  *jointEnd // the socket, if it is from Join
	peer    string
	limit   int
	out     *syncx.Queue[outgoing]
	lastID  atomic.Int64
	heard   atomic.Bool
	done    chan struct{}
	workers sync.WaitGroup

	mu      sync.Mutex
	pending map[int64]request // nil once the link has ended
	end     ending
	running bool
	writing bool
	// large counts the large requests in out.
	large int
	// reserved counts the bytes of small requests that are queued in the reserve.
	reserved int
}

// request is a request that waits for its answer.
type request struct {
	answered func(*wire.Message)
	stream   bool // it is a subscription
}

func newRequest(m *wire.Message, answered func(*wire.Message)) request {
	return request{answered, m.Method == wire.MethodListen || m.Method == wire.MethodStreamEvents}
}

type ending struct {
	code  int
	cause error
}

// New returns a link that reads messages of up to limit bytes. Errors call the other end peer.
func New(socket wire.Socket, peer string, limit int) *Link {
	joined, _ := socket.(*jointEnd)
	return &Link{
		socket: socket, joined: joined, peer: peer, limit: limit,
		out:     syncx.NewQueue[outgoing](maxQueued(limit)),
		done:    make(chan struct{}),
		pending: map[int64]request{},
	}
}

// Run serves the link until it ends, and returns [Link.Err]. By then the socket is closed, every
// request has its answer, and the handler will not be called again.
func (l *Link) Run(h Handler) error {
	l.mu.Lock()
	l.running = true
	if l.pending == nil {
		l.workers.Go(l.closeSocket)
	}
	l.startWriterLocked()
	l.mu.Unlock()
	if l.joined != nil {
		l.readJoined(h)
	} else {
		l.read(h)
	}
	l.workers.Wait()
	return l.end.cause
}

func (l *Link) closeSocket() {
	if l.Ended != nil {
		l.Ended()
	}
	_ = l.socket.Close(l.end.code, l.end.cause.Error()) // the first cause is the one to report
}

// Heard reports whether a message has come, or a large one has moved in either direction, since the last
// call. That counts as life, since the answer to a ping may be stuck behind a large message.
func (l *Link) Heard() bool {
	stirred := wire.Stirred(l.socket)
	return l.heard.Swap(false) || stirred
}

func (l *Link) read(h Handler) {
	for {
		m, bad, err := wire.Receive(l.socket, l.limit)
		l.heard.Store(true)
		switch {
		case err != nil:
			l.closeAfter(err)
			return
		case bad == nil:
			l.dispatch(h, m)
		case l.Err() == nil:
			l.refuse(bad)
			h.BadFrame(bad)
		}
	}
}

// dispatch gives a response to its request, and any other message to the handler.
func (l *Link) dispatch(h Handler, m *wire.Message) {
	switch {
	case l.Err() != nil: // keep reading, for the socket's closing handshake
	case m.IsResponse() && m.ID.Exists():
		l.answer(m)
	default:
		h.Message(m)
	}
}

// closeAfter ends the link because its socket has ended with err.
func (l *Link) closeAfter(err error) {
	if errors.Is(err, io.EOF) {
		l.Close(wire.CloseNormal, io.EOF)
	} else {
		l.Close(wire.CloseGoingAway, err)
	}
}

// refuse handles a frame that could not be read: it fails the call that the frame answers, or refuses the
// request that it makes.
func (l *Link) refuse(bad *wire.BadFrame) {
	switch {
	case bad.ID == nil:
	case bad.Response:
		l.answer(wire.Failure(bad.Lost(l.peer)).WithID(bad.ID))
	case bad.Request:
		l.Send(wire.Failure(bad.Cause).WithID(bad.ID))
	}
}

func (l *Link) answer(m *wire.Message) {
	if m.ID.IsString() { // Some servers send our number back as a string, which the TypeScript SDK accepts.
		if id, err := strconv.ParseInt(m.ID.Text(), 10, 64); err == nil {
			m = m.WithID(wire.Int(id))
		}
	}
	if id, ok := m.ID.Int(); ok {
		if answered := l.take(id); answered != nil {
			answered(m)
		}
	}
}

func (l *Link) take(id int64) func(*wire.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	answered := l.pending[id].answered
	delete(l.pending, id)
	return answered
}

// Close ends the link and fails its requests at once. Only the first call counts. It must not be
// called with a lock that an answer's callback takes.
func (l *Link) Close(code int, cause error) {
	l.mu.Lock()
	pending := l.pending
	if pending != nil {
		l.pending, l.end = nil, ending{code, cause}
		l.out.Drain()
		l.Backlog.Release()
		close(l.done)
		if l.running {
			l.workers.Go(l.closeSocket)
		}
	}
	l.mu.Unlock()
	lost := wire.Lostf(wire.ReasonConnectionLost, "the connection to %s ended before it answered", l.peer)
	if own, ok := errors.AsType[*wire.Error](cause); ok && own.Reason == membudget.Reason {
		lost = wire.Lostf(own.Reason, "the connection to %s was closed: %v", l.peer, own)
	}
	for id, r := range pending {
		r.answered(wire.Failure(lost).WithID(wire.Int(id)))
	}
}

// Done is closed when the link has ended.
func (l *Link) Done() <-chan struct{} { return l.done }

// Err says why the link ended: io.EOF if the peer closed it cleanly, nil while it is open.
func (l *Link) Err() error {
	select {
	case <-l.done:
		return l.end.cause
	default:
		return nil
	}
}

// Send queues a notification or a response. If even those no longer fit, the link ends.
func (l *Link) Send(m *wire.Message) {
	if l.joined != nil {
		l.sendJoined(m)
		return
	}
	frame := m.Encode()
	l.mu.Lock()
	queued := l.pending == nil || l.sendLocked(frame)
	l.mu.Unlock()
	if !queued {
		l.Close(wire.CloseOverflow, errNotReading)
	}
}

// Flushed returns a channel that is closed once the writer has taken everything that is now queued.
func (l *Link) Flushed() <-chan struct{} { return l.out.Empty() }

// NextID returns an id for [Link.Start].
func (l *Link) NextID() int64 { return l.lastID.Add(1) }

// Start sends the request m under id. If it returns nil, answered is called once, with the peer's
// response or an error of ours, unless the request is forgotten first. It must not block.
func (l *Link) Start(id int64, m *wire.Message, answered func(*wire.Message)) error {
	if l.joined != nil {
		return l.startJoined(id, m, answered)
	}
	frame := m.WithID(wire.Int(id)).Encode()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending == nil {
		return l.errNotConnected()
	}
	if !l.sendRequestLocked(id, frame) {
		return l.errBusy()
	}
	l.pending[id] = newRequest(m, answered)
	return nil
}

func (l *Link) errNotConnected() error {
	return wire.Errorf(wire.CodeBridge, wire.ReasonNotConnected, "%s is not connected", l.peer)
}

func (l *Link) errBusy() error {
	return wire.Errorf(wire.CodeBridge, wire.ReasonBusy, "%s has not read the messages that wait for it", l.peer)
}

// Forget stops waiting for the answer to id, and reports whether it was still awaited.
func (l *Link) Forget(id int64) bool { return l.take(id) != nil }

// EndStream ends a subscription as if it was answered, since a stateless server ends one by cancelling
// it. Any other request goes on: an empty result would pass for its success.
func (l *Link) EndStream(id wire.Raw) {
	n, ok := id.Int()
	l.mu.Lock()
	stream := ok && l.pending[n].stream
	l.mu.Unlock()
	if stream {
		l.answer(wire.Result(nil).WithID(id))
	}
}

// Call sends a request and waits. A failed response is returned as a [wire.PeerError].
func (l *Link) Call(ctx context.Context, m *wire.Message) (*wire.Message, error) {
	id, answer := l.NextID(), make(chan *wire.Message, 1)
	if err := l.Start(id, m, func(m *wire.Message) { answer <- m }); err != nil {
		return nil, err
	}
	select {
	case response := <-answer:
		return response, response.Err()
	case <-ctx.Done():
		if l.Forget(id) && m.Method != wire.MethodInitialize {
			l.Send(wire.Cancellation(wire.Int(id), ""))
		}
		return nil, context.Cause(ctx)
	}
}
