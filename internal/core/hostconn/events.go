package hostconn

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// EventBacklog is how much of one stream may wait to be stored. Past it the stream is opened again.
const EventBacklog = 16 << 20

// eventRequest builds a request of the Events extension. It is stateless whatever the socket's revision,
// since the extension exists in no other.
func eventRequest(method string, params wire.Object, session string) *wire.Message {
	m := (&rpc.Server{Revision: wire.Stateless}).Request(method, params)
	m.Meta = m.Meta.WithText(wire.MetaSession, session)
	return m
}

// RequestEvents makes a request of the Events extension for the bridge itself. The session may be empty.
func (h *Local) RequestEvents(ctx context.Context, method string, params wire.Object, session string) (*wire.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, OpenTimeout)
	defer cancel()
	defer h.settle(ctx)
	return h.link.Call(ctx, eventRequest(method, params, h.SessionFor(session)))
}

// StreamEvents opens a stream for the bridge itself. It must be read to its response, or cancelled.
func (h *Local) StreamEvents(_ context.Context, params wire.Object, session string) (Call, error) {
	c := &call{
		host: h, id: h.link.NextID(), caller: &Caller{}, method: wire.MethodStreamEvents,
		deliveries: syncx.NewQueue[Delivery](EventBacklog), stream: true,
	}
	c.backlog = h.holder.Charge(c.dropBacklog)
	h.mu.Lock()
	h.calls[c.id] = c
	h.active++
	c.timer = time.AfterFunc(h.config.CallTimeout, c.expire)
	c.renewLocked()
	h.mu.Unlock()
	if err := h.link.Start(c.id, eventRequest(c.method, params, h.SessionFor(session)), c.answered); err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		c.removeLocked()
		return nil, err
	}
	return &eventStream{call: c}, nil
}

// MethodCaughtUp is a notification that the bridge adds to a stream of events after a heartbeat. It proves
// that everything which the host had sent by the time in "at" (Unix milliseconds) has come before it.
const MethodCaughtUp = "notifications/mcpbridge/caught_up"

// eventStream turns each heartbeat into a [MethodCaughtUp], by pinging the host. A heartbeat carries no
// time, and may have waited long in a queue, but the answer to a ping cannot be older than the ping.
type eventStream struct {
	*call
	asking atomic.Bool
}

func (s *eventStream) Next(ctx context.Context) (Delivery, error) {
	e, err := s.call.Next(ctx)
	return s.note(e), err
}

func (s *eventStream) Waiting() (Delivery, bool) {
	e, ok := s.call.Waiting()
	return s.note(e), ok
}

func (s *eventStream) note(e Delivery) Delivery {
	if e.Message == nil || e.Message.Method != wire.MethodEventsHeartbeat || s.asking.Swap(true) {
		return e
	}
	h, caughtUp := s.host, wire.New(MethodCaughtUp, wire.Object{{Key: "at", Value: wire.Int(time.Now().UnixMilli())}})
	err := h.link.Start(h.link.NextID(), h.Server.Request(wire.MethodPing, nil), func(*wire.Message) {
		h.mu.Lock()
		defer h.mu.Unlock()
		s.asking.Store(false)
		if !h.Gone() {
			s.pushLocked(Delivery{Message: caughtUp})
		}
	})
	if err != nil {
		s.asking.Store(false)
	}
	return e
}
