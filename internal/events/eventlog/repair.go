package eventlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// MaxRepair is how many events one repair may bring.
	MaxRepair = 10_000
	// RepairMargin is how far outside its gap an event of a repair may be stamped. A gap's times are the bridge's, and
	// an event's are its host's, which may also have sent it a little late.
	RepairMargin = 6 * time.Second
)

var errNoGap = wire.Errorf(wire.CodeNotFound, wire.ReasonUnknownGap, "there is no such gap for this session; it may have left the log")

// Gap is a gap in the log.
type Gap struct {
	ID string `json:"id"`
	store.Gap
	Repaired bool `json:"repaired"`
}

// GapDetail is a gap with what its repair needs.
type GapDetail struct {
	Gap
	Event     string   `json:"event"`
	Arguments wire.Raw `json:"arguments"`
	Location  string   `json:"location,omitempty"`
	Revision  int64    `json:"completenessRevision"`
	// Sent is set if senders post the source's events, so that no host speaks for it.
	Sent bool `json:"sent,omitempty"`
}

// GapID names the gap at a position of a source. Patterns store such IDs, so their form must not change.
func (h *Hub) GapID(source, position int64) string {
	return h.formatCursor(cursor{source: source, position: position})
}

func (h *Hub) gaps(source, through int64, count int) ([]Gap, error) {
	if err := h.enter(); err != nil {
		return nil, err
	}
	defer h.users.Done()
	stored, err := h.store.Gaps(source, through, count)
	if err != nil {
		return nil, h.storageError(err)
	}
	gaps := make([]Gap, len(stored))
	for i, g := range stored {
		gaps[i] = Gap{h.GapID(source, g.Position), g.Gap, g.Repaired}
	}
	return gaps, nil
}

// FindGap returns a gap, unless its source is another session's.
func (h *Hub) FindGap(id, session string) (*GapDetail, error) {
	gap, _, err := h.findGap(id, session)
	return gap, err
}

func (h *Hub) findGap(id, session string) (*GapDetail, *store.Source, error) {
	if err := h.enter(); err != nil {
		return nil, nil, err
	}
	defer h.users.Done()
	at, ok := h.parseCursor(id)
	if !ok {
		return nil, nil, errNoGap
	}
	stored, err := h.store.Find(at.source)
	if err != nil {
		return nil, nil, h.storageError(err)
	}
	if stored == nil || stored.Session != "" && stored.Session != session {
		return nil, nil, errNoGap
	}
	gaps, err := h.gaps(at.source, at.position, 1)
	if err != nil {
		return nil, nil, err
	}
	if len(gaps) == 0 || gaps[0].ID != id {
		return nil, nil, errNoGap
	}
	event := catalog.EventName(stored.Host, stored.Name)
	arguments := wire.Raw(cmp.Or(stored.Arguments, "{}"))
	return &GapDetail{gaps[0], event, arguments, queryOf(stored.Key).Location, stored.Revision, isSent(stored.Key)}, stored, nil
}

// Repair closes a gap with the events that were missed in it, all or none. Each must lie in the gap. They are checked like a
// host's, and against their schema if the host is attached. Subscribers get them as any others.
func (h *Hub) Repair(ctx context.Context, id, session string, revision int64, missed []wire.Raw) (*GapDetail, error) {
	if len(missed) > MaxRepair {
		return nil, badParams("a repair has more events than the limit of %d", MaxRepair)
	}
	if err := h.enter(); err != nil {
		return nil, err
	}
	defer h.users.Done()
	gap, stored, err := h.findGap(id, session)
	if err != nil {
		return nil, err
	}
	s, err := h.acquire(ctx, stored.Key, false)
	if err != nil {
		return nil, err
	}
	defer h.release(s)
	in := &intake{source: s, origin: s.origin(), eventType: &catalog.EventType{}}
	if in.origin != nil {
		in.refresh(ctx)
	} else if t := h.Inbox.findFor(session, stored.Host, stored.Name); t != nil && t.source == s {
		in.eventType = t.entry.Event
	}
	entries, size := make([]store.Entry, len(missed)), 0
	for i, occurrence := range missed {
		fields := occurrence.Object()
		if name := fields.Get("name"); !name.Exists() || name.Text() == gap.Event {
			fields = fields.WithText("name", stored.Name)
		}
		var happened time.Time
		entries[i], happened, err = in.check(fields, fields.Get("_meta").Object())
		if err == nil {
			err = checkWithin(gap.Gap.Gap, happened)
		}
		if err != nil {
			return nil, badParams("events[%d]: %v", i, err)
		}
		size += entries[i].Size()
	}
	if room := h.config.Meter.StoredBytes; int64(size) > room { // retention would take its start at once
		return nil, wire.Errorf(
			wire.CodeInvalidRequest,
			wire.ReasonTooLarge,
			"the repair is larger than this tenant's limit of %d stored bytes",
			room,
		)
	}
	at, _ := h.parseCursor(id)
	err = s.append(func() ([]store.Entry, error) { return h.store.Repair(s.id, at.position, revision, entries) })
	switch {
	case errors.Is(err, store.ErrNoGap):
		return nil, errNoGap
	case errors.Is(err, store.ErrRepaired):
		return nil, wire.Errorf(wire.CodeInvalidRequest, wire.ReasonAlreadyRepaired, "%v", err)
	case errors.Is(err, store.ErrStale):
		now := s.state().revision
		return nil, wire.Errorf(wire.CodeInvalidRequest, wire.ReasonStaleRevision,
			"the source's completeness revision is %d, not %d; look at its gaps again", now, revision).
			With("completenessRevision", wire.Int(now))
	case err != nil:
		return nil, h.storageError(err)
	}
	gap.Repaired, gap.Revision = true, revision+1
	return gap, nil
}

// checkWithin refuses an event that cannot have been missed in a gap. It would change the past outside the gap, of
// which patterns have been told that it is complete.
func checkWithin(gap store.Gap, happened time.Time) error {
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	switch {
	case !gap.From.IsZero() && happened.Before(gap.From.Add(-RepairMargin)):
		return fmt.Errorf("its timestamp %s is outside the gap, which begins at %s", stamp(happened), stamp(gap.From))
	case happened.After(gap.To.Add(RepairMargin)):
		return fmt.Errorf("its timestamp %s is outside the gap, which ends at %s", stamp(happened), stamp(gap.To))
	}
	return nil
}
