package streamable

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

const (
	// ReadTimeout is how long an agent may take to send a request's body.
	ReadTimeout = 5 * time.Minute
	// patience is how long a stateful agent's request waits for a plain JSON answer. After that
	// it gets a stream, which can be resumed if the connection is cut.
	patience = 50 * time.Millisecond
)

// call is one POST.
type call struct {
	*Endpoint
	w         http.ResponseWriter
	r         *http.Request
	view      *relay.View
	m         *wire.Message
	stateless bool
	session   *session        // nil if it names none
	array     []byte          // the body, if it is a batch
	hold      *membudget.Hold // of a large body, until a call takes it over
}

func (e *Endpoint) post(w http.ResponseWriter, r *http.Request, view *relay.View) {
	if !isJSON(r.Header.Get("Content-Type")) {
		Refuse(w, http.StatusUnsupportedMediaType, wire.Errorf(wire.CodeInvalidRequest, "bad_content_type", "the Content-Type must be %s", mcphttp.JSON))
		return
	}
	c := &call{Endpoint: e, w: w, r: r, view: view}
	bad := c.read()
	defer func() { c.hold.Release() }()
	if c.stateless = bad == nil && c.isStateless(); bad == nil {
		if err := c.checkHeaders(); err != nil {
			c.fail(http.StatusBadRequest, err)
			return
		}
		relay.WithTrace(c.m, r.Header.Get("Traceparent"), strings.Join(r.Header.Values("Tracestate"), ","))
	}
	opens := bad == nil && !c.stateless && c.m.IsRequest() && c.m.Method == wire.MethodInitialize
	if !c.stateless && !opens && r.Header.Get(mcphttp.SessionID) != "" {
		if c.session = e.enter(w, r, view); c.session == nil {
			return
		}
		defer c.session.leave()
	}
	switch {
	case c.array != nil && c.mayBatch():
		c.serveBatch()
	case bad != nil:
		c.refuse(bad)
	case opens:
		if done := c.openElsewhere(); done != nil {
			defer done()
			c.initialize()
		}
	case !c.m.IsRequest():
		c.receive(c.m)
		w.WriteHeader(http.StatusAccepted)
	case !c.elsewhere():
		c.serve()
	}
}

func (c *call) read() *wire.BadFrame {
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(ReadTimeout)) // best effort, as for writing
	// A body past the limit is read on for a while, to find the id of the call that has to fail.
	body := io.LimitReader(c.r.Body, 4*int64(c.limit))
	frame, hold, err := c.relay.Config().Budget.Requests.Read(c.r.Context(), body, c.r.ContentLength, c.limit)
	if ended, ours := errors.AsType[*wire.Error](context.Cause(c.r.Context())); ours { // a slow body may outlast its credential
		err = cmp.Or(err, error(ended))
	}
	if c.hold = hold; err == nil {
		_ = control.SetReadDeadline(time.Time{})
		c.m, err = wire.Parse(frame)
		c.array = asBatch(frame, err)
	}
	bad, ok := errors.AsType[*wire.BadFrame](err)
	if err != nil && !ok {
		return &wire.BadFrame{Cause: wire.Errorf(wire.CodeParse, "invalid_json", "the body could not be read: %v", err)}
	}
	return bad
}

// refuse fails the one request that a bad body was, or that it answered.
func (c *call) refuse(bad *wire.BadFrame) {
	status, failure := http.StatusBadRequest, wire.Failure(bad.Cause)
	switch busy := bad.Cause.Reason == "busy"; {
	case bad.Cause.Reason == "too_large":
		status = http.StatusRequestEntityTooLarge
	case busy && bad.Request && bad.ID != nil:
		status = http.StatusOK // as for any call that is refused so
	case busy:
		status = http.StatusServiceUnavailable
	}
	if bad.Request {
		failure.ID = bad.ID
	} else if bad.Response && bad.ID != nil {
		c.receive(wire.Failure(bad.Lost("the agent")).WithID(bad.ID))
	}
	writeJSON(c.w, status, failure.Encode())
}

func (c *call) isStateless() bool {
	return relay.IsStateless(c.m) || c.r.Header.Get(mcphttp.Version) == wire.Stateless && c.m.Method != wire.MethodInitialize
}

func (c *call) checkHeaders() error {
	version := c.r.Header.Get(mcphttp.Version)
	switch {
	case !c.stateless && version != "" && !wire.IsStateful(version) && c.m.Method != wire.MethodInitialize:
		return relay.UnsupportedVersion(version)
	case !c.stateless || !c.m.IsRequest():
		return nil
	}
	if err := relay.CheckDescribed(c.m); err != nil {
		return err
	}
	claimed := c.m.Meta.Get(wire.MetaVersion)
	if err := mcphttp.Check(c.r.Header, []mcphttp.Mirror{{Header: mcphttp.Version, Value: claimed}}); err != nil {
		return err
	}
	if claimed.Text() != wire.Stateless {
		return relay.UnsupportedVersion(claimed.Text())
	}
	return mcphttp.Check(c.r.Header, mcphttp.Standard(c.m))
}

func (c *call) agent() *relay.Session {
	if c.session == nil {
		return nil
	}
	return c.session.Session
}

func (c *call) fail(status int, err error) {
	writeJSON(c.w, status, wire.Failure(err).WithID(c.m.ID).Encode())
}

// status is 200 but for the errors to which the stateless revision gives a status of their own.
func (c *call) status(code int64) int {
	switch {
	case !c.stateless:
	case code == wire.CodeMethodNotFound:
		return http.StatusNotFound
	case code == wire.CodeInvalidParams, code == wire.CodeHeaderMismatch, code == wire.CodeMissingCapability, code == wire.CodeVersion:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

func (c *call) initialize() {
	s, err := c.open(c.view)
	if err != nil {
		c.fail(http.StatusServiceUnavailable, err)
		return
	}
	defer s.leave()
	answered := make(chan *wire.Message, 1)
	if x, err := c.relay.Begin(c.r.Context(), c.view, s.Session, c.m); err != nil {
		answered <- wire.Failure(err).WithID(c.m.ID)
	} else {
		x.Serve(s.standalone.push, func(response *wire.Message) { answered <- response })
	}
	response := <-answered
	if response.Error != nil {
		c.end(s)
	} else {
		c.w.Header().Set(mcphttp.SessionID, s.id)
	}
	writeJSON(c.w, http.StatusOK, response.Encode())
}

// serve answers a request. With a session it outlives its connection; without, a dropped
// connection is the only way to cancel it.
func (c *call) serve() {
	ctx, wait := c.r.Context(), c.keepalive
	if c.session != nil {
		ctx, wait = c.session.Context(), patience
	}
	streams, prefersStream := accepts(c.r)
	if !streams && (c.m.Method == wire.MethodListen || c.m.Method == wire.MethodStreamEvents) {
		c.fail(http.StatusNotAcceptable, wire.Errorf(wire.CodeInvalidRequest, "bad_content_type", "%s needs Accept: %s", c.m.Method, mcphttp.EventStream))
		return
	}
	ctx, release := c.passHold(ctx)
	x, err := c.relay.Begin(ctx, c.view, c.agent(), c.m)
	if err != nil {
		release()
		c.fail(c.status(wire.Failure(err).ErrorCode()), err)
		return
	}
	if m := c.m; c.stateless {
		x.CheckHeaders = func(headers []catalog.Header) error { return mcphttp.Check(c.r.Header, mcphttp.Params(m, headers)) }
	}
	c.m = &wire.Message{ID: c.m.ID.Clone()} // a large one must not outlast its room, while the response is written
	st, kept := &stream{room: c.relay.Config().Budget.Results}, false
	defer func() {
		if !kept {
			st.free()
		}
	}()
	if c.session != nil {
		st.replay = MaxReplay
	}
	rd, send := st.attach(fromUnread), st.push
	var impatient <-chan time.Time
	if streams {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		impatient = timer.C
	} else {
		send = func(m *wire.Message) bool { return !m.IsRequest() }
	}
	x.Flushed = st.flushed
	x.Serve(send, func(response *wire.Message) {
		release()
		st.end(response)
	})

	select {
	case <-rd.wake:
	case <-impatient:
	case <-c.r.Context().Done():
		c.fail(http.StatusOK, context.Cause(c.r.Context())) // the agent is still there if it is its credential that ended
		return
	}
	out := st.output(c.w)
	defer st.done(out)
	if frame, code := st.lone(); frame != nil && (!prefersStream || c.status(code) != http.StatusOK) {
		out.json(c.status(code), frame)
		return
	}
	r := c.r
	if kept = c.session != nil; kept {
		c.session.keep(st)
		st.keepFor(c.session.Context())
	} else { // the exchange ends with the request, and says why
		r = r.WithContext(context.WithoutCancel(ctx))
	}
	c.pump(c.w, r, st, rd, c.session)
}

// passHold has a large request keep its room until release is called, though the POST may end first.
// If it loses that room, the context ends.
func (c *call) passHold(ctx context.Context) (_ context.Context, release func()) {
	hold, room := c.hold, c.relay.Config().Budget.Requests
	if hold == nil {
		return ctx, func() {}
	}
	c.hold = nil
	ctx, cancel := context.WithCancelCause(ctx)
	hold.Pass(membudget.Work, func() { cancel(room.Full()) })
	return ctx, func() {
		hold.Release()
		cancel(nil)
	}
}
