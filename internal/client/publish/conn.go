package publish

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// conn is one socket to the bridge. The bridge numbers its requests from 1 on each socket, and uses
// the number as the progress token. Servers see base added to both, so that none comes twice.
type conn struct {
	*pool
	link     *rpc.Link
	base     int64
	progress sync.Map // of the id of a server's question to what tells that server of the agent's progress
}

// flight is a request of the bridge's that a server has not answered.
type flight struct {
	conn  *conn
	agent bool        // it is an agent's, and not a subscription
	grace *time.Timer // set once it is cancelled

	request  *wire.Message
	answered atomic.Bool        // the bridge has had an answer
	withdraw context.CancelFunc // set while it waits for approval
	report   func(outcome string)
	deadline *time.Timer
}

func newConn(p *pool, socket wire.Socket) *conn {
	return &conn{pool: p, link: rpc.New(socket, "the bridge", p.Dialer.Limit)}
}

func (c *conn) run() error {
	c.mu.Lock()
	c.conn, c.base = c, c.lastID
	c.mu.Unlock()
	err := c.link.Run(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn = nil
	clear(c.subscribed) // the bridge subscribes again for those who still want to
	for _, u := range c.all() {
		for id := range u.flights {
			u.cancel(id, "the connection to the bridge was lost")
		}
	}
	return err
}

func (c *conn) BadFrame(bad *wire.BadFrame) {
	c.Log.Warn("a frame from the bridge was skipped", "error", bad)
}

func (c *conn) Message(m *wire.Message) {
	switch {
	case m.Method == wire.MethodUnsubscribed:
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unsubscribe(m.Meta.Get(wire.MetaSession).Text(), m.Body.Get("uri").Text(), nil)
	case dial.Notice(m, c.Log, func() {
		c.update(&c.attached, true, nil)
		c.Log.Info("attached", "bridge", c.Dialer.Bridge.String())
	}):
	case m.Method == wire.MethodInitialize, m.Method == wire.MethodDiscover:
		c.link.Send(c.hello.Answer.WithID(m.ID))
	case m.Method == wire.MethodInitialized, m.Method == wire.MethodRootsChanged && !c.Roots:
	case m.IsRequest():
		if err := c.request(m); err != nil {
			c.link.Send(wire.Failure(err).WithID(m.ID))
		}
	case m.Method == wire.MethodProgress:
		id, _ := m.Body.Get("progressToken").Int()
		if tell, ok := c.progress.Load(id); ok {
			tell.(func(wire.Object))(m.Body)
		}
	default:
		c.notify(m)
	}
}

func (c *conn) notify(m *wire.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.Method == wire.MethodCancelled {
		id, _ := m.Body.Get("requestId").Int()
		for _, u := range c.all() {
			u.cancel(c.base+id, m.Body.Get("reason").Text())
		}
	} else if u, err := c.choose(m); err == nil && m.Method != wire.MethodCallTool { // one with no ID would get past the lists
		u.send(m)
	}
}

func (c *conn) request(m *wire.Message) error {
	id, ok := m.ID.Int()
	if !ok || id <= 0 {
		return wire.Errorf(wire.CodeInvalidRequest, "invalid_message", "the id must be a positive integer")
	}
	id += c.base
	if m = m.Copy(); m.Method == wire.MethodPing && m.Meta.Get(wire.MetaCall) == nil {
		m.Method = probe(c.hello) // any answer shows the bridge that the server is alive
	}
	m.Meta = m.Meta.Edit(func(wire.Raw) wire.Raw { return wire.Int(id) }, wire.MetaProgressToken)
	if !c.Roots {
		m.Meta = m.Meta.Edit(func(all wire.Raw) wire.Raw { return all.Object().Without("roots").Raw() }, wire.MetaCapabilities)
	}
	f := &flight{conn: c, request: m, agent: m.Meta.Get(wire.MetaCall) != nil && m.Method != wire.MethodListen}
	if m.Method == wire.MethodCallTool && c.OnCall != nil {
		f.report = c.OnCall(m.Meta.Get(wire.MetaSession).Text(), m.Body.Get("name").Text())
	}
	if m.Method == wire.MethodCallTool && slices.Contains(c.Asks, m.Body.Get("name").Text()) {
		c.waiting(f, true)
	}
	guarded, err := c.screen(m)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		err = c.admit(id, f, guarded)
	}
	if err != nil {
		f.finish(outcome(wire.Failure(err)))
	}
	return err
}

// admit puts a request on the books. pool.mu is held.
func (c *conn) admit(id int64, f *flight, guarded bool) error {
	m := f.request
	u, err := c.choose(m)
	if err != nil {
		return err
	}
	if guarded {
		c.hold(u, id, f)
	} else if err := c.forward(u, id, f); err != nil {
		return err
	}
	u.flights[id], c.lastID = f, max(c.lastID, id)
	if session := m.Meta.Get(wire.MetaSession).Text(); f.agent {
		u.several, u.served = u.several || u.served != "" && u.served != session, session
	}
	c.share(m, u)
	return nil
}

// forward queues a request for its server. pool.mu is held.
func (c *conn) forward(u *upstream, id int64, f *flight) error {
	answered := func(response *wire.Message) { c.answer(u, id, f, response) }
	queued := u.outbox.Push(func(l *rpc.Link) {
		if l == nil {
			answered(wire.Failure(u.down()))
		} else if err := l.Start(id, f.request, answered); err != nil {
			answered(wire.Failure(err))
		}
	}, f.request.Size())
	if !queued {
		return wire.Errorf(wire.CodeBridge, "busy", "the server of host %q has not read the messages that wait for it", c.Name)
	}
	c.limit(u, id, f)
	return nil
}

func (c *conn) answer(u *upstream, id int64, f *flight, response *wire.Message) {
	late, word := f.answered.Swap(true), outcome(response)
	c.mu.Lock()
	f.finish(word)
	if response.Error == nil && f.grace == nil {
		u.accepted(f.request)
	}
	u.land(id)
	c.mu.Unlock()
	if late {
		return
	}
	response = c.filter(f.request, response)
	response = response.WithID(wire.Int(id - c.base))
	response.Meta = response.Meta.Edit(func(wire.Raw) wire.Raw { return response.ID }, wire.MetaSubscription)
	if u.session != "" && wire.CreatedTask(response) != "" { // two sessions' servers may pick one ID
		response.Meta = response.Meta.WithText(wire.MetaSession, u.session)
	}
	if c.link.Err() == nil {
		c.link.Send(response)
	}
}

// land takes a request off the books. pool.mu is held.
func (u *upstream) land(id int64) {
	if f := u.flights[id]; f != nil && f.grace != nil {
		f.grace.Stop()
	}
	delete(u.flights, id)
	u.touch()
}

// cancel withdraws a request, which stays on the books until its answer or the end of the grace.
// pool.mu is held.
func (u *upstream) cancel(id int64, reason string) {
	f := u.flights[id]
	if f == nil || f.grace != nil {
		return
	}
	if f.finish("cancelled"); f.withdraw != nil {
		f.withdraw() // the server has not seen it
		return
	}
	u.send(wire.Cancellation(wire.Int(id), reason))
	f.grace = time.AfterFunc(wire.CancelGrace, func() {
		u.pool.mu.Lock()
		defer u.pool.mu.Unlock()
		u.land(id)
		u.outbox.PushUrgent(func(l *rpc.Link) {
			if l != nil {
				l.Forget(id)
			}
		}, 0)
	})
}
