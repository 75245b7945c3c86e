package streamable

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

// This file serves the HTTP+SSE transport of 2024-11-05. There a GET opens the session, and its
// response carries all that the bridge sends. The agent POSTs its messages, and each POST is only
// acknowledged. Sessions and streams are those of Streamable HTTP, so their limits hold here too.

// sseConn is the GET response of such a session, on which its streams take turns.
type sseConn struct {
	turn sync.Mutex // It guards out.
	out  *output

	mu     sync.Mutex
	closed bool
	calls  sync.WaitGroup // Each is a goroutine that writes one request's stream.
}

// ServeSSE opens a session of the older transport, which lasts as long as the request. The agent is
// told to POST to postURL followed by the session's ID. The caller passes those requests to
// [Endpoint.Serve], with that ID as their Mcp-Session-Id.
func (e *Endpoint) ServeSSE(w http.ResponseWriter, r *http.Request, view *relay.View, postURL string) {
	conn := &sseConn{out: &output{w: w}}
	s := newSession(e.newSessionID(), view)
	s.sse = conn
	if err := e.add(s); err != nil {
		Refuse(w, http.StatusServiceUnavailable, err)
		return
	}
	limit := e.relay.Config().Budget.Limit
	limit.Reserve(connectionCost)
	defer limit.Reserve(-connectionCost)
	rd := s.standalone.attach(fromUnread)
	defer func() {
		s.standalone.detach()
		s.leave()
		e.end(s) // This fails the calls in flight, and their errors are still written.
		conn.close()
	}()

	w.Header().Set("Content-Type", mcphttp.EventStream)
	w.Header().Set("Cache-Control", "no-cache, no-transform")
	w.Header().Set("X-Accel-Buffering", "no")
	keepalive := time.NewTicker(e.keepalive)
	defer keepalive.Stop()
	for open := conn.write("event: endpoint\ndata: " + postURL + s.id + "\n\n"); open; {
		select {
		case <-rd.wake:
			open = conn.writeUnread(s.standalone, rd)
		case <-keepalive.C:
			open = conn.write(": keepalive\n\n")
		case <-rd.replaced:
			return
		case <-s.Context().Done():
			return
		case <-r.Context().Done():
			return
		}
	}
}

// write reports whether the connection is still good.
func (c *sseConn) write(text string) bool {
	c.turn.Lock()
	defer c.turn.Unlock()
	c.out.write([]byte(text))
	return c.out.flush()
}

// writeUnread writes whole events, and reports whether the stream may have more later.
func (c *sseConn) writeUnread(st *stream, rd *reader) bool {
	c.turn.Lock()
	defer c.turn.Unlock()
	return c.out.writeUnread(st, rd, false)
}

// carry writes a request's stream in the background, up to its response, and then frees it.
func (c *sseConn) carry(st *stream, rd *reader) {
	done := func() {
		st.detach()
		st.free()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		done()
		return
	}
	c.calls.Go(func() {
		defer done()
		for c.writeUnread(st, rd) {
			<-rd.wake
		}
	})
}

// close returns once nothing writes to the response any more.
func (c *sseConn) close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.calls.Wait()
}

// isSSE reports whether a request is for a session of the older transport on this node.
func (e *Endpoint) isSSE(r *http.Request) bool {
	id := r.Header.Get(mcphttp.SessionID)
	if id == "" {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.sessions[id]
	return s != nil && s.sse != nil
}

// serveSSEPost takes one message of such a session.
func (e *Endpoint) serveSSEPost(w http.ResponseWriter, r *http.Request, view *relay.View) {
	if !isJSON(r.Header.Get("Content-Type")) {
		Refuse(w, http.StatusUnsupportedMediaType,
			wire.Errorf(wire.CodeInvalidRequest, wire.ReasonBadContentType, "the Content-Type must be %s", mcphttp.JSON))
		return
	}
	c := &post{Endpoint: e, w: w, r: r, view: view, session: e.enter(w, r, view)}
	if c.session == nil {
		return
	}
	defer c.session.leave()
	bad := c.read()
	defer func() { c.hold.Release() }()
	switch {
	case bad != nil && bad.Request && bad.ID != nil: // Some agents do not look at the status of a POST.
		c.answerOnSSE(func(context.Context) (*relay.Exchange, error) { return nil, bad.Cause }, bad.ID)
	case bad != nil:
		c.refuse(bad)
		return
	case c.message.IsRequest():
		c.addTrace(c.message)
		begin := func(ctx context.Context) (*relay.Exchange, error) {
			return c.relay.Begin(ctx, view, c.agent(), c.message)
		}
		c.answerOnSSE(begin, c.message.ID)
	default:
		c.receive(c.message)
	}
	w.WriteHeader(http.StatusAccepted)
}

// answerOnSSE begins the request with this ID, and has all that belongs to it written to the session's GET.
func (c *post) answerOnSSE(begin func(context.Context) (*relay.Exchange, error), id wire.Raw) {
	ctx, st, release := c.beginCall()
	st.replay = 0 // This transport resumes nothing.
	rd := st.attach(fromUnread)
	respond := func(response *wire.Message) {
		release()
		st.end(response)
	}
	if x, err := begin(membudget.WithRecipient(ctx, st.receiveRoom)); err != nil {
		respond(wire.Failure(err).WithID(id))
	} else {
		x.Flushed = st.flushed
		x.Serve(st.push, respond)
	}
	c.session.sse.carry(st, rd)
}
