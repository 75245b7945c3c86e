// Package quota counts what each tenant uses of a node, and refuses at once what is too much.
package quota

import (
	"cmp"
	"errors"
	"sync/atomic"

	"golang.org/x/time/rate"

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

// NodeShare is how many times the default, or the largest tenant's limit, all tenants of a node may have together.
const NodeShare = 5

// Or fills the zero fields from other.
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

// Meter is the use of one tenant, or of all. It is safe for concurrent use.
type Meter struct {
	Sockets, Sessions, Calls, Subscriptions Count
	Requests, Attaches                      Rate
	StoredBytes                             int64

	refused func(limit string)
}

// NewNode returns the meter of all tenants, which have these limits. It tells refused of each refusal.
func NewNode(all []Limits, refused func(limit string)) *Meter {
	most := Defaults
	for _, l := range all {
		most.Sockets, most.Sessions = max(most.Sockets, l.Sockets), max(most.Sessions, l.Sessions)
		most.Calls, most.Subscriptions = max(most.Calls, l.Calls), max(most.Subscriptions, l.Subscriptions)
	}
	return newMeter(most, NodeShare, "node", refused)
}

// Tenant returns the meter of one tenant of a node.
func (m *Meter) Tenant(l Limits) *Meter {
	t := newMeter(l, 1, "tenant", m.refused)
	t.Sockets.node, t.Sessions.node, t.Calls.node, t.Subscriptions.node = &m.Sockets, &m.Sessions, &m.Calls, &m.Subscriptions
	return t
}

func newMeter(l Limits, times int64, whose string, refused func(string)) *Meter {
	limit := func(name, unit string, most int) bound {
		return bound{name, unit, whose, times * int64(min(most, 1<<30)), refused}
	}
	return &Meter{
		Sockets:       Count{bound: limit("sockets", "hosts", l.Sockets)},
		Sessions:      Count{bound: limit("sessions", "sessions in use", l.Sessions)},
		Calls:         Count{bound: limit("calls", "calls in flight", l.Calls)},
		Subscriptions: Count{bound: limit("subscriptions", "subscriptions", l.Subscriptions)},
		Requests:      Rate{limit("request_rate", "requests a second", l.RequestRate), rate.NewLimiter(rate.Limit(l.RequestRate), l.RequestRate)},
		Attaches:      Rate{limit("attach_rate", "new sockets a second", l.AttachRate), rate.NewLimiter(rate.Limit(l.AttachRate), l.AttachRate)},
		StoredBytes:   l.StoredBytes, refused: refused,
	}
}

type bound struct {
	name, unit, whose string
	most              int64
	refused           func(string)
}

func (b *bound) refusal(reason string) error {
	b.refused(b.name)
	return wire.Errorf(wire.CodeBridge, reason, "this %s has reached the limit of %d %s", b.whose, b.most, b.unit).
		With("limit", wire.String(b.name)).With("max", wire.Int(b.most))
}

// Count bounds how many there are of something.
type Count struct {
	bound
	node *Count
	used atomic.Int64
}

// Take counts one more, which must be given back unless it fails.
func (c *Count) Take() error {
	if c.used.Add(1) > c.most {
		c.used.Add(-1)
		return c.refusal("busy")
	}
	if c.node == nil {
		return nil
	}
	err := c.node.Take()
	if err != nil {
		c.used.Add(-1)
	}
	return err
}

// Give undoes Take.
func (c *Count) Give() {
	if c.used.Add(-1); c.node != nil {
		c.node.Give()
	}
}

// Used is how many there are.
func (c *Count) Used() int64 { return c.used.Load() }

// Full reports whether Take would fail.
func (c *Count) Full() bool { return c.Used() >= c.most || c.node != nil && c.node.Full() }

// Rate bounds how often something happens.
type Rate struct {
	bound
	limiter *rate.Limiter
}

// Take counts one more.
func (r *Rate) Take() error {
	if !r.limiter.Allow() {
		return r.refusal("rate_limited")
	}
	return nil
}
