package httpconn

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// session is what initialize settled. The zero value is for requests outside any session.
type session struct {
	hello        *wire.Message // The initialize request, which is sent again for a new session.
	revision     string
	capabilities wire.Object
	token        string // The login's token when the session was opened.
	began        time.Time
	deaf         chan struct{} // It is closed once we no longer try to keep the GET stream open.
	served       atomic.Bool   // A request other than initialize has succeeded in it.
	listening    sync.Once

	// endpoint is where the SSE transport posts. A session of that transport has no other field.
	endpoint *url.URL

	mu       sync.Mutex
	serverID string
}

// id returns the Mcp-Session-Id, or the empty string if the server has given none.
func (s *session) id() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.serverID
}

// replaceID takes the ID in the response to a request that was sent with the old one. Most servers
// give one only for initialize, but some give it later, and some change it.
func (s *session) replaceID(old, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id != "" && s.serverID == old && s.endpoint == nil {
		s.serverID = id
	}
}

func (c *Conn) current() *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session
}

func (c *Conn) setSession(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session = s
}

// openSession sends initialize. The session is good if the reply has no error.
func (c *Conn) openSession(hello *wire.Message) (*session, reply) {
	ctx, cancel := context.WithTimeout(c.ctx, SendTimeout)
	defer cancel()
	s := &session{hello: hello, began: time.Now(), deaf: make(chan struct{})}
	r := c.exchange(ctx, s, hello)
	s.revision = r.message.Body.Get("protocolVersion").Text()
	s.capabilities = r.message.Body.Get("capabilities").Object()
	s.token = c.lastToken()
	return s, r
}

// initialize settles the transport. If neither works, the first one's error is the answer.
func (c *Conn) initialize(hello *wire.Message) {
	var answer *wire.Message
	if !c.onlySSE {
		s, r := c.openSession(hello)
		answer = r.message
		if answer.Error == nil {
			c.setSession(s)
		}
		if !c.TrySSE || !maybeSSE(r) {
			c.deliver(answer.WithID(hello.ID))
			return
		}
	}
	err := c.openSSE()
	if err == nil {
		c.writeSSE(c.current(), hello)
		return
	}
	failure := wire.Failure(err)
	status, _ := failure.Error.Get("data", "status").Int()
	if answer == nil || status == http.StatusUnauthorized { // The advice to log in is the more useful error.
		answer = failure
	}
	c.deliver(answer.WithID(hello.ID))
}

// maybeSSE reports whether a refusal of initialize may be that of an SSE server. One of 2026-07-28
// uses the same statuses, but with errors of its own.
func maybeSSE(r reply) bool {
	statuses := []int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}
	statelessCodes := []int64{wire.CodeMethodNotFound, wire.CodeHeaderMismatch, wire.CodeMissingCapability, wire.CodeVersion}
	return slices.Contains(statuses, r.status) && !slices.Contains(statelessCodes, r.message.ErrorCode())
}

// initialized ends the handshake.
func (c *Conn) initialized(s *session) {
	c.tell(s, wire.New(wire.MethodInitialized, nil))
	c.startListening(s)
}

// announceListChanges has our user read the lists again: all of them, if we have not seen which there are.
func (c *Conn) announceListChanges(s *session) {
	for _, capability := range catalog.Capabilities {
		if s.capabilities == nil || s.capabilities.Get(capability).Exists() {
			c.deliver(wire.New(catalog.ChangeMethod(capability), nil))
		}
	}
}

// startListening opens the GET stream in the background, so a server that refuses it, or never
// answers, delays nothing.
func (c *Conn) startListening(s *session) {
	s.listening.Do(func() {
		c.spawn(func() {
			if c.Standalone == nil || *c.Standalone {
				c.listen(s)
			}
			if s.deaf != nil {
				close(s.deaf)
			}
		})
	})
}

// listen keeps the GET stream open while s is the session.
func (c *Conn) listen(s *session) {
	var at position
	var backoff syncx.Backoff
	everOpened := false
	for c.current() == s {
		opened := false
		status, lasted := c.get(c.ctx, s, &at, func(body io.Reader) {
			opened, everOpened = true, true
			c.readStream(body, &at, nil)
		})
		switch {
		case opened:
		case !isFinal(status) && c.AwaitServer != nil && c.AwaitServer(c.ctx):
			backoff = syncx.Backoff{}
			continue
		case status == http.StatusNotFound && everOpened && s.id() != "":
			if _, err := c.renew(c.ctx, s, nil); err == nil {
				return
			}
		case isFinal(status) && at.lastID != "":
			at.lastID = "" // The stream cannot be resumed, but may be opened anew.
		case c.Standalone != nil && c.ctx.Err() == nil:
			c.Log.Warn("the standalone stream was not opened; trying again", "with", c.Peer, "status", status)
		case (isFinal(status) || status/100 == 2 || status/100 == 3) && !everOpened:
			return // The server has no such stream.
		}
		if !at.wait(c.ctx, &backoff, lasted) {
			return
		}
	}
}
