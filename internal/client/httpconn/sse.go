package httpconn

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// acceptWait is how long a cancellation waits for the server to accept its request, once that is
// written. Some servers answer a POST only when its call has ended.
const acceptWait = time.Second

// NewSSE is [New] for the HTTP+SSE transport of revision 2024-11-05. There the session is one GET
// stream, which carries all that the server sends, so the connection ends when that stream does.
func NewSSE(options Options) *Conn {
	c := New(options)
	c.onlySSE = true
	return c
}

// openSSE opens the stream, and waits for it to say where messages are to be posted.
func (c *Conn) openSSE() error {
	ctx, cancel := context.WithCancelCause(c.ctx)
	abort := func() { cancel(nil) }
	timeout := time.AfterFunc(SendTimeout, func() { cancel(fmt.Errorf("no answer within %v", SendTimeout)) })
	defer timeout.Stop()
	response, err := c.do(ctx, &session{}, http.MethodGet, http.Header{"Accept": {mcphttp.EventStream}}, nil)
	if err != nil {
		abort()
		return wire.Errorf(wire.CodeBridge, wire.ReasonUnreachable, "%s cannot be reached: %v", c.Peer, err)
	}
	if !isStream(response) {
		defer abort()
		defer func() { _ = response.Body.Close() }()
		return c.refusal(response).message.Err()
	}
	opened := make(chan *url.URL, 1)
	c.spawn(func() {
		defer abort() // This closes the body.
		var endpoint *url.URL
		c.readStream(response.Body, &position{endpoint: func(address string) {
			if endpoint != nil {
				return
			}
			// Our headers would go along, so it must be the same server.
			u, err := c.URL.Parse(address)
			if err != nil || mcphttp.Origin(u) != mcphttp.Origin(c.URL) {
				abort()
				return
			}
			u.User = c.URL.User
			endpoint = u
			opened <- u
		}}, nil)
		if endpoint != nil {
			c.stop(fmt.Errorf("%s has closed its event stream", c.Peer))
		}
	})
	select {
	case endpoint := <-opened:
		c.setSession(&session{endpoint: endpoint})
		return nil
	case <-ctx.Done():
		const format = "%s did not name an SSE endpoint on its own origin within %v"
		return wire.Errorf(wire.CodeBridge, wire.ReasonUnreachable, format, c.Peer, SendTimeout)
	}
}

// writeSSE posts a message. The answer to a request comes on the stream.
func (c *Conn) writeSSE(s *session, m *wire.Message) {
	switch {
	case m.Method == wire.MethodInitialized:
		c.tell(s, m)
	case m.IsRequest():
		c.startSSE(s, m)
	default:
		c.mu.Lock()
		f := c.flights[m.Body.Get("requestId").Key()]
		c.mu.Unlock()
		c.spawn(func() {
			if f != nil && m.Method == wire.MethodCancelled {
				<-f.sent
			}
			c.tell(s, m)
		})
	}
}

// startSSE posts a request, which is in flight until its POST is answered.
func (c *Conn) startSSE(s *session, m *wire.Message) {
	key, f := m.ID.Key(), &flight{sent: make(chan struct{})}
	markSent := sync.OnceFunc(func() { close(f.sent) })
	wrote := func(httptrace.WroteRequestInfo) { time.AfterFunc(acceptWait, markSent) }
	ctx := httptrace.WithClientTrace(c.ctx, &httptrace.ClientTrace{WroteRequest: wrote})
	c.mu.Lock()
	c.flights[key] = f
	c.mu.Unlock()
	c.spawn(func() {
		response, err := c.send(ctx, s, m)
		markSent()
		c.mu.Lock()
		if c.flights[key] == f {
			delete(c.flights, key)
		}
		c.mu.Unlock()
		if err != nil {
			c.deliver(wire.Failure(err).WithID(m.ID))
			return
		}
		defer func() { _ = response.Body.Close() }()
		if response.StatusCode/100 == 2 {
			return
		}
		r := c.refusal(response)
		c.deliver(r.message.WithID(m.ID))
		if r.status == http.StatusNotFound || r.aboutSession && !r.wantsLogin {
			c.stop(errors.New(c.Peer + " has ended the session"))
		}
	})
}
