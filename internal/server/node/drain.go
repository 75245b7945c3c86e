package node

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
)

const (
	inheritService = "inherit"
	maxHandOvers   = math.MaxInt64
	// lastCall is how long a node stays after it has handed everything over, for requests that are still on
	// their way.
	lastCall = peers.Beat
)

// Drain waits until the requests in flight are answered, or ctx ends. It refuses new requests, but in a
// cluster only after it has handed its work over to other nodes.
func (n *Node) Drain(ctx context.Context) error {
	if first := !n.draining.Swap(true); first && n.cluster != nil {
		n.handOver(ctx)
	}
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	var late atomic.Bool
	n.each(func(t *Tenant) {
		if t.Relay.Drain(ctx) != nil {
			late.Store(true)
		}
	})
	if late.Load() {
		return context.Cause(ctx)
	}
	return nil
}

// handOver moves this node's leases, hosts and sessions to the other nodes.
func (n *Node) handOver(ctx context.Context) {
	m := n.cluster.mesh
	if n.inheriting.Acquire(ctx, maxHandOvers) != nil {
		return
	}
	inherited := m.Drain()
	n.inheriting.Release(maxHandOvers)
	if len(m.Peers(false)) == 0 {
		return
	}
	var moving sync.WaitGroup
	moving.Go(n.resign)
	moving.Go(func() { n.each(func(t *Tenant) { t.Table.HandOver(ctx) }) })
	// All sessions go to one node, so that their IDs still say where they are.
	for _, heir := range m.Peers(false) {
		if n.handSessionsTo(ctx, heir, inherited) {
			break
		}
	}
	moving.Wait()
	syncx.Sleep(ctx, lastCall)
	n.each(func(t *Tenant) { t.Relay.Lull(ctx) })
}

// handSessionsTo offers this node's sessions to another, and hands them over if it agrees. Inherited lists the
// nodes that first opened those sessions.
func (n *Node) handSessionsTo(ctx context.Context, heir string, inherited []string) (agreed bool) {
	s, err := n.cluster.mesh.Start(ctx, heir, inheritService, "", nil, nil)
	if err != nil {
		return false
	}
	defer s.Close()
	if _, err := s.Receive(ctx, &agreed); err != nil || !agreed {
		return false
	}
	n.mu.Lock()
	n.heir = heir
	n.mu.Unlock()
	n.each(func(t *Tenant) {
		if err := t.Agents.HandOver(ctx, heir); err != nil {
			n.Log.Warn("sessions could not be handed over, and end with this node", "tenant", t.Name, "error", err)
		}
	})
	if s.Send(ctx, inherited, nil) == nil {
		_, _ = s.Receive(ctx, nil) // The heir closes the stream once it has told the other nodes.
	}
	return true
}

// serveInheritance is the other end of [Node.handSessionsTo]. This node does not begin to hand over its
// own sessions meanwhile.
func (n *Node) serveInheritance(s *peers.Stream) {
	ctx, agreed := s.Context(), n.inheriting.TryAcquire(1)
	if agreed {
		defer n.inheriting.Release(1)
		agreed = !n.draining.Load()
	}
	var nodes []string
	if _, err := s.Receive(ctx, nil); err != nil || s.Send(ctx, agreed, nil) != nil {
		return
	} else if _, err := s.Receive(ctx, &nodes); err == nil {
		n.cluster.mesh.Inherit(nodes)
	}
}
