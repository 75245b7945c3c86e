package node

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
)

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

// ensurePins loads the pins of a tenant on a single node, unless that is done. Until it works no call is routed,
// since a session that has lost its pin would silently reach another host.
func (t *Tenant) ensurePins() error {
	if t.pinsLoaded.Load() {
		return nil
	}
	t.loadingPins.Lock()
	defer t.loadingPins.Unlock()
	if !t.pinsLoaded.Load() && !t.loadPins() {
		t.node.Metrics.StorageErrors.Inc()
		return eventlog.ErrStorage
	}
	t.pinsLoaded.Store(true)
	return nil
}

// savePin stores a pin, and removes those that were made before oldest.
func (t *Tenant) savePin(p routing.Pin, oldest time.Time) error {
	db := t.node.DB.Tenant(t.Name)
	var err error
	if p.Instance == "" && t.node.cluster == nil {
		err = db.DeletePin(store.Pin(p))
	} else {
		err = db.PutPin(store.Pin(p), oldest) // in a cluster, an undone pin must outlast older news of it
	}
	if err != nil {
		t.node.Metrics.StorageErrors.Inc()
		return eventlog.ErrStorage
	}
	return nil
}
