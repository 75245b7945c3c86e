package pattern

import (
	"container/heap"
	"math"
)

// wait is a place where a further event could complete an attempt.
type wait struct {
	step        *node
	bound       *binding
	from, until point
	need        int // how many such events must come before it is worth judging again

	// These are set while it is in a waitList.
	opener *heldEvent
	index  int
}

// end returns the time and the position of the last event of the step's source that could meet the wait.
func (w *wait) end() point {
	if w.until.source == w.step.source {
		return w.until
	}
	return point{w.until.time, w.step.source, math.MaxInt64}
}

// waitList has the waits for one step under one key. It is a heap with the latest end on top, so that
// an event need not look at the waits that were over before it.
type waitList []*wait

func (l waitList) Len() int           { return len(l) }
func (l waitList) Less(i, j int) bool { return l[i].end().compare(l[j].end()) > 0 }

func (l waitList) Swap(i, j int) {
	l[i], l[j] = l[j], l[i]
	l[i].index, l[j].index = i, j
}

func (l *waitList) Push(entry any) {
	w := entry.(*wait)
	w.index = len(*l)
	*l = append(*l, w)
}

func (l *waitList) Pop() any {
	last := len(*l) - 1
	w := (*l)[last]
	(*l)[last] = nil
	*l = (*l)[:last]
	return w
}

// setWaits replaces what the attempt that h opened waits for.
func (h *heldEvent) setWaits(waits []wait) {
	l := h.lane
	for i := range h.waits {
		heap.Remove(&l.waiting[h.waits[i].step.index], h.waits[i].index)
	}
	h.waits = waits
	if len(waits) > 0 && l.waiting == nil {
		l.waiting = make([]waitList, len(l.events)-1) // the starts of silences are no step
	}
	for i := range waits {
		waits[i].opener = h
		heap.Push(&l.waiting[waits[i].step.index], &waits[i])
	}
}

// wake marks the attempts that an event may complete.
func (e *Evaluator) wake(h *heldEvent) {
	if h.lane.waiting == nil {
		return
	}
	for _, met := range h.steps {
		list := &h.lane.waiting[met.step]
		for _, w := range list.appendOpenAt(nil, 0, h.point) {
			if w.opener.dirty || !h.follows(w.from) {
				continue
			}
			if ok, _ := e.test(w.step, h, w.bound); !ok {
				continue
			}
			w.need--
			switch {
			case w.need > 0:
			case w.step.followedBy == nil:
				e.markDirty(w.opener)
			default:
				e.wakeAfterSilence(w.opener, w.step.followedBy, h.time)
				w.until = h.point // only an earlier event could bring that alarm forward
				heap.Fix(list, w.index)
			}
		}
	}
}

// wakeAfterSilence is for an event that can make no match until the span of a notFollowedBy has passed
// after it. The attempt is judged then, and not after each such event.
func (e *Evaluator) wakeAfterSilence(opener *heldEvent, negative *node, from int64) {
	unwanted := negative.parts[1]
	source, due := unwanted.openers[0].source, from+negative.within-unwanted.minSpan
	if due < opener.due[source] {
		opener.due[source] = due
		e.alarms[source].push(due, opener)
	}
}

// appendOpenAt appends the waits that are not over at a point, from an index of the heap down.
func (l waitList) appendOpenAt(open []*wait, i int, at point) []*wait {
	if i >= len(l) || at.exceeds(l[i].until) {
		return open
	}
	open = l.appendOpenAt(append(open, l[i]), 2*i+1, at)
	return l.appendOpenAt(open, 2*i+2, at)
}
