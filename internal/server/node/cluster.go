package node

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/cluster/presence"
	"github.com/mcpbridge/mcpbridge/internal/cluster/remotehost"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/server/streamable"
)

// joinWait is how long a starting node waits to hear from the nodes that the database knows of.
const joinWait = 2 * time.Second

// cluster holds the parts that join a node to the others.
type cluster struct {
	mesh     *peers.Mesh
	feeds    *presence.Feeds
	listener *presence.Listener
	hosts    *remotehost.Server
	ledger   *ledger
	cutOff   atomic.Bool // this node has lost the database, and another has not
}

func (n *Node) newCluster() *cluster {
	m := peers.New(n.ID, n.Bus, n.Log)
	c := &cluster{
		mesh:     m,
		feeds:    presence.NewFeeds(m, tenants{n}.Table),
		listener: presence.NewListener(m, n.Host.NameLength),
		hosts:    remotehost.NewServer(m, tenants{n}),
		ledger:   newLedger(n),
	}
	for service, serve := range map[string]func(*Tenant, *peers.Stream){
		service.Service:           func(t *Tenant, s *peers.Stream) { t.Events.Serve(s) },
		streamable.ForwardService: func(t *Tenant, s *peers.Stream) { t.Agents.ServeForwarded(s) },
		streamable.AdoptService:   func(t *Tenant, s *peers.Stream) { t.Agents.ServeAdoption(s) },
	} {
		m.Handle(service, func(s *peers.Stream) {
			t, err := n.Visit(s.Context(), s.Tenant)
			if err != nil {
				s.Refuse()
				return
			}
			defer t.Leave()
			serve(t, s)
		})
	}
	m.Handle(inheritService, n.serveInheritance)
	m.Handle(conversationService, n.serveConversations)
	m.Handle(pairingService, n.servePairing)
	m.Handle(statusService, n.serveStatus)
	m.Handle(activityService, n.serveActivity)
	m.Handle(databaseService, n.serveDatabaseQuestion)
	n.Metrics.Gauge("peers", "Other nodes that this one can reach.", func() int64 { return int64(len(m.Peers(true))) })
	return c
}

// peerJoined runs for each node that comes within reach, for the first time or again.
func (n *Node) peerJoined(node string) {
	n.Go(func() {
		for _, t := range n.all() {
			t.Agents.DropCopies()
		}
	})
	n.cluster.listener.Follow(node)
}

// join takes the node's place among the processes that share its database.
func (n *Node) join() error {
	holders, err := n.DB.Join()
	if err == nil && n.cluster != nil {
		err = n.cluster.mesh.Join(n.peerJoined)
		n.Go(n.cluster.ledger.run)
	}
	if err != nil {
		return err
	}
	if n.cluster != nil {
		for i, holder := range holders {
			holders[i] = service.NodeOf(holder)
		}
		ctx, cancel := context.WithTimeout(n.ctx, joinWait)
		defer cancel()
		n.cluster.listener.Await(ctx, holders)
	}
	if err := n.leases.Renew(); err != nil {
		return err
	}
	failing := false
	n.every(service.Renewal, func() {
		err := n.leases.Renew()
		if err != nil && !failing {
			n.Log.Error("the database cannot be reached; hosts go on serving, and events wait", "error", err)
		} else if err == nil && failing {
			n.Log.Info("the database can be reached again")
		}
		failing = err != nil
	})
	n.adoptOrphans()
	n.every(service.Renewal, n.adoptOrphans)
	if n.cluster != nil {
		n.every(service.Renewal, n.compareWithPeers)
	}
	return nil
}

func (n *Node) every(interval time.Duration, work func()) {
	n.Go(func() { syncx.Every(n.ctx, interval, work) })
}

// adoptOrphans takes over the events of tenants whose lease no node holds. A failure is tried again at the
// next renewal.
func (n *Node) adoptOrphans() {
	var adopting errgroup.Group
	adopting.SetLimit(16)
	for _, name := range n.leases.Orphans() {
		adopting.Go(func() error { return n.startEvents(name) })
	}
	_ = adopting.Wait()
}

// resign gives up this node's leases, so that other nodes take over its tenants' events.
func (n *Node) resign() {
	n.leases.Resign(func() { n.each(func(t *Tenant) { t.Events.Vacate(func() {}) }) })
}

// tenants lets other nodes reach the tenants that this node has in memory. It never creates one.
type tenants struct{ node *Node }

func (all tenants) Table(name string) *routing.Table {
	if t := all.node.find(name); t != nil {
		return t.Table
	}
	return nil
}

func (all tenants) Admit(name string) (release func(), err error) {
	if t := all.node.find(name); t != nil {
		return t.Relay.Admit()
	}
	return nil, hostconn.ErrMoved
}

func (all tenants) Agent(name, id string) hostconn.Agent {
	if t := all.node.find(name); t != nil {
		return t.Relay.Agent(id)
	}
	return nil
}
