package routing

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// MaxPins is how many pins a tenant may have.
	MaxPins = 100_000
	// PinLife is how long a pin holds.
	PinLife = 7 * 24 * time.Hour
	// pinAge is how old a pin must be to make room for a new one when there are MaxPins.
	pinAge = 24 * time.Hour
)

// Pin is a session's choice among the hosts of one name. With no instance it says that there is none.
type Pin struct {
	Session, Name      string
	Location, Instance string
	Made               int64 // in Unix nanoseconds; the later of two counts
}

func (p Pin) age() time.Duration { return time.Since(time.Unix(0, p.Made)) }

type (
	pins   map[pinKey]Pin
	pinKey struct{ session, name string }
)

func (p pins) get(session, name string) (ident.Identity, bool) {
	found := p[pinKey{session, name}]
	return ident.Identity{Name: name, Location: found.Location, Instance: found.Instance}, found.Instance != "" && found.age() < PinLife
}

func (p pins) expire(age time.Duration) {
	maps.DeleteFunc(p, func(_ pinKey, p Pin) bool { return p.age() > age })
}

// Pin sends the session's calls for name to one instance, and to no other if that one leaves.
// An empty instance removes the pin.
func (t *Table) Pin(ctx context.Context, name, instance string, q Query) error {
	p, err := t.newPin(name, instance, q)
	if p == nil {
		return err
	}
	if t.cluster != nil {
		return t.cluster.Pin(ctx, *p)
	}
	t.SetPins([]Pin{*p})
	return nil
}

// newPin returns nil if there is nothing to do.
func (t *Table) newPin(name, instance string, q Query) (*Pin, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := &Pin{Session: q.Session, Name: name, Instance: instance, Made: t.now().UnixNano()}
	_, replaces := t.pins[pinKey{q.Session, name}]
	if instance == "" && !replaces {
		return nil, nil
	} else if instance == "" {
		return p, nil
	}
	i := slices.IndexFunc(t.byName[name], func(e *entry) bool {
		return e.host.Instance == instance && q.sees(e) && e.claims.allow(q.Session)
	})
	if i < 0 {
		return nil, wire.Errorf(wire.CodeInvalidParams, "unknown_host",
			"host %s has no instance %s that this session can use", wire.Quote(name), wire.Quote(instance))
	}
	if len(t.pins) >= MaxPins {
		t.pins.expire(pinAge)
	}
	if !replaces && len(t.pins) >= MaxPins {
		return nil, wire.Errorf(wire.CodeBridge, "busy", "the limit of %d pins is reached", MaxPins)
	}
	p.Location = t.byName[name][i].host.Location
	return p, nil
}

// SetPins takes those that are later than what the table has.
func (t *Table) SetPins(all []Pin) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range all {
		key := pinKey{p.Session, p.Name}
		if p.Made <= t.pins[key].Made {
			continue
		}
		t.witness(time.Unix(0, p.Made))
		if t.pins[key] = p; p.Instance == "" && t.cluster == nil { // else it must outlast older word from another node
			delete(t.pins, key)
		}
		t.notify(Change{p.Name, catalog.AllCapabilities, true}, func(other Query) bool { return !other.Named || other.Session == p.Session })
	}
}

// Pins returns them all.
func (t *Table) Pins() []Pin {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.pins))
}
