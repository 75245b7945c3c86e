package service

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
)

const (
	// LeaseLife is how long after its last renewal a node keeps its tenants' events.
	LeaseLife = 5 * time.Second
	// Renewal is the time between two renewals, and between two looks for tenants that nobody has.
	Renewal = time.Second
)

// Leases keeps all of a node's leases with one renewal. It is safe for concurrent use.
type Leases struct {
	db   *store.DB
	node string
	log  *slog.Logger

	failures atomic.Int64 // of renewals, in a row

	mu        sync.Mutex
	terms     int
	term      *term // nil while it can hold none
	resigned  bool
	abandoned map[string]bool // tenants whose lease this node may have, though it does not run their events
}

// term is a time of unbroken renewals. Each has a holder's name of its own, so that a lease which
// has once lapsed never comes back to life.
type term struct {
	holder string
	ctx    context.Context // ends no later than its leases can be taken
	end    context.CancelFunc
	expiry *time.Timer
}

// NodeOf returns the node of a lease's holder.
func NodeOf(holder string) string {
	node, _, _ := strings.Cut(holder, ".")
	return node
}

// NewLeases returns a node's leases. It can take none before the first [Leases.Renew].
func NewLeases(db *store.DB, node string, log *slog.Logger) *Leases {
	return &Leases{db: db, node: node, log: log, abandoned: map[string]bool{}}
}

// Renew extends the node's leases, or begins a new term if they have lapsed. It must be called each [Renewal], by one goroutine.
func (l *Leases) Renew() error {
	err := l.renew()
	if err != nil {
		l.failures.Add(1)
	} else {
		l.failures.Store(0)
	}
	return err
}

// Failures returns how many renewals in a row have failed.
func (l *Leases) Failures() int64 { return l.failures.Load() }

func (l *Leases) renew() error {
	l.mu.Lock()
	t, resigned := l.term, l.resigned
	if t == nil || t.ctx.Err() != nil {
		l.terms++
		t = &term{holder: l.node + "." + strconv.Itoa(l.terms)}
	}
	l.mu.Unlock()
	if resigned { // the work that is left must still learn that the database hangs
		return l.db.Renew("", LeaseLife)
	}
	until := time.Now().Add(LeaseLife) // from before the database starts counting
	if err := l.db.Renew(t.holder, LeaseLife); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.resigned:
	case t.ctx == nil:
		t.ctx, t.end = context.WithCancel(context.Background())
		t.expiry = time.AfterFunc(time.Until(until), func() {
			l.log.Warn("this node's leases have lapsed, so it gives up its tenants' events")
			t.end()
		})
		l.term = t
	case t.expiry.Stop():
		t.expiry.Reset(time.Until(until))
	}
	return nil
}

// current returns the running term, or nil if no lease can be taken.
func (l *Leases) current() *term {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.resigned || l.term == nil || l.term.ctx.Err() != nil {
		return nil
	}
	return l.term
}

// abandon has a tenant count as an orphan, though its lease may be renewed with the others.
func (l *Leases) abandon(tenant string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.abandoned[tenant] = true
}

// Orphans returns some tenants whose events run nowhere, if this node could take them.
func (l *Leases) Orphans() []string {
	if l.current() == nil {
		return nil
	}
	names, err := l.db.Orphans()
	if err != nil { // the renewals log it
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	defer clear(l.abandoned)
	return slices.AppendSeq(names, maps.Keys(l.abandoned))
}

// Resign takes no more leases, calls vacate, which must stop all work under them, and lets them lapse.
func (l *Leases) Resign(vacate func()) {
	l.mu.Lock()
	t := l.term
	l.term, l.resigned = nil, true
	l.mu.Unlock()
	vacate()
	if t != nil {
		t.expiry.Stop()
		t.end()
		_ = l.db.Resign(t.holder) // else they lapse by themselves
	}
}
