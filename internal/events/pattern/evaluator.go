package pattern

import (
	"slices"
	"strconv"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Input is one event of a source.
type Input struct {
	ID       string
	Position int64     // in its source's log
	Time     time.Time // by the host's clock
	Received time.Time // by the bridge's
	Data     wire.Raw  // valid JSON, which must not change afterwards
	Repair   bool      // it was handed in to close a gap, so it is not late and proves nothing
}

// Evaluator follows one pattern. It must be given each source's events, gaps and proofs in the order
// of that source's log; [Evaluator.Advance] then says what came of them. It is not safe for
// concurrent use.
//
// Every event that can begin the pattern opens an attempt. An attempt has no state of its own: it is
// judged afresh from the held events and the coverage whenever something that it waits for happens.
type Evaluator struct {
	pattern       *Pattern
	id            string
	start, expiry int64
	reach         int64 // how far apart the events of one attempt can be
	resumed       int64 // when it was restored; patience is not counted from before that
	room          int   // how many bytes of events it may hold
	closed        bool  // it has expired
	finished      bool  // it can have no further outcome

	history
	coverage
	// alarms has a timeline for each source, of the attempts that wait for its coverage to reach a
	// time, and a last one of those that wait for the clock.
	alarms    []timeline
	dirty     []*heldEvent // the openers of the attempts that must be judged again
	attempts  int          // how many are open
	outcomes  []Outcome    // what Propose or Accept is about to return
	undo      []change     // how to retract the proposed outcomes
	trace     *Trace       // nil unless one was asked for
	variables variables
	arriving  heldEvent // the event that is being classified, kept here to save an allocation
}

// New begins to evaluate p. Events received before start open nothing. Outcomes derive their IDs from id.
func New(p *Pattern, id string, start time.Time) *Evaluator {
	e := empty(p, id, start)
	if p.root.beginsSilently && !p.keyed {
		e.beginSilence("", e.start, "start")
	}
	return e
}

func empty(p *Pattern, id string, start time.Time) *Evaluator {
	e := &Evaluator{
		pattern: p, id: id, start: nanosOf(start), expiry: never, reach: p.root.maxSpan + p.root.lookback, room: MaxMemory,
		history:   history{lanes: map[string]*lane{}, known: map[identity]struct{}{}},
		coverage:  coverage{Frontier: make([]int64, len(p.Sources)), Swept: -never, Aged: -never, Shed: -never},
		alarms:    make([]timeline, len(p.Sources)+1),
		variables: variables{sources: p.Sources},
	}
	if expiry := p.Expiry(start); !expiry.IsZero() {
		e.expiry = nanosOf(expiry)
	}
	return e
}

// Event takes in an event, which also proves its source complete up to its time.
func (e *Evaluator) Event(source int, event Input) {
	at, received := nanosOf(event.Time), nanosOf(event.Received)
	ahead := at - received - int64(e.pattern.clockError)
	if ahead > 0 { // it cannot have happened after it arrived
		at = received
	}
	if !event.Repair {
		defer e.cover(source, min(at, received))
	}
	if e.finished || at > e.expiry {
		return
	}
	arriving := heldEvent{point: point{at, source, event.Position}, id: event.ID, data: event.Data}
	for _, h := range e.classify(arriving, make([]*heldEvent, 0, 1)) {
		if !e.history.add(h) {
			continue
		}
		if !event.Repair && at < e.Frontier[source] && e.reach > 0 {
			// It was delayed, or its host's clock is slow. Other windows may be counted by that clock too.
			e.gapForBadTimestamp(noSource, CauseLate, at, received)
		} else if ahead > int64(e.pattern.Lateness) && e.reach > 0 {
			e.gapForBadTimestamp(source, CauseClock, e.Frontier[source], received)
		}
		e.wake(h)
		if received >= e.start && (!event.Repair || at >= e.start) && e.pattern.root.opensWith(h) {
			e.open(h)
		}
	}
}

// classify appends to sorted a copy of the event for each key under which it meets a step.
func (e *Evaluator) classify(event heldEvent, sorted []*heldEvent) []*heldEvent {
	e.arriving = event
	in := e.variables.of(&e.arriving, nil)
	var by *expression
	var key string
	var keyFault *fault
	for _, step := range e.pattern.bySource[event.source] {
		t := metStep{step: step.index}
		if step.where != nil && !step.where.correlated() {
			var ok bool
			ok, t.fault = step.where.test(in)
			if !ok && t.fault == nil {
				continue
			}
		}
		if step.by != by {
			by = step.by
			key, keyFault = by.key(in)
		}
		if keyFault != nil {
			key, t.fault = keyUnknown, keyFault
		}
		i := slices.IndexFunc(sorted, func(h *heldEvent) bool { return h.lane.key == key })
		if i < 0 {
			i, sorted = len(sorted), append(sorted, new(event))
			sorted[i].lane = e.lane(key, len(e.pattern.steps))
		}
		sorted[i].steps = append(sorted[i].steps, t)
	}
	return sorted
}

// gapForBadTimestamp makes a gap of the span in which an event happened whose timestamp is out of bounds.
func (e *Evaluator) gapForBadTimestamp(source int, cause string, at, received int64) {
	for i := range e.Holes {
		if h := &e.Holes[i]; h.Source == source && h.Cause == cause && h.Start <= received && at <= h.End {
			h.Start, h.End, h.Kept = min(h.Start, at), max(h.End, received), max(h.Kept, e.Swept+1)
			return
		}
	}
	e.coverage.add(hole{Source: source, Cause: cause, Start: at, End: received}, e.reach)
}

// Proof takes in a heartbeat, or a poll with nothing more to give, by when the bridge received it.
func (e *Evaluator) Proof(source int, received time.Time) {
	e.cover(source, nanosOf(received)-int64(e.pattern.clockError))
}

func (e *Evaluator) cover(source int, proven int64) {
	e.Frontier[source] = max(e.Frontier[source], min(proven-int64(e.pattern.Lateness), e.expiry))
}

// Covered returns the time before which the pattern has all that it will get from a source.
func (e *Evaluator) Covered(source int) time.Time {
	if e.Frontier[source] == 0 {
		return time.Time{}
	}
	return timeOf(e.Frontier[source])
}

// Gap takes in a gap. It must come before any proof or event from beyond its start.
func (e *Evaluator) Gap(source int, gap Gap) {
	p := e.pattern
	known := gap.ID != "" && slices.ContainsFunc(e.Holes, func(h hole) bool { return h.Source == source && h.ID == gap.ID })
	if e.reach == 0 || known {
		return
	}
	h := hole{
		Source: source, ID: gap.ID, Cause: gap.Cause,
		Start: nanosOf(gap.Start) - int64(p.Lateness+p.clockError), End: nanosOf(gap.End) + int64(p.clockError),
	}
	if gap.Beginning {
		h.End = nanosOf(gap.End) - int64(time.Millisecond)
	}
	e.coverage.add(h, e.reach)
	if h.End < e.start || !p.root.beginsWithAbsenceOf(source) {
		return
	}
	// The event from which a silence is counted may lie in the gap, so one is counted from its end too.
	keys, counted, name := map[string]bool{}, map[string]bool{}, "gap "+gap.ID
	if !p.keyed {
		keys[""] = true
	}
	for opener := range e.all {
		if opener.live() && opener.lane.key != keyUnknown {
			keys[opener.lane.key] = true
		}
		if opener.source != noSource {
			continue
		}
		withinGap := h.Start <= opener.time && opener.time <= h.End && h.End < opener.time+e.reach
		if opener.time == h.End+1 { // another source's gap has ended at the same time
			counted[opener.lane.key] = true
		} else if opener.state == open && withinGap {
			e.settle(opener, settled) // nothing of it was seen, so the new one takes its place
			name = "start"
		}
	}
	for key := range keys {
		if !counted[key] {
			e.beginSilence(key, h.End+1, name)
		}
	}
}

// beginsWithAbsenceOf reports whether n can begin with the absence of a source's events.
func (n *node) beginsWithAbsenceOf(source int) bool {
	if n.op == opAbsence {
		return n.parts[0].source == source
	}
	return slices.ContainsFunc(n.opening(), func(part *node) bool { return part.beginsWithAbsenceOf(source) })
}

// beginSilence opens an attempt that begins with no event, as an absence does at the pattern's start.
func (e *Evaluator) beginSilence(key string, at int64, name string) {
	steps := len(e.pattern.steps)
	id := name + " " + strconv.FormatInt(at, 10)
	h := &heldEvent{point: instant(at), id: id, lane: e.lane(key, steps), steps: []metStep{{step: steps}}}
	if e.history.add(h) {
		e.open(h)
	}
}

// Repair closes a gap. The events that were lost in it must be given before the next Advance.
func (e *Evaluator) Repair(source int, gapID string) {
	i := slices.IndexFunc(e.Holes, func(h hole) bool { return h.Source == source && h.ID == gapID })
	if i < 0 || gapID == "" {
		return
	}
	e.Holes[i].Repaired = true
	standIn := "gap " + gapID + " " + strconv.FormatInt(e.Holes[i].End+1, 10)
	for opener := range e.all {
		if opener.source == noSource && opener.id == standIn && opener.live() {
			e.settle(opener, settled)
		}
		e.markDirty(opener)
	}
}
