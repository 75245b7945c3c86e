package node

import (
	"context"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
)

// listen makes the tenant's routing table mirror the hosts and pins of all nodes, from now until the
// tenant is closed. It waits for the first full copy, but no longer than it takes to declare a node dead.
func (t *Tenant) listen(ctx context.Context) error {
	t.listening.Do(func() {
		n := t.node
		var synced <-chan struct{}
		synced, t.unlisten = n.cluster.listener.Watch(t.Name, t.Table)
		giveUp := time.AfterFunc(peers.Silence+peers.Beat, t.markSynced)
		started := n.Go(func() {
			defer giveUp.Stop()
			defer t.markSynced()
			// A pin that was made before the sync is in the database, and a later one is sent to us.
			<-synced
			for !t.loadPins() {
				t.markSynced()
				if !syncx.Sleep(t.Relay.Context(), time.Second) {
					return
				}
			}
		})
		if !started {
			t.markSynced()
		}
	})
	select {
	case <-t.synced:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// exporter tells the other nodes of changes in a tenant's routing table. It implements [routing.Cluster].
type exporter struct{ *Tenant }

func (e exporter) Changed(s routing.Socket, capability string) {
	e.node.cluster.feeds.Changed(e.Name, s, capability)
}

func (e exporter) Settle(ctx context.Context) { e.node.cluster.feeds.Settle(ctx, e.Name) }

func (e exporter) Pinned(ctx context.Context, p routing.Pin) {
	e.node.cluster.feeds.Pinned(e.Name, p)
	e.Settle(ctx)
}
