package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// maxRoutings is how often a request is routed, if its host leaves just before it is sent.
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

	relay     *Relay
	view      *View
	session   *Session // nil if the agent has none
	request   *wire.Message
	stateless bool
	began     time.Time
	caller    *hostconn.Caller
	query     routing.Query
	ctx       context.Context
	cancel    context.CancelCauseFunc
	send      Send

	host      *hostconn.Attached // that answers, once it is known
	unheld    bool               // draining does not wait for it
	uncounted bool               // it is no longer among the tenant's calls in flight
	reached   bool               // the request may have had an effect
}

// Begin takes a request in, so that a cancellation which follows it will find it. Unless it fails,
// the exchange must be served. The request is cancelled when ctx ends.
func (r *Relay) Begin(ctx context.Context, view *View, session *Session, m *wire.Message) (*Exchange, error) {
	x := &Exchange{relay: r, view: view, session: session, request: m, stateless: IsStateless(m), began: time.Now()}
	x.reached = m.Body.Get("requestState").Exists() // in an earlier round, perhaps before a restart
	if err := x.admit(ctx); err != nil {
		err = x.honest(err)
		x.report(activity.Outcome(wire.Failure(err)))
		return nil, err
	}
	return x, nil
}

func (x *Exchange) admit(ctx context.Context) error {
	meter := x.relay.config.Meter
	if err := cmp.Or(x.identify(), x.view.CheckScope(), meter.Requests.Take()); err != nil {
		return err
	} else if err := meter.Calls.Take(); err != nil {
		return err
	} else if err := x.relay.enter(x.request.Body.Get("requestState") != nil); err != nil {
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
		x.unhold()
	}
	return err
}

// identify works out who is calling.
func (x *Exchange) identify() error {
	m := x.request
	named := m.Meta.Get(wire.MetaSession)
	if named.Exists() && !named.IsString() {
		return badParams("_meta[%q] must be a string", wire.MetaSession)
	}
	if err := ident.CheckSession(named.Text()); err != nil {
		return badParams("%v", err)
	} else if err := x.view.checkSession(named.Text()); err != nil {
		return err
	}
	c := &hostconn.Caller{Principal: x.view.Principal, Location: x.view.Location}
	if s := x.session; s != nil {
		x.query = x.view.query(named.Text(), s.derived)
		c.Party = s.party(x.query.Session)
		if !x.stateless {
			s.describe(c)
		}
	} else if x.query = x.view.query(named.Text(), digest("credential", c.Principal)); x.query.Named {
		c.Party = c.Principal + "\x00" + x.query.Session
	} else {
		c.Party = rand.Text() // many agents may share the credential
	}
	c.Session, x.caller = x.query.Session, c
	if !x.stateless {
		return nil
	}
	c.Info, c.LogLevel = m.Meta.Get(wire.MetaClientInfo).Clone(), m.Meta.Get(wire.MetaLogLevel).Text()
	c.Capabilities = m.Meta.Get(wire.MetaCapabilities).Clone().Object()
	return checkStateless(m)
}

// Serve works on the request in the background. It calls respond once, with the response, and
// passes what comes before that to send.
func (x *Exchange) Serve(send Send, respond func(*wire.Message)) {
	x.send = send
	work := func() {
		defer x.unhold()
		response := x.recorded()
		x.uncount() // the agent may send its next request as soon as it has this answer
		respond(response)
	}
	if !x.relay.spawn(work) {
		work() // with every host gone, it is quick
	}
}

// unhold lets the relay drain without waiting for this request, as for one that only listens.
func (x *Exchange) unhold() {
	if !x.unheld {
		x.unheld = true
		x.uncount()
		x.relay.leave()
	}
}

func (x *Exchange) uncount() {
	if !x.uncounted {
		x.uncounted = true
		x.relay.config.Meter.Calls.Give()
	}
}

func (x *Exchange) response() *wire.Message {
	response, err := x.answer()
	for try := 1; try < maxRoutings && errors.Is(err, hostconn.ErrMoved) && !x.reached; try++ {
		x.host = nil
		response, err = x.answer()
	}
	if x.session != nil {
		x.session.untrack(x)
	}
	if x.cancel(nil); errors.Is(err, context.Canceled) {
		err = wire.Lostf("cancelled", "the agent has gone")
	}
	if err != nil {
		response = wire.Failure(x.honest(err))
	}
	return x.inRevision(response.WithID(x.request.ID))
}

// honest keeps an error of ours from saying that a call did not run, if it may have.
func (x *Exchange) honest(err error) error {
	own, ok := errors.AsType[*wire.Error](err)
	if !ok || !x.reached || own.MayRun {
		return err
	}
	own = new(*own)
	own.MayRun = true
	return own
}

func (x *Exchange) answer() (*wire.Message, error) {
	m := x.request
	if x.stateless && slices.Contains(statefulOnly, m.Method) || !x.stateless && m.Method == wire.MethodListen {
		return nil, wire.UnknownMethod(m.Method)
	}
	if strings.HasPrefix(m.Method, "events/") {
		return x.events()
	}
	if kind, ok := catalog.ListedBy(m.Method); ok {
		return x.list(kind)
	}
	switch m.Method {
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
	case wire.MethodCallTool:
		return x.callTool(m)
	case wire.MethodGetPrompt, wire.MethodRead, methodComplete:
		return x.call(m)
	}
	switch {
	case strings.HasPrefix(m.Method, "tasks/"):
		return x.task()
	case x.view.shared():
		return nil, wire.UnknownMethod(m.Method)
	}
	return x.call(m)
}

func badParams(format string, args ...any) *wire.Error {
	return wire.Errorf(wire.CodeInvalidParams, "invalid_params", format, args...)
}
