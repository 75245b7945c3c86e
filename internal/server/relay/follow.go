package relay

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on the resources that one session, or one listen request, subscribes to.
const (
	MaxSubscriptions = 1024
	MaxURI           = 8192
)

// follower tells one agent of changed lists and updated resources. Its subscriptions move along
// when another host comes to serve a name.
type follower struct {
	relay *Relay
	view  *View
	ctx   context.Context
	send  Send
	moved chan struct{}

	busy          *semaphore.Weighted // guards subscriptions, and is held while hosts are asked
	subscriptions map[string]*subscription
	wanted        sync.Map // a Subscribed for each of those and each request for one, which needs no wait to read
}

type subscription struct {
	name, uri string // of its host, and at its host
	caller    *hostconn.Caller
	query     routing.Query
	host      *hostconn.Attached // nil while none serves it
	stop      func()
}

// follow announces changes in the lists of the given capabilities until ctx ends.
func (r *Relay) follow(ctx context.Context, view *View, q routing.Query, capabilities []string, send Send) *follower {
	f := &follower{relay: r, view: view, ctx: ctx, send: send, moved: make(chan struct{}, 1), busy: semaphore.NewWeighted(1)}
	context.AfterFunc(ctx, r.table.Watch(view.Host, q, func(change routing.Change) {
		for _, capability := range change.Capabilities {
			if slices.Contains(capabilities, capability) && view.Scope.Sees(change.Name) {
				send(wire.New(catalog.ChangeMethod(capability), nil))
			}
		}
		if change.Routing {
			f.wake()
		}
	}))
	return f
}

// wake has each subscription look for its host again.
func (f *follower) wake() {
	syncx.Wake(f.moved)
}

// subscribe serves resources/subscribe and resources/unsubscribe.
func (x *Exchange) subscribe() (*wire.Message, error) {
	s, err := x.needSession()
	if err != nil {
		return nil, err
	}
	uri := x.request.Body.Get("uri").Text()
	if x.request.Method == wire.MethodSubscribe {
		err = s.follower.add(x, uri)
	} else {
		err = s.follower.remove(x.ctx, uri)
	}
	return wire.Result(nil), err
}

// add subscribes to the resource that the agent knows by this URI.
func (f *follower) add(x *Exchange, known string) error {
	if len(known) > MaxURI {
		return badParams("the URI is longer than the limit of %d bytes", MaxURI)
	}
	name, uri, err := f.view.splitURI(known)
	if err == nil {
		err = x.view.checkHost(name)
	}
	if err == nil {
		err = x.authorize(name, wire.MethodSubscribe, uri, nil)
	}
	if err != nil {
		return err
	}
	f.wanted.Store(x, Subscribed{known, name, uri, x.query})
	defer f.wanted.Delete(x)
	if f.busy.Acquire(x.ctx, 1) != nil {
		return context.Cause(x.ctx)
	}
	defer f.busy.Release(1)
	switch {
	case f.ctx.Err() != nil:
		return context.Cause(f.ctx)
	case f.subscriptions[known] != nil:
		return nil
	case len(f.subscriptions) >= MaxSubscriptions:
		return wire.Errorf(wire.CodeBridge, "busy", "the limit of %d subscribed resources is reached", MaxSubscriptions)
	}
	count := &f.relay.config.Meter.Subscriptions
	if err := count.Take(); err != nil {
		return err
	}
	sub := &subscription{name: name, uri: uri, caller: x.caller, query: x.query}
	h, err := f.relay.table.Pick(x.ctx, name, x.query)
	if err == nil {
		err = f.attach(x.ctx, sub, h)
	}
	if err != nil {
		count.Give()
		return err
	}
	f.keep(known, sub)
	return nil
}

// keep adds a subscription that has been counted. follower.busy is held.
func (f *follower) keep(known string, sub *subscription) {
	if f.subscriptions == nil {
		f.subscriptions = map[string]*subscription{}
		f.relay.spawn(f.run)
	}
	f.subscriptions[known] = sub
	f.wanted.Store(known, Subscribed{known, sub.name, sub.uri, sub.query})
}

func (f *follower) remove(ctx context.Context, known string) error {
	if f.busy.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer f.busy.Release(1)
	if f.subscriptions[known] != nil {
		f.drop(known)
	}
	return nil
}

// drop ends a subscription. follower.busy is held.
func (f *follower) drop(known string) {
	f.subscriptions[known].detach()
	delete(f.subscriptions, known)
	f.wanted.Delete(known)
	f.relay.config.Meter.Subscriptions.Give()
}

func (f *follower) attach(ctx context.Context, sub *subscription, h *hostconn.Attached) error {
	stop, err := h.Subscribe(ctx, sub.caller, sub.uri, func(m *wire.Message) { f.updated(sub, m) })
	if err == nil {
		sub.host, sub.stop = h, stop
	}
	return err
}

func (f *follower) updated(sub *subscription, m *wire.Message) {
	if f.view.shared() {
		m = m.Copy()
		m.Body = m.Body.Edit(catalog.URIEdit(sub.name), "uri")
	}
	f.send(m)
}

func (sub *subscription) detach() {
	if sub.host != nil {
		sub.stop()
		sub.host = nil
	}
}

func (f *follower) run() {
	for ended := false; !ended; {
		select {
		case <-f.moved:
		case <-f.ctx.Done():
			ended = true
		}
		_ = f.busy.Acquire(context.Background(), 1) // cannot fail
		for known, sub := range f.subscriptions {
			if ended {
				f.drop(known)
			} else {
				f.move(sub)
			}
		}
		f.busy.Release(1)
	}
}

// move takes a subscription to the host that serves it now. Updates in between were missed, so
// the agent is told to read the resource again.
func (f *follower) move(sub *subscription) {
	h := f.relay.table.Peek(sub.name, sub.query)
	if h == sub.host {
		return
	}
	if sub.detach(); h == nil {
		return
	}
	if err := f.attach(f.ctx, sub, h); err != nil && f.ctx.Err() == nil {
		f.relay.config.Log.Warn("a subscription could not be renewed", "host", sub.name, "error", wire.Quote(err.Error()))
	}
	f.updated(sub, wire.New(wire.MethodUpdated, wire.Object{}.WithText("uri", sub.uri)))
}
