package hostconn

import (
	"maps"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// maxKnown bounds each of a host's records of sessions and URL elicitations.
const maxKnown = 10_000

// Caller says which agent makes a request.
type Caller struct {
	// Party is equal for two requests only if they surely come from one conversation of one agent.
	Party string
	// Principal names the credential.
	Principal string
	// Session is the key of the session; see [ident.SessionKey].
	Session  string
	Location string

	Info         wire.Raw
	Capabilities wire.Object `json:"-"`
	LogLevel     string

	// Agent is nil for a caller that can be reached only while its request is open.
	Agent Agent `json:"-"`

	user string // set by [Local.introduce]
}

// introduce returns a caller as this host knows it. A personal host has only one user, and so gets plain session IDs.
func (h *Local) introduce(c *Caller) *Caller {
	user := ident.UserOf(c.Session)
	if user == "" || c.user != "" {
		return c
	}
	known := *c
	known.user, known.Session = user, h.SessionFor(c.Session)
	return &known
}

// Agent takes what a host sends it outside a call.
type Agent interface {
	// Tell must not block. It must see to it that a question is answered.
	Tell(*Attached, Delivery)
	// ID differs from that of any other agent.
	ID() string
	// Gone reports whether the agent has left for good.
	Gone() bool
}

// Owner returns whom a task or a request state belongs to. Unlike Party, it stays the same across MCP
// sessions if the agent names its session.
func (c *Caller) Owner() string { return c.Principal + "\x00" + c.Session }

// stamp writes the keys of _meta that say who is calling.
func (c *Caller) stamp(meta wire.Object) wire.Object {
	return wire.WithoutOwn(meta).
		Without(wire.MetaVersion, wire.MetaCapabilities, wire.MetaClientInfo, wire.MetaLogLevel).
		WithText(wire.MetaSession, c.Session).
		WithText(wire.MetaCaller, c.Principal).
		WithText(wire.MetaUser, c.user).
		WithText(wire.MetaLocation, c.Location)
}

// describe adds the keys that a stateless host needs in each request.
func (c *Caller) describe(meta wire.Object) wire.Object {
	info := c.Info
	if !info.IsObject() {
		info = wire.Implementation
	}
	return meta.WithText(wire.MetaVersion, wire.Stateless).
		With(wire.MetaCapabilities, c.Capabilities.Raw()).
		With(wire.MetaClientInfo, info).
		WithText(wire.MetaLogLevel, c.LogLevel)
}

// callers remembers who has used a host, for what it sends outside any call. Local.mu guards it.
type callers struct {
	// sole is the only party that has ever called, or nil if several have.
	sole         *Caller
	several      bool
	bySession    map[string]*Caller
	elicitations map[string]*Caller // by elicitationId and session, since a host may have a server for each

	bytes  int // about what the two maps keep alive; it is exact only after a sweep
	charge *membudget.Charge
}

// note records a call, and reports whether it is the first of its party that can be reached later.
func (k *callers) note(c *Caller) bool {
	if k.sole != nil && k.sole.Party != c.Party {
		k.several = true
	}
	if k.several {
		k.sole = nil
	} else {
		k.sole = c
	}
	known := k.bySession[c.Session]
	first := (known == nil || known.Party != c.Party) && k.remember(&k.bySession, c.Session, c)
	k.updateCharge()
	return first
}

// elicited records whom a URL elicitation was put to.
func (k *callers) elicited(id string, c *Caller) {
	if id != "" {
		k.remember(&k.elicitations, id+"\x00"+c.Session, c)
		k.updateCharge()
	}
}

// completed forgets the elicitation that m is about, and returns whom it was put to if that is certain.
func (k *callers) completed(m *wire.Message) *Caller {
	prefix, session := m.Body.Get("elicitationId").Text()+"\x00", m.Meta.Get(wire.MetaSession).Text()
	found := k.elicitations[prefix+session]
	// With a call's tag, the session is that of the call which completed the elicitation, not of its addressee.
	if found == nil && (session == "" || m.Meta.Get(wire.MetaCall) != nil) {
		for key, c := range k.elicitations {
			if key != prefix+c.Session {
				continue
			}
			if found != nil {
				return nil
			}
			found = c
		}
	}
	if found != nil {
		delete(k.elicitations, prefix+found.Session)
	}
	return found
}

// remember stores a caller that can be reached later, and reports whether it did. It keeps the records
// within maxKnown.
func (k *callers) remember(records *map[string]*Caller, key string, c *Caller) bool {
	if c.Agent == nil || key == "" || len(key) > wire.MaxIDBytes {
		return false
	}
	if len(*records) >= maxKnown {
		k.sweep()
		for key := range *records { // forgetting is safe: such a message is then refused
			if len(*records) < maxKnown*3/4 {
				break
			}
			delete(*records, key)
		}
	}
	if *records == nil {
		*records = map[string]*Caller{}
	}
	if replaced := (*records)[key]; replaced != nil {
		k.bytes -= replaced.size()
	}
	(*records)[key] = c
	k.bytes += c.size()
	return true
}

// sweep forgets the agents that have left, since a record keeps its agent's session alive.
func (k *callers) sweep() {
	gone := func(_ string, c *Caller) bool { return c.Agent != nil && c.Agent.Gone() }
	if k.sole != nil && gone("", k.sole) {
		k.sole = &Caller{Party: k.sole.Party}
	}
	k.bytes = 0
	for _, records := range []*map[string]*Caller{&k.bySession, &k.elicitations} {
		maps.DeleteFunc(*records, gone)
		if len(*records) == 0 {
			*records = nil // a map never shrinks
		}
		for _, c := range *records {
			k.bytes += c.size()
		}
	}
}

func (k *callers) updateCharge() {
	if k.sole == nil {
		k.charge.Set(k.bytes)
	} else {
		k.charge.Set(k.bytes + k.sole.size())
	}
}

func (h *Local) sweepCallers() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.callers.sweep()
	h.callers.updateCharge()
}

// forgetCallers forgets them all, for the memory limit. Until an agent calls again, what the host
// sends it outside a call is refused.
func (h *Local) forgetCallers() {
	h.mu.Lock()
	defer h.mu.Unlock()
	k := &h.callers
	if k.sole != nil {
		k.sole = &Caller{Party: k.sole.Party}
	}
	k.bySession, k.elicitations, k.bytes = nil, nil, 0
}

// RootsChanged tells the host that the roots of agent have changed, if that agent has called it.
func (h *Local) RootsChanged(agent Agent) {
	var known []*Caller
	h.mu.Lock()
	for _, c := range h.callers.bySession {
		if c.Agent.ID() == agent.ID() {
			known = append(known, c)
		}
	}
	h.mu.Unlock()
	for _, c := range known {
		h.announceRoots(c)
	}
}

func (h *Local) announceRoots(c *Caller) {
	if !h.Server.Stateless() && c.Capabilities.Get("roots").Exists() {
		h.Notify(c, wire.New(wire.MethodRootsChanged, nil))
	}
}
