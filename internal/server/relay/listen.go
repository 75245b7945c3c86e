package relay

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// listenBacklog bounds what waits for the acknowledgement, which must be the first message.
const listenBacklog = 64 << 20

var errStreamEnded = errors.New("the subscription has ended")

// listen serves subscriptions/listen. Lists and resources are followed by the bridge, whatever
// the host's revision; other kinds are passed to stateless hosts.
func (x *Exchange) listen() (*wire.Message, error) {
	filter := x.request.Body.Get("notifications").Object()
	if filter == nil {
		return nil, badParams("subscriptions/listen needs notifications, an object")
	}
	if _, err := x.listedHosts(); err != nil {
		return nil, err
	}
	count := &x.relay.config.Meter.Subscriptions
	if err := count.Take(); err != nil {
		return nil, err
	}
	defer count.Give()
	x.release()
	var passing sync.WaitGroup
	defer passing.Wait()
	defer x.cancel(errStreamEnded)
	defer context.AfterFunc(x.relay.ctx, func() { x.cancel(errStreamEnded) })()
	backlog := syncx.NewQueue[*wire.Message](listenBacklog)
	charge := x.holder().Charge(func() { x.cancel(x.holder().Dropped("this subscription")) })
	defer charge.Release()
	push := func(m *wire.Message) bool {
		charge.Add(m.Footprint())
		taken := backlog.Push(m, m.Size())
		if !taken {
			x.cancel(errAgentSlow)
		}
		return taken
	}

	granted, rest, err := x.followAsked(filter, push)
	if err != nil {
		return nil, err
	}
	for h, filter := range x.splitByHost(rest) {
		call, more := x.listenAt(h, filter)
		for _, kind := range more {
			granted = granted.With(kind.Key, mergeLists(granted.Get(kind.Key), kind.Value))
		}
		if call != nil {
			passing.Go(func() { x.passStream(h, call, push) })
		}
	}
	m := wire.New(wire.MethodAcknowledged, wire.Object{{Key: "notifications", Value: granted.Raw()}})
	for open := true; open; {
		m = m.Copy()
		m.Meta = m.Meta.With(wire.MetaSubscription, x.request.ID)
		if !x.send(m) {
			return nil, errAgentSlow
		}
		m, open = backlog.Pop(x.ctx.Done())
		if open {
			charge.Add(-m.Footprint())
		}
	}
	if cause := context.Cause(x.ctx); !errors.Is(cause, errStreamEnded) && x.relay.ctx.Err() == nil {
		return nil, cause
	}
	return &wire.Message{Meta: wire.Object{{Key: wire.MetaSubscription, Value: x.request.ID}}}, nil
}

// followAsked starts what the bridge itself can announce, and returns the rest of the filter.
func (x *Exchange) followAsked(filter wire.Object, push Send) (granted, rest wire.Object, err error) {
	var lists []string
	for _, capability := range catalog.AllCapabilities {
		key := capability + "ListChanged"
		if filter.Get(key).IsTrue() && x.announcesChanges(capability) {
			lists, granted = append(lists, capability), granted.With(key, wire.True)
		}
		filter = filter.Without(key)
	}
	const key = "resourceSubscriptions"
	uris := filter.Get(key).Items()
	if len(uris) > MaxSubscriptions {
		return nil, nil, badParams("the request subscribes to more resources than the limit of %d", MaxSubscriptions)
	}
	f := x.relay.follow(x.ctx, x.view, x.query, lists, push)
	// The acknowledgement is how an agent learns that one was refused.
	uris = slices.DeleteFunc(uris, func(uri wire.Raw) bool { return f.add(x, x.view.resourceTarget(uri.Text())) != nil })
	if len(uris) > 0 {
		granted = granted.With(key, wire.Array(uris))
	}
	return granted, filter.Without(key), nil
}

// announcesChanges reports whether the endpoint tells of changes in the lists of a capability.
func (x *Exchange) announcesChanges(capability string) bool {
	if x.view.shared() || x.host.Offers(capability, "listChanged") {
		return true
	}
	return capability == catalog.Events.Capability && x.host.Offers(capability)
}

// splitByHost says which host gets which part of a filter. Only the caller's own tasks are kept.
func (x *Exchange) splitByHost(filter wire.Object) map[*hostconn.Attached]wire.Object {
	const key = "taskIds"
	filters := map[*hostconn.Attached]wire.Object{}
	if unknown := filter.Without(key); len(unknown) > 0 && !x.view.shared() && x.view.checkHost(x.view.Host) == nil {
		if h := x.relay.table.Peek(x.view.Host, x.query); h != nil && h.Server.Stateless() {
			filters[h] = unknown
		}
	}
	ids := filter.Get(key).Items()
	for _, known := range ids[:min(len(ids), MaxSubscriptions)] {
		if h, id, err := x.findTask(known.Text()); err == nil {
			filters[h] = filters[h].With(key, mergeLists(filters[h].Get(key), wire.Marshal([]string{id})))
		}
	}
	return filters
}

func mergeLists(a, b wire.Raw) wire.Raw {
	if a == nil {
		return b
	}
	return wire.Array(append(a.Items(), b.Items()...))
}

// listenAt opens a stream at a host, and returns what it grants. The call is nil if it refuses.
func (x *Exchange) listenAt(h *hostconn.Attached, filter wire.Object) (hostconn.Call, wire.Object) {
	call, err := h.Start(x.ctx, x.caller, wire.New(wire.MethodListen, wire.Object{{Key: "notifications", Value: filter.Raw()}}))
	if err != nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(x.ctx, hostconn.OpenTimeout)
	defer cancel()
	e, err := call.Next(ctx)
	if err != nil || e.Message.Method != wire.MethodAcknowledged || len(e.Message.Body.Get("notifications").Object()) == 0 {
		call.Cancel(errStreamEnded)
		return nil, nil
	}
	granted := e.Message.Body.Get("notifications").Object()
	if x.view.shared() {
		granted = granted.Edit(taskEdit(h), "taskIds", "*")
	}
	return call, granted
}

// passStream relays a host's stream. When that ends, so does the agent's, and the agent opens a new one.
func (x *Exchange) passStream(h *hostconn.Attached, call hostconn.Call, push Send) {
	for {
		e, err := call.Next(x.ctx)
		switch {
		case err != nil:
			return
		case e.Question != nil:
			e.Refuse(errUnreachable)
		case e.Message.Error != nil:
			x.cancel(e.Message.Err())
			return
		case e.Message.IsResponse():
			x.cancel(errStreamEnded)
			return
		default:
			push(x.view.forAgent(h, e.Message))
		}
	}
}
