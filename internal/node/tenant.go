package node

import (
	"context"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/access"
	"github.com/mcpbridge/mcpbridge/internal/activity"
	"github.com/mcpbridge/mcpbridge/internal/home"
	"github.com/mcpbridge/mcpbridge/internal/host"
	"github.com/mcpbridge/mcpbridge/internal/label"
	"github.com/mcpbridge/mcpbridge/internal/quota"
	"github.com/mcpbridge/mcpbridge/internal/relay"
	"github.com/mcpbridge/mcpbridge/internal/route"
	"github.com/mcpbridge/mcpbridge/internal/streamable"
	"github.com/mcpbridge/mcpbridge/internal/wire"
)

const (
	// MaxTenants is how many may be in use on one node.
	MaxTenants = 100_000
	// Linger is how long a tenant stays in memory with nothing to do.
	Linger = 5 * time.Minute
)

var errDraining = wire.Errorf(wire.CodeBridge, "draining", "the bridge is shutting down and takes no new calls")

// Tenant is all that a node has of one.
type Tenant struct {
	Name     string
	Table    *route.Table
	Home     *home.Home
	Relay    *relay.Relay
	Agents   *streamable.Endpoint
	Activity *activity.Log

	node  *Node
	meter *quota.Meter
	tasks *host.Tasks

	// Node.mu guards these.
	users   int
	entered int // counts all who ever were
	linger  *time.Timer
}

// Enter returns a tenant for one of its hosts. It stays in memory until [Tenant.Leave] is called.
func (n *Node) Enter(name string) (*Tenant, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	t := n.tenants[name]
	if t == nil {
		switch err := label.CheckTenant(name); {
		case err != nil:
			return nil, err
		case n.draining:
			return nil, errDraining
		case len(n.tenants) >= MaxTenants:
			return nil, wire.Errorf(wire.CodeBridge, "busy", "this node has reached the limit of %d tenants", MaxTenants)
		}
		t = n.newTenant(name)
		n.tenants[name] = t
	}
	t.users++
	t.entered++
	return t, nil
}

// Visit is like [Node.Enter], for whoever looks at the tenant's hosts or calls them.
func (n *Node) Visit(_ context.Context, name string) (*Tenant, error) { return n.Enter(name) }

// Leave undoes [Node.Enter] or [Node.Visit].
func (t *Tenant) Leave() {
	t.node.mu.Lock()
	defer t.node.mu.Unlock()
	if t.users--; t.users == 0 {
		t.linger.Reset(Linger)
	}
}

func (n *Node) newTenant(name string) *Tenant {
	limits := n.TenantLimits[name].Or(n.Limits)
	t := &Tenant{Name: name, Activity: &activity.Log{}, node: n, meter: n.meter.Tenant(limits), tasks: &host.Tasks{}}
	hosts, eventConfig := n.Host, n.Events
	if hosts.Tasks, hosts.Activity = t.tasks, t.Activity; name != access.DefaultTenant {
		hosts.Log = hosts.Log.With("tenant", name)
	}
	eventConfig.Meter, eventConfig.Metrics = t.meter, n.Metrics
	t.Table = route.New(&hosts, n.Reserved, t.meter)
	t.Home = home.New(home.Config{Tenant: name, DB: n.DB, Table: t.Table, Events: eventConfig, Room: n.room, Log: hosts.Log})
	t.Relay = relay.New(relay.Config{Config: &hosts, Hooks: n.Hooks, Tenant: name, Meter: t.meter, Metrics: n.Metrics}, t.Table, t.Home)
	t.Agents = streamable.New(t.Relay)
	t.linger = time.AfterFunc(Linger, func() { n.Go(t.retire) })
	return t
}

// retire closes the tenant, unless something would be lost.
func (t *Tenant) retire() {
	n := t.node
	n.mu.Lock()
	users, entered := t.users, t.entered
	n.mu.Unlock()
	if users > 0 {
		return
	}
	idle := t.meter.Sessions.Used() == 0 && t.Relay.Idle() && t.Table.Idle() && t.tasks.Idle() && t.Home.Idle()
	n.mu.Lock()
	if idle = idle && t.entered == entered && !n.draining; idle {
		delete(n.tenants, t.Name)
	} else {
		t.linger.Reset(Linger)
	}
	n.mu.Unlock()
	if idle {
		t.close()
	}
}

func (t *Tenant) close() {
	t.linger.Stop()
	t.Home.Close(t.Table.Close)
	t.Relay.Close()
}

// Revoked ends what a principal has left behind on this node: its webhooks.
func (n *Node) Revoked(tenant, principal string) {
	n.mu.Lock()
	t := n.tenants[tenant]
	n.mu.Unlock()
	if t != nil {
		t.Home.EndWebhooks(principal)
	}
}
