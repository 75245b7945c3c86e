package pattern

import (
	"slices"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// MaxTraced is how many attempts a trace describes.
const MaxTraced = 20

// Trace remembers the attempts that were ruled out, as when a deploy was followed by its health check. Those have no
// outcome, and would otherwise vanish. A trace is in no snapshot and holds no event's data. It is safe for concurrent use.
type Trace struct {
	pattern *Pattern
	id      string

	mu    sync.Mutex
	count int
	// latest is a ring, in which the attempt with the number n is at n % MaxTraced.
	latest []tracedAttempt
}

type tracedAttempt struct {
	key string
	// refuter is the unwanted event that came. It has no source if the attempt failed for want of an event.
	opener, refuter tracedEvent
}

type tracedEvent struct {
	point
	id string
}

// Trace has the evaluator keep a trace from now on, and returns it.
func (e *Evaluator) Trace() *Trace {
	e.trace = &Trace{pattern: e.pattern, id: e.id}
	return e.trace
}

// ruleOut ends an attempt that can no longer match.
func (e *Evaluator) ruleOut(opener *heldEvent, v *verdict) {
	e.settle(opener, settled)
	if e.trace == nil {
		return
	}
	attempt := tracedAttempt{opener.lane.key, tracedEvent{opener.point, opener.id}, tracedEvent{point: instant(opener.time)}}
	if v.refuter != nil {
		attempt.refuter = tracedEvent{v.refuter.point, v.refuter.id}
	}
	e.trace.add(attempt)
}

func (t *Trace) add(attempt tracedAttempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count < MaxTraced {
		t.latest = append(t.latest, attempt)
	} else {
		t.latest[t.count%MaxTraced] = attempt
	}
	t.count++
}

// Count returns how many attempts were ruled out. A nil trace has none.
func (t *Trace) Count() int {
	if t == nil {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.count
}

// Latest describes the last of those attempts, the newest first.
func (t *Trace) Latest() (all []Outcome) {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for age := range t.latest {
		all = append(all, t.describe(t.latest[(t.count-1-age)%MaxTraced]))
	}
	return all
}

func (t *Trace) describe(a tracedAttempt) Outcome {
	out := Outcome{
		Attempt: attemptID(t.id, a.key, a.opener.source, a.opener.id), Pattern: t.pattern.Name, Outcome: RuledOut,
		Start: timeOf(a.opener.time), End: timeOf(max(a.opener.time, a.refuter.time)), Events: []Evidence{},
	}
	if t.pattern.keyed {
		out.Key = wire.Raw(a.key)
	}
	for _, event := range []tracedEvent{a.opener, a.refuter} {
		if event.source != noSource {
			name := t.pattern.Sources[event.source].Event
			out.Events = append(out.Events, Evidence{Source: event.source, Name: name, EventID: event.id, Timestamp: timeOf(event.time)})
		}
	}
	slices.SortStableFunc(out.Events, func(a, b Evidence) int { return a.Timestamp.Compare(b.Timestamp) })
	return out
}
