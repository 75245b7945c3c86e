package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/quota"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
	"github.com/mcpbridge/mcpbridge/internal/server/streamable"
)

const (
	// MaxTenants is how many tenants may be in use on one node.
	MaxTenants = 100_000
	// Linger is how long a tenant stays in memory with nothing to do.
	Linger = 5 * time.Minute
)

var errDraining = wire.Errorf(wire.CodeBridge, wire.ReasonDraining, "the bridge is shutting down and takes no new calls")

// Tenant holds one tenant's hosts, sessions and events on this node. Tenants share none of them.
type Tenant struct {
	Name     string
	Table    *routing.Table
	Events   *service.Events
	Relay    *relay.Relay
	Agents   *streamable.Endpoint
	Activity *activity.Log

	node  *Node
	meter *quota.Meter
	tasks *hostconn.Tasks

	// These are for a single node.
	loadingPins sync.Mutex
	pinsLoaded  atomic.Bool

	// These are for a cluster.
	listening sync.Once
	unlisten  func()
	// synced is closed, by markSynced, once the table mirrors the other nodes.
	synced     chan struct{}
	markSynced func()
	watching   sync.Mutex
	watchers   int
	unwatch    func()

	// users counts the calls of Enter that have not been followed by Leave.
	users int
	// entered counts all calls of Enter, so that retire can tell that someone came and went.
	entered int
	linger  *time.Timer
}

// Enter returns a tenant, and creates it if need be. The tenant stays in memory until [Tenant.Leave] is
// called.
func (n *Node) Enter(name string) (*Tenant, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	t := n.tenants[name]
	if t == nil {
		switch err := ident.CheckTenant(name); {
		case err != nil:
			return nil, err
		case n.closed:
			return nil, errDraining
		case len(n.tenants) >= MaxTenants:
			return nil, wire.Errorf(wire.CodeBridge, wire.ReasonBusy, "this node has reached the limit of %d tenants", MaxTenants)
		}
		t = n.newTenant(name)
		n.tenants[name] = t
		if n.cluster == nil {
			// The pins are read now, so that calls go on if the database fails later. Visit tries again if need be.
			n.background.Go(func() { _ = t.ensurePins() })
		}
	}
	t.users++
	t.entered++
	return t, nil
}

// Visit is like [Node.Enter], but it also waits until the tenant has its pins and, in a cluster, knows the
// other nodes' hosts. Use it to list or call hosts.
func (n *Node) Visit(ctx context.Context, name string) (*Tenant, error) {
	t, err := n.Enter(name)
	if err != nil {
		return nil, err
	}
	if n.cluster == nil {
		err = t.ensurePins()
	} else {
		err = t.listen(ctx)
	}
	if err != nil {
		t.Leave()
		return nil, err
	}
	return t, nil
}

// Leave undoes [Node.Enter] or [Node.Visit].
func (t *Tenant) Leave() {
	t.node.mu.Lock()
	defer t.node.mu.Unlock()
	t.users--
	if t.users == 0 {
		t.linger.Reset(Linger)
	}
}

func (n *Node) newTenant(name string) *Tenant {
	limits := n.TenantLimits[name].Or(n.Limits)
	t := &Tenant{Name: name, Activity: &activity.Log{}, node: n, meter: n.meter.Tenant(limits), tasks: &hostconn.Tasks{}}
	hosts, eventConfig := n.Host, n.Events
	hosts.Tasks, hosts.Activity = t.tasks, t.Activity
	hosts.Memory = hosts.Budget.Limit.Holder("tenant " + name)
	t.tasks.Memory = hosts.Memory.Within("tasks")
	if name != access.DefaultTenant {
		hosts.Log = hosts.Log.With("tenant", name)
	}
	eventConfig.Meter, eventConfig.Metrics = t.meter, n.Metrics
	eventConfig.Memory = hosts.Memory.Within("events")
	relayConfig := relay.Config{Config: &hosts, Hooks: n.Hooks, Tenant: name, Meter: t.meter, Metrics: n.Metrics}
	var others routing.Cluster
	var m *peers.Mesh
	if c := n.cluster; c != nil {
		others, m, relayConfig.Node, relayConfig.Secret = exporter{t}, c.mesh, n.ID, n.DB.Secret
		t.tasks.Ledger, t.synced = tenantLedger{c.ledger, n.DB.Tenant(name)}, make(chan struct{})
		t.markSynced = sync.OnceFunc(func() { close(t.synced) })
	}
	t.Table = routing.New(&hosts, n.Reserved, t.meter, others)
	t.Table.SavePin = t.savePin
	t.Events = service.New(service.Config{
		Tenant: name, DB: n.DB, Table: t.Table, Events: eventConfig,
		Log: hosts.Log, Leases: n.leases, Mesh: m,
	})
	t.Relay = relay.New(relayConfig, t.Table, t.Events)
	var archive *streamable.Archive
	if n.keepsSessions() {
		archive = &streamable.Archive{Store: n.DB.Tenant(name), Node: n.ID, Go: n.Go}
	}
	t.Agents = streamable.New(t.Relay, m, archive)
	if n.heir != "" {
		_ = t.Agents.HandOver(n.ctx, n.heir) // With no sessions this cannot fail.
	}
	t.linger = time.AfterFunc(Linger, func() { n.Go(t.retire) })
	return t
}

// retire closes a tenant that nobody uses, unless it still holds something that would be lost.
func (t *Tenant) retire() {
	n := t.node
	n.mu.Lock()
	users, entered := t.users, t.entered
	n.mu.Unlock()
	if users > 0 {
		return
	}
	idle := t.meter.Sessions.Used() == 0 && t.Relay.Idle() && t.Table.Idle() && t.tasks.Idle() && t.Events.Idle()
	n.mu.Lock()
	idle = idle && t.entered == entered && !n.closed
	if idle {
		delete(n.tenants, t.Name)
	} else {
		t.linger.Reset(Linger)
	}
	n.mu.Unlock()
	if idle {
		t.detach()
		t.close()
	}
}

// detach stops the tenant's events and disconnects its hosts.
func (t *Tenant) detach() {
	t.linger.Stop()
	t.Events.Close(t.Table.Close)
}

// close ends the tenant's sessions. It must be called after detach.
func (t *Tenant) close() {
	t.Relay.Close()
	t.listening.Do(t.skipListening)
	if t.unlisten != nil {
		t.unlisten()
	}
}

func (t *Tenant) skipListening() {
	if t.markSynced != nil {
		t.markSynced()
	}
}

// find returns a tenant that is in memory, or nil. It may be closed at any time.
func (n *Node) find(name string) *Tenant {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.tenants[name]
}

// Revoked ends what a principal has left behind on this node: its webhooks and MCP sessions.
func (n *Node) Revoked(tenant, principal string) {
	if t := n.find(tenant); t != nil {
		t.Events.EndWebhooks(principal)
		t.Agents.EndSessions(principal)
	}
	if n.keepsSessions() {
		n.Go(func() { // Those of an earlier process are only in the database.
			if err := n.DB.Tenant(tenant).DeleteSessionsOf(principal); err != nil {
				n.Metrics.StorageErrors.Inc()
				n.Log.Warn("the stored sessions of a revoked credential could not be deleted", "error", err)
			}
		})
	}
}

// keepsSessions reports whether the database outlives the process, so that it is of use to store sessions in it.
func (n *Node) keepsSessions() bool { return n.Data != "" || n.Shared }
