package stdioproxy

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// handshake holds what an agent with a session has said while the bridge was down, until the bridge has heard it.
type handshake struct {
	delivering sync.Mutex // held while that is sent, so that no request overtakes it

	mu       sync.Mutex
	stateful bool          // the agent has initialized
	hello    *wire.Message // its initialize, while the bridge has not seen it
	level    *wire.Message // its last logging/setLevel, likewise
}

// greet answers initialize and server/discover.
func (p *proxy) greet(r *request) *wire.Message {
	p.outage.check(r.ctx) // a probe gives up on a silent address sooner than a request does
	answer, down := p.forward(r.ctx, r.Message, p.startWait(r.Message))
	if down {
		answer = describeOffline(r.Message)
	}
	if answer.Error != nil {
		return answer
	}
	p.offline.enable(p.OfflineTools)
	if r.Method == wire.MethodDiscover {
		p.attending.Do(func() { p.attend(r.Meta) })
		return answer
	}
	h := &p.handshake
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stateful = true
	if down {
		h.hello = r.Message
	}
	return answer
}

// isOwed reports whether the bridge has yet to see the agent's initialize.
func (h *handshake) isOwed() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.hello != nil
}

func (h *handshake) keepLevel(m *wire.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.level = m
}

// deliver sends the bridge what it is owed. It returns nil, or the failed response that keeps the session from opening.
func (h *handshake) deliver(ctx context.Context, p *proxy) *wire.Message {
	h.delivering.Lock()
	defer h.delivering.Unlock()
	h.mu.Lock()
	hello := h.hello
	h.mu.Unlock()
	if hello != nil {
		// One request's end must not leave the handshake half done.
		if answer := p.exchange(p.ctx, withOwnID(hello)); answer.Error != nil {
			return answer
		}
		p.toBridge(wire.New(wire.MethodInitialized, nil))
	}
	h.mu.Lock()
	level := h.level
	h.hello, h.level = nil, nil
	h.mu.Unlock()
	if level != nil {
		if err := p.exchange(p.ctx, withOwnID(level)).Err(); err != nil && ctx.Err() == nil {
			p.Log.Warn("the agent's log level was not set", "cause", err)
		}
	}
	return nil
}

func withOwnID(m *wire.Message) *wire.Message { return m.WithID(wire.String(rand.Text())) }

// resume follows an outage. It opens the session if that is still to do, and has the agent read its lists again.
// An agent with no session hears of that on its streams.
func (h *handshake) resume(ctx context.Context, p *proxy) {
	var backoff syncx.Backoff
	for {
		failure := h.deliver(ctx, p)
		if failure == nil {
			break
		}
		if ctx.Err() != nil || p.outage.check(ctx) {
			return // it is tried again after that outage
		}
		p.Log.Warn("the bridge is back, but has refused the agent's session", "cause", failure.Err())
		backoff.Wait(ctx, 0)
	}
	h.mu.Lock()
	stateful := h.stateful
	h.mu.Unlock()
	if stateful {
		for _, capability := range catalog.Capabilities {
			p.toAgent(wire.New(catalog.ChangeMethod(capability), nil))
		}
	}
}
