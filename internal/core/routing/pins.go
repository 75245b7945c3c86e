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
	// pinEvictionAge is how old a pin must be to make room for a new one when there are MaxPins.
	pinEvictionAge = 24 * time.Hour
)

// Pin is a session's choice among the hosts of one name. A pin with no instance records that the choice was undone.
type Pin struct {
	Session, Name      string
	Location, Instance string
	Made               int64 // in Unix nanoseconds; the later of two counts
}

func (p Pin) age() time.Duration { return time.Since(time.Unix(0, p.Made)) }

// Holds reports whether the pin names an instance and has not expired.
func (p Pin) Holds() bool { return p.Instance != "" && p.age() < PinLife }

type (
	pins   map[pinKey]Pin
	pinKey struct{ session, name string }
)

func (p pins) get(session, name string) (ident.Identity, bool) {
	found := p[pinKey{session, name}]
	return ident.Identity{Name: name, Location: found.Location, Instance: found.Instance}, found.Holds()
}

// pinnedLocked returns the instance that a session has pinned. A pin does not say whether that is the user's own
// host or a shared one, so the user's own is meant if there is one.
func (t *Table) pinnedLocked(session, name string) (ident.Identity, bool) {
	shared, holds := t.pins.get(session, name)
	own := shared
	own.User = ident.UserOf(session)
	if holds && own.User != "" && slices.ContainsFunc(t.byName[name], func(e *entry) bool { return e.host.Identity() == own }) {
		return own, true
	}
	return shared, holds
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
	if err := t.SavePin(*p, t.oldestPin()); err != nil {
		return err
	}
	t.SetPins([]Pin{*p})
	if t.cluster != nil {
		t.cluster.Pinned(ctx, *p)
	}
	return nil
}

// oldestPin returns the time before which stored pins are of no use, since the table has dropped them.
func (t *Table) oldestPin() time.Time {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if oldest := time.Now().Add(-PinLife); oldest.After(t.pinsEvictedUntil) {
		return oldest
	}
	return t.pinsEvictedUntil
}

// newPin returns nil if there is nothing to do.
func (t *Table) newPin(name, instance string, q Query) (*Pin, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := &Pin{Session: q.Session, Name: name, Instance: instance, Made: t.nowLocked().UnixNano()}
	_, replaces := t.pins[pinKey{q.Session, name}]
	if instance == "" && !replaces {
		return nil, nil
	}
	if instance == "" {
		return p, nil
	}
	i := slices.IndexFunc(t.byName[name], func(e *entry) bool {
		return e.host.Instance == instance && q.sees(e) && e.claims.allow(q.Session)
	})
	if i < 0 {
		return nil, wire.Errorf(wire.CodeInvalidParams, wire.ReasonUnknownHost,
			"host %s has no instance %s that this session can use", wire.Quote(name), wire.Quote(instance))
	}
	if len(t.pins) >= MaxPins {
		t.pins.expire(pinEvictionAge)
		t.pinsEvictedUntil = time.Now().Add(-pinEvictionAge)
	}
	if !replaces && len(t.pins) >= MaxPins {
		return nil, wire.Errorf(wire.CodeBridge, wire.ReasonBusy, "the limit of %d pins is reached", MaxPins)
	}
	p.Location = t.byName[name][i].host.Location
	return p, nil
}

// SetPins applies pins, except where the table has a later one for the same session and name.
func (t *Table) SetPins(all []Pin) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range all {
		key := pinKey{p.Session, p.Name}
		if p.Made <= t.pins[key].Made {
			continue
		}
		t.observeTimeLocked(time.Unix(0, p.Made))
		t.pins[key] = p
		// In a cluster an undone pin is kept, or an older one that arrives late from another node would win.
		if p.Instance == "" && t.cluster == nil {
			delete(t.pins, key)
		}
		concerns := func(q Query) bool { return q.Session == p.Session || !q.Named && q.User() == ident.UserOf(p.Session) }
		t.notifyLocked(Change{Name: p.Name, Capabilities: catalog.AllCapabilities, Routing: true}, concerns)
	}
}

// Pins returns every pin in the table.
func (t *Table) Pins() []Pin {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.pins))
}
