// Package service runs a tenant's event log, webhooks and patterns, from their first use on. Where
// processes share a database, they run in the one that has the tenant's lease, and the others ask that.
package service

import (
	"context"
	"log/slog"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/patternrun"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Errors of what did not reach the tenant's home.
var (
	errUnavailable = wire.Errorf(wire.CodeInternal, "unavailable", "the node that has this tenant's events cannot be reached just now")
	errUnjoined    = wire.Errorf(wire.CodeInternal, "unavailable", "another process on the bridge's database has this tenant's events; processes that share one need NATS too")
)

// Config is what a home needs.
type Config struct {
	Tenant string
	DB     *store.DB
	Table  *routing.Table
	Events eventlog.Config
	Room   *patternrun.Room
	Log    *slog.Logger
	// Leases is nil if the process has the database to itself, and Mesh if it is in no cluster.
	Leases *Leases
	Mesh   *peers.Mesh
}

// Home is safe for concurrent use. It must be closed.
type Home struct {
	config  Config
	ctx     context.Context // ends when it is closed
	stop    context.CancelFunc
	finding *semaphore.Weighted // held while a seat is started or the holder is looked up
	ending  sync.WaitGroup      // seats that have lost their lease

	mu     sync.Mutex
	seat   *seat  // nil unless the work is done here
	holder string // else the node that did it when last asked, or empty
}

// seat is the work on a tenant's events, in this process.
type seat struct {
	store    *store.Store
	hub      *eventlog.Hub
	patterns *patternrun.Engine
	keep     func() bool // past the end of its term
}

// New returns a home that does nothing yet.
func New(config Config) *Home {
	h := &Home{config: config, finding: semaphore.NewWeighted(1)}
	h.ctx, h.stop = context.WithCancel(context.Background())
	return h
}

// Start goes on with what the tenant has stored, unless another node does.
func (h *Home) Start(ctx context.Context) error {
	h.forget("")
	_, _, err := h.find(ctx)
	return err
}

func (h *Home) known() (*seat, string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.seat, h.holder
}

// forget has the holder looked up again, if it is this node or none is given.
func (h *Home) forget(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if node == "" || h.holder == node {
		h.holder = ""
	}
}

// find returns the seat, which it starts if it may, or else the node to ask.
func (h *Home) find(ctx context.Context) (*seat, string, error) {
	if s, node := h.known(); (s != nil || node != "") && h.ctx.Err() == nil {
		return s, node, nil
	}
	if h.finding.Acquire(ctx, 1) != nil {
		return nil, "", context.Cause(ctx)
	}
	defer h.finding.Release(1)
	c := &h.config
	switch s, node := h.known(); {
	case h.ctx.Err() != nil:
		return nil, "", eventlog.ErrClosed
	case s != nil || node != "":
		return s, node, nil
	case c.Leases == nil:
		s, err := h.sit(context.Background(), c.DB.Tenant(c.Tenant))
		return s, "", err
	}
	return h.claim()
}

// claim is find where leases decide. Home.finding is held.
func (h *Home) claim() (s *seat, node string, err error) {
	var lease store.Lease
	c := &h.config
	t := c.Leases.current()
	if t != nil {
		lease, err = c.DB.Claim(c.Tenant, t.holder)
	} else {
		lease, err = c.DB.Holder(c.Tenant)
	}
	switch {
	case err != nil: // the renewals log it
		c.Events.Metrics.StorageErrors.Inc()
		err = eventlog.ErrStorage
	case t != nil && lease.Holder == t.holder:
		s, err = h.sit(t.ctx, c.DB.Leased(c.Tenant, lease))
	default:
		node, err = h.remember(NodeOf(lease.Holder))
		return nil, node, err
	}
	if err != nil && t != nil {
		c.Leases.abandon(c.Tenant)
	}
	return s, "", err
}

// remember notes which node to ask. If nobody has the lease, any that can take it will do.
func (h *Home) remember(node string) (string, error) {
	m := h.config.Mesh
	if m != nil && node == "" {
		for _, peer := range m.Peers(false) {
			node = peer
		}
	}
	if m == nil || node == "" || node == m.ID {
		return "", errUnavailable
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.holder = node
	return node, nil
}

// sit starts the work, which goes on until the term ends. Home.finding is held.
func (h *Home) sit(term context.Context, log *store.Store) (*seat, error) {
	s, c := &seat{store: log}, h.config
	term, fenced := context.WithCancel(term)
	c.Events.Fenced, log.OnDoubt = fenced, fenced
	var err error
	if s.hub, err = eventlog.New(log, c.Table, c.Events, c.Log); err != nil {
		fenced()
		return nil, err
	}
	if s.patterns, err = patternrun.New(s.hub, c.Room, c.Log); err != nil {
		fenced()
		s.hub.Close()
		s.patterns.Close()
		return nil, err
	}
	if c.Leases != nil {
		c.Log.Info("this node takes over a tenant's events")
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ending.Add(1)
	stop := context.AfterFunc(term, func() {
		defer h.ending.Done()
		h.take(s)
		s.hub.Close() // first, since its webhooks need no database to go on
		if s.patterns.Close(); c.Leases != nil {
			c.Leases.abandon(c.Tenant)
		}
	})
	s.keep = func() bool {
		defer fenced()
		if !stop() {
			return false
		}
		h.ending.Done()
		return true
	}
	h.seat = s
	return s, nil
}

// take removes a seat, or with nil any, and returns it.
func (h *Home) take(s *seat) *seat {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s == nil || s == h.seat {
		s, h.seat = h.seat, nil
	}
	return s
}

// Hub returns the log if it runs in this process, or else nil.
func (h *Home) Hub() *eventlog.Hub {
	if s, _ := h.known(); s != nil {
		return s.hub
	}
	return nil
}

// Idle reports whether closing the home would leave nothing undone.
func (h *Home) Idle() bool {
	s, _ := h.known()
	if s == nil {
		return true
	}
	empty, _ := s.store.Empty() // in doubt it is not
	return empty
}

// Vacate stops the patterns, calls detach, and then stops the log. So no pattern takes the end of the
// bridge for that of its hosts, and the log stores what they sent last.
func (h *Home) Vacate(detach func()) {
	_ = h.finding.Acquire(context.Background(), 1) // cannot fail
	s := h.take(nil)
	h.finding.Release(1)
	defer h.ending.Wait()
	if s == nil || !s.keep() {
		detach()
		return
	}
	s.patterns.Close()
	detach()
	if s.hub.Close(); h.config.Leases != nil {
		if empty, _ := s.store.Empty(); empty {
			_ = s.store.Release() // else it lapses with the node
		}
	}
}

// Close is Vacate for good.
func (h *Home) Close(detach func()) {
	h.stop()
	h.Vacate(detach)
}
