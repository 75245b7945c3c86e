package peers

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"sync/atomic"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
)

const (
	// streamWindow is how much of a stream may be unread before its sender waits. One message may be larger.
	streamWindow = 1 << 20
	maxReason    = 1024
	refused      = "the node does not offer this service"
)

// Aborted is the error of a stream that the other end has given up. It holds the reason.
type Aborted string

func (a Aborted) Error() string { return string(a) }

// Is makes a stream that the other node refused match [ErrUnreachable], since nothing was done for it.
func (a Aborted) Is(target error) bool { return a == refused && target == ErrUnreachable }

// Stream carries messages both ways. A message is a head, which travels as JSON, and a body of bytes;
// either may be nil. One goroutine may send and another receive; any may close it.
type Stream struct {
	// Node is the other end, and Tenant whom the stream is for.
	Node, Tenant string

	link    *link
	id      uint64
	ctx     context.Context
	cancel  context.CancelCauseFunc
	known   atomic.Bool // the other end has been told of it
	inbox   *syncx.Queue[[]byte]
	partial [][]byte // only the bus's goroutine uses it

	// These belong to the goroutine that sends. Opening is the prefix of the first message.
	opening  []byte
	sent     uint64
	credited atomic.Uint64
	room     chan struct{}

	// These belong to the goroutine that receives.
	taken, reported uint64
	over            bool
}

// newStreamLocked adds a stream to the link.
func (l *link) newStreamLocked(id uint64, tenant string) *Stream {
	s := &Stream{Node: l.node, Tenant: tenant, link: l, id: id, inbox: syncx.NewQueue[[]byte](math.MaxInt32 / 2), room: make(chan struct{}, 1)}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	l.streams[id] = s
	return s
}

// Context ends with the stream. What came before that can still be received.
func (s *Stream) Context() context.Context { return s.ctx }

// Beside opens another stream on the same link, so that it breaks whenever this one does. The caller must
// close it.
func (s *Stream) Beside(service, tenant string) (*Stream, error) { return s.link.open(service, tenant) }

// end closes this end of the stream, and reports whether it was still open.
func (s *Stream) end(cause error) bool {
	l := s.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	delete(l.streams, s.id)
	s.cancel(cause)
	s.inbox.Push(nil, 0)
	return true
}

// Close ends the stream for both sides.
func (s *Stream) Close() { s.Abort("") }

// Refuse closes a stream for which nothing was done. The other end gets [ErrUnreachable].
func (s *Stream) Refuse() { s.Abort(refused) }

// Abort is Close with a reason, which is the other end's [Aborted].
func (s *Stream) Abort(reason string) {
	if s.end(io.ErrClosedPipe) && s.known.Load() {
		_ = s.link.write(frame{kind: kindAbort, stream: s.id, payload: []byte(reason[:min(len(reason), maxReason)])}) // a failure breaks the link
	}
}

// Send sends a message, and waits while the other end is behind. If it fails, the stream is over. The
// message may have been received only if the error is [ErrBroken].
func (s *Stream) Send(ctx context.Context, head any, body []byte) error {
	return s.send(ctx, head, body, 0)
}

// Finish sends the last message. After it the other end gets [io.EOF].
func (s *Stream) Finish(ctx context.Context, head any, body []byte) error {
	defer s.end(io.ErrClosedPipe)
	return s.send(ctx, head, body, flagFinal)
}

func (s *Stream) send(ctx context.Context, head any, body []byte, last byte) error {
	encoded, err := Encode(head)
	if err != nil {
		s.Abort(err.Error())
		return err
	}
	flags, size := byte(0), min(maxPiece, s.link.mesh.bus.MaxMessage()-headerSize)
	if s.opening != nil {
		flags = flagOpen
	}
	// A small body goes in one frame with the head, and a large one is not copied.
	n := max(0, min(len(body), size-len(s.opening)-len(encoded)-binary.MaxVarintLen64))
	next := append(appendPart(s.opening, encoded), body[:n]...)
	err = s.awaitRoom(ctx)
	s.sent += uint64(len(next) - len(s.opening) + len(body) - n) //nolint:gosec // a length
	for s.opening, body = nil, body[n:]; err == nil && len(next) > 0; flags = 0 {
		f := frame{kind: kindData, flags: flags | flagMore, stream: s.id, payload: next[:min(len(next), size)]}
		next = next[len(f.payload):]
		if len(next) == 0 {
			next, body = body, nil
		}
		if len(next) == 0 {
			f.flags = flags | last
		}
		err = s.write(ctx, f)
	}
	if err != nil {
		s.Close()
	}
	return err
}

func (s *Stream) awaitRoom(ctx context.Context) error {
	for s.sent-s.credited.Load() >= streamWindow {
		select {
		case <-s.room:
		case <-s.ctx.Done():
			return s.stopped()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// stopped returns the error for a message that was not sent in full.
func (s *Stream) stopped() error {
	if s.link.ctx.Err() != nil {
		return ErrUnreachable
	}
	return context.Cause(s.ctx)
}

func (s *Stream) write(ctx context.Context, f frame) error {
	if s.ctx.Err() != nil {
		return s.stopped()
	}
	if size := int64(len(f.payload)); !s.link.room.TryAcquire(size) {
		waiting, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.ctx, cancel)()
		if s.link.room.Acquire(waiting, size) != nil {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return s.stopped()
		}
	}
	err := s.link.write(f)
	// If it was closed meanwhile, that may have seen no need to tell the other end.
	if !s.known.Swap(true) && s.ctx.Err() != nil {
		_ = s.link.write(frame{kind: kindAbort, stream: s.id})
	}
	return err
}

func (s *Stream) credit(taken uint64) {
	s.credited.Store(taken)
	syncx.Wake(s.room)
}

func (s *Stream) receive(f frame) {
	if f.flags&flagMore != 0 {
		s.partial = append(s.partial, f.payload)
		return
	}
	message := f.payload
	if s.partial != nil {
		message, s.partial = bytes.Join(append(s.partial, message), nil), nil
	}
	s.inbox.Push(message, 0)
	if f.flags&flagFinal != 0 {
		s.end(io.EOF)
	}
}

// Receive waits for the next message, decodes its head into head, and returns its body.
func (s *Stream) Receive(ctx context.Context, head any) ([]byte, error) {
	if s.over {
		return nil, context.Cause(s.ctx)
	}
	message, ok := s.inbox.Pop(ctx.Done())
	if !ok {
		return nil, context.Cause(ctx)
	}
	s.over = message == nil
	if s.over {
		return nil, context.Cause(s.ctx)
	}
	s.taken += uint64(len(message))
	if s.taken-s.reported >= streamWindow/4 && s.ctx.Err() == nil {
		s.reported = s.taken
		_ = s.link.write(frame{kind: kindCredit, stream: s.id, payload: binary.BigEndian.AppendUint64(nil, s.taken)}) // a failure breaks the link
	}
	encoded, body, err := cutPart(message)
	if err == nil && len(encoded) > 0 && head != nil {
		err = json.Unmarshal(encoded, head)
	}
	return body, err
}

// Now is a context that has already ended. With it, [Stream.Receive] returns only what has already come.
var Now = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()
