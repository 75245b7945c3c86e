package relay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// maxRoutings is how many times a request is routed if its host keeps leaving just before it is sent.
const maxRoutings = 4

// Send passes a message to an agent without blocking, and reports whether it was taken.
// It must be safe for concurrent use.
type Send func(*wire.Message) bool

// Exchange is one request of an agent, from its arrival to its answer.
type Exchange struct {
	// CheckHeaders, if set, is called with the headers that a tool asks for, before it runs.
	CheckHeaders func([]catalog.Header) error
	// Flushed must be set. It returns a channel that is closed once the agent has taken what was sent.
	Flushed func() <-chan struct{}

	relay  *Relay
	ctx    context.Context
	cancel context.CancelCauseFunc
	send   Send
	began  time.Time

	// Who is asking.
	view      *View
	session   *Session // nil if the agent has none
	stateless bool
	caller    *hostconn.Caller // the agent as its host will see it
	query     routing.Query    // the agent as routing sees it

	// What is asked.
	request    *wire.Message
	target     target
	dispatcher *ownTool // set if the request calls its target through a tool such as bridge_call_tool

	// How far it has come.
	host          *hostconn.Attached // the host that answers, once that is known
	mayHaveRun    bool               // the request may have had an effect at its host
	trace         activity.Trace     // what the console is shown of that
	quotaReleased bool
	drainReleased bool
}

// Begin takes a request in, so that a cancellation which follows it will find it. Unless it fails,
// the exchange must be served. The request is cancelled when ctx ends.
func (r *Relay) Begin(ctx context.Context, view *View, session *Session, m *wire.Message) (*Exchange, error) {
	x := &Exchange{relay: r, view: view, session: session, request: m, began: time.Now()}
	x.parse()
	if err := x.admit(ctx); err != nil {
		err = x.markMayHaveRun(err)
		x.recordResponse(x.showInConsole(), wire.Failure(err))
		return nil, err
	}
	return x, nil
}

// parse reads what the request is about. No later stage looks at its name again.
func (x *Exchange) parse() {
	m := x.request
	x.stateless = IsStateless(m)
	// A call that has a state ran in an earlier round, perhaps before the bridge restarted.
	x.mayHaveRun = m.Body.Get("requestState").Exists()
	x.target = x.view.parseTarget(m.Method, m.Body)
	x.dispatcher = x.view.dispatcherOf(&x.target)
	if x.dispatcher != nil {
		x.target = x.view.parseTarget(m.Method, x.target.arguments.Object())
	}
}

// admit finds out who is calling, and counts the request against the tenant's and the session's limits.
func (x *Exchange) admit(ctx context.Context) error {
	meter := x.relay.config.Meter
	if err := cmp.Or(x.identify(), x.view.CheckScope(), meter.Requests.Take()); err != nil {
		return err
	}
	if err := meter.Calls.Take(); err != nil {
		return err
	}
	continuesCall := x.request.Body.Get("requestState") != nil
	if err := x.relay.enter(continuesCall); err != nil {
		meter.Calls.Give()
		return err
	}
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	if x.session == nil {
		return nil
	}
	err := x.session.track(x)
	if err != nil {
		x.cancel(nil)
		x.release()
	}
	return err
}

// Serve works on the request in the background. It calls respond once, with the response, and
// passes what comes before that to send.
func (x *Exchange) Serve(send Send, respond func(*wire.Message)) {
	x.send = send
	work := func() {
		growStack()
		defer x.release()
		response := x.answer()
		x.releaseQuota() // The agent may send its next request as soon as it has this answer.
		respond(response)
	}
	if !x.relay.spawn(work) {
		work() // The relay is closed and every host is gone, so this is quick.
	}
}

// answer works out the response to the request, and records it.
func (x *Exchange) answer() *wire.Message {
	var response *wire.Message
	err := x.resolveBareName()
	defer x.noteConversation()()
	consoleID := x.showInConsole()
	if err == nil {
		response, err = x.handle()
	}
	if err == nil {
		x.noteSettings()
	}
	response = x.finish(response, err)
	x.recordResponse(consoleID, response)
	return response
}

// handle answers the request. If its host leaves just before it is sent, it tries the next host.
func (x *Exchange) handle() (*wire.Message, error) {
	response, err := x.handleMethod()
	for try := 1; try < maxRoutings && errors.Is(err, hostconn.ErrMoved) && !x.mayHaveRun; try++ {
		x.host = nil
		response, err = x.handleMethod()
	}
	return response, err
}

// handleMethod passes the request to the function that serves its method.
func (x *Exchange) handleMethod() (*wire.Message, error) {
	method := x.request.Method
	if x.stateless && slices.Contains(statefulOnly, method) || !x.stateless && method == wire.MethodListen {
		return nil, wire.UnknownMethod(method)
	}
	if strings.HasPrefix(method, "events/") {
		return x.events()
	}
	if kind, ok := catalog.ListedBy(method); ok {
		return x.list(kind)
	}
	if strings.HasPrefix(method, "tasks/") {
		return x.task()
	}
	switch method {
	case wire.MethodCallTool:
		return x.callTool()
	case wire.MethodGetPrompt, wire.MethodRead, methodComplete:
		return x.call(x.request)
	case wire.MethodInitialize:
		return x.initialize()
	case wire.MethodDiscover:
		return x.discover()
	case wire.MethodPing:
		return wire.Result(nil), nil
	case wire.MethodSetLevel:
		return x.setLevel()
	case wire.MethodSubscribe, wire.MethodUnsubscribe:
		return x.subscribe()
	case wire.MethodListen:
		return x.listen()
	}
	if x.view.shared() {
		return nil, wire.UnknownMethod(method)
	}
	return x.call(x.request) // The agent's one host may know this method.
}

// finish ends the exchange, and turns its outcome into a response in the agent's revision.
func (x *Exchange) finish(response *wire.Message, err error) *wire.Message {
	if x.session != nil {
		x.session.untrack(x)
	}
	x.cancel(nil)
	if errors.Is(err, context.Canceled) {
		err = wire.Lostf(wire.ReasonCancelled, "the agent has gone")
	}
	if err != nil {
		response = wire.Failure(x.markMayHaveRun(err))
	}
	return x.inRevision(response.WithID(x.request.ID))
}

// markMayHaveRun keeps an error of the bridge's from saying that a call did not run, if it may have.
func (x *Exchange) markMayHaveRun(err error) error {
	own, ok := errors.AsType[*wire.Error](err)
	if !ok || !x.mayHaveRun || own.MayRun {
		return err
	}
	marked := *own
	marked.MayRun = true
	return &marked
}

// release stops counting the request as in flight, so that draining does not wait for it.
// A request that only listens calls it early.
func (x *Exchange) release() {
	if !x.drainReleased {
		x.drainReleased = true
		x.releaseQuota()
		x.relay.leave()
	}
}

// releaseQuota stops counting the request against the tenant's limit of calls in flight.
func (x *Exchange) releaseQuota() {
	if !x.quotaReleased {
		x.quotaReleased = true
		x.relay.config.Meter.Calls.Give()
	}
}
