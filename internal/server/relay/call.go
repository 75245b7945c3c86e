package relay

import (
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var errAgentSlow = wire.Lostf("agent_slow", "the agent does not read what is sent during the call")

func (x *Exchange) callTool(m *wire.Message) (*wire.Message, error) {
	name := m.Body.Get("name").Text()
	if owner, _, _ := catalog.SplitName(name); x.view.shared() && owner == routing.OwnName {
		return x.callOwn(m)
	}
	if !x.view.allows(name) {
		return nil, wire.Errorf(wire.CodeInvalidParams, "unknown_tool", "the tool %s is not in this endpoint's filter", wire.Quote(name))
	} else if x.view.Scope.Tools != nil && !x.view.Scope.Tools.Allow(x.sharedName(name)) {
		return nil, access.Forbidden("tool", name)
	}
	return x.call(m)
}

// call takes a request to the host that it names, or back to the one that asked for input.
func (x *Exchange) call(m *wire.Message) (*wire.Message, error) {
	name, err := x.view.hostOf(m)
	if err == nil && m.Method != wire.MethodCallTool {
		err = x.view.checkHost(name)
	}
	if err != nil {
		return nil, err
	}
	binding := x.binding(m)
	var resumed *state
	if sealed := m.Body.Get("requestState"); sealed.Exists() && takesInput(m.Method) {
		if resumed, err = x.relay.sealer.open(binding, sealed.Text()); err != nil {
			return nil, err
		}
	}
	switch {
	case resumed == nil:
		x.host, err = x.relay.table.Pick(x.ctx, name, x.query)
	case resumed.Parked != "" && resumed.Arguments != argumentsDigest(x.request):
		return nil, badState("the call began with other arguments")
	case resumed.Parked != "":
		return x.resume(binding, resumed.Parked)
	default:
		x.reached = resumed.Visits == nil // a host that wants a visit first has refused the call
		if m, err = resumed.restore(m); err == nil {
			x.host, err = x.relay.table.Find(x.ctx, resumed.Host, x.query)
		}
	}
	if err != nil {
		return nil, err
	}
	if m.Method == methodComplete && x.view.shared() && !x.host.Offers("completions") && x.host.Server.Revision != "2024-11-05" {
		return wire.Result(wire.Object{{Key: "completion", Value: wire.Raw(`{"values":[]}`)}}), nil
	}
	if m, err = x.inward(m); err != nil {
		return nil, err
	} else if err := x.authorize(name, m.Method, subjectOf(m).name, m.Body.Get("arguments")); err != nil {
		return nil, err
	}
	return x.rounds(binding, m)
}

// await relays what the host sends until the response, which it returns in the agent's terms.
// A stateless agent cannot be asked during its request, so a question ends the wait too.
func (x *Exchange) await(binding string, call hostconn.Call) (*wire.Message, error) {
	for {
		e, err := call.Next(x.ctx)
		switch {
		case err != nil:
			return nil, err
		case e.Message.IsResponse():
			return x.outwardResponse(e.Message), nil
		case e.Question == nil:
			if !x.notify(e.Message) {
				call.Cancel(errAgentSlow)
				return nil, errAgentSlow
			}
		case x.stateless:
			if err := x.checkAskable(e.Message); err != nil {
				e.Refuse(err)
				continue
			}
			return x.park(binding, &parked{host: x.host, call: call, asked: e})
		case x.session != nil:
			x.session.put(x.host, e, x.caller.Capabilities, x.send)
		default:
			e.Refuse(wire.Errorf(wire.CodeMethodNotFound, "missing_capability", "the agent has no session, so it cannot be asked"))
		}
	}
}

// notify passes on a notification that belongs to this request, and reports whether the agent keeps up.
func (x *Exchange) notify(m *wire.Message) bool {
	if !wanted(m, x.caller.LogLevel, x.stateless) {
		return true
	}
	m = x.view.outward(x.host, m)
	if x.stateless && m.Method == wire.MethodProgress { // each round of a call has a token of its own
		token := x.request.Meta.Get(wire.MetaProgressToken)
		if !token.Exists() {
			return true
		}
		m.Body = m.Body.With("progressToken", token)
	}
	m.Meta = x.withOwnID(m.Meta)
	return x.send(m)
}

// withOwnID restores the id by which the agent knows a subscription.
func (x *Exchange) withOwnID(meta wire.Object) wire.Object {
	return meta.Edit(func(wire.Raw) wire.Raw { return x.request.ID }, wire.MetaSubscription)
}
