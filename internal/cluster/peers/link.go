package peers

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// linkWindow is how much may be on its way to a node. NATS drops a client that is 64 MiB behind.
	linkWindow = 2 << 20
	// maxPiece lets small messages pass between the pieces of a large one.
	maxPiece = 64 << 10
)

// link carries streams between two nodes. Its frames are numbered, and it breaks for good if one is
// missing.
type link struct {
	mesh *Mesh
	id   uint64
	node string
	// room is what is left of linkWindow.
	room  *semaphore.Weighted
	began time.Time
	// heard is when the last frame came, as the time since began.
	heard atomic.Int64
	// sent counts the bytes of data that this end has sent.
	sent atomic.Uint64
	// taken counts the bytes of data that this end has received.
	taken atomic.Uint64
	// reported is the last value of taken that was reported to the other end.
	reported atomic.Uint64
	ctx      context.Context
	cancel   context.CancelCauseFunc

	// Only the bus's goroutine uses these.
	expected uint64
	acked    uint64

	writing sync.Mutex // keeps the frames in the order of their numbers
	written uint64
	buffer  []byte

	mu         sync.Mutex
	streams    map[uint64]*Stream // nil once it has broken
	lastStream uint64
}

func newLinkID() uint64 { return rand.Uint64() } //nolint:gosec // it need only differ from others

// newLinkLocked adds a link to a node.
func (m *Mesh) newLinkLocked(node string, id uint64) *link {
	l := &link{mesh: m, id: id, node: node, room: semaphore.NewWeighted(linkWindow), began: time.Now(), streams: map[uint64]*Stream{}}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	m.links[id] = l
	return l
}

func (l *link) write(f frame) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.ctx.Err() != nil {
		return ErrUnreachable
	}
	f.from, f.link, f.number, f.received = l.mesh.ID, l.id, l.written, l.taken.Load()
	l.written++
	if f.kind == kindData {
		l.sent.Add(uint64(len(f.payload)))
	}
	l.reported.Store(f.received)
	l.buffer = f.append(l.buffer[:0])
	if err := l.mesh.bus.Publish(l.node, l.buffer); err != nil {
		// A message that lacks its last piece is never received.
		l.fail(err.Error())
		if errors.Is(err, ErrUnreachable) || f.flags&flagMore != 0 {
			return ErrUnreachable
		}
		return ErrBroken
	}
	return nil
}

// reset breaks the link at both ends.
func (l *link) reset() {
	_ = l.write(frame{kind: kindReset}) // If this fails, the other node notices the silence.
	l.fail("this node is closing")
}

// fail breaks the link and its streams.
func (l *link) fail(why string) {
	l.cancel(ErrBroken)
	l.mu.Lock()
	streams := l.streams
	l.streams = nil
	l.mu.Unlock()
	if streams == nil {
		return
	}
	l.mesh.forget(l, why)
	for _, s := range streams {
		s.end(ErrBroken)
	}
}

// checkSilence breaks the link if nothing has come for too long. That includes the case in which this
// process was itself paused. It must not then act on the frames that have waited for it, since the other
// nodes have given those calls up.
func (l *link) checkSilence() {
	if time.Since(l.began)-time.Duration(l.heard.Load()) > Silence {
		l.fail("no sign of life for " + Silence.String())
	}
}

func (l *link) open(service, tenant string) (*Stream, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.streams == nil {
		return nil, ErrUnreachable
	}
	l.lastStream++
	s := l.newStreamLocked(l.lastStream, tenant)
	s.opening = appendPart(appendPart(nil, service), tenant)
	return s, nil
}

// receive takes a frame from the bus.
func (m *Mesh) receive(data []byte) {
	f, err := parseFrame(data)
	if err != nil {
		return
	}
	m.mu.Lock()
	l := m.links[f.link]
	opens := l == nil && f.number == 0 && f.kind == kindBeat && !m.closing
	if opens {
		l = m.newLinkLocked(f.from, f.link)
		l.lastStream = 1 << 63 // the two ends must not give out the same number
	}
	m.mu.Unlock()
	if l == nil {
		if f.kind != kindReset {
			reset := (&frame{kind: kindReset, from: m.ID, link: f.link}).append(nil)
			_ = m.bus.Publish(f.from, reset) // If this fails, the other node notices the silence.
		}
		return
	}
	l.checkSilence()
	switch {
	case f.kind == kindReset:
		l.fail("it has closed the connection")
	case f.number != l.expected || f.received < l.acked || f.received > l.sent.Load():
		l.fail("a message was lost")
	case l.ctx.Err() == nil:
		l.receive(f, opens)
	}
}

// receive handles a frame that has come in order. Opens is true if the frame has just created the link.
func (l *link) receive(f frame, opens bool) {
	l.heard.Store(int64(time.Since(l.began)))
	l.room.Release(int64(f.received - l.acked)) //nolint:gosec // it is within the window
	l.expected, l.acked = l.expected+1, f.received
	if l.expected == 1 && !opens {
		l.mesh.answered(l)
	}
	if f.kind == kindData {
		l.taken.Add(uint64(len(f.payload)))
	}
	if opens || l.taken.Load()-l.reported.Load() >= linkWindow/4 {
		_ = l.write(frame{kind: kindBeat})
	}
	if f.kind == kindData && f.flags&flagOpen != 0 {
		l.accept(f)
		return
	}
	l.mu.Lock()
	s := l.streams[f.stream]
	l.mu.Unlock()
	switch {
	case s == nil:
	case f.kind == kindData:
		s.receive(f)
	case f.kind == kindAbort:
		s.end(Aborted(f.payload))
	case f.kind == kindCredit && len(f.payload) == 8:
		s.credit(binary.BigEndian.Uint64(f.payload))
	}
}

// accept starts to serve a stream that the other end has opened.
func (l *link) accept(f frame) {
	service, rest, err := cutPart(f.payload)
	tenant, rest, err2 := cutPart(rest)
	l.mu.Lock()
	if err != nil || err2 != nil || l.streams == nil {
		l.mu.Unlock()
		return
	}
	s := l.newStreamLocked(f.stream, string(tenant))
	s.known.Store(true)
	l.mu.Unlock()
	f.payload = rest
	s.receive(f)
	l.mesh.serve(s, string(service))
}
