// Package node is one bridge process. It wires the other packages together: [Node] owns what all tenants share,
// such as the database and the cluster, and each [Tenant] has its own hosts, sessions and events.
//
// Begin with [New] and [Node.Enter]. cluster.go joins a node to others, and drain.go hands its work over
// to them before it stops.
package node

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/metrics"
	"github.com/mcpbridge/mcpbridge/internal/core/quota"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/pairing"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

// Config holds the settings, with their defaults filled in.
type Config struct {
	Host         hostconn.Config
	Reserved     []string
	Events       eventlog.Config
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
	// Bus reaches the others, and is closed with the node. It is set if Clustered is.
	Bus peers.Bus
}

// Node is one bridge process. It is safe for concurrent use.
type Node struct {
	Config
	ID      string
	Log     *slog.Logger
	Metrics *metrics.Metrics
	// Default is the default tenant, which lasts as long as the node.
	Default *Tenant

	ctx        context.Context
	stop       context.CancelFunc
	closing    sync.Once
	background sync.WaitGroup
	meter      *quota.Meter
	// leases is nil unless the database is shared.
	leases *service.Leases
	// cluster is nil for a node that runs alone.
	cluster  *cluster
	draining atomic.Bool
	// inheriting has one unit held for each node whose sessions this one is taking over.
	inheriting *semaphore.Weighted

	pairs atomic.Pointer[pairing.Store] // It is nil until a bridge serves the node.

	keeping sync.Mutex // It guards keeper.
	keeper  *auth.Keeper

	mu      sync.Mutex
	tenants map[string]*Tenant
	// closed is true once the node takes no new tenants.
	closed bool
	// heir is the node that has taken over this one's sessions.
	heir string
}

// New starts a node, and resumes the webhooks and patterns that the database holds. The caller must close
// it.
func New(config Config) (*Node, error) {
	n := &Node{
		Config:  config,
		ID:      peers.NewID(),
		Log:     config.Host.Log,
		Metrics: metrics.New(),
		tenants: map[string]*Tenant{},
	}
	n.inheriting = semaphore.NewWeighted(maxHandOvers)
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.meter = quota.NewNode(append(slices.Collect(maps.Values(config.TenantLimits)), config.Limits),
		func(limit string) { n.Metrics.Refusals.WithLabelValues(limit).Inc() })
	n.limitMemory()
	n.addGauges()
	start := n.resume
	if n.Shared {
		n.leases, start = service.NewLeases(n.DB, n.ID, n.Log), n.join
	}
	if n.Clustered {
		n.cluster = n.newCluster()
	}
	var err error
	n.Default, err = n.Enter(access.DefaultTenant)
	if err == nil {
		err = start()
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// Keeper returns the node's copy of the tokens. The first call reads them, so a node with no HTTP routes never does.
func (n *Node) Keeper() (*auth.Keeper, error) {
	n.keeping.Lock()
	defer n.keeping.Unlock()
	if n.keeper != nil {
		return n.keeper, nil
	}
	var err error
	n.keeper, err = auth.NewKeeper(auth.Node{
		DB: n.DB, Shared: n.Shared, Log: n.Log, Metrics: n.Metrics, Context: n.ctx, Go: n.Go, Revoked: n.Revoked,
	})
	return n.keeper, err
}

func (n *Node) addGauges() {
	n.Metrics.Gauge("hosts", "Sockets of hosts on this node.", n.meter.Sockets.Used)
	n.Metrics.Gauge("sessions", "Sessions of agents on this node.", n.meter.Sessions.Used)
	n.Metrics.Gauge("calls", "Requests of agents in flight on this node.", n.meter.Calls.Used)
	n.Metrics.Gauge("subscriptions", "Subscriptions of agents, webhooks and patterns on this node.", n.meter.Subscriptions.Used)
	n.Metrics.Gauge("tenants", "Tenants in use on this node.", func() int64 { return int64(len(n.all())) })
	n.Metrics.Gauge("event_tenants", "Tenants whose events, webhooks and patterns run on this node.", func() int64 {
		return int64(len(slices.DeleteFunc(n.all(), func(t *Tenant) bool { return t.Events.Hub() == nil })))
	})
}

// resume starts the events of every tenant in a database that this node has to itself.
func (n *Node) resume() error {
	names, err := n.DB.Tenants()
	for _, name := range names {
		err = errors.Join(err, n.startEvents(name))
	}
	return err
}

func (n *Node) startEvents(name string) error {
	t, err := n.Visit(n.ctx, name)
	if err != nil {
		return err
	}
	defer t.Leave()
	return t.Events.Start(n.ctx)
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

// each does work for all tenants at once, and waits for it.
func (n *Node) each(work func(*Tenant)) {
	var working sync.WaitGroup
	for _, t := range n.all() {
		working.Go(func() { work(t) })
	}
	working.Wait()
}

// Ready says why a load balancer should send the node nothing new, if so. The loss of NATS or of the
// database is no reason: all nodes have it, and each still serves its own hosts.
func (n *Node) Ready() error {
	if n.draining.Load() {
		return errDraining
	}
	return nil
}

// Close detaches every host, which fails the calls in flight, and ends every session.
func (n *Node) Close() {
	n.closing.Do(func() {
		n.draining.Store(true)
		n.mu.Lock()
		n.closed = true
		n.mu.Unlock()
		n.each((*Tenant).detach)
		if n.cluster != nil {
			n.cluster.mesh.HangUp() // that detaches the hosts of other nodes
		}
		n.each((*Tenant).close)
		if n.leases != nil {
			n.resign()
		}
		if n.cluster != nil {
			n.cluster.mesh.Close()
			n.cluster.hosts.Wait()
		}
		n.mu.Lock()
		n.stop()
		n.mu.Unlock()
		n.background.Wait()
		if err := n.DB.Close(); err != nil {
			n.Log.Warn("the database did not close cleanly", "error", err)
		}
	})
}
