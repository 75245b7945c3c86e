package patternrun

import (
	"cmp"
	"context"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// feed gives an evaluator its sources.
type feed struct {
	*pattern.Evaluator
	hub  *eventlog.Hub
	last []eventlog.Stretch // what was last read of each source, without its entries
}

// markUnseenBefore tells the evaluator that it is given nothing of a source from before a time.
func (f *feed) markUnseenBefore(source int, until time.Time) {
	f.Gap(source, pattern.Gap{Cause: eventlog.GapNotSubscribed, End: until, Beginning: true})
}

// due reports whether a source is to be read now. Of those with a backlog only the one furthest
// behind is, so that the evaluator gets them in about the order in which they arrived.
func (f *feed) due(source int) bool {
	_, behind := f.behind()
	return !f.last[source].More || behind == source
}

// behind returns the source that is furthest behind and how far it has been read, or -1.
func (f *feed) behind() (reached time.Time, source int) {
	source = -1
	for i, s := range f.last {
		if s.More && (source < 0 || s.Reached.Before(reached)) {
			reached, source = s.Reached, i
		}
	}
	return reached, source
}

// clock returns the time to judge by: while there is a backlog, that of the log, and not now.
func (f *feed) clock(now time.Time) (at time.Time, more bool) {
	if reached, source := f.behind(); source >= 0 {
		return reached, true
	}
	return now, false
}

// take fails only if ctx ends. The evaluator has then missed part of the stretch.
func (f *feed) take(ctx context.Context, source int, s eventlog.Stretch) error {
	for _, e := range s.Entries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		switch body := wire.Raw(e.Body); {
		case e.Gap != nil:
			f.Gap(source, f.gap(source, s.Mark.Source, e))
		case e.IsEvent():
			f.Event(source, pattern.Input{
				ID: body.Get("eventId").Text(), Position: e.Position, Time: eventlog.Timestamp(e), Received: e.Received,
				Data: body.Get("data"), Repair: e.Repairs != 0,
			})
		default:
			f.Repair(source, f.hub.GapID(s.Mark.Source, e.Repairs))
		}
	}
	if !s.Covered.IsZero() {
		f.Proof(source, s.Covered)
	}
	s.Entries = nil
	f.last[source] = s
	return nil
}

func (f *feed) gap(source int, stored int64, e store.Entry) pattern.Gap {
	gap := pattern.Gap{
		Cause: e.Gap.Cause, Start: e.Gap.From, End: cmp.Or(e.Gap.To, time.Now()),
		Beginning: e.Gap.Cause == eventlog.GapNotSubscribed,
	}
	if e.Position > 0 {
		gap.ID = f.hub.GapID(stored, e.Position)
	} else {
		gap.Start = f.Covered(source)
	}
	return gap
}
