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
	call, caller, err := h.addressee(m)
	e := Delivery{Message: m}
	if err == nil && m.IsRequest() {
		e.Question, err = h.newQuestion(m, call)
	}
	if err == nil && m.Method == wire.MethodElicit {
		h.callers.elicited(m.Body.Get("elicitationId").Text(), caller)
	}
	if call == nil || call.method != wire.MethodStreamEvents { // there the session is an event's audience
		m.Meta = wire.WithoutOwn(m.Meta).Without(wire.MetaSession)
	}
	if len(m.Meta) == 0 {
		m.Meta = nil
	}
	pushed := err == nil && call != nil && call.push(e)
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
		call.abandon(wire.Lostf("agent_slow", "the agent does not read what %v sends during the call", h))
		h.Shared.tell(&Caller{}, e)
	}
}

// addressee finds whom m is for, and the call that should carry it if there is one. It goes by
// what the host says, then by what cannot be otherwise, and never guesses. Local.mu is held.
func (h *Local) addressee(m *wire.Message) (*call, *Caller, error) {
	if id := m.Meta.Get(wire.MetaSubscription); id != nil && !m.IsRequest() {
		c := h.callByID(string(id))
		if c != nil {
			c.stream = true
			c.renew()
		}
		return through(c)
	}
	if m.Method == wire.MethodProgress {
		return h.progressed(m)
	}
	if m.Method == wire.MethodElicited {
		return h.reach(h.callers.completed(m), "")
	}
	if id := wire.TaskOf(m); id != "" {
		return h.reach(h.config.Tasks.owner(h, id, m.Meta.Get(wire.MetaSession).Text()), id)
	}
	session := m.Meta.Get(wire.MetaSession).Text()
	if tag := m.Meta.Get(wire.MetaCall); tag != nil {
		if c := h.callByTag(tag); c != nil || session == "" {
			return through(c)
		}
		return h.reach(h.callers.bySession[session], "")
	}
	return h.untagged(m, session)
}

func through(c *call) (*call, *Caller, error) {
	if c == nil || c.abandoned {
		return nil, nil, ErrAgentLeft
	}
	return c, c.caller, nil
}

func (h *Local) callByID(id string) *call {
	n, _ := strconv.ParseInt(id, 10, 64)
	return h.calls[n]
}

func (h *Local) callByTag(tag wire.Raw) *call {
	id, ours := strings.CutPrefix(tag.Text(), h.salt)
	if !ours {
		return nil
	}
	return h.callByID(id)
}

// progressed renews a call's timeout and gives m the agent's own token back.
func (h *Local) progressed(m *wire.Message) (*call, *Caller, error) {
	token := m.Body.Get("progressToken")
	c := h.callByID(string(token))
	if c == nil {
		if n, ok := token.Int(); ok {
			if t := h.config.Tasks.startedBy(h, n); t != nil { // the token lasts as long as the task
				m.Body = m.Body.With("progressToken", t.token)
				return h.reach(t.caller, t.id)
			}
		}
		c = h.callByTag(m.Meta.Get(wire.MetaCall))
	}
	if c == nil {
		return through(nil)
	}
	c.renew()
	if !c.token.Exists() {
		return through(nil)
	}
	m.Body, c.progress = m.Body.With("progressToken", c.token), m.Body.Get("progress").Clone()
	return through(c)
}

// reach prefers a call of the caller's that waits for task, then any call of the caller's.
func (h *Local) reach(caller *Caller, task string) (*call, *Caller, error) {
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

// untagged handles a message that names no call. It may name a session.
func (h *Local) untagged(m *wire.Message, session string) (*call, *Caller, error) {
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
		return h.reach(h.callers.bySession[session], "")
	case h.callers.sole != nil && (!m.IsRequest() || m.Method == wire.MethodListRoots):
		return nil, h.callers.sole, nil
	}
	return nil, nil, errAmbiguous
}
