package host

import (
	"context"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/link"
	"github.com/mcpbridge/mcpbridge/internal/queue"
	"github.com/mcpbridge/mcpbridge/internal/wire"
)

// EventBacklog is how much of one stream may wait to be stored. Past it the stream is opened again.
const EventBacklog = 16 << 20

// eventRequest is stateless whatever the socket's revision: the extension exists in no other.
func eventRequest(method string, params wire.Object, session string) *wire.Message {
	m := (&link.Server{Revision: wire.Stateless}).Request(method, params)
	m.Meta = m.Meta.WithText(wire.MetaSession, session)
	return m
}

// RequestEvents makes a request of the Events extension for the bridge itself. The session may be empty.
func (h *Local) RequestEvents(ctx context.Context, method string, params wire.Object, session string) (*wire.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, OpenTimeout)
	defer cancel()
	return h.link.Call(ctx, eventRequest(method, params, session))
}

// StreamEvents opens a stream for the bridge itself. It must be read to its response, or cancelled.
func (h *Local) StreamEvents(_ context.Context, params wire.Object, session string) (Call, error) {
	c := &call{
		host: h, id: h.link.NextID(), caller: &Caller{}, method: wire.MethodStreamEvents,
		events: queue.New[Event](EventBacklog), stream: true,
	}
	h.mu.Lock()
	h.calls[c.id] = c
	h.active++
	c.timer = time.AfterFunc(h.config.CallTimeout, c.expire)
	c.renew()
	h.mu.Unlock()
	if err := h.link.Start(c.id, eventRequest(c.method, params, session), c.answered); err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		c.remove()
		return nil, err
	}
	return c, nil
}
