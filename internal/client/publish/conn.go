package publish

import (
	"slices"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// conn is one socket to the bridge. It passes what the bridge sends to the right server.
type conn struct {
	*pool
	link *rpc.Link
	// The bridge numbers its requests from 1 on each socket, and uses the number as the progress
	// token. A server sees idOffset added to both, so that it never gets one number twice.
	idOffset int64
	// progress maps the ID under which the bridge got a server's request to a func(wire.Object),
	// which tells that server of the agent's progress with it.
	progress sync.Map
}

func newConn(p *pool, socket wire.Socket) *conn {
	return &conn{pool: p, link: rpc.New(socket, "the bridge", p.Dialer.Limit)}
}

// run serves the socket until it ends, and then cancels the requests that came on it.
func (c *conn) run() error {
	c.mu.Lock()
	c.conn, c.idOffset = c, c.lastID
	c.mu.Unlock()

	err := c.link.Run(c)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn = nil
	clear(c.subscribed) // On the next socket, the bridge subscribes again for those who still want to.
	for _, u := range c.upstreamsLocked() {
		for id := range u.flights {
			u.cancelLocked(id, "the connection to the bridge was lost")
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
		c.unsubscribeLocked(m.Meta.Get(wire.MetaSession).Text(), m.Body.Get("uri").Text(), nil)
	case dial.Notice(m, c.Log, c.onAttached):
	case m.Method == wire.MethodInitialize, m.Method == wire.MethodDiscover:
		c.link.Send(c.handshake.Answer.WithID(m.ID))
	case m.Method == wire.MethodInitialized, m.Method == wire.MethodRootsChanged && !c.Roots:
		// The server has had its own handshake, and hears of roots only if the user allows it.
	case m.Method == wire.MethodPing && m.IsRequest() && m.Meta.Get(wire.MetaCall) == nil:
		c.answerPing(m.ID)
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

func (c *conn) onAttached() {
	c.health.setAttached(true, nil)
	c.Log.Info("attached", "bridge", c.Dialer.Bridge.String())
	c.suspectLoopIfBridge()
}

// notify passes a notification on.
func (c *conn) notify(m *wire.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch m.Method {
	case wire.MethodCancelled:
		id, _ := m.Body.Get("requestId").Int()
		for _, u := range c.upstreamsLocked() {
			if f := u.flights[c.idOffset+id]; f != nil {
				c.noteList(f, nil)
			}
			u.cancelLocked(c.idOffset+id, m.Body.Get("reason").Text())
		}
	case wire.MethodCallTool:
		// A call with no ID is dropped, because it would get past the user's rules.
	default:
		if u, err := c.chooseLocked(m); err == nil {
			u.send(m)
		}
	}
}

// request passes a request on, or returns why it is refused.
func (c *conn) request(m *wire.Message) error {
	id, ok := m.ID.Int()
	if !ok || id <= 0 {
		return wire.Errorf(wire.CodeInvalidRequest, wire.ReasonInvalidMessage, "the id must be a positive integer")
	}
	id += c.idOffset
	m = c.forServer(m, id)
	f := &flight{conn: c, request: m, fromAgent: m.Meta.Get(wire.MetaCall) != nil && m.Method != wire.MethodListen}
	if m.Method == wire.MethodCallTool {
		tool := m.Body.Get("name").Text()
		if c.OnCall != nil {
			f.report = c.OnCall(m.Meta.Get(wire.MetaSession).Text(), tool)
		}
		if slices.Contains(c.Asks, tool) {
			c.setWaiting(f, true)
		}
	}
	needsApproval, err := c.screen(c.Name, m)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		err = c.admitLocked(id, f, needsApproval)
	}
	if err != nil {
		f.finishLocked(outcomeOf(wire.Failure(err)))
	}
	return err
}

// forServer returns a copy of the bridge's request as the server is to see it, under this ID.
func (c *conn) forServer(m *wire.Message, id int64) *wire.Message {
	m = m.Copy()
	m.Meta = m.Meta.Edit(func(wire.Raw) wire.Raw { return wire.Int(id) }, wire.MetaProgressToken)
	if !c.Roots {
		m.Meta = m.Meta.Edit(func(all wire.Raw) wire.Raw { return all.Object().Without("roots").Raw() }, wire.MetaCapabilities)
	}
	return m
}

// admitLocked chooses the request's server, and sends it there now or once it is approved.
func (c *conn) admitLocked(id int64, f *flight, needsApproval bool) error {
	m := f.request
	u, err := c.chooseLocked(m)
	if err != nil {
		return err
	}
	if needsApproval {
		c.holdLocked(u, id, f)
	} else if err := c.forwardLocked(u, id, f); err != nil {
		return err
	}
	u.flights[id] = f
	c.lastID = max(c.lastID, id)
	if f.fromAgent {
		u.noteCallerLocked(m.Meta.Get(wire.MetaSession).Text())
	}
	c.shareLocked(m, u)
	return nil
}

// forwardLocked gives a request to its server, or queues it if that is still starting.
func (c *conn) forwardLocked(u *upstream, id int64, f *flight) error {
	answered := func(response *wire.Message) { c.answer(u, id, f, response) }
	if u.outbox.startAtOnce(id, f.request, answered) {
		c.startTimeoutLocked(u, id, f)
		return nil
	}
	queued := u.outbox.push(func(link *rpc.Link) {
		if link == nil {
			answered(wire.Failure(u.notRunning()))
		} else if err := link.Start(id, f.request, answered); err != nil {
			answered(wire.Failure(err))
		}
	}, f.request.Size())
	if !queued {
		return wire.Errorf(wire.CodeBridge, wire.ReasonBusy, "the server of host %q has not read the messages that wait for it", c.Name)
	}
	c.startTimeoutLocked(u, id, f)
	return nil
}

// answer gives the bridge the response to a request, unless the request has timed out.
func (c *conn) answer(u *upstream, id int64, f *flight, response *wire.Message) {
	late := f.answered.Swap(true)
	outcome := outcomeOf(response)
	c.mu.Lock()
	f.finishLocked(outcome)
	cancelled := f.grace != nil
	if response.Error == nil && !cancelled {
		c.noteSubscriptionLocked(u.session, f.request)
	}
	u.forgetLocked(id)
	c.mu.Unlock()
	if late {
		return
	}
	if !cancelled {
		c.noteList(f, response)
	}
	notCarried := response.ErrorCode() == wire.CodeBridge && outcome != outcomeDenied
	if f.fromAgent && (notCarried || c.health.probeFailed()) {
		u.probeSoon()
	}
	c.checkListForLoop(f.request, response)
	response = c.filter(f.request, response)
	response = response.WithID(wire.Int(id - c.idOffset))
	response.Meta = response.Meta.Edit(func(wire.Raw) wire.Raw { return response.ID }, wire.MetaSubscription)
	if u.session != "" && wire.CreatedTask(response) != "" { // Two sessions' servers may pick the same task ID.
		response.Meta = response.Meta.WithText(wire.MetaSession, u.session)
	}
	if c.link.Err() == nil {
		c.link.Send(response)
	}
}
