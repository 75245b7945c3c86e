package stdioproxy

import (
	"context"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	resourcesKey = "resourceSubscriptions"
	// attendanceID is that of the request which [proxy.attend] keeps open.
	attendanceID = "mcpbridge/attendance"
)

// stream is a subscriptions/listen or an events/stream of the agent. It is opened again at the bridge whenever it
// ends there, so the agent sees one stream. Claude Code would give up after three errors.
type stream struct {
	proxy   *proxy
	request *wire.Message

	mu         sync.Mutex
	opened     bool        // the agent has been told that the stream is open
	terminated bool        // the bridge has ended an events/stream for good
	granted    wire.Object // the notifications that a listen has been granted
	cursor     string      // how far an events/stream has come
}

// newStream returns nil for a request that opens no stream.
func newStream(p *proxy, m *wire.Message) *stream {
	if m.Method != wire.MethodListen && m.Method != wire.MethodStreamEvents {
		return nil
	}
	return &stream{proxy: p, request: m}
}

// streamOf returns the stream that a notification of the bridge belongs to, or nil.
func (p *proxy) streamOf(m *wire.Message) *stream {
	id := m.Meta.Get(wire.MetaSubscription)
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.requests[id.Key()]; r != nil && id.Exists() {
		return r.stream
	}
	return nil
}

// run keeps the stream open. It returns the response that ends it for good.
func (s *stream) run(ctx context.Context) *wire.Message {
	p := s.proxy
	listens := s.request.Method == wire.MethodListen
	patience := CallWait
	if listens {
		patience = 0
	}
	var backoff syncx.Backoff
	for {
		began := time.Now()
		answer, down := p.forward(ctx, s.resumed(), patience)
		if down && listens {
			s.acknowledgeOffline()
		}
		s.mu.Lock()
		goesOn := s.opened && !s.terminated
		s.mu.Unlock()
		switch {
		case down && !goesOn:
			return wire.Failure(p.outage.cure())
		case !down && (!goesOn || !isPassing(answer)), ctx.Err() != nil:
			return answer
		}
		patience = 0
		if p.outage.sitOut(ctx) {
			backoff = syncx.Backoff{}
		} else {
			backoff.Wait(ctx, time.Since(began))
		}
	}
}

// isPassing reports whether the end of a stream at the bridge has a cause that may pass.
func isPassing(answer *wire.Message) bool {
	code := answer.ErrorCode()
	return code == 0 || code == wire.CodeBridge || code == wire.CodeInternal
}

// resumed returns the request that goes on from where the stream is.
func (s *stream) resumed() *wire.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.request.Copy()
	if s.cursor != "" {
		m.Body = m.Body.WithText("cursor", s.cursor)
	}
	return m
}

// note takes in a notification of the stream, and reports whether the agent should get it.
func (s *stream) note(m *wire.Message) bool {
	s.mu.Lock()
	wasOpen := s.opened
	s.opened = true
	s.terminated = s.terminated || m.Method == wire.MethodEventsTerminated
	if cursor := m.Body.Get("cursor").Text(); cursor != "" && s.request.Method == wire.MethodStreamEvents {
		s.cursor = cursor
	}
	if m.Method == wire.MethodAcknowledged && !wasOpen {
		s.granted = m.Body.Get("notifications").Object()
	}
	granted := s.granted
	s.mu.Unlock()
	if m.Method != wire.MethodAcknowledged || !wasOpen {
		return true
	}
	// A stream is acknowledged once. In place of the second time, the agent hears that anything may have changed.
	for _, capability := range catalog.AllCapabilities {
		if granted.Get(capability + "ListChanged").IsTrue() {
			s.proxy.toAgent(s.notification(catalog.ChangeMethod(capability), nil))
		}
	}
	for _, uri := range granted.Get(resourcesKey).Items() {
		s.proxy.toAgent(s.notification(wire.MethodUpdated, wire.Object{}.With("uri", uri)))
	}
	return false
}

// acknowledgeOffline opens a listen that the bridge has not seen yet. It grants the changes of lists, which the bridge
// always does, but no resource: only its host can say whether that exists.
func (s *stream) acknowledgeOffline() {
	s.mu.Lock()
	opened := s.opened
	s.mu.Unlock()
	if opened {
		return
	}
	var granted wire.Object
	for _, capability := range catalog.AllCapabilities {
		if key := capability + "ListChanged"; s.request.Body.Get("notifications", key).IsTrue() {
			granted = granted.With(key, wire.True)
		}
	}
	m := s.notification(wire.MethodAcknowledged, wire.Object{}.With("notifications", granted.Raw()))
	s.note(m)
	s.proxy.toAgent(m)
}

func (s *stream) notification(method string, params wire.Object) *wire.Message {
	m := wire.New(method, params)
	m.Meta = m.Meta.With(wire.MetaSubscription, s.request.ID)
	return m
}

// attend keeps a listen of our own open for an agent with no session, which may have none. It asks for nothing.
// By it the bridge knows that the conversation is live, and the proxy notices an outage.
func (p *proxy) attend(meta wire.Object) {
	m := wire.New(wire.MethodListen, wire.Object{}.With("notifications", wire.Empty)).WithID(wire.String(attendanceID))
	m.Meta = meta
	s := &stream{proxy: p, request: m, opened: true}
	p.spawn(func() { s.run(p.ctx) })
}
