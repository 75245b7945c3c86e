package patternrun

import (
	"cmp"
	"context"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// How much of a pattern is shown.
const (
	MaxShown    = 20  // of its pending attempts, its outcomes, and each source's gaps
	MaxTimeline = 500 // of each source's events
)

// Summary is a pattern in a list.
type Summary struct {
	ID          string         `json:"id,omitempty"`
	Owner       string         `json:"owner,omitempty"`
	Name        string         `json:"name"`
	Description string         `json:"description,omitempty"`
	State       string         `json:"state"` // active, or why it has ended
	Wakes       string         `json:"wakes,omitempty"`
	Location    string         `json:"location,omitempty"`
	Created     time.Time      `json:"created"`
	Expires     time.Time      `json:"expires,omitzero"`
	Ended       time.Time      `json:"ended,omitzero"`
	Counts      map[string]int `json:"counts"`
	Problem     string         `json:"problem,omitempty"`
	// WaitingFor names the event types that no host or sender has offered yet. A misspelt name stays here.
	WaitingFor []string `json:"waitingFor,omitempty"`
	// RuledOut counts the attempts that could not match any more, since this node began to run the pattern.
	RuledOut int `json:"ruledOut,omitempty"`
	// Cursor is the position in bridge.pattern before its first outcome.
	Cursor string `json:"cursor"`
}

// ForOwner leaves out what only the console has a use for.
func (s *Summary) ForOwner() { s.ID, s.Owner, s.RuledOut = "", "", 0 }

// Detail is a pattern as inspecting it shows it.
type Detail struct {
	Summary
	Document wire.Raw          `json:"document"`
	Now      time.Time         `json:"now"`
	Sources  []Source          `json:"sources"`
	Open     int               `json:"open"`
	Pending  []pattern.Outcome `json:"pending"`
	Outcomes []wire.Raw        `json:"outcomes"` // the newest first
	// Traced describes the latest attempts that were ruled out, the newest first. It comes with the timelines.
	Traced []pattern.Outcome `json:"traced,omitempty"`
}

// Source is how one source of a pattern stands.
type Source struct {
	pattern.Source
	Connected bool           `json:"connected"`
	Problem   string         `json:"problem,omitempty"`
	Covered   time.Time      `json:"coveredUntil,omitzero"`
	Revision  int64          `json:"completenessRevision"`
	Gaps      []eventlog.Gap `json:"gaps"`
	Timeline  []Moment       `json:"timeline,omitempty"`
}

// Moment is an event on a timeline.
type Moment struct {
	EventID   string    `json:"eventId"`
	Timestamp time.Time `json:"timestamp"`
}

func (r *run) summary() Summary {
	now := r.currentStatus()
	counts := map[string]int{}
	for _, kind := range []string{pattern.Matched, pattern.Inconclusive, pattern.BudgetExceeded} {
		counts[kind] = now.counts[kind]
	}
	return Summary{
		ID: r.record.ID, Owner: r.record.Owner, Name: r.record.Name, Description: wire.Raw(r.record.Document).Get("description").Text(),
		State: cmp.Or(now.ending, "active"), Wakes: r.pattern.Session, Location: r.owner().Workspace(),
		Created: r.record.Created, Expires: r.pattern.Expiry(r.record.Created), Ended: now.ended,
		Counts: counts, Problem: now.problem, WaitingFor: now.waitingFor, RuledOut: now.trace.Count(), Cursor: r.record.Origin,
	}
}

// List returns a session's patterns or, for the empty string, everyone's. The oldest come first.
func (e *Engine) List(owner string) []Summary {
	all := []Summary{}
	for _, r := range e.all(func(r *run) bool { return owner == "" || r.record.Owner == owner }) {
		all = append(all, r.summary())
	}
	return all
}

// Inspect describes one pattern. With timeline, it adds the latest events of its sources, and the attempts
// that were ruled out.
func (e *Engine) Inspect(ctx context.Context, id string, timeline bool) (*Detail, error) {
	r := e.byID(id)
	if r == nil {
		return nil, errUnknown
	}
	d := &Detail{
		Document: r.record.Document, Now: time.Now().UTC(),
		Sources: make([]Source, len(r.pattern.Sources)), Pending: []pattern.Outcome{}, Outcomes: []wire.Raw{},
	}
	r.judging.Lock()
	if r.feed != nil {
		d.Open, d.Pending = r.feed.Pending(MaxShown)
		for i, s := range r.feed.last {
			if s.Problem != nil {
				d.Sources[i].Problem = s.Problem.Message
			}
		}
	}
	r.judging.Unlock()
	d.Summary = r.summary()
	if timeline {
		d.Traced = r.currentStatus().trace.Latest()
	}
	for i := range d.Sources {
		if err := r.describe(ctx, i, &d.Sources[i], timeline); err != nil {
			return nil, err
		}
	}
	total := d.Counts[pattern.Matched] + d.Counts[pattern.Inconclusive] + d.Counts[pattern.BudgetExceeded]
	bodies, err := e.hub.Outcomes(r.recipient(), r.prefix(), min(MaxShown, total))
	for _, body := range bodies {
		d.Outcomes = append(d.Outcomes, body.Get("data"))
	}
	return d, err
}

func (r *run) describe(ctx context.Context, i int, s *Source, timeline bool) error {
	s.Source, s.Gaps = r.pattern.Sources[i], []eventlog.Gap{}
	sub := subscription(s.Source, r.owner())
	if cursors := r.currentStatus().cursors; i < len(cursors) {
		sub.Cursor = &cursors[i]
	}
	replay, err := r.engine.hub.Replay(ctx, sub)
	if eventlog.IsFinal(err) {
		s.Problem = err.Error()
		return nil
	}
	if err != nil {
		return err
	}
	s.Connected = replay.Connected
	s.Covered, s.Revision = replay.Proof()
	s.Gaps, err = replay.Gaps(MaxShown)
	if err != nil || !timeline {
		return err
	}
	err = replay.Seek(r.record.Created.Add(-r.pattern.Lookback()), MaxTimeline)
	stretch := eventlog.Stretch{More: true}
	for stretch.More && err == nil {
		stretch, err = replay.Stretch(ctx)
		for _, e := range stretch.Entries {
			if e.IsEvent() {
				s.Timeline = append(s.Timeline, Moment{wire.Raw(e.Body).Get("eventId").Text(), eventlog.Timestamp(e)})
			}
		}
	}
	return err
}
