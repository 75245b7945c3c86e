package httpconn

import (
	"context"
	"crypto/rand"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// session is what initialize settled. It does not change.
type session struct {
	id, revision string
	capabilities wire.Object
	token        string   // the login's, when it was opened
	endpoint     *url.URL // of the SSE transport, which has none of the others
}

func (c *Conn) current() *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session
}

func (c *Conn) greet(hello *wire.Message) (*session, *wire.Message, int) {
	ctx, cancel := context.WithTimeout(c.ctx, SendTimeout)
	defer cancel()
	answer, h := c.exchange(ctx, &session{}, hello)
	return &session{
		id: h.session, revision: answer.Body.Get("protocolVersion").Text(), capabilities: answer.Body.Get("capabilities").Object(), token: c.lastToken(),
	}, answer, h.status
}

var noSession = regexp.MustCompile(`(?i)session|not initialized`)

// disowned reports whether the answer to m says that the session is over, and that m did not run.
func (c *Conn) disowned(s *session, m, answer *wire.Message, status int) bool {
	switch status {
	case http.StatusForbidden: // a session may be bound to the user who opened it
		return s.token != c.lastToken()
	case http.StatusBadRequest: // many servers say it so; only a ping is safe to repeat on a guess
		return m.Method == wire.MethodPing && noSession.MatchString(answer.Error.Get("message").Text())
	}
	return status == http.StatusNotFound
}

// initialize settles the transport. If neither works, the first one's error is the answer.
func (c *Conn) initialize(hello *wire.Message) {
	var answer *wire.Message
	if !c.onlySSE {
		var s *session
		var status int
		if s, answer, status = c.greet(hello); answer.Error == nil {
			c.mu.Lock()
			c.session, c.hello = s, hello
			c.mu.Unlock()
		}
		if !c.TrySSE || !maybeSSE(status, answer.ErrorCode()) {
			c.deliver(answer.WithID(hello.ID))
			return
		}
	}
	if err := c.openSSE(); err == nil {
		c.writeSSE(c.current(), hello)
	} else if status, _ := wire.Failure(err).Error.Get("data", "status").Int(); answer == nil || status == http.StatusUnauthorized {
		c.deliver(wire.Failure(err).WithID(hello.ID))
	} else {
		c.deliver(answer.WithID(hello.ID))
	}
}

// maybeSSE reports whether a refusal of initialize may be that of an SSE server. One of 2026-07-28
// uses the same statuses, but with errors of its own.
func maybeSSE(status int, code int64) bool {
	return slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, status) &&
		!slices.Contains([]int64{wire.CodeMethodNotFound, wire.CodeHeaderMismatch, wire.CodeMissingCapability, wire.CodeVersion}, code)
}

func (c *Conn) initialized(s *session) {
	c.tell(s, wire.New(wire.MethodInitialized, nil))
	c.spawn(func() { c.listen(s) })
}

// renew replaces a session that the server has forgotten, unless that was done already. The new
// one gets the old one's log level and subscriptions, and its lists may differ.
func (c *Conn) renew(ctx context.Context, old *session) (*session, error) {
	if err := c.renewing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.renewing.Release(1)
	c.mu.Lock()
	s, hello, standing := c.session, c.hello, slices.Collect(maps.Values(c.standing))
	c.mu.Unlock()
	if s != old {
		return s, nil
	}
	s, answer, _ := c.greet(hello)
	if err := answer.Err(); err != nil {
		return nil, err
	}
	c.tell(s, wire.New(wire.MethodInitialized, nil))
	ctx, cancel := context.WithTimeout(c.ctx, SendTimeout)
	defer cancel()
	for _, m := range standing {
		if answer, _ := c.exchange(ctx, s, m.WithID(wire.String(rand.Text()))); answer.Error != nil {
			c.Log.Warn("a setting of the old session was not restored", "method", m.Method, "error", answer.Err())
		}
	}
	c.mu.Lock()
	c.session = s
	c.mu.Unlock()
	c.Log.Info("the session had ended, and a new one was opened", "with", c.Peer)
	c.spawn(func() { c.listen(s) })
	c.announce(s)
	return s, nil
}

// announce has the lists read again: all of them, if we have not seen which there are.
func (c *Conn) announce(s *session) {
	for _, capability := range catalog.Capabilities {
		if s.capabilities == nil || s.capabilities.Get(capability).Exists() {
			c.deliver(wire.New(catalog.ChangeMethod(capability), nil))
		}
	}
}

// listen keeps the standalone stream open while s is the session. It runs in the background, so
// a server that refuses it, or never answers, delays nothing.
func (c *Conn) listen(s *session) {
	if c.Standalone != nil && !*c.Standalone {
		return
	}
	var at position
	var backoff syncx.Backoff
	for worked := false; c.current() == s; {
		opened := false
		status, held := c.get(c.ctx, s, &at, func(body io.Reader) {
			worked, opened = true, true
			c.readStream(body, &at, nil)
		})
		switch {
		case opened:
		case status == http.StatusNotFound && worked && s.id != "":
			if _, err := c.renew(c.ctx, s); err == nil {
				return
			}
		case refused(status) && at.lastID != "":
			at.lastID = "" // it cannot be resumed, but may be opened anew
		case c.Standalone != nil && c.ctx.Err() == nil:
			c.Log.Warn("the standalone stream was not opened; trying again", "with", c.Peer, "status", status)
		case (refused(status) || status/100 == 2 || status/100 == 3) && !worked:
			return // the server has no such stream
		}
		if !at.wait(c.ctx, &backoff, held) {
			return
		}
	}
}
