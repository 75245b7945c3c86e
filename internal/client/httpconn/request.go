package httpconn

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// flight is a request that has no answer yet.
type flight struct {
	stateless bool
	abort     context.CancelFunc
	sent      chan struct{} // It is closed once a cancellation can no longer overtake the request.
}

func isStateless(m *wire.Message) bool { return m.Meta.Get(wire.MetaVersion).Text() == wire.Stateless }

// start sends a request in the background, and delivers its answer unless it is cancelled first.
func (c *Conn) start(m *wire.Message) {
	ctx, abort := context.WithCancel(c.ctx)
	key := m.ID.Key()
	f := &flight{stateless: isStateless(m), abort: abort, sent: make(chan struct{})}
	markSent := sync.OnceFunc(func() { close(f.sent) })
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { markSent() }})
	c.mu.Lock()
	c.flights[key] = f
	c.mu.Unlock()
	c.spawn(func() {
		defer abort()
		var answer *wire.Message
		if f.stateless {
			answer = c.requestStateless(ctx, m)
		} else {
			answer = c.requestInSession(ctx, m)
		}
		markSent()
		c.mu.Lock()
		wanted := c.flights[key] == f
		if wanted {
			delete(c.flights, key)
			c.rememberLocked(m, answer)
		}
		c.mu.Unlock()
		if wanted {
			c.deliver(answer.WithID(m.ID))
		}
	})
}

// cancel withdraws a request. A stateless one is cancelled by closing its stream.
func (c *Conn) cancel(m *wire.Message) {
	key := m.Body.Get("requestId").Key()
	c.mu.Lock()
	f := c.flights[key]
	delete(c.flights, key)
	c.mu.Unlock()
	if f == nil {
		return
	}
	c.spawn(func() {
		defer f.abort()
		if !f.stateless {
			<-f.sent
			c.tell(c.current(), m)
		}
	})
}

// requestStateless returns the answer to a request of 2026-07-28. It sends the request twice only if
// the server refused it for its headers, and those were of an earlier schema.
func (c *Conn) requestStateless(ctx context.Context, m *wire.Message) *wire.Message {
	s, headers := c.current(), c.headersOf(m)
	r := c.exchange(ctx, s, m)
	mismatch := r.status == http.StatusBadRequest && r.message.ErrorCode() == wire.CodeHeaderMismatch
	if mismatch && c.relist(ctx, s, m, headers) {
		r = c.exchange(ctx, s, m)
	}
	if m.Method == wire.MethodListTools {
		return c.withoutBadHeaders(r.message)
	}
	return r.message
}

// requestInSession returns the answer to a request of 2025-11-25 or earlier. If the session turns
// out to be lost it opens a new one, and sends the request again if that cannot make it run twice.
func (c *Conn) requestInSession(ctx context.Context, m *wire.Message) *wire.Message {
	s := c.current()
	first := c.exchange(ctx, s, m)
	verdict := c.judge(ctx, s, m, first)
	if verdict == sessionAlive {
		return first.message
	}
	s, err := c.renew(ctx, s, m)
	if verdict == sessionLostCallMayHaveRun {
		return first.message
	}
	if err != nil {
		failure := wire.Errorf(wire.CodeBridge, wire.ReasonUnreachable, "%s has ended the session, and a new one failed: %v", c.Peer, err)
		return wire.Failure(failure)
	}
	second := c.exchange(ctx, s, m)
	if second.status == first.status && second.message.ErrorCode() == wire.CodeBridge {
		second.message.Error = second.message.Error.Edit(func(text wire.Raw) wire.Raw {
			return wire.String(text.Text() + ", also in a new session")
		}, "message")
	}
	return second.message
}
