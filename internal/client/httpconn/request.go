package httpconn

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// MaxResumes is how often in a row a request's stream is opened again, and soon ends with no news.
const MaxResumes = 5

// flight is a request that has no answer yet.
type flight struct {
	stateless bool
	abort     context.CancelFunc
	sent      chan struct{}
}

func stateless(m *wire.Message) bool { return m.Meta.Get(wire.MetaVersion).Text() == wire.Stateless }

func (c *Conn) start(m *wire.Message) {
	ctx, abort := context.WithCancel(c.ctx)
	f := &flight{stateless(m), abort, make(chan struct{})}
	sent := sync.OnceFunc(func() { close(f.sent) })
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { sent() }})
	c.mu.Lock()
	c.flights[m.ID.Key()] = f
	c.mu.Unlock()
	c.spawn(func() {
		defer abort()
		answer := c.request(ctx, m)
		sent()
		c.mu.Lock()
		wanted := c.flights[m.ID.Key()] == f
		if wanted {
			delete(c.flights, m.ID.Key())
			c.remember(m, answer)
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

// request returns the answer to m. It sends m twice only if the server said that it did not run:
// the session was gone, or its headers were those of an earlier schema.
func (c *Conn) request(ctx context.Context, m *wire.Message) *wire.Message {
	s, sent := c.current(), c.headersOf(m)
	answer, response := c.exchange(ctx, s, m)
	if stateless(m) && response.status == http.StatusBadRequest && answer.ErrorCode() == wire.CodeHeaderMismatch && c.relist(ctx, s, m, sent) {
		answer, _ = c.exchange(ctx, s, m)
	}
	if stateless(m) || s.id == "" || !c.disowned(s, m, answer, response.status) {
		return answer
	}
	s, err := c.renew(ctx, s)
	if err != nil {
		return wire.Failure(wire.Errorf(wire.CodeBridge, "unreachable", "%s has ended the session, and a new one failed: %v", c.Peer, err))
	}
	answer, _ = c.exchange(ctx, s, m)
	return answer
}

// head is what an HTTP response says besides its body.
type head struct {
	status  int
	session string
}

// send posts a request. Its error says whether the request may have run.
func (c *Conn) send(ctx context.Context, s *session, m *wire.Message) (*http.Response, error) {
	var connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	response, err := c.post(traced, s, m)
	if err != nil && connected.Load() {
		return nil, wire.Lostf("connection_lost", "the connection to %s ended before it answered (%v)", c.Peer, err)
	} else if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return nil, wire.Errorf(wire.CodeBridge, "unreachable", "%s cannot be reached: %v; for a private CA, give --ca-file", c.Peer, err)
	} else if err != nil {
		return nil, wire.Errorf(wire.CodeBridge, "unreachable", "%s cannot be reached: %v", c.Peer, err)
	}
	return response, nil
}

func (c *Conn) exchange(ctx context.Context, s *session, m *wire.Message) (*wire.Message, head) {
	response, err := c.send(ctx, s, m)
	if err != nil {
		return wire.Failure(err), head{}
	}
	defer func() { _ = response.Body.Close() }()
	h := head{response.StatusCode, response.Header.Get(mcphttp.SessionID)}
	switch {
	case response.StatusCode != http.StatusOK:
		return c.refusal(response), h
	case isStream(response):
		if m.Method == wire.MethodInitialize {
			s = &session{id: h.session}
		}
		return c.follow(ctx, s, m, response), h
	}
	frame, err := wire.ReadFrame(response.Body, c.Limit)
	var answer *wire.Message
	if err == nil {
		answer, err = wire.Parse(frame)
	}
	if bad, ok := errors.AsType[*wire.BadFrame](err); ok {
		return wire.Failure(bad.Lost(c.Peer)), h
	} else if err != nil || !answer.IsResponse() {
		return wire.Failure(wire.Lostf("connection_lost", "%s did not send a whole answer", c.Peer)), h
	}
	return answer, h
}

func isStream(response *http.Response) bool {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return response.StatusCode == http.StatusOK && mediaType == mcphttp.EventStream
}

// refusal reads a response that is no success. Only a JSON-RPC error is quoted: a page may hold anything.
func (c *Conn) refusal(response *http.Response) *wire.Message {
	frame, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)) // what came is enough
	status := response.StatusCode
	advise := c.Advice != "" && (status == http.StatusUnauthorized || strings.Contains(response.Header.Get("WWW-Authenticate"), "insufficient_scope"))
	if m, err := wire.Parse(frame); err == nil && m.Error != nil && !advise {
		return m
	}
	err := wire.Errorf(wire.CodeBridge, "http_error", "%s answered HTTP %d %s", c.Peer, status, http.StatusText(status))
	if advise {
		err.Message += "; " + c.Advice
	}
	err.MayRun = status/100 != 3 && status/100 != 4
	return wire.Failure(err.With("status", wire.Int(int64(status))))
}

// follow reads a request's stream up to the answer, and resumes it if it is cut.
func (c *Conn) follow(ctx context.Context, s *session, m *wire.Message, response *http.Response) *wire.Message {
	var at position
	answer := c.readStream(response.Body, &at, m)
	if stateless(m) { // that revision resumes no stream, whatever IDs its events have
		at.lastID = ""
	}
	for tries, backoff := 0, (syncx.Backoff{}); answer == nil && at.lastID != "" && tries < MaxResumes && at.wait(ctx, &backoff, 0); tries++ {
		before := at.lastID
		status, held := c.get(ctx, s, &at, func(body io.Reader) { answer = c.readStream(body, &at, m) })
		if refused(status) {
			break
		}
		if at.lastID != before || held >= syncx.StableAfter { // a proxy may cut a stream for being quiet
			tries, backoff = -1, syncx.Backoff{}
		}
	}
	if answer == nil {
		return wire.Failure(wire.Lostf("connection_lost", "the stream from %s ended before it answered", c.Peer))
	}
	return answer
}

// wait sleeps for as long as the server asked, within reason, and then backs off.
func (p *position) wait(ctx context.Context, backoff *syncx.Backoff, held time.Duration) bool {
	return syncx.Sleep(ctx, min(p.retry, syncx.MaxBackoff)) && backoff.Wait(ctx, held)
}

// refused reports whether a status says that it is no use to ask the same again.
func refused(status int) bool {
	return status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// get opens a stream and has it read. It returns the status, or 0 if there was no response, and how
// long the stream lasted.
func (c *Conn) get(ctx context.Context, s *session, at *position, read func(io.Reader)) (status int, held time.Duration) {
	header := http.Header{"Accept": {mcphttp.EventStream}}
	if at.lastID != "" {
		header.Set(mcphttp.LastEventID, at.lastID)
	}
	response, err := c.do(ctx, s, http.MethodGet, header, nil)
	if err != nil {
		return 0, 0
	}
	defer func() { _ = response.Body.Close() }()
	if isStream(response) {
		opened := time.Now()
		read(response.Body)
		held = time.Since(opened)
	}
	return response.StatusCode, held
}

// readStream delivers a stream's messages up to the answer to request, which it returns. What comes
// on a call's stream belongs to that call, so it is given the call's tag. The request may be nil.
func (c *Conn) readStream(body io.Reader, at *position, request *wire.Message) (answer *wire.Message) {
	readEvents(body, c.Limit, at, func(frame []byte, bad *wire.BadFrame) bool {
		var m *wire.Message
		if bad == nil {
			var err error
			m, err = wire.Parse(frame)
			bad, _ = errors.AsType[*wire.BadFrame](err)
		}
		if bad != nil && bad.Response && (bad.ID != nil || request != nil) {
			m, bad = wire.Failure(bad.Lost(c.Peer)).WithID(bad.ID), nil
		}
		switch {
		case bad != nil:
			c.Log.Warn("a message was skipped", "from", c.Peer, "error", bad)
			if bad.Request && bad.ID != nil {
				c.spawn(func() { c.tell(c.current(), wire.Failure(bad.Cause).WithID(bad.ID)) })
			}
		case request == nil:
			c.deliver(m)
		case m.IsResponse():
			if m.ID.Key() == request.ID.Key() || !m.ID.Exists() {
				answer = m
			}
		default:
			if tag := request.Meta.Get(wire.MetaCall); tag != nil {
				m.Meta = m.Meta.With(wire.MetaCall, tag).With(wire.MetaSession, request.Meta.Get(wire.MetaSession))
			}
			c.deliver(m)
		}
		return answer == nil
	})
	return answer
}
