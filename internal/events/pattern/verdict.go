package pattern

import (
	"fmt"
	"slices"
)

// verdict is the answer for one attempt: true with no doubts, unknown with some, or false.
type verdict struct {
	occurrence
	possible bool
	judgement
}

func (v *verdict) because(cause string) bool {
	return slices.ContainsFunc(v.doubts, func(d span) bool { return d.Cause == cause })
}

// judge searches the held events for the pattern, beginning with an attempt's opener.
func (e *Evaluator) judge(opener *heldEvent) *verdict {
	root := e.pattern.root
	due := slices.Repeat([]int64{never}, len(e.alarms))
	v := &verdict{judgement: judgement{Evaluator: e, lane: opener.lane, workLeft: MaxWork, due: due}}
	if opener.lane.key != keyUnknown {
		v.match(root, opener, instant(never), nil, func(o occurrence) bool {
			doubts := merge(v.doubts, o.doubts)
			if !v.possible || o.sure() || len(o.events) > len(v.events) {
				v.occurrence, v.possible = o, true
			}
			if !o.sure() {
				v.doubts = doubts
			}
			return !o.sure()
		})
	}
	why := opener.steps[0].fault
	if v.workLeft < 0 {
		why = &fault{CauseBudget, fmt.Sprintf("judging it took more than the limit of %d events; split the stream with by", MaxWork)}
	} else if opener.lane.key != keyUnknown {
		return v
	}
	v.occurrence, v.possible = e.givenUp(opener, opener.time, *why), true
	return v
}

// givenUp stands for an attempt that cannot be judged.
func (e *Evaluator) givenUp(opener *heldEvent, end int64, why fault) occurrence {
	o := occurrence{doubts: []span{{source: max(opener.source, 0), start: opener.time, end: end, fault: why}}}
	if opener.source != noSource {
		o.events = []use{{e.pattern.steps[opener.steps[0].step], opener}}
	}
	return o
}

// judgeDirty judges the marked attempts, oldest first, until it has done a bounded amount of work.
func (e *Evaluator) judgeDirty(now int64) {
	p, clock := e.pattern, len(e.pattern.Sources)
	slices.SortFunc(e.dirty, func(a, b *heldEvent) int { return a.compare(b.point) })
	var unknown []func()
	done := 0
	for work := 0; done < len(e.dirty) && work < maxWorkPerCall; done++ {
		opener := e.dirty[done]
		opener.dirty = false
		if !opener.live() || e.finished {
			continue
		}
		v := e.judge(opener)
		work += MaxWork - v.workLeft
		patience := max(v.lastUncovered+int64(p.Lateness+p.clockError), e.resumed) + int64(p.patience)
		switch {
		case !v.possible:
			e.ruleOut(opener, v)
			continue
		case e.closed && !v.sure() && v.lastUncovered >= e.expiry:
			e.settle(opener, settled)
			continue
		case v.sure() && p.root.op == opCount && now < v.end.time+int64(p.Lateness):
			v.due[clock] = v.end.time + int64(p.Lateness) // a straggler would change which events it uses up
		case v.sure():
			e.succeed(opener, v.occurrence)
			continue
		case v.because(CauseUncovered) && now < patience:
			v.due[clock] = patience
		case opener.state == open:
			unknown = append(unknown, func() { e.reportInconclusive(opener, v) })
		}
		e.arm(opener, v)
	}
	e.dirty = slices.Delete(e.dirty, 0, done)
	for _, report := range unknown { // after the matches, which may answer for them
		report()
	}
}

// arm makes an undecided attempt wake when an event, a proof or the clock could change its verdict.
func (e *Evaluator) arm(opener *heldEvent, v *verdict) {
	for i, due := range v.due {
		if due != opener.due[i] && due != never {
			e.alarms[i].push(due, opener)
		}
	}
	opener.due = v.due
	opener.setWaits(v.waits)
}

// succeed reports a match. A top-level count uses up the events that it counted.
func (e *Evaluator) succeed(opener *heldEvent, o occurrence) {
	e.outcomes, e.finished = append(e.outcomes, e.outcome(Matched, opener, o)), e.pattern.Once
	if e.pattern.root.op == opCount {
		for _, used := range o.events {
			if used.event.live() && used.event != opener {
				e.conclude(used.event, settled)
			}
		}
	}
	e.conclude(opener, matched)
}

// reportInconclusive reports an attempt that is unknown for good, unless another branch of anyOf has matched meanwhile.
func (e *Evaluator) reportInconclusive(opener *heldEvent, v *verdict) {
	if opener.state != open || e.finished {
		return
	}
	e.conclude(opener, reportedInconclusive)
	out := e.outcome(Inconclusive, opener, v.occurrence)
	if v.because(CauseBudget) {
		out = e.outcome(BudgetExceeded, opener, v.occurrence)
	} else if root := e.pattern.root; root.op == opAnyOf {
		for _, branch := range root.parts {
			if !branch.opensWith(opener) && slices.ContainsFunc(branch.openers, func(step *node) bool {
				others := opener.lane.between(step.index, opener.point, instant(nanosOf(out.End)))
				return slices.ContainsFunc(others, func(h *heldEvent) bool { return h.state == matched })
			}) {
				return
			}
		}
	}
	e.outcomes = append(e.outcomes, out)
}

// Pending returns how many attempts are open at most, and the oldest of them with what holds each back.
func (e *Evaluator) Pending(most int) (int, []Outcome) {
	pending := []Outcome{}
	if e.finished {
		return 0, pending
	}
	var openers []*heldEvent
	for h := range e.all {
		if h.state == open {
			openers = append(openers, h)
		}
	}
	slices.SortFunc(openers, func(a, b *heldEvent) int { return a.compare(b.point) })
	work := maxWorkPerCall
	for _, opener := range openers {
		if len(pending) == most || work < 0 {
			break
		}
		v := e.judge(opener)
		work -= MaxWork - v.workLeft
		if v.possible {
			pending = append(pending, e.outcome(Pending, opener, v.occurrence))
		} else { // an unwanted event wakes nothing, so this is the first look since
			e.ruleOut(opener, v)
		}
	}
	return e.attempts, pending
}
