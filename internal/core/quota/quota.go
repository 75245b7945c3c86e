// Package quota counts what each tenant uses of a node, and refuses at once what goes past a limit.
//
// Begin at [Meter]. A node has one for all its tenants, from [NewNode], and each tenant has its own,
// from [Meter.Tenant]. What a tenant takes is counted on both.
package quota

import (
	"cmp"
	"errors"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits are those of one tenant. The rates are per second, and a second's worth may come at once.
type Limits struct {
	Sockets       int
	Sessions      int
	Calls         int
	RequestRate   int
	AttachRate    int
	Subscriptions int
	StoredBytes   int64
}

// Defaults are the limits of a tenant that has no others.
var Defaults = Limits{
	Sockets: 20_000, Sessions: 10_000, Calls: 20_000, RequestRate: 100_000, AttachRate: 20_000, Subscriptions: 100_000, StoredBytes: 1 << 30,
}

// NodeShare sets the limits of a node: all its tenants together may have this many times the
// largest limit of any one of them, or of the default if that is larger.
const NodeShare = 5

// Or returns l with its zero fields filled from other.
func (l Limits) Or(other Limits) Limits {
	return Limits{
		cmp.Or(l.Sockets, other.Sockets), cmp.Or(l.Sessions, other.Sessions), cmp.Or(l.Calls, other.Calls),
		cmp.Or(l.RequestRate, other.RequestRate), cmp.Or(l.AttachRate, other.AttachRate),
		cmp.Or(l.Subscriptions, other.Subscriptions), cmp.Or(l.StoredBytes, other.StoredBytes),
	}
}

// Check says what is wrong with limits, if anything.
func (l Limits) Check() error {
	if min(l.Sockets, l.Sessions, l.Calls, l.RequestRate, l.AttachRate, l.Subscriptions) < 0 || l.StoredBytes < 0 {
		return errors.New("a limit must be positive")
	}
	return nil
}

// MemoryLimit is the name of the node's memory limit in the metrics.
const MemoryLimit = "memory"

// Meter counts what one tenant uses, or what all the tenants of a node do. It is safe for concurrent use.
type Meter struct {
	Sockets, Sessions, Calls, Subscriptions Count
	Requests, Attaches                      Rate
	StoredBytes                             int64

	refused func(limit string)
}

// NewNode returns the meter of a node whose tenants have the given limits.
// It calls refused with the name of the limit each time that it, or a tenant's meter, refuses something.
func NewNode(all []Limits, refused func(limit string)) *Meter {
	most := Defaults
	for _, l := range all {
		most.Sockets, most.Sessions = max(most.Sockets, l.Sockets), max(most.Sessions, l.Sessions)
		most.Calls, most.Subscriptions = max(most.Calls, l.Calls), max(most.Subscriptions, l.Subscriptions)
	}
	return newMeter(most, NodeShare, "node", refused)
}

// What one of each thing costs in memory, apart from the messages that it holds. They are rounded from the benchmarks.
var (
	socketCost       = membudget.Cost{Bytes: 24 << 10}
	sessionCost      = membudget.Cost{Bytes: 4 << 10}
	callCost         = membudget.Cost{Bytes: 16 << 10, Urgent: true}
	subscriptionCost = membudget.Cost{Bytes: 4 << 10}
)

// LimitMemory makes a node's meter also refuse what the node has no memory for. It must be called before the meter is used.
func (m *Meter) LimitMemory(limit *membudget.Limit) {
	m.Sockets.memory, m.Sockets.cost = limit, socketCost
	m.Sessions.memory, m.Sessions.cost = limit, sessionCost
	m.Calls.memory, m.Calls.cost = limit, callCost
	m.Subscriptions.memory, m.Subscriptions.cost = limit, subscriptionCost
}

// Tenant returns the meter of one tenant of a node.
func (m *Meter) Tenant(l Limits) *Meter {
	t := newMeter(l, 1, "tenant", m.refused)
	t.Sockets.node, t.Sessions.node, t.Calls.node, t.Subscriptions.node = &m.Sockets, &m.Sessions, &m.Calls, &m.Subscriptions
	return t
}

// newMeter returns a meter whose counts may reach times the given limits. Its errors call their owner whose.
func newMeter(l Limits, times int64, whose string, refused func(string)) *Meter {
	perSecond := func(n int) *rate.Limiter { return rate.NewLimiter(rate.Limit(n), n) }
	limit := func(name, unit string, most int) bound {
		return bound{name, unit, whose, times * int64(min(most, 1<<30)), refused}
	}
	return &Meter{
		Sockets:       Count{bound: limit("sockets", "hosts", l.Sockets)},
		Sessions:      Count{bound: limit("sessions", "sessions in use", l.Sessions)},
		Calls:         Count{bound: limit("calls", "calls in flight", l.Calls)},
		Subscriptions: Count{bound: limit("subscriptions", "subscriptions", l.Subscriptions)},
		Requests:      Rate{limit("request_rate", "requests a second", l.RequestRate), perSecond(l.RequestRate)},
		Attaches:      Rate{limit("attach_rate", "new sockets a second", l.AttachRate), perSecond(l.AttachRate)},
		StoredBytes:   l.StoredBytes,
		refused:       refused,
	}
}

// bound is one limit, with the words for its error.
type bound struct {
	name    string // as in the configuration and the metrics
	unit    string // what is counted
	whose   string // "tenant" or "node"
	most    int64
	refused func(string)
}

func (b *bound) refusal(reason string) error {
	b.refused(b.name)
	return wire.Errorf(wire.CodeBridge, reason, "this %s has reached the limit of %d %s", b.whose, b.most, b.unit).
		With("limit", wire.String(b.name)).With("max", wire.Int(b.most))
}

// Count bounds how many there are of something.
type Count struct {
	bound
	node *Count // the same count for all tenants; nil in the node's own meter
	used atomic.Int64

	memory *membudget.Limit // set only in a node's meter
	cost   membudget.Cost
}

// Take counts one more, or returns an error that names the limit. After a success, the caller must call Give.
func (c *Count) Take() error {
	if c.used.Add(1) > c.most {
		c.used.Add(-1)
		return c.refusal(wire.ReasonBusy)
	}
	var err error
	if c.node != nil {
		err = c.node.Take()
	} else if !c.memory.Admit(c.cost) {
		c.refused(MemoryLimit)
		err = c.memory.Refusal()
	}
	if err != nil {
		c.used.Add(-1)
	}
	return err
}

// Give undoes Take.
func (c *Count) Give() {
	c.used.Add(-1)
	if c.node != nil {
		c.node.Give()
	} else {
		c.memory.Reserve(-c.cost.Bytes)
	}
}

// Used is how many there are.
func (c *Count) Used() int64 { return c.used.Load() }

// Full reports whether Take would fail.
func (c *Count) Full() bool {
	return c.Used() >= c.most || !c.memory.Fits(c.cost) || c.node != nil && c.node.Full()
}

// Rate bounds how often something happens.
type Rate struct {
	bound
	limiter *rate.Limiter
}

// Take counts one occurrence, or returns an error that names the limit.
func (r *Rate) Take() error {
	if !r.limiter.Allow() {
		return r.refusal(wire.ReasonRateLimited)
	}
	return nil
}
