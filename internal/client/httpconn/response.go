package httpconn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// maxRefusal is how much is read of a response that is no success.
const maxRefusal = 1 << 20

// reply is the outcome of posting a request.
type reply struct {
	// message is the server's answer, or else an error of ours.
	message *wire.Message
	// status is that of HTTP, or zero if there was no response.
	status int
	// aboutSession is set for a failure whose text mentions the session.
	aboutSession bool
	// wantsLogin is set if the server asks for other credentials.
	wantsLogin bool
}

// waiter takes the answer to a request if it comes on another stream than the request's own.
type waiter struct {
	answer chan *wire.Message
	stop   context.CancelFunc // It ends the reading of the request's own stream.
}

// exchange posts a request once, and waits for its answer on whichever stream that comes.
func (c *Conn) exchange(ctx context.Context, s *session, m *wire.Message) reply {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	key, w := m.ID.Key(), &waiter{answer: make(chan *wire.Message, 1), stop: stop}
	c.mu.Lock()
	c.waiters[key] = w
	c.mu.Unlock()

	r := c.postAndRead(ctx, s, m)

	c.mu.Lock()
	if c.waiters[key] == w {
		delete(c.waiters, key)
	}
	c.mu.Unlock()
	if len(w.answer) > 0 {
		r = reply{message: <-w.answer, status: http.StatusOK}
	}
	if r.message.Error == nil && m.Method != wire.MethodInitialize {
		s.served.Store(true)
	}
	if r.status/100 == 2 && r.message.ErrorCode() != wire.CodeBridge {
		r.aboutSession = sessionWords.Match(r.message.Error.Get("message"))
	}
	return r
}

// handOver gives a response to the request that waits for it, and reports whether there is one.
func (c *Conn) handOver(response *wire.Message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range []string{response.ID.Key(), response.ID.Text()} { // The second is a number sent back as a string.
		if w := c.waiters[key]; w != nil {
			delete(c.waiters, key)
			w.answer <- response
			w.stop()
			return true
		}
	}
	return false
}

func (c *Conn) postAndRead(ctx context.Context, s *session, m *wire.Message) reply {
	response, err := c.send(ctx, s, m)
	if err != nil {
		return reply{message: wire.Failure(err)}
	}
	defer func() { _ = response.Body.Close() }()
	r := reply{status: response.StatusCode}
	switch {
	case r.status/100 != 2:
		return c.refusal(response)
	case r.status == http.StatusAccepted:
		r.message = c.awaitStandalone(ctx, s, m)
	case isStream(response):
		r.message = c.follow(ctx, s, m, response)
	default:
		r.message = c.readBody(response.Body, m)
	}
	return r
}

// awaitStandalone waits while a request that the server has only accepted may still be answered on
// the GET stream. It returns the error for the case that no answer comes.
func (c *Conn) awaitStandalone(ctx context.Context, s *session, m *wire.Message) *wire.Message {
	if m.Method != wire.MethodInitialize && !isStateless(m) && s.deaf != nil {
		select {
		case <-s.deaf:
		case <-ctx.Done():
		}
	}
	return wire.Failure(wire.Lostf(wire.ReasonConnectionLost, "%s accepted the request, and has no stream to answer on", c.Peer))
}

// readBody returns the answer in a body of JSON, which is one message or a list of them.
func (c *Conn) readBody(body io.Reader, request *wire.Message) *wire.Message {
	frame, err := wire.ReadFrame(body, c.Limit)
	frame = bytes.TrimSpace(bytes.TrimPrefix(frame, []byte("\ufeff")))
	if err == nil && wire.Raw(frame).IsArray() && json.Valid(frame) {
		var answer *wire.Message
		for _, item := range wire.Raw(frame).Items() {
			if found := c.receive(item, nil, request); found != nil {
				answer = found
			}
		}
		if answer != nil {
			return answer
		}
	}
	var answer *wire.Message
	if err == nil {
		answer, err = parse(frame)
	}
	if bad, ok := errors.AsType[*wire.BadFrame](err); ok {
		return wire.Failure(bad.Lost(c.Peer))
	}
	if err != nil || !answer.IsResponse() {
		return wire.Failure(wire.Lostf(wire.ReasonConnectionLost, "%s did not send a whole answer", c.Peer))
	}
	return answer
}

// parse reads a message of the server's.
func parse(frame []byte) (*wire.Message, error) { return wire.Parse(wire.RepairUTF8(frame)) }

func isStream(response *http.Response) bool {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return response.StatusCode/100 == 2 && mediaType == mcphttp.EventStream
}

// refusal reads a response that is no success. Only a JSON-RPC error is quoted: a page may hold anything.
func (c *Conn) refusal(response *http.Response) reply {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusal)) // Whatever came is enough.
	challenge := strings.Join(response.Header.Values("WWW-Authenticate"), ", ")
	lacksScope := strings.Contains(challenge, "insufficient_scope")
	if lacksScope && c.ScopeNeeded != nil {
		c.ScopeNeeded(challenge)
	}
	r := reply{status: response.StatusCode, aboutSession: sessionWords.Match(body), wantsLogin: challenge != ""}
	advise := c.Advice != "" && (r.status == http.StatusUnauthorized || lacksScope)
	if m, err := parse(body); err == nil && m.Error != nil && !advise {
		r.message = m
		return r
	}
	err := wire.Errorf(wire.CodeBridge, wire.ReasonHTTPError, "%s answered HTTP %d %s", c.Peer, r.status, http.StatusText(r.status))
	if lacksScope {
		err.Message += ", as the token lacks a scope"
	}
	if advise {
		err.Message += "; " + c.Advice
	}
	err.MayRun = r.status/100 != 3 && r.status/100 != 4
	r.message = wire.Failure(err.With("status", wire.Int(int64(r.status))))
	return r
}
