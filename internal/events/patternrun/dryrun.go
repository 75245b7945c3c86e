package patternrun

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits and defaults of a dry run.
const (
	MaxDryRuns     = 4 // at once
	MaxDryRunTime  = 30 * time.Second
	MaxDryOutcomes = 100
	DefaultSince   = 24 * time.Hour
)

// DryRun is what a pattern would have found.
type DryRun struct {
	Start    time.Time         `json:"start"`
	Events   int               `json:"eventsRead"`
	Counts   map[string]int    `json:"counts"`
	Outcomes []pattern.Outcome `json:"outcomes"` // the last, in order
	Open     int               `json:"open"`
	Pending  []pattern.Outcome `json:"pending"`
	Warnings []string          `json:"warnings,omitempty"`
}

var errDryRunTime = wire.Errorf(wire.CodeExhausted, wire.ReasonTimeout,
	"the dry run took longer than the limit of %v; give a later since", MaxDryRunTime)

// DryRun evaluates a document over the stored log, as if it had been created at since: a time, a span
// before now, or empty. It stores nothing, subscribes to nothing and wakes nobody.
func (e *Engine) DryRun(ctx context.Context, owner routing.Query, document []byte, since string) (*DryRun, error) {
	p, err := parse(document)
	if err != nil {
		return nil, err
	}
	now := time.Now().UTC()
	d := &DryRun{
		Start:    now.Add(-DefaultSince),
		Counts:   map[string]int{pattern.Matched: 0, pattern.Inconclusive: 0, pattern.BudgetExceeded: 0},
		Outcomes: []pattern.Outcome{},
	}
	if span, ok := pattern.ParseSpan(since); ok {
		d.Start = now.Add(-span)
	} else if since != "" {
		d.Start, err = time.Parse(time.RFC3339, since)
		if err != nil || d.Start.After(now) {
			return nil, badPattern("since", `must be a span before now, such as "2h", or a past time, such as "2030-01-31T09:00:00Z"`)
		}
	}
	if !e.dryRuns.TryAcquire(1) {
		return nil, wire.Exhausted("dry runs", MaxDryRuns)
	}
	defer e.dryRuns.Release(1)
	ctx, cancel := context.WithTimeoutCause(ctx, MaxDryRunTime, errDryRunTime)
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	holder := e.memory.Within(owner.Session)
	charge := holder.Charge(func() { giveUp(holder.Dropped("this dry run")) })
	defer charge.Release()

	f := &feed{pattern.New(p.Forever(), "dry run", d.Start), e.hub, make([]eventlog.Stretch, len(p.Sources))}
	replays, from := make([]*eventlog.Replay, len(p.Sources)), d.Start.Add(-p.Lookback())
	for i, source := range p.Sources {
		replays[i], err = e.hub.Replay(ctx, subscription(source, owner))
		if err != nil {
			return nil, sourceError(source, err)
		}
		if err := replays[i].Seek(from, math.MaxInt32); err != nil {
			return nil, err
		}
		f.markUnseenBefore(i, from)
		if !replays[i].Stored() {
			d.Warnings = append(d.Warnings,
				fmt.Sprintf("the log has nothing of %s with these arguments, since nobody has subscribed to it", source.Event))
		}
	}
	more := true
	for (more || f.Busy()) && !f.Finished() {
		for i, replay := range replays {
			if !f.due(i) {
				continue
			}
			stretch, err := replay.Stretch(ctx)
			if err != nil {
				return nil, err
			}
			for _, entry := range stretch.Entries {
				if entry.IsEvent() && !entry.Received.Before(from) {
					d.Events++
				}
			}
			if err := f.take(ctx, i, stretch); err != nil {
				return nil, err
			}
		}
		charge.Set(f.Size())
		var at time.Time
		at, more = f.clock(now)
		for _, o := range f.Advance(at) {
			d.Counts[o.Outcome]++
			d.Outcomes = append(d.Outcomes[max(0, len(d.Outcomes)+1-MaxDryOutcomes):], o)
		}
	}
	d.Open, d.Pending = f.Pending(MaxShown)
	return d, nil
}
