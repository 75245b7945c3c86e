// Package node is one bridge process: its tenants, which share nothing, and what lies under them all.
package node

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/mcpbridge/mcpbridge/internal/access"
	"github.com/mcpbridge/mcpbridge/internal/engine"
	"github.com/mcpbridge/mcpbridge/internal/events"
	"github.com/mcpbridge/mcpbridge/internal/host"
	"github.com/mcpbridge/mcpbridge/internal/metrics"
	"github.com/mcpbridge/mcpbridge/internal/quota"
	"github.com/mcpbridge/mcpbridge/internal/relay"
	"github.com/mcpbridge/mcpbridge/internal/store"
)

// Config holds the settings, with their defaults filled in.
type Config struct {
	Host         host.Config
	Reserved     []string
	Events       events.Config
	Limits       quota.Limits
	TenantLimits map[string]quota.Limits
	Hooks        relay.Hooks

	// Data is the data directory, or empty.
	Data string
	// DB is closed with the node.
	DB *store.DB
	// Shared is set if other processes may use the database too.
	Shared bool
	// Clustered is set if agents and hosts may come to any of several nodes.
	Clustered bool
}

// Node is safe for concurrent use.
type Node struct {
	Config
	Log     *slog.Logger
	Metrics *metrics.Metrics
	// Default is the default tenant, which lasts as long as the node.
	Default *Tenant

	ctx        context.Context
	stop       context.CancelFunc
	closing    sync.Once
	background sync.WaitGroup
	meter      *quota.Meter
	room       *engine.Room

	mu       sync.Mutex
	tenants  map[string]*Tenant
	draining bool
}

// Ref is a tenant by its name, whether or not it is in use.
type Ref struct {
	node   *Node
	tenant string
}

// Ref returns a reference to a tenant.
func (n *Node) Ref(tenant string) *Ref { return &Ref{n, tenant} }

// Node returns the tenant's node.
func (r *Ref) Node() *Node { return r.node }

// Tenant returns the tenant's name.
func (r *Ref) Tenant() string { return r.tenant }

// New goes on with what the database holds. The node must be closed, unless it fails.
func New(config Config) (*Node, error) {
	n := &Node{Config: config, Log: config.Host.Log, Metrics: metrics.New(), room: engine.NewRoom(), tenants: map[string]*Tenant{}}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.meter = quota.NewNode(append(slices.Collect(maps.Values(config.TenantLimits)), config.Limits),
		func(limit string) { n.Metrics.Refusals.WithLabelValues(limit).Inc() })
	n.addGauges()
	var err error
	if n.Default, err = n.Enter(access.DefaultTenant); err == nil {
		err = n.resume()
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

func (n *Node) addGauges() {
	n.Metrics.Gauge("hosts", "Sockets of hosts on this node.", n.meter.Sockets.Used)
	n.Metrics.Gauge("sessions", "Sessions of agents on this node.", n.meter.Sessions.Used)
	n.Metrics.Gauge("calls", "Requests of agents in flight on this node.", n.meter.Calls.Used)
	n.Metrics.Gauge("subscriptions", "Subscriptions of agents, webhooks and patterns on this node.", n.meter.Subscriptions.Used)
	n.Metrics.Gauge("tenants", "Tenants in use on this node.", func() int64 { return int64(len(n.all())) })
}

func (n *Node) resume() error {
	names, err := n.DB.Tenants()
	for _, name := range names {
		err = errors.Join(err, n.startHome(name))
	}
	return err
}

func (n *Node) startHome(name string) error {
	t, err := n.Enter(name)
	if err != nil {
		return err
	}
	defer t.Leave()
	return t.Home.Start(n.ctx)
}

// Context ends when the node closes.
func (n *Node) Context() context.Context { return n.ctx }

// Go runs work that [Node.Close] waits for before it closes the database. It reports whether the
// node is open; if not, it runs nothing. The work must end with [Node.Context].
func (n *Node) Go(work func()) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return false
	}
	n.background.Go(work)
	return true
}

func (n *Node) all() []*Tenant {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.tenants))
}

// Ready says why a load balancer should send the node nothing new, if so.
func (n *Node) Ready() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.draining {
		return errDraining
	}
	return nil
}

// Drain refuses new requests, and waits until those in flight are answered or ctx ends.
func (n *Node) Drain(ctx context.Context) error {
	n.mu.Lock()
	n.draining = true
	n.mu.Unlock()
	var group errgroup.Group
	for _, t := range n.all() {
		group.Go(func() error { return t.Relay.Drain(ctx) })
	}
	return group.Wait()
}

// Close detaches every host, which fails the calls in flight, and ends every session.
func (n *Node) Close() {
	n.closing.Do(func() {
		n.mu.Lock()
		n.draining = true
		n.mu.Unlock()
		var closing sync.WaitGroup
		for _, t := range n.all() {
			closing.Go(t.close)
		}
		closing.Wait()
		n.mu.Lock()
		n.stop()
		n.mu.Unlock()
		n.background.Wait()
		if err := n.DB.Close(); err != nil {
			n.Log.Warn("the database did not close cleanly", "error", err)
		}
	})
}
