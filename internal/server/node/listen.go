package node

import (
	"context"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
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

// loadPins reads the tenant's pins from the database, and reports whether that worked.
func (t *Tenant) loadPins() bool {
	stored, err := t.node.DB.Tenant(t.Name).Pins()
	pins := make([]routing.Pin, len(stored))
	for i, p := range stored {
		pins[i] = routing.Pin(p)
	}
	t.Table.SetPins(pins)
	return err == nil
}

// exporter tells the other nodes of changes in a tenant's routing table. It implements [routing.Cluster].
type exporter struct{ *Tenant }

func (e exporter) Changed(s routing.Socket, capability string) {
	e.node.cluster.feeds.Changed(e.Name, s, capability)
}

func (e exporter) Settle(ctx context.Context) { e.node.cluster.feeds.Settle(ctx, e.Name) }

func (e exporter) Pin(ctx context.Context, p routing.Pin) error {
	if err := e.node.DB.Tenant(e.Name).PutPin(store.Pin(p), time.Now().Add(-routing.PinLife)); err != nil {
		e.node.Metrics.StorageErrors.Inc()
		return eventlog.ErrStorage
	}
	e.Table.SetPins([]routing.Pin{p})
	e.node.cluster.feeds.Pinned(e.Name, p)
	e.Settle(ctx)
	return nil
}
