package hostconn

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// inbound takes what a host sends, other than responses.
type inbound struct{ *Local }

func (h inbound) BadFrame(bad *wire.BadFrame) {
	h.log.Warn("the host sent a bad frame", "error", bad)
	if bad.ID == nil || !bad.Request {
		h.link.Send(wire.Failure(bad.Cause))
	}
}

func (h inbound) Message(m *wire.Message) {
	changed := slices.IndexFunc(catalog.AllCapabilities, func(c string) bool { return m.Method == catalog.ChangeMethod(c) })
	switch {
	case m.IsResponse():
		h.log.Warn("the host could not read a message", "error", wire.Quote(m.Err().Error()))
	case m.IsRequest() && m.Method == wire.MethodPing:
		h.link.Send(wire.Result(nil).WithID(m.ID))
	case m.IsRequest():
		h.deliver(m)
	case m.Method == wire.MethodClaim:
		if err := h.observer.Claimed(m.Body); err != nil {
			// Going on would send it calls of sessions that it has not claimed.
			h.Close(wire.CloseForbidden, err)
		}
	case m.Method == wire.MethodWaiting:
		h.waiting(m)
	case m.Method == wire.MethodFrozen:
		h.sleep(m.Body.Get("frozen").IsTrue())
	case changed >= 0:
		h.lists.invalidate(catalog.AllCapabilities[changed])
		h.observer.Touched()
	case m.Method == wire.MethodUpdated:
		h.subscribers.deliver(m)
	case m.Method == wire.MethodCancelled:
		h.cancelled(m.Body.Get("requestId"))
	case m.Method == wire.MethodAcknowledged && h.subscribers.acknowledged(m):
	default:
		h.deliver(m)
	}
}

// cancelled handles a withdrawn question or, from a stateless host, a subscription that it ended.
func (h *Local) cancelled(id wire.Raw) {
	h.withdraw(id)
	if h.opened.Load() && h.Server.Stateless() {
		h.link.EndStream(id)
	}
}

// deliver passes a request or notification to the one agent that it is for, or to none.
func (h *Local) deliver(m *wire.Message) {
	m = m.Copy()
	h.mu.Lock()
	call, caller, err := h.addresseeLocked(m)
	e := Delivery{Message: m}
	if err == nil && m.IsRequest() {
		e.Question, err = h.newQuestionLocked(m, call)
	}
	if err == nil && m.Method == wire.MethodElicit {
		h.callers.elicited(m.Body.Get("elicitationId").Text(), caller)
	}
	// On a stream of events the session stays, since it says whom an event is for.
	if call == nil || call.method != wire.MethodStreamEvents {
		m.Meta = wire.WithoutOwn(m.Meta).Without(wire.MetaSession)
	}
	if len(m.Meta) == 0 {
		m.Meta = nil
	}
	pushed := err == nil && call != nil && call.pushLocked(e)
	h.mu.Unlock()

	switch {
	case pushed:
	case err != nil && m.IsRequest():
		h.log.Warn("a request of the host was refused", "method", wire.Quote(m.Method), "error", err)
		h.link.Send(wire.Failure(err).WithID(m.ID))
	case err != nil:
		h.log.Debug("a notification of the host was dropped", "method", wire.Quote(m.Method), "error", err)
	case call == nil:
		h.Shared.tell(caller, e)
	default:
		call.abandon(wire.Lostf(wire.ReasonAgentSlow, "the agent does not read what %v sends during the call", h))
		h.Shared.tell(&Caller{}, e)
	}
}

// addresseeLocked finds the agent that m is for, and the call that should carry it if there is one. It goes by
// what the host says, and then by what leaves only one possibility. It never guesses.
func (h *Local) addresseeLocked(m *wire.Message) (*call, *Caller, error) {
	if id := m.Meta.Get(wire.MetaSubscription); id != nil && !m.IsRequest() {
		c := h.callByIDLocked(string(id))
		if c != nil {
			c.stream = true
			c.renewLocked()
		}
		return through(c)
	}
	if m.Method == wire.MethodProgress {
		return h.progressedLocked(m)
	}
	if m.Method == wire.MethodElicited {
		return h.reachLocked(h.callers.completed(m), "")
	}
	if id := wire.TaskOf(m); id != "" {
		return h.reachLocked(h.config.Tasks.owner(h, id, m.Meta.Get(wire.MetaSession).Text()), id)
	}
	session := m.Meta.Get(wire.MetaSession).Text()
	if tag := m.Meta.Get(wire.MetaCall); tag != nil {
		if c := h.callByTagLocked(tag); c != nil || session == "" {
			return through(c)
		}
		return h.reachLocked(h.callers.bySession[session], "")
	}
	return h.untaggedLocked(m, session)
}

// through returns a call and its caller, or an error if the call is over.
func through(c *call) (*call, *Caller, error) {
	if c == nil || c.abandoned {
		return nil, nil, ErrAgentLeft
	}
	return c, c.caller, nil
}

func (h *Local) callByIDLocked(id string) *call {
	n, _ := strconv.ParseInt(id, 10, 64)
	return h.calls[n]
}

func (h *Local) callByTagLocked(tag wire.Raw) *call {
	id, ours := strings.CutPrefix(tag.Text(), h.salt)
	if !ours {
		return nil
	}
	return h.callByIDLocked(id)
}

// progressedLocked finds the call of a progress notification, renews its timeout, and puts the agent's own
// progress token back in m.
func (h *Local) progressedLocked(m *wire.Message) (*call, *Caller, error) {
	token := m.Body.Get("progressToken")
	c := h.callByIDLocked(string(token))
	if c == nil {
		if n, ok := token.Int(); ok {
			if t := h.config.Tasks.startedBy(h, n); t != nil { // the token lasts as long as the task
				m.Body = m.Body.With("progressToken", t.token)
				return h.reachLocked(t.caller, t.id)
			}
		}
		c = h.callByTagLocked(m.Meta.Get(wire.MetaCall))
	}
	if c == nil {
		return through(nil)
	}
	c.renewLocked()
	if !c.token.Exists() {
		return through(nil)
	}
	m.Body, c.progress = m.Body.With("progressToken", c.token), m.Body.Get("progress").Clone()
	return through(c)
}

// reachLocked finds a call that can carry a message to a caller. It prefers one that waits for the given task.
// The call is nil if the caller has none in flight.
func (h *Local) reachLocked(caller *Caller, task string) (*call, *Caller, error) {
	if caller == nil {
		return nil, nil, ErrAgentLeft
	}
	var found *call
	for _, c := range h.calls {
		if c.abandoned || c.stream {
			continue
		}
		if task != "" && c.task == task && c.method == "tasks/result" && c.caller.Owner() == caller.Owner() {
			return through(c)
		}
		if c.caller.Party == caller.Party && (found == nil || c.id > found.id) {
			found = c
		}
	}
	return found, caller, nil
}

// untaggedLocked finds the agent for a message that names no call, though it may name a session. It fails if
// more than one agent could be meant.
func (h *Local) untaggedLocked(m *wire.Message, session string) (*call, *Caller, error) {
	var found *call
	for _, c := range h.calls {
		if c.stream || session != "" && c.caller.Session != session {
			continue
		}
		if found != nil && found.caller.Party != c.caller.Party {
			return nil, nil, errAmbiguous
		}
		if found == nil || found.abandoned || !c.abandoned && c.id > found.id {
			found = c
		}
	}
	switch {
	case found != nil:
		return through(found)
	case session != "":
		return h.reachLocked(h.callers.bySession[session], "")
	case h.callers.sole != nil && (!m.IsRequest() || m.Method == wire.MethodListRoots):
		return nil, h.callers.sole, nil
	}
	return nil, nil, errAmbiguous
}
