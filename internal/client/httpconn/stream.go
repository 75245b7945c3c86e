package httpconn

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// MaxResumes is how often in a row a request's stream may be opened again and soon end with no new event.
const MaxResumes = 5

// follow reads a request's stream up to the answer, and resumes the stream if it is cut.
func (c *Conn) follow(ctx context.Context, s *session, m *wire.Message, response *http.Response) *wire.Message {
	var at position
	answer := c.readStream(response.Body, &at, m)
	resumable := at.lastID != "" && !isStateless(m) // That revision resumes no stream, whatever IDs its events have.
	var backoff syncx.Backoff
	fruitless := 0
	for answer == nil && resumable && fruitless < MaxResumes && at.wait(ctx, &backoff, 0) {
		before := at.lastID
		status, lasted := c.get(ctx, s, &at, func(body io.Reader) { answer = c.readStream(body, &at, m) })
		resumable = at.lastID != "" && !isFinal(status)
		fruitless++
		if at.lastID != before || lasted >= syncx.StableAfter { // A proxy may cut a stream for being quiet.
			fruitless, backoff = 0, syncx.Backoff{}
		}
	}
	if answer == nil {
		return wire.Failure(wire.Lostf(wire.ReasonConnectionLost, "the stream from %s ended before it answered", c.Peer))
	}
	return answer
}

// wait sleeps for as long as the server asked, within reason, and then backs off. It reports
// whether ctx is still live.
func (p *position) wait(ctx context.Context, backoff *syncx.Backoff, lasted time.Duration) bool {
	return syncx.Sleep(ctx, min(p.retry, syncx.MaxBackoff)) && backoff.Wait(ctx, lasted)
}

// isFinal reports whether a status says that it is no use to ask the same again.
func isFinal(status int) bool {
	return status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// get opens a stream and has it read. It returns the status, or 0 if there was no response, and how
// long the stream lasted.
func (c *Conn) get(ctx context.Context, s *session, at *position, read func(io.Reader)) (status int, lasted time.Duration) {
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
		lasted = time.Since(opened)
	}
	return response.StatusCode, lasted
}

// readStream delivers a stream's messages up to the answer to request, which it returns. The request
// is nil for a stream that belongs to none.
func (c *Conn) readStream(body io.Reader, at *position, request *wire.Message) (answer *wire.Message) {
	readEvents(body, c.Limit, at, func(frame []byte, bad *wire.BadFrame) bool {
		answer = c.receive(frame, bad, request)
		return answer == nil
	})
	return answer
}

// receive handles one frame of the response to request, which may be nil, or else the reason why a
// frame was skipped. If the frame answers the request, it is returned. What else comes in a call's
// response belongs to that call, so it is given the call's tag.
func (c *Conn) receive(frame []byte, bad *wire.BadFrame, request *wire.Message) *wire.Message {
	var m *wire.Message
	if bad == nil {
		var err error
		m, err = parse(frame)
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
	case m.IsResponse() && request != nil && answers(m, request):
		return m
	case m.IsResponse() && c.handOver(m):
	case request == nil:
		c.deliver(m)
	case !m.IsResponse():
		if tag := request.Meta.Get(wire.MetaCall); tag != nil {
			m.Meta = m.Meta.With(wire.MetaCall, tag).With(wire.MetaSession, request.Meta.Get(wire.MetaSession))
		}
		c.deliver(m)
	}
	return nil
}

// answers reports whether a response on a request's own stream is for that request. An error may
// have no ID, and some servers send a number back as a string.
func answers(response, request *wire.Message) bool {
	return !response.ID.Exists() || response.ID.Key() == request.ID.Key() || response.ID.Text() == string(request.ID)
}
