package pattern

import (
	"slices"
	"time"
)

const (
	// MaxMemory is the budget of one pattern for the events that it holds.
	MaxMemory = 128 << 20
	// Hindsight is how long, after patience has run out, a repair or a replay can still decide an attempt.
	Hindsight = day
	// maxWorkPerCall is about how many events one call looks at.
	maxWorkPerCall = 2 * MaxWork
)

// Advance is [Evaluator.Propose] for a caller that accepts every outcome.
func (e *Evaluator) Advance(at time.Time) []Outcome {
	outcomes := e.Propose(at)
	return append(outcomes, e.Accept(at)...)
}

// Busy reports whether attempts wait to be judged. One call does a bounded amount of work.
func (e *Evaluator) Busy() bool { return len(e.dirty) > 0 && !e.finished }

// Propose judges the attempts that have been woken, and returns the new outcomes. The clock can only
// make an attempt inconclusive: it never shows that something did not happen. The next call must be
// Accept or Retract.
func (e *Evaluator) Propose(at time.Time) []Outcome {
	e.undo, e.outcomes = e.undo[:0], nil
	if e.finished {
		return nil
	}
	now, clock := nanosOf(at), len(e.pattern.Sources)
	for i := range e.alarms {
		passed := now + 1
		if i < clock {
			passed = e.Frontier[i]
		}
		line := &e.alarms[i]
		for line.first() < passed {
			due := line.first()
			opener := line.pop()
			if opener.live() && opener.due[i] == due { // else the alarm is out of date
				opener.due[i] = never
				e.markDirty(opener)
			}
		}
	}
	if !e.closed && now >= e.closing() {
		e.closed = true
		e.markAllDirty()
	}
	e.judgeDirty(now)
	e.finished = e.finished || e.closed && e.attempts == 0
	return e.outcomes
}

// Accept makes the proposed outcomes final, and lets go of what is no longer needed. If partial
// matches had to go too, it returns the record of that.
func (e *Evaluator) Accept(at time.Time) []Outcome {
	clear(e.undo)
	e.undo, e.outcomes = e.undo[:0], nil
	if !e.finished {
		e.sweep(nanosOf(at))
	}
	return e.outcomes
}

// Retract takes the proposed outcomes back, so that their attempts are judged again.
func (e *Evaluator) Retract() {
	for _, change := range slices.Backward(e.undo) {
		e.settle(change.opener, settled)
		e.open(change.opener)
		if change.from == reportedInconclusive {
			e.settle(change.opener, reportedInconclusive)
		}
	}
	if e.finished { // the attempts after the last match were passed over
		e.markAllDirty()
	}
	e.undo, e.outcomes, e.finished = nil, nil, false
}

// change records the state that an attempt had before its outcome was proposed.
type change struct {
	opener *heldEvent
	from   state
}

// conclude is settle in a way that Retract can undo.
func (e *Evaluator) conclude(opener *heldEvent, to state) {
	e.undo = append(e.undo, change{opener, opener.state})
	e.settle(opener, to)
}

// closing is when an expired pattern drops the attempts whose windows reach past its expiry. The
// others are still seen through.
func (e *Evaluator) closing() int64 {
	if e.expiry == never || e.closed {
		return never
	}
	return e.expiry + int64(e.pattern.Lateness+e.pattern.clockError)
}

// Finished reports whether the pattern has expired, or has matched and was to do so once.
func (e *Evaluator) Finished() bool { return e.finished }

// Due returns when Advance is needed even if nothing is taken in, or the zero time.
func (e *Evaluator) Due() time.Time {
	due := min(e.alarms[len(e.pattern.Sources)].first(), e.closing())
	if e.finished || due == never {
		return time.Time{}
	}
	return timeOf(due)
}

// Awaits returns from when a proof of a source would wake an attempt, or the zero time.
func (e *Evaluator) Awaits(source int) time.Time {
	line := &e.alarms[source]
	for len(*line) > 0 && !(*line)[0].event.live() {
		line.pop()
	}
	if len(*line) == 0 {
		return time.Time{}
	}
	return timeOf(line.first()).Add(e.pattern.Lateness + e.pattern.clockError + time.Millisecond)
}

// open begins an attempt with an event.
func (e *Evaluator) open(h *heldEvent) {
	h.state, h.due = open, slices.Repeat([]int64{never}, len(e.alarms))
	e.attempts++
	e.markDirty(h)
}

func (e *Evaluator) markDirty(opener *heldEvent) {
	if opener.live() && !opener.dirty {
		opener.dirty, e.dirty = true, append(e.dirty, opener)
	}
}

func (e *Evaluator) markAllDirty() {
	for opener := range e.all {
		e.markDirty(opener)
	}
}

// settle moves an attempt to a state other than open.
func (e *Evaluator) settle(opener *heldEvent, to state) {
	if opener.state == open {
		e.attempts--
	}
	opener.state = to
	if !opener.live() {
		opener.due = nil
		opener.setWaits(nil)
	}
}
