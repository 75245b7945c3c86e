package emit

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// MaxStreams is how many streams and polls one socket may have open.
const MaxStreams = 2000

// Set is the event types of one server. The zero value is ready to use.
type Set struct {
	mu    sync.Mutex
	types []*Type
	conns map[*Conn]bool
}

// Add offers a type, in place of any with its name.
func (s *Set) Add(t *Type) { s.change(func(old *Type) bool { return old.name == t.name }, t) }

// Remove withdraws a type, which ends its streams.
func (s *Set) Remove(t *Type) { s.change(func(old *Type) bool { return old == t }) }

func (s *Set) change(unwanted func(*Type) bool, added ...*Type) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.types, unwanted); i >= 0 {
		s.types[i].remove()
		s.types = slices.Delete(s.types, i, i+1)
	}
	s.types = append(s.types, added...)
	for c := range s.conns {
		c.work.Go(func() { c.send(wire.New(wire.MethodEventsChanged, nil)) })
	}
}

func (s *Set) all() []*Type {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.types)
}

// Conn serves a set on one socket.
type Conn struct {
	set  *Set
	ctx  context.Context
	send func(*wire.Message)
	work sync.WaitGroup

	leaving chan struct{} // closed by Finish

	open map[string]context.CancelFunc // by request id; Set.mu guards it
}

// Serve returns a connection that works until ctx ends. send may block.
func (s *Set) Serve(ctx context.Context, send func(*wire.Message)) *Conn {
	c := &Conn{set: s, ctx: ctx, send: send, leaving: make(chan struct{}), open: map[string]context.CancelFunc{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns == nil {
		s.conns = map[*Conn]bool{}
	}
	s.conns[c] = true
	return c
}

// Wait takes no more work, and returns when the rest is done. Streams end with the context, or by Finish.
func (c *Conn) Wait() {
	c.set.mu.Lock()
	delete(c.set.conns, c)
	c.set.mu.Unlock()
	c.work.Wait()
}

// Finish has each stream send what was emitted so far, and end. It returns when they have, or
// when the connection's context has ended. It is called at most once.
func (c *Conn) Finish() {
	close(c.leaving)
	c.Wait()
}

// Handle reports whether m belongs to the extension, and if so serves it. It does not block.
func (c *Conn) Handle(m *wire.Message) bool {
	if m.Method != wire.MethodCancelled && (!m.IsRequest() || !strings.HasPrefix(m.Method, "events/")) {
		return false
	}
	c.set.mu.Lock()
	defer c.set.mu.Unlock()
	if m.Method == wire.MethodCancelled {
		cancel := c.open[m.Body.Get("requestId").Key()]
		if cancel != nil {
			cancel()
		}
		return cancel != nil
	}
	if !c.set.conns[c] {
		return true
	}
	ctx, cancel := context.WithCancel(c.ctx)
	full := len(c.open) >= MaxStreams
	c.open[m.ID.Key()] = cancel
	c.work.Go(func() {
		defer cancel()
		var response *wire.Message
		var err error = wire.Exhausted("subscriptions", MaxStreams)
		if !full {
			response, err = c.answer(ctx, m)
		}
		if err != nil {
			response = wire.Failure(err)
		}
		c.set.mu.Lock()
		delete(c.open, m.ID.Key())
		c.set.mu.Unlock()
		c.send(response.WithID(m.ID))
	})
	return true
}

func (c *Conn) answer(ctx context.Context, m *wire.Message) (*wire.Message, error) {
	types, complete := c.set.all(), wire.Object{}.WithText("resultType", "complete")
	switch m.Method {
	case wire.MethodListEvents:
		var entries []wire.Raw
		for _, t := range types {
			entries = append(entries, t.entry)
		}
		return wire.Result(complete.With("events", wire.Array(entries))), nil
	case wire.MethodSubscribeHook, wire.MethodUnsubscribeHook:
		return nil, wire.Errorf(wire.CodeUnsupported, wire.ReasonUnsupported, "this host offers push and poll").
			With("feature", wire.String("deliveryMode")).With("value", wire.String("webhook"))
	case wire.MethodPollEvents, wire.MethodStreamEvents:
	default:
		return nil, wire.UnknownMethod(m.Method)
	}
	r, err := wire.ReadEventRequest(m.Body)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(types, func(t *Type) bool { return t.name == r.Name })
	if i < 0 {
		return nil, wire.UnknownEvent(r.Name, "this host does not list it")
	}
	f, err := types[i].follow(r, m.Meta.Get(wire.MetaSession).Text())
	if err != nil {
		return nil, err
	}
	if m.Method == wire.MethodStreamEvents {
		c.stream(ctx, m.ID, f, r.Heartbeat)
		return &wire.Message{Body: complete, Meta: wire.Object{{Key: wire.MetaSubscription, Value: m.ID}}}, nil
	}
	p := f.next(r.MaxEvents)
	var events []wire.Raw
	for _, e := range p.events {
		e.Body = e.Body.Without("cursor")
		events = append(events, e.Payload())
	}
	return wire.Polled(events, f.cursor(f.position), p.truncated, p.more), nil
}

// stream pushes events until the stream is cancelled. It ends silently when its type is removed, since the
// list change tells the bridge whether another type took its place.
func (c *Conn) stream(ctx context.Context, id wire.Raw, f *follower, heartbeat time.Duration) {
	silence := time.NewTimer(heartbeat)
	defer silence.Stop()
	send := func(m *wire.Message) {
		m.Meta = m.Meta.With(wire.MetaSubscription, id)
		c.send(m)
		silence.Reset(heartbeat)
	}
	heartbeatDue, last := false, false
	for first := true; ctx.Err() == nil; first = false {
		p := f.next(1000)
		if first || p.truncated {
			send(wire.Active(p.start, p.truncated, heartbeat))
		}
		for _, e := range p.events {
			send(e)
		}
		// A heartbeat says that there is nothing more, so it is sent only at the buffer's end.
		switch {
		case p.more:
			continue
		case p.removed || last:
			return
		case heartbeatDue:
			send(wire.New(wire.MethodEventsHeartbeat, wire.Object{}.WithText("cursor", f.cursor(f.position))))
		}
		select {
		case <-p.changed:
			heartbeatDue = false
		case <-silence.C:
			heartbeatDue = true
		case <-c.leaving:
			last = true
		case <-ctx.Done():
		}
	}
}
