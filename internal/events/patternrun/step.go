package patternrun

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// overtakenWait is the time between tries while the log has more than its readers were shown, as
// after a commit that seemed to fail. They wake the pattern sooner once they have it.
const overtakenWait = time.Second

// step reads the sources, judges, and commits. It returns when the next step is due at the latest.
func (r *run) step() (due time.Time, err error) {
	now := time.Now()
	for i, reader := range r.readers {
		if !r.feed.due(i) {
			continue
		}
		stretch, err := reader.Stretch(r.ctx)
		if err != nil {
			return due, err
		}
		if len(stretch.Entries) > 0 {
			r.changedAt = cmp.Or(r.changedAt, now)
		}
		r.judging.Lock()
		err = r.feed.take(r.ctx, i, stretch)
		r.judging.Unlock()
		if err != nil {
			r.changedAt = time.Time{} // its cursor is ahead of its state, so the last snapshot must stand
			return due, err
		}
	}
	r.judging.Lock()
	defer r.judging.Unlock()
	at, more := r.feed.clock(now)
	if err := r.conclude(slices.Concat(r.unsent, r.feed.Propose(at))); err != nil {
		r.feed.Retract()
		if !errors.Is(err, store.ErrOvertaken) {
			return due, err
		}
		if more {
			return now, nil
		}
		return now.Add(overtakenWait), nil
	}
	r.feed.SetRoom(pattern.MaxMemory)
	if r.mustShed.Swap(false) {
		r.feed.SetRoom(r.feed.Size() / 2)
	}
	r.unsent = r.feed.Accept(at)
	if !r.mustShed.Load() { // else it would be dropped twice for the same bytes
		r.charge.Set(r.feed.Size())
	}
	cursors, waitingFor := r.cursors(), r.waitingFor()
	r.updateStatus(func(s *status) { s.problem, s.cursors, s.waitingFor = "", cursors, waitingFor })
	if more || r.feed.Busy() || len(r.unsent) > 0 {
		return now, nil
	}
	due = r.feed.Due()
	for i, reader := range r.readers {
		if awaits := r.feed.Awaits(i); awaits.After(now) {
			due = sooner(due, awaits)
		} else if !awaits.IsZero() {
			reader.AskForProof()
		}
	}
	return due, nil
}

// waitingFor returns the event types that nothing has served yet.
func (r *run) waitingFor() (events []string) {
	for i, reader := range r.readers {
		if event := r.pattern.Sources[i].Event; reader.Waiting() && !slices.Contains(events, event) {
			events = append(events, event)
		}
	}
	return events
}

// sooner returns the earlier of two times. A zero due stands for never.
func sooner(due, other time.Time) time.Time {
	if due.IsZero() || other.Before(due) {
		return other
	}
	return due
}

// prefix begins the IDs of a pattern's events. It does not give the pattern's own ID away.
func (r *run) prefix() string { return store.Digest(r.record.ID)[:12] }

// conclude commits outcomes to the log, and with them the end of a pattern that has finished.
func (r *run) conclude(outcomes []pattern.Outcome) error {
	c := store.Conclusion{Pattern: r.record.ID}
	if r.feed.Finished() {
		c.Ending = endingExpired
	} else if len(outcomes) == 0 {
		return nil
	}
	var silent time.Time // the end of the last window that a match takes to be empty
	now, prefix := time.Now().UTC().Truncate(time.Millisecond), r.prefix()
	for _, o := range outcomes {
		out := store.Outcome{Kind: o.Outcome, Entry: store.Entry{Received: now, EventID: prefix + o.ID}}
		out.Body = wire.Object{}.WithText("eventId", out.EventID).With("timestamp", wire.Marshal(now)).With("data", wire.Marshal(o)).Raw()
		if o.Outcome != pattern.Matched {
			out.Unless = prefix + pattern.OutcomeID(o.Attempt, pattern.Matched)
		} else if r.pattern.Once {
			c.Ending = endingMatched
		}
		if o.Outcome == pattern.Matched && len(o.Windows) > 0 && o.End.After(silent) {
			silent = o.End
		}
		c.Outcomes = append(c.Outcomes, out)
	}
	if !silent.IsZero() {
		for _, s := range r.feed.last {
			c.Marks = append(c.Marks, s.Mark)
		}
		c.Spoils = func(e store.Entry) bool { return !eventlog.Timestamp(e).After(silent) || !e.Received.After(silent) }
	}
	counts, err := r.outlet.Conclude(c)
	if errors.Is(err, store.ErrEnded) { // it was deleted, or another node was first
		counts, c.Ending = r.currentStatus().counts, cmp.Or(c.Ending, endingExpired)
	} else if err != nil {
		return err
	}
	r.changedAt = cmp.Or(r.changedAt, now)
	r.updateStatus(func(s *status) {
		s.counts, s.ending = counts, c.Ending
		if c.Ending != "" {
			s.ended = now
		}
	})
	return nil
}
