package relay

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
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
	// charge is the session's. It is nil for a listen request, whose body is charged already.
	charge *membudget.Charge

	// busy is the lock of subscriptions. It is held while hosts are asked, so a wait for it must be cancellable.
	busy          *semaphore.Weighted
	subscriptions map[string]*subscription // by the URI that the agent knows
	// wanted has a Subscribed for each subscription and each request for one. It can be read without the lock.
	wanted sync.Map
}

// subscription is an agent's subscription to one resource.
type subscription struct {
	name, uri string // the host's name, and the URI that the resource has there
	caller    *hostconn.Caller
	query     routing.Query
	host      *hostconn.Attached // nil while no host serves the name
	stop      func()
}

// follow announces changes in the lists of the given capabilities until ctx ends.
func (r *Relay) follow(ctx context.Context, view *View, q routing.Query, capabilities []string, send Send) *follower {
	f := &follower{relay: r, view: view, ctx: ctx, send: send, moved: make(chan struct{}, 1), busy: semaphore.NewWeighted(1)}
	context.AfterFunc(ctx, r.table.Watch(view.Host, q, func(change routing.Change) {
		for _, capability := range view.changedLists(change) {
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

// wake makes each subscription look for its host again.
func (f *follower) wake() {
	syncx.Wake(f.moved)
}

// subscribe serves resources/subscribe and resources/unsubscribe.
func (x *Exchange) subscribe() (*wire.Message, error) {
	s, err := x.needSession()
	if err != nil {
		return nil, err
	}
	if x.request.Method == wire.MethodSubscribe {
		err = s.follower.add(x, x.target)
	} else {
		err = s.follower.remove(x.ctx, x.target.name)
	}
	return wire.Result(nil), err
}

// add subscribes to a resource.
func (f *follower) add(x *Exchange, resource target) error {
	known, name, uri := resource.name, resource.host, resource.rest
	if len(known) > MaxURI {
		return badParams("the URI is longer than the limit of %d bytes", MaxURI)
	}
	if known == "" {
		return resource.unknown("the request names none")
	}
	if err := cmp.Or(resource.checkForm(), x.view.checkHost(name)); err != nil {
		return err
	}
	if err := x.askEmbedder(name, wire.MethodSubscribe, uri, nil); err != nil {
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
		return wire.Errorf(wire.CodeBridge, wire.ReasonBusy, "the limit of %d subscribed resources is reached", MaxSubscriptions)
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
	f.keepLocked(known, sub)
	return nil
}

// keepLocked adds a subscription that has been counted against the tenant's limit.
func (f *follower) keepLocked(known string, sub *subscription) {
	if f.subscriptions == nil {
		f.subscriptions = map[string]*subscription{}
		f.relay.spawn(f.run)
	}
	f.subscriptions[known] = sub
	f.charge.Add(2 * len(known))
	f.wanted.Store(known, Subscribed{known, sub.name, sub.uri, sub.query})
}

func (f *follower) remove(ctx context.Context, known string) error {
	if f.busy.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer f.busy.Release(1)
	if f.subscriptions[known] != nil {
		f.dropLocked(known)
	}
	return nil
}

// dropLocked ends a subscription.
func (f *follower) dropLocked(known string) {
	f.subscriptions[known].detach()
	delete(f.subscriptions, known)
	f.charge.Add(-2 * len(known))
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

// run moves the subscriptions whenever routing changes, and ends them when the follower ends.
func (f *follower) run() {
	for ended := false; !ended; {
		select {
		case <-f.moved:
		case <-f.ctx.Done():
			ended = true
		}
		_ = f.busy.Acquire(context.Background(), 1) // This context never ends, so it cannot fail.
		for known, sub := range f.subscriptions {
			if ended {
				f.dropLocked(known)
			} else {
				f.moveLocked(sub)
			}
		}
		f.busy.Release(1)
	}
}

// moveLocked takes a subscription to the host that serves it now. Updates in between were missed, so
// the agent is told to read the resource again.
func (f *follower) moveLocked(sub *subscription) {
	h := f.relay.table.Peek(sub.name, sub.query)
	if h == sub.host {
		return
	}
	sub.detach()
	if h == nil {
		return
	}
	if err := f.attach(f.ctx, sub, h); err != nil && f.ctx.Err() == nil {
		f.relay.config.Log.Warn("a subscription could not be renewed", "host", sub.name, "error", wire.Quote(err.Error()))
	}
	f.updated(sub, wire.New(wire.MethodUpdated, wire.Object{}.WithText("uri", sub.uri)))
}
