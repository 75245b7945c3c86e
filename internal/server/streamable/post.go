package streamable

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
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
	// plainAnswerWait is how long a stateful agent's request waits for a plain JSON answer. After that
	// it gets a stream, which can be resumed if the connection is cut.
	plainAnswerWait = 50 * time.Millisecond
)

// post is one POST request while it is being served.
type post struct {
	*Endpoint
	w         http.ResponseWriter
	r         *http.Request
	view      *relay.View
	message   *wire.Message   // nil if the body is not one valid message
	stateless bool            // the message is of the stateless revision
	session   *session        // nil if the request names none
	batchBody []byte          // the body, if it is a batch
	size      int             // of the body
	hold      *membudget.Hold // the room of a large body, until beginCall gives it to the call
}

func (e *Endpoint) servePost(w http.ResponseWriter, r *http.Request, view *relay.View) {
	if !isJSON(r.Header.Get("Content-Type")) {
		Refuse(w, http.StatusUnsupportedMediaType,
			wire.Errorf(wire.CodeInvalidRequest, wire.ReasonBadContentType, "the Content-Type must be %s", mcphttp.JSON))
		return
	}
	c := &post{Endpoint: e, w: w, r: r, view: view}
	bad := c.read()
	defer func() { c.hold.Release() }()
	opensSession := false
	if bad == nil {
		c.stateless = c.isStateless()
		if err := c.checkHeaders(); err != nil {
			c.fail(http.StatusBadRequest, err)
			return
		}
		c.addTrace(c.message)
		opensSession = !c.stateless && c.message.IsRequest() && c.message.Method == wire.MethodInitialize
	}
	if !c.stateless && !opensSession && r.Header.Get(mcphttp.SessionID) != "" {
		c.session = e.enter(w, r, view)
		if c.session == nil {
			return
		}
		defer c.session.leave()
	}
	switch {
	case c.batchBody != nil && c.mayBatch():
		c.serveBatch()
	case bad != nil:
		c.refuse(bad)
	case opensSession:
		if done := c.beginInitialize(); done != nil {
			defer done()
			c.initialize()
		}
	case !c.message.IsRequest():
		c.receive(c.message)
		w.WriteHeader(http.StatusAccepted)
	default:
		if !c.forwardIfParked() {
			c.serveRequest()
		}
	}
}

// addTrace copies the request's W3C trace headers into a message.
func (c *post) addTrace(m *wire.Message) {
	relay.WithTrace(m, c.r.Header.Get("Traceparent"), strings.Join(c.r.Header.Values("Tracestate"), ","))
}

// read reads and parses the body. It returns what is wrong with the body, or nil.
func (c *post) read() *wire.BadFrame {
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(ReadTimeout)) // best effort, as for writing
	body := io.LimitReader(c.r.Body, c.readLimit())
	stopCharging := c.chargeReading(control)
	frame, hold, err := c.relay.Config().Budget.Requests.Read(c.r.Context(), body, c.r.ContentLength, c.maxMessage)
	if dropped := stopCharging(); dropped != nil {
		hold.Release()
		c.w.Header().Set("Connection", "close")
		return &wire.BadFrame{Cause: dropped}
	}
	// The bridge ends the request's context if its credential expires while the body is arriving.
	if ended, ours := errors.AsType[*wire.Error](context.Cause(c.r.Context())); ours {
		err = cmp.Or(err, error(ended))
	}
	c.hold, c.size = hold, len(frame)
	if err == nil {
		_ = control.SetReadDeadline(time.Time{})
		c.message, err = wire.Parse(frame)
		c.batchBody = asBatch(frame, err)
	}
	bad, ok := errors.AsType[*wire.BadFrame](err)
	if err != nil && !ok {
		return &wire.BadFrame{Cause: wire.Errorf(wire.CodeParse, wire.ReasonInvalidJSON, "the body could not be read: %v", err)}
	}
	return bad
}

// chargeReading counts the connection while its body is being read, and ends the reading if the
// memory limit drops it. The function that it returns ends the charge, and says if that has happened.
func (c *post) chargeReading(control *http.ResponseController) (stop func() *wire.Error) {
	var (
		mu      sync.Mutex
		over    bool
		dropped *wire.Error
	)
	holder := c.holder()
	charge := holder.Charge(func() {
		mu.Lock()
		defer mu.Unlock()
		if !over && control.SetReadDeadline(time.Unix(1, 0)) == nil {
			dropped = holder.Dropped("this request")
		}
	})
	charge.Set(readingCost)
	return func() *wire.Error {
		charge.Release()
		mu.Lock()
		defer mu.Unlock()
		over = true
		return dropped
	}
}

// holder is who is charged for the request: its session, or else its credential.
func (c *post) holder() *membudget.Holder {
	if c.session != nil {
		return c.session.Holder()
	}
	return c.relay.Config().AgentHolder(c.view.Principal, "")
}

// refuse answers a body that could not be used. If the body was a response, the request that it answered fails too.
func (c *post) refuse(bad *wire.BadFrame) {
	status, failure := http.StatusBadRequest, wire.Failure(bad.Cause)
	switch busy := bad.Cause.Reason == wire.ReasonBusy || bad.Cause.Reason == membudget.Reason; {
	case bad.Cause.Reason == wire.ReasonTooLarge:
		status = http.StatusRequestEntityTooLarge
	case busy && bad.Request && bad.ID != nil:
		status = http.StatusOK // as for any other call that is refused as busy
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

func (c *post) isStateless() bool {
	return relay.IsStateless(c.message) || c.r.Header.Get(mcphttp.Version) == wire.Stateless && c.message.Method != wire.MethodInitialize
}

// checkHeaders checks the protocol version, and that the headers of a stateless request agree with its body.
func (c *post) checkHeaders() error {
	version := c.r.Header.Get(mcphttp.Version)
	switch {
	case !c.stateless && version != "" && !wire.IsStateful(version) && c.message.Method != wire.MethodInitialize:
		return relay.UnsupportedVersion(version)
	case !c.stateless || !c.message.IsRequest():
		return nil
	}
	if err := relay.CheckDescribed(c.message); err != nil {
		return err
	}
	claimed := c.message.Meta.Get(wire.MetaVersion)
	if err := mcphttp.Check(c.r.Header, []mcphttp.Mirror{{Header: mcphttp.Version, Value: claimed}}); err != nil {
		return err
	}
	if claimed.Text() != wire.Stateless {
		return relay.UnsupportedVersion(claimed.Text())
	}
	return mcphttp.Check(c.r.Header, mcphttp.Standard(c.message))
}

func (c *post) agent() *relay.Session {
	if c.session == nil {
		return nil
	}
	return c.session.Session
}

func (c *post) fail(status int, err error) {
	writeJSON(c.w, status, wire.Failure(err).WithID(c.message.ID).Encode())
}

// status returns the HTTP status for a JSON-RPC error code. It is 200, except where the stateless revision names another.
func (c *post) status(code int64) int {
	switch {
	case !c.stateless:
	case code == wire.CodeMethodNotFound:
		return http.StatusNotFound
	case code == wire.CodeInvalidParams, code == wire.CodeHeaderMismatch, code == wire.CodeMissingCapability, code == wire.CodeVersion:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

// initialize opens a session, and keeps it only if the handshake succeeds.
func (c *post) initialize() {
	s, err := c.open(c.view)
	if err != nil {
		c.fail(http.StatusServiceUnavailable, err)
		return
	}
	defer s.leave()
	answered := make(chan *wire.Message, 1)
	if x, err := c.relay.Begin(c.r.Context(), c.view, s.Session, c.message); err != nil {
		answered <- wire.Failure(err).WithID(c.message.ID)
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

// serveRequest answers a request. With a session it outlives its connection; without, a dropped
// connection is the only way to cancel it.
func (c *post) serveRequest() {
	streams, prefersStream := accepts(c.r)
	if !streams && (c.message.Method == wire.MethodListen || c.message.Method == wire.MethodStreamEvents) {
		c.fail(http.StatusNotAcceptable, wire.Errorf(wire.CodeInvalidRequest, wire.ReasonBadContentType,
			"%s needs Accept: %s", c.message.Method, mcphttp.EventStream))
		return
	}
	ctx, st, release := c.beginCall()
	ctx = membudget.WithRecipient(ctx, st.receiveRoom)
	x, err := c.relay.Begin(ctx, c.view, c.agent(), c.message)
	if err != nil {
		release()
		c.fail(c.status(wire.Failure(err).ErrorCode()), err)
		return
	}
	if c.stateless {
		m := c.message
		x.CheckHeaders = func(headers []catalog.Header) error { return mcphttp.Check(c.r.Header, mcphttp.Params(m, headers)) }
	}
	// Keep only the ID, so that a large request can be collected while its response is being written.
	c.message = &wire.Message{ID: c.message.ID.Clone()}
	kept := false
	defer func() {
		if !kept {
			st.free()
		}
	}()
	rd, send := st.attach(fromUnread), st.push
	defer st.detach()
	var (
		becomeResumable <-chan struct{}
		needKeepalive   <-chan time.Time
	)
	switch {
	case !streams:
		send = func(m *wire.Message) bool { return !m.IsRequest() }
	case c.session != nil:
		becomeResumable = c.plainAnswer.Start()
	default:
		needKeepalive = time.After(c.keepalive)
	}
	x.Flushed = st.flushed
	x.Serve(send, func(response *wire.Message) {
		release()
		st.end(response)
	})

	select {
	case <-rd.wake:
	case <-becomeResumable:
	case <-needKeepalive:
	case <-c.r.Context().Done():
		c.fail(http.StatusOK, context.Cause(c.r.Context())) // the agent is still listening if the cause is its expired credential
		return
	}
	if code, ok := st.onlyResponse(); ok && (!prefersStream || c.status(code) != http.StatusOK) {
		writeAsJSON(c.w, c.status(code), st, rd, false)
		return
	}
	r := c.r
	if c.session != nil {
		kept = true
		c.session.keep(st)
	} else { // the exchange ends with the request, and its last message, which says why, must still be written
		r = r.WithContext(context.WithoutCancel(ctx))
	}
	c.pump(c.w, r, st, rd, c.session)
}

// beginCall returns the context for the body's requests, and the stream for their answers. With a
// session they outlive the POST. The body is charged until release is called, and if the memory
// limit or the budget drops it, the context ends.
func (c *post) beginCall() (ctx context.Context, st *stream, release func()) {
	holder, hold := c.holder(), c.hold
	c.hold = nil
	ctx, st = c.r.Context(), &stream{}
	c.charge(st, holder)
	if c.session != nil {
		ctx, st.replay = relay.WithPresence(c.session.Context(), st.hasReader), MaxReplay
	}
	ctx, cancel := context.WithCancelCause(ctx)
	st.cancel = cancel
	charge := holder.Charge(func() { cancel(holder.Dropped("this call")) })
	if hold == nil {
		charge.Set(c.size)
	}
	hold.ChargeTo(holder)
	hold.Pass(membudget.Work, func() { cancel(hold.Cause()) })
	return ctx, st, func() {
		hold.Release()
		charge.Release()
		cancel(nil)
	}
}
