package relay

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Anonymous is the principal of a bridge that asks for no credential.
const Anonymous = "anonymous"

// streamBatch is how many events a stream reads from the log at once.
const streamBatch = 1000

// events serves the Events extension from the bridge's own log. None of it is passed to a host.
func (x *Exchange) events() (*wire.Message, error) {
	m := x.request
	if !x.view.shared() {
		// With no host, a cursor still reads the log.
		if hosts := x.relay.table.Listed(x.view.Host, x.query); len(hosts) > 0 {
			x.host = hosts[0]
		}
	}
	serve := map[string]func(wire.EventRequest, eventlog.Subscription) (*wire.Message, error){
		wire.MethodPollEvents: x.poll, wire.MethodStreamEvents: x.stream,
		wire.MethodSubscribeHook: x.webhook, wire.MethodUnsubscribeHook: x.webhook,
	}[m.Method]
	offered := x.stateless && (x.host == nil || x.host.Offers(catalog.Events.Capability))
	switch {
	case offered && m.Method == wire.MethodListEvents:
		return x.list(catalog.Events)
	case !offered || serve == nil:
		return nil, wire.UnknownMethod(m.Method)
	}
	r, err := wire.ReadEventRequest(m.Body)
	if err != nil {
		return nil, err
	}
	sub, err := x.subscription(r, m.Method)
	if err != nil {
		return nil, err
	}
	if h := x.relay.table.Peek(sub.Host, x.query); h != nil && m.Method != wire.MethodUnsubscribeHook {
		if err := x.checkHeaders(h.List(x.ctx, catalog.Events).Find(sub.Name)); err != nil {
			return nil, err
		}
	}
	return serve(r, sub)
}

// subscription returns what a request subscribes to, if the credential and the embedder allow it.
func (x *Exchange) subscription(asked wire.EventRequest, method string) (eventlog.Subscription, error) {
	sub, err := x.view.subscription(x.query, asked)
	if err == nil {
		err = x.askEmbedder(sub.Host, method, sub.Name, sub.Arguments)
	}
	return sub, err
}

// subscription finds the host that an event type's name stands for.
func (v *View) subscription(q routing.Query, asked wire.EventRequest) (eventlog.Subscription, error) {
	sub := eventlog.Subscription{KnownAs: asked.Name, Arguments: asked.Arguments, Query: q, Cursor: asked.Cursor, MaxAge: asked.MaxAge}
	sub.Host, sub.Name = v.split(&catalog.Events, asked.Name)
	if ident.CheckName(sub.Host) != nil || ident.CheckEventName(sub.Name) != nil {
		return sub, wire.UnknownEvent(asked.Name, "names here have the form <host>.<name>")
	}
	return sub, v.CheckEvent(catalog.EventName(sub.Host, sub.Name))
}

// ReadEvents serves an agent in this process as events/stream serves any other: the subscription is
// authorised, read is called with its reader, and the audit is told how that ended.
func (r *Relay) ReadEvents(ctx context.Context, view *View, request wire.EventRequest, read func(service.Reader) error) (err error) {
	x := &Exchange{relay: r, view: view, query: view.Query(), ctx: ctx, began: time.Now(), request: wire.New(wire.MethodStreamEvents, nil)}
	defer func() {
		outcome := "ok"
		if _, own := errors.AsType[*wire.Error](err); own {
			outcome = activity.Outcome(wire.Failure(err))
		}
		x.record(outcome)
	}()
	if err := view.Check(); err != nil {
		return err
	}
	sub, err := x.subscription(request, wire.MethodStreamEvents)
	x.target.host, x.target.rest = sub.Host, sub.Name
	if err != nil {
		return err
	}
	reader, err := r.events.Open(ctx, sub)
	if err != nil {
		return err
	}
	defer reader.Close()
	return read(reader)
}

// delivery lists the modes that the bridge offers this agent, whichever the host has.
func (v *View) delivery() wire.Raw {
	if v.Principal == Anonymous {
		return wire.Raw(`["push","poll"]`)
	}
	return wire.Raw(`["push","poll","webhook"]`)
}

func occurrences(b eventlog.Batch) []wire.Raw {
	all := make([]wire.Raw, len(b.Events))
	for i, e := range b.Events {
		all[i] = e.Fields.Raw()
	}
	return all
}

// poll serves events/poll.
func (x *Exchange) poll(r wire.EventRequest, sub eventlog.Subscription) (*wire.Message, error) {
	reader, err := x.relay.events.Open(x.ctx, sub)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	var b eventlog.Batch
	if r.Cursor != nil {
		b, err = reader.Next(x.ctx, r.MaxEvents, 0)
		if err != nil {
			return nil, err
		}
	}
	result := wire.Polled(occurrences(b), reader.Cursor(), b.Gap != nil, b.More)
	result.Meta = eventlog.GapMeta(b.Gap)
	return result, nil
}

// stream serves events/stream.
func (x *Exchange) stream(r wire.EventRequest, sub eventlog.Subscription) (*wire.Message, error) {
	reader, err := x.relay.events.Open(x.ctx, sub)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	b, err := reader.Next(x.ctx, streamBatch, 0)
	if err != nil {
		return nil, err
	}
	x.release()
	for first := true; err == nil; first = false {
		for _, m := range notifications(b, first, reader.Cursor(), r.Heartbeat) {
			m.Meta = m.Meta.With(wire.MetaSubscription, x.request.ID)
			if !x.send(m) {
				return nil, errAgentSlow
			}
		}
		// The log is the buffer: nothing more is read until the agent has taken this.
		select {
		case <-x.Flushed():
		case <-x.ctx.Done():
		case <-x.relay.ctx.Done():
		}
		b, err = reader.Next(x.ctx, streamBatch, r.Heartbeat)
		err = cmp.Or(context.Cause(x.ctx), err)
	}
	tag := wire.Object{{Key: wire.MetaSubscription, Value: x.request.ID}}
	switch {
	case eventlog.IsFinal(err):
		cause := wire.Object{{Key: "error", Value: wire.Failure(err).Error}}
		x.send(&wire.Message{Method: wire.MethodEventsTerminated, Body: cause, Meta: tag})
	case !errors.Is(err, eventlog.ErrClosed):
		return nil, err
	}
	return &wire.Message{Meta: tag}, nil
}

// notifications returns the messages that deliver a batch, which has been read up to cursor.
func notifications(b eventlog.Batch, first bool, cursor string, heartbeat time.Duration) (all []*wire.Message) {
	if first || b.Gap != nil {
		active := wire.Active(b.Start, b.Gap != nil, heartbeat)
		active.Meta = eventlog.GapMeta(b.Gap)
		all = append(all, active)
	}
	for _, e := range b.Events {
		m := wire.New(wire.MethodEvent, e.Fields.Without("_meta").WithText("cursor", e.Cursor))
		m.Meta = e.Fields.Get("_meta").Object()
		all = append(all, m)
	}
	if b.Problem != nil {
		all = append(all, wire.New(wire.MethodEventsError, wire.Object{{Key: "error", Value: wire.Failure(b.Problem).Error}}))
	}
	if all == nil {
		all = append(all, wire.New(wire.MethodEventsHeartbeat, wire.Object{}.WithText("cursor", cursor)))
	}
	return all
}

// webhook serves events/subscribe and events/unsubscribe.
func (x *Exchange) webhook(_ wire.EventRequest, sub eventlog.Subscription) (*wire.Message, error) {
	params, hooks := x.request.Body, x.relay.events
	if x.view.Principal == Anonymous {
		return nil, wire.Errorf(wire.CodeForbidden, wire.ReasonUnauthorized, "webhooks need a credential, and this bridge asks for none")
	}
	delivery := params.Get("delivery")
	request := eventlog.Hook{
		Subscription: sub, Principal: x.view.Principal, Until: x.view.Expires,
		URL: delivery.Get("url").Text(), Secret: delivery.Get("secret").Text(),
	}
	if x.request.Method == wire.MethodUnsubscribeHook {
		return wire.Result(nil), hooks.Unsubscribe(x.ctx, request)
	}
	if mode := delivery.Get("mode"); mode.Exists() && mode.Text() != "webhook" {
		return nil, wire.Errorf(wire.CodeUnsupported, wire.ReasonUnsupported, "events/subscribe is for the mode webhook").
			With("feature", wire.String("deliveryMode")).With("value", mode)
	}
	if ttl := params.Get("ttlMs"); ttl.Exists() {
		request.TTL = max(ttl.Millis(eventlog.MaxTTL), eventlog.MinTTL)
	} else if ttl != nil { // null asks for no expiry
		request.TTL = eventlog.MaxTTL
	}
	grant, err := hooks.Subscribe(x.ctx, request)
	if err != nil {
		return nil, err
	}
	result := wire.Result(wire.Object{}.WithText("id", grant.ID).With("refreshBefore", wire.Marshal(grant.Expires)).
		WithText("cursor", grant.Cursor).With("truncated", wire.Bool(grant.Gap != nil)))
	result.Meta = eventlog.GapMeta(grant.Gap)
	if grant.Status != nil {
		result.Body = result.Body.With("deliveryStatus", wire.Marshal(grant.Status))
	}
	return result, nil
}
