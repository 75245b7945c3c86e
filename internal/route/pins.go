package route

import (
	"maps"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/catalog"
	"github.com/mcpbridge/mcpbridge/internal/label"
	"github.com/mcpbridge/mcpbridge/internal/wire"
)

const (
	// MaxPins is how many pins a tenant may have.
	MaxPins = 100_000
	// pinAge is how old a pin must be to make room for a new one when there are MaxPins.
	pinAge = 24 * time.Hour
)

type (
	pins   map[pinKey]pin
	pinKey struct{ session, name string }
	pin    struct {
		host label.Identity
		made time.Time
	}
)

func (p pins) get(session, name string) (label.Identity, bool) {
	found, ok := p[pinKey{session, name}]
	return found.host, ok
}

func (p pins) expire() {
	maps.DeleteFunc(p, func(_ pinKey, p pin) bool { return time.Since(p.made) > pinAge })
}

// Pin sends the session's calls for name to one instance, and to no other if that one leaves.
// An empty instance removes the pin.
func (t *Table) Pin(name, instance string, q Query) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := pinKey{q.Session, name}
	if instance == "" {
		delete(t.pins, key)
	} else {
		i := slices.IndexFunc(t.byName[name], func(e *entry) bool {
			return e.host.Instance == instance && q.sees(e) && e.claims.allow(q.Session)
		})
		if i < 0 {
			return wire.Errorf(wire.CodeInvalidParams, "unknown_host",
				"host %s has no instance %s that this session can use", wire.Quote(name), wire.Quote(instance))
		}
		if len(t.pins) >= MaxPins {
			t.pins.expire()
		}
		if _, replaces := t.pins[key]; !replaces && len(t.pins) >= MaxPins {
			return wire.Errorf(wire.CodeBridge, "busy", "the limit of %d pins is reached", MaxPins)
		}
		t.pins[key] = pin{t.byName[name][i].host.Identity(), time.Now()}
	}
	t.notify(Change{name, catalog.AllCapabilities, true}, func(other Query) bool { return !other.Named || other.Session == q.Session })
	return nil
}
