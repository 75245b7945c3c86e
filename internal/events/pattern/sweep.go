package pattern

import (
	"fmt"
	"slices"
)

// SetRoom lowers the budget for held events from [MaxMemory], or raises it again.
func (e *Evaluator) SetRoom(bytes int) { e.room = min(bytes, MaxMemory) }

// sweep lets go of what no attempt can need, and then of the oldest events until the rest fit the
// budget. It notes how far it went, so that what is forgotten never passes for silence.
func (e *Evaluator) sweep(now int64) {
	p := e.pattern
	complete := slices.Min(e.Frontier)
	if e.reach == 0 {
		complete = max(complete, now-int64(p.Lateness+p.clockError))
	}
	for !e.Busy() && e.fresh.first() < complete-e.reach {
		if h := e.fresh.pop(); h.state == open || e.keeps(h.time, h.time, e.reach) {
			e.kept.push(h.time, h)
		} else {
			e.Swept = max(e.Swept, h.time)
			e.forget(h)
		}
	}
	if !e.Busy() && now > e.resumed+int64(p.patience) {
		horizon := now - e.reach - int64(p.Lateness+p.clockError+p.patience+Hindsight)
		for e.oldest().first() < horizon {
			h := e.oldest().pop()
			e.Aged = max(e.Aged, h.time)
			e.forget(h)
		}
		e.Holes = slices.DeleteFunc(e.Holes, func(h hole) bool {
			if h.End < horizon {
				e.Aged = max(e.Aged, h.End)
			}
			return h.End < horizon
		})
	}
	if e.bytes > e.room {
		e.shed()
	}
}

// shed makes a tenth of the budget free, so that a flood does not make a record for each event.
func (e *Evaluator) shed() {
	var first *heldEvent
	lost, work := 0, 0
	mayMatch := func(h *heldEvent) bool {
		if work > maxWorkPerCall {
			return true
		}
		v := e.judge(h)
		work += MaxWork - v.workLeft
		return v.possible
	}
	for e.bytes > e.room-e.room/10 {
		h := e.oldest().pop()
		if h.state == open && mayMatch(h) {
			lost++
			if first == nil {
				first = new(*h)
			}
		}
		e.Shed = max(e.Shed, h.time)
		e.forget(h)
	}
	if first != nil {
		detail := fmt.Sprintf("%d partial matches were given up to stay within the limit of %d KiB", lost, e.room>>10)
		if e.room < MaxMemory {
			detail += ", to which the node's memory limit has held this pattern (memory_limit)"
		}
		why := fault{CauseBudget, detail}
		e.outcomes = append(e.outcomes, e.outcome(BudgetExceeded, first, e.givenUp(first, e.Shed, why)))
	}
}

func (e *Evaluator) oldest() *timeline {
	if e.kept.first() <= e.fresh.first() {
		return &e.kept
	}
	return &e.fresh
}

func (e *Evaluator) forget(h *heldEvent) {
	e.settle(h, settled)
	e.remove(h)
}
