package hostconn

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// MaxCalls is how many requests of agents a host may have in flight.
	MaxCalls = 4096

	maxAbandoned = 4 * MaxCalls
	callBacklog  = 64 << 20
)

// call is one request of an agent, in flight at a host.
type call struct {
	host   *Local
	id     int64
	caller *Caller
	method string
	// task is the ID of the task that the request is about, if any.
	task       string
	token      wire.Raw // the agent's progress token
	deliveries *syncx.Queue[Delivery]
	// backlog is charged for the deliveries.
	backlog *membudget.Charge
	// recipient, if set, takes over the room of a large response.
	recipient func(*membudget.Hold)

	// timer measures the call's timeout and, once the call is abandoned, its grace period.
	timer *time.Timer
	// questions counts the host's open questions to the agent. The timeout stops while there are any.
	questions int
	// reminder is set while the host's user decides about the call. That stops the timeout too.
	reminder *time.Timer
	// progress is the last progress that the agent was told.
	progress wire.Raw
	// stream is true for a subscription, which has no timeout and gets only what is tagged for it.
	stream    bool
	abandoned bool
}

// ErrNotSent is the error of a call whose context had ended.
var ErrNotSent = wire.Errorf(wire.CodeBridge, wire.ReasonCancelled, "the call was cancelled before it was sent")

func newSalt() string { return rand.Text()[:8] + "-" }

// Start sends an agent's request. The call must be read to its response, or cancelled.
func (h *Local) Start(ctx context.Context, caller *Caller, m *wire.Message) (Call, error) {
	caller = h.introduce(caller)
	if caller.LogLevel != "" {
		h.wantLogs(ctx)
	}
	if ctx.Err() != nil {
		return nil, ErrNotSent
	}
	c := &call{
		host: h, id: h.link.NextID(), caller: caller, method: m.Method,
		task:       m.Body.Get("taskId").Text(),
		token:      m.Meta.Get(wire.MetaProgressToken).Clone(),
		deliveries: syncx.NewQueue[Delivery](callBacklog),
		stream:     m.Method == wire.MethodListen,
		recipient:  membudget.Recipient(ctx),
	}
	c.backlog = h.holder.Charge(c.dropBacklog)
	m = m.Copy()
	m.Meta = caller.stamp(m.Meta).WithText(wire.MetaCall, h.salt+strconv.FormatInt(c.id, 10))
	if h.Meta == ident.WithAgent {
		m.Meta = m.Meta.WithText(wire.MetaAgent, agentName(caller))
	}
	if c.token.Exists() {
		m.Meta = m.Meta.With(wire.MetaProgressToken, wire.Int(c.id))
	}
	if h.Server.Stateless() {
		m.Meta = caller.describe(m.Meta)
	}
	first, err := h.admit(c)
	if err != nil {
		return nil, err
	}
	if first {
		// A server that keeps its client's roots asked for them before this agent came.
		h.announceRoots(caller)
	}
	if err := h.link.Start(c.id, m, c.answered); err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		c.removeLocked()
		return nil, err
	}
	return c, nil
}

// admit registers a call, or refuses it. First is true if this is the first call of its agent.
func (h *Local) admit(c *call) (first bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held || h.Gone() {
		return false, ErrMoved
	}
	if h.Frozen() {
		return false, wire.Errorf(wire.CodeBridge, wire.ReasonUnresponsive, "%v %s", h, frozenAdvice)
	}
	if h.active >= MaxCalls || len(h.calls)-h.active >= maxAbandoned {
		return false, wire.Errorf(wire.CodeBridge, wire.ReasonBusy, "%v has reached the limit of %d calls in flight", h, MaxCalls)
	}
	h.calls[c.id] = c
	h.active++
	c.timer = time.AfterFunc(h.config.CallTimeout, c.expire)
	c.renewLocked()
	return h.callers.note(c.caller), nil
}

func (c *call) Next(ctx context.Context) (Delivery, error) {
	e, ok := c.taken(c.deliveries.Pop(ctx.Done()))
	if !ok || ctx.Err() != nil {
		e.Refuse(ErrAgentLeft)
		c.Cancel(context.Cause(ctx))
		return Delivery{}, context.Cause(ctx)
	}
	// The agent's next request may go to any node, and an event is checked on the one that stores it.
	if e.Message.IsResponse() || c.method == wire.MethodStreamEvents {
		c.host.settle(ctx)
	}
	return e, nil
}

// settle waits until the other nodes know all that the host has said of itself, and whether it has left.
func (h *Local) settle(ctx context.Context) {
	if h.Gone() {
		h.observer.Touched()
	}
	h.observer.Settle(ctx)
}

func (c *call) Waiting() (Delivery, bool) { return c.taken(c.deliveries.TryPop()) }

// taken ends the charge for a delivery that has left the queue, and passes it on.
func (c *call) taken(e Delivery, ok bool) (Delivery, bool) {
	if ok && e.Message.IsResponse() {
		c.backlog.Release()
	} else if ok {
		c.backlog.Add(-e.size())
	}
	return e, ok
}

func (c *call) Cancel(cause error) {
	c.abandon(cause)
	c.backlog.Release()
	for _, e := range c.deliveries.Drain() {
		e.Refuse(ErrAgentLeft)
	}
}

// dropBacklog fails a call whose deliveries the memory limit has dropped.
func (c *call) dropBacklog() {
	cause := c.host.holder.Dropped("what the host had sent for this call")
	cause.MayRun = true
	c.abandon(cause) // after that, nothing more is queued
	c.backlog.Release()
	dropped := c.deliveries.Drain()
	c.deliveries.PushUrgent(Delivery{Message: wire.Failure(cause)}, 0)
	for _, e := range dropped {
		e.Refuse(cause)
	}
}

// abandon tells the host to stop, and fails the call with cause. The call stays registered for a grace
// period, so that what the host still sends for it reaches no other agent.
func (c *call) abandon(cause error) {
	h := c.host
	h.mu.Lock()
	live := h.calls[c.id] == c && !c.abandoned
	if live {
		c.abandoned = true
		h.callEndedLocked()
		c.timer.Reset(wire.CancelGrace)
		c.deliveries.PushUrgent(Delivery{Message: wire.Failure(cause)}, 0)
	}
	h.mu.Unlock()
	if live && !h.link.Withdraw(c.id) {
		h.link.Send(wire.Cancellation(wire.Int(c.id), Reason(cause)))
	}
}

// Reason returns the text that tells a host why its call was cancelled.
func Reason(cause error) string {
	if withdrawn, ok := errors.AsType[Withdrawn](cause); ok {
		return string(withdrawn)
	}
	return cause.Error()
}

// Withdrawn is the cause of a call that its agent cancelled. It holds the agent's reason.
type Withdrawn string

func (w Withdrawn) Error() string { return "the agent cancelled the call" }

// Unwrap gives the error that the agent gets.
func (w Withdrawn) Unwrap() error { return wire.Lostf(wire.ReasonCancelled, "%s", w.Error()) }

// expire runs when the timeout or the grace period is over.
func (c *call) expire() {
	h := c.host
	h.mu.Lock()
	over := c.abandoned
	if over {
		c.removeLocked()
	}
	h.mu.Unlock()
	if over {
		h.link.Forget(c.id)
		return
	}
	c.abandon(wire.Lostf(wire.ReasonTimeout, "%v sent no answer or progress within the call timeout of %v", h, h.config.CallTimeout))
}

// renewLocked restarts the timeout, or stops it while there is a reason to wait.
func (c *call) renewLocked() {
	switch {
	case c.abandoned || c.host.calls[c.id] != c:
	case c.stream || c.questions > 0 || c.reminder != nil || c.method == "tasks/result":
		c.timer.Stop()
	default:
		c.timer.Reset(c.host.config.CallTimeout)
	}
}

// removeLocked unregisters the call, and reports whether anyone still waits for it.
func (c *call) removeLocked() bool {
	h := c.host
	if h.calls[c.id] != c {
		return false
	}
	c.timer.Stop()
	if c.reminder != nil {
		c.reminder.Stop()
	}
	delete(h.calls, c.id)
	if !c.abandoned {
		h.callEndedLocked()
	}
	return !c.abandoned
}

// answered takes the host's response.
func (c *call) answered(m *wire.Message) {
	h := c.host
	var room *membudget.Hold
	if c.recipient != nil && m.Footprint() > membudget.Small { // then this is the socket's reader, which has just read it
		room = membudget.TakeHold(h.socket)
	}
	if room != nil {
		c.recipient(room)
	}
	// The task is recorded on the socket's reader, so that the host's next message already finds its owner.
	if err := h.config.Tasks.record(c, m); err != nil {
		m = wire.Failure(err)
	}
	h.mu.Lock()
	if m.ErrorCode() == wire.CodeURLRequired {
		for _, elicitation := range m.Error.Get("data", "elicitations").Items() {
			h.callers.elicited(elicitation.Get("elicitationId").Text(), c.caller)
		}
	}
	if c.removeLocked() {
		e := Delivery{Message: m}
		if room == nil {
			c.backlog.Add(e.size())
		}
		c.deliveries.PushUrgent(e, 0)
	}
	h.mu.Unlock()
	if c.method == wire.MethodListen {
		h.lists.listenAgain()
	}
}

// pushLocked hands a delivery to the call's reader, and reports whether there is a reader with room for it.
func (c *call) pushLocked(e Delivery) bool {
	if c.abandoned {
		return false
	}
	c.backlog.Add(e.size())
	// A message counts as no more than half the queue, so that the call's end always finds room in the reserve.
	pushed := c.deliveries.Push(e, min(e.Message.Size(), c.deliveries.Limit()/2))
	if !pushed {
		c.backlog.Add(-e.size())
	}
	return pushed
}

// dropAbandoned stops the timers of a host that has left.
func (h *Local) dropAbandoned() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.calls {
		if c.abandoned {
			c.removeLocked()
		}
	}
}
