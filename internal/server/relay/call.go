package relay

import (
	"errors"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var errAgentSlow = wire.Lostf(wire.ReasonAgentSlow, "the agent does not read what is sent during the call")

// callTool serves tools/call.
func (x *Exchange) callTool() (*wire.Message, error) {
	if x.dispatcher != nil {
		return x.callThroughDispatcher()
	}
	return x.callTarget(x.request)
}

// callTarget calls the target tool, which is either the bridge's own or a host's.
func (x *Exchange) callTarget(m *wire.Message) (*wire.Message, error) {
	if x.view.shared() && x.target.isOwnTool() {
		return x.callOwn()
	}
	return x.call(m)
}

// call takes a request for a tool, a prompt or a resource to its host, and returns the response.
// Its stages follow below in order, except for the translations, which are in translate.go.
func (x *Exchange) call(m *wire.Message) (*wire.Message, error) {
	if err := x.authorize(); err != nil {
		return nil, err
	}
	earlier, err := x.earlierRound()
	if err != nil {
		return nil, err
	}
	if earlier != nil && earlier.Parked != "" {
		return x.resumeParked(earlier) // The call is still in flight at its host.
	}
	m, err = x.route(m, earlier)
	if err != nil {
		return nil, err
	}
	if x.hostCannotComplete() {
		return wire.Result(wire.Object{{Key: "completion", Value: wire.Raw(`{"values":[]}`)}}), nil
	}
	m, nameAtHost, err := x.translateRequest(m)
	if err != nil {
		return nil, err
	}
	// The embedder is asked last, since it is told the name that the host has for the target.
	if err := x.askEmbedder(x.target.host, m.Method, nameAtHost, m.Body.Get("arguments")); err != nil {
		return nil, err
	}
	return x.forward(m)
}

// authorize refuses a target that is outside the endpoint's filter or the credential's scope.
func (x *Exchange) authorize() error {
	t, view := &x.target, x.view
	if t.isTool() && !view.allows(t.name) {
		return wire.Errorf(wire.CodeInvalidParams, wire.ReasonUnknownTool, "the tool %s is not in this endpoint's filter", wire.Quote(t.name))
	}
	if t.isTool() && view.Scope.Tools != nil && !view.Scope.Tools.Allow(x.sharedName()) {
		return access.Forbidden("tool", t.name)
	}
	if view.shared() {
		if err := t.checkForm(); err != nil {
			return err
		}
	}
	if t.isTool() {
		return nil
	}
	return view.checkHost(t.host)
}

// sharedName returns the target tool's name on the shared endpoint, which is the name that scopes use.
func (x *Exchange) sharedName() string {
	if x.view.shared() {
		return x.target.name
	}
	return catalog.Namespace(x.view.Host, x.target.name, x.relay.config.NameLength)
}

// route sets x.host. A call's first round goes to the host that serves the caller. A later round
// goes to the instance that began the call, and route gives its request that host's own state back.
func (x *Exchange) route(m *wire.Message, earlier *state) (*wire.Message, error) {
	var err error
	if earlier == nil {
		var rules activity.Rules
		x.host, rules, err = x.relay.table.PickAndExplain(x.ctx, x.target.host, x.query)
		x.noteRouted(rules)
		return m, err
	}
	x.mayHaveRun = earlier.Visits == nil // A host that wants a URL visited first has refused the call.
	m, err = earlier.restore(m)
	if err != nil {
		return nil, err
	}
	x.host, err = x.relay.table.Find(x.ctx, earlier.Host, x.query)
	x.noteRouted(activity.ByEarlierRound)
	return m, err
}

// hostCannotComplete reports whether the request asks for completions that the shared endpoint
// announced and this host lacks. Revision 2024-11-05 had no way to announce them.
func (x *Exchange) hostCannotComplete() bool {
	if x.request.Method != methodComplete || !x.view.shared() {
		return false
	}
	return !x.host.Offers("completions") && x.host.Server.Revision != "2024-11-05"
}

// forward sends a translated request to x.host, and returns the final response. If a stateless host
// needs input, a stateless agent is told so, and a stateful one is asked while its request stays open.
func (x *Exchange) forward(m *wire.Message) (*wire.Message, error) {
	for range MaxRounds + 1 {
		response, err := x.sendToHost(m)
		if errors.Is(err, hostconn.ErrMoved) && x.mayHaveRun {
			// The host left between two rounds, so only the same instance can go on.
			x.host, err = x.relay.table.Find(x.ctx, x.host.Identity(), x.query)
			if err == nil {
				continue
			}
		}
		switch {
		case err != nil:
			return nil, err
		case !x.host.Server.Stateless():
			return x.askToVisit(response), nil
		case response.Body.Get("resultType").Text() != "input_required":
			return response, nil
		case x.stateless:
			return x.wrapHostState(response), nil
		}
		inputs, err := x.gatherInputs(response.Body.Get("inputRequests").Object())
		if err != nil {
			return nil, err
		}
		m = m.Copy()
		m.Body = m.Body.With("inputResponses", inputs).With("requestState", response.Body.Get("requestState"))
	}
	return nil, wire.Lostf(wire.ReasonTooManyRounds, "%v asked for input more often than the limit of %d times", x.host, MaxRounds)
}

// sendToHost sends one request to x.host, and waits for its response.
func (x *Exchange) sendToHost(m *wire.Message) (*wire.Message, error) {
	x.trace.Sent(time.Since(x.began))
	call, err := x.host.Start(x.ctx, x.caller, m)
	if err != nil {
		return nil, err
	}
	response, err := x.awaitResponse(call)
	// If the host is on another node, we learn only now that the request was never sent.
	if !errors.Is(err, hostconn.ErrMoved) && !errors.Is(err, hostconn.ErrNotSent) {
		x.mayHaveRun = true
	}
	return response, err
}

// awaitResponse passes the host's notifications and questions to the agent, and returns the translated
// response. A stateless agent cannot be asked during its request, so for it a question parks the call.
func (x *Exchange) awaitResponse(call hostconn.Call) (*wire.Message, error) {
	stopWatching := func() {}
	defer func() { stopWatching() }()
	for {
		next, err := call.Next(x.ctx)
		switch {
		case err != nil:
			return nil, err
		case next.Message.IsResponse():
			return x.translateResponse(next.Message), nil
		case next.Message.Method == wire.MethodWaiting:
			stopWatching()
			if next.Message.Body.Get("waiting").IsTrue() {
				stopWatching = x.cancelIfAgentLeaves()
			}
		case next.Question == nil:
			if !x.notify(next.Message) {
				call.Cancel(errAgentSlow)
				return nil, errAgentSlow
			}
		case x.stateless:
			if err := x.checkAskable(next.Message); err != nil {
				next.Refuse(err)
				continue
			}
			return x.park(&parked{host: x.host, call: call, asked: next})
		case x.session != nil:
			x.trace.Asked()
			x.session.relayQuestion(x.host, next, x.caller.Capabilities, x.send)
		default:
			next.Refuse(wire.Errorf(wire.CodeMethodNotFound, wire.ReasonMissingCapability, "the agent has no session, so it cannot be asked"))
		}
	}
}

// notify passes on a notification that belongs to this request, and reports whether the agent keeps up.
func (x *Exchange) notify(m *wire.Message) bool {
	if !wantsNotification(m, x.caller.LogLevel, x.stateless) {
		return true
	}
	m = x.view.forAgent(x.host, m)
	if x.stateless && m.Method == wire.MethodProgress {
		// Each round of a call has a progress token of its own.
		token := x.request.Meta.Get(wire.MetaProgressToken)
		if !token.Exists() {
			return true
		}
		m.Body = m.Body.With("progressToken", token)
	}
	m.Meta = x.withSubscriptionID(m.Meta)
	return x.send(m)
}
