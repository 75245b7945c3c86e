package relay

import (
	"context"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// outcomeEvent is the event type that carries the outcomes of patterns.
var outcomeEvent = catalog.EventName(eventlog.OwnHost, eventlog.OutcomeName)

// CheckScope says what a view asks for that its credential does not allow, if anything.
func (v *View) CheckScope() error {
	if v.Host != "" && !v.Scope.Sees(v.Host) {
		return access.Forbidden("host", v.Host)
	}
	return v.checkSession(v.Session)
}

func (v *View) checkSession(named string) error {
	if named != "" && !v.Scope.Sessions.Allow(named) {
		return access.Forbidden("session", named)
	}
	return nil
}

// CheckEvent refuses an event type, by its name on the shared endpoint, that is out of scope.
func (v *View) CheckEvent(name string) error {
	if !v.Scope.Events.Allow(name) {
		return access.Forbidden("event type", name)
	}
	return nil
}

// checkHost refuses a request to a host that is neither a call of a tool nor about events.
func (v *View) checkHost(name string) error {
	if !v.Scope.Tools.AllowAll(name + "_") {
		return access.Forbidden("prompts, resources and other methods of host", name)
	}
	return nil
}

// inScope reports whether the credential allows an entry of a host's list, by its shared name.
func (v *View) inScope(kind catalog.Kind, host, shared string) bool {
	switch kind {
	case catalog.Tools:
		return v.Scope.Tools.Allow(shared)
	case catalog.Events:
		return v.Scope.Events.Allow(shared)
	}
	return v.checkHost(host) == nil
}

// visible leaves out the hosts that the agent may not know of.
func (v *View) visible(hosts []*hostconn.Attached) []*hostconn.Attached {
	return slices.DeleteFunc(hosts, func(h *hostconn.Attached) bool { return !v.Scope.Sees(h.Name) })
}

// checkPattern refuses a document that reads events, or wakes a session, that the agent may not. Its
// other mistakes are found when it is created.
func (x *Exchange) checkPattern(document []byte) error {
	p, _ := pattern.Parse(document)
	if p == nil {
		return nil
	}
	for _, source := range p.Sources {
		host, name, _ := catalog.SplitEventName(source.Event)
		if err := x.view.CheckEvent(source.Event); err != nil {
			return err
		}
		if err := x.askEmbedder(host, wire.MethodSubscribeHook, name, source.Arguments); err != nil {
			return err
		}
	}
	return x.view.checkSession(p.Session)
}

// CheckPattern refuses a pattern that an agent with this view could not create, for a user who makes one in the console.
func (r *Relay) CheckPattern(ctx context.Context, view *View, document []byte) error {
	if err := view.CheckScope(); err != nil {
		return err
	}
	if err := view.CheckEvent(outcomeEvent); err != nil {
		return err
	}
	x := &Exchange{relay: r, view: view, query: view.Query(), ctx: ctx}
	return x.checkPattern(document)
}

// askEmbedder puts a request to the embedder's Authorize hook, under the name that the host has for it.
func (x *Exchange) askEmbedder(host, method, name string, arguments wire.Raw) error {
	decide := x.relay.config.Authorize
	if decide == nil {
		return nil
	}
	err := decide(x.ctx, Request{
		Tenant: x.relay.config.Tenant, Principal: x.view.Principal, User: x.view.User, Session: ident.IDOf(x.query.Session),
		Host: host, Method: method, Name: name, Arguments: []byte(arguments),
	})
	if err == nil {
		return nil
	}
	return wire.Errorf(wire.CodeForbidden, wire.ReasonForbidden, "%v", err)
}
