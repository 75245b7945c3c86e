package pattern

import "slices"

// MaxWork is how many events one judgement of one attempt may look at.
const MaxWork = 250_000

// occurrence is one way in which a node holds or, with doubts, may hold.
type occurrence struct {
	opener *heldEvent // nil if it is only supposed, in a span that was not seen
	end    point
	vague  bool // it may end later than end
	bound  *binding

	events  []use
	windows []span
	doubts  []span
}

// use is an event that an occurrence has used for a step.
type use struct {
	step  *node
	event *heldEvent
}

func (o occurrence) sure() bool { return len(o.doubts) == 0 }

// and joins o with an occurrence that goes on from it.
func (o occurrence) and(next occurrence) occurrence {
	o.end, o.vague, o.bound = later(o.end, next.end), o.vague || next.vague, next.bound
	o.events, o.windows = slices.Concat(o.events, next.events), slices.Concat(o.windows, next.windows)
	o.doubts = merge(o.doubts, next.doubts)
	return o
}

// merge returns the doubts of both without changing either. Past MaxDoubts it takes only new causes.
func merge(doubts, more []span) []span {
	if len(doubts) == 0 {
		return more
	}
	for _, d := range more {
		covers := func(have span) bool { return have == d || len(doubts) >= MaxDoubts && have.Cause == d.Cause }
		if !slices.ContainsFunc(doubts, covers) {
			doubts = append(slices.Clip(doubts), d)
		}
	}
	return doubts
}

// visitor is given each occurrence, and returns whether to go on to others.
type visitor func(occurrence) bool

// judgement searches what is held of one key. Every method that takes a visitor returns false once
// the visitor has, or once the work has run out.
type judgement struct {
	*Evaluator
	lane     *lane
	workLeft int // how many more events it may look at

	cannotMatch   int // above zero while no event that is found could make the attempt a match
	reused        int // how often a sequence has passed over an event, since it had used it already
	waits         []wait
	due           []int64 // by source, the least coverage that could change the answer
	lastUncovered int64   // the end of the last span that is not covered

	refuter *heldEvent // the first event of what was last found where it must not be
}

// pass yields an occurrence. What goes on from one that has doubts cannot become a match.
func (j *judgement) pass(o occurrence, yield visitor) bool {
	if !o.sure() {
		j.cannotMatch++
		defer func() { j.cannotMatch-- }()
	}
	return yield(o)
}

// search finds the occurrences of n that begin after from and end by until.
func (j *judgement) search(n *node, from, until point, bound *binding, yield visitor) bool {
	if n.beginsSilently && !j.match(n, &heldEvent{point: from}, until, bound, yield) {
		return false
	}
	return j.searchEvents(n, from, until, bound, yield)
}

// searchEvents is search without the occurrences that begin with no event.
func (j *judgement) searchEvents(n *node, from, until point, bound *binding, yield visitor) bool {
	latest := until
	if n.minSpan > 0 {
		latest = instant(until.time - n.minSpan)
	}
	if from.time > latest.time {
		return true
	}
	var doubts []span
	for _, step := range n.openers {
		for _, h := range j.lane.between(step.index, from, latest) {
			found, reused := false, j.reused
			if !j.match(n, h, until, bound, func(o occurrence) bool { found = o.sure(); return yield(o) }) {
				return false
			}
			// No later event can do better than this one, unless this one ties with a step before it.
			inOrder := h.time > from.time || h.source == from.source && j.reused == reused
			if found && n.op == opEvent && n.eager && inOrder {
				latest = h.point
				break
			}
		}
		doubts = merge(doubts, j.watch(step, from, latest, bound))
	}
	if len(doubts) == 0 {
		return true
	}
	soonest := never
	for _, d := range doubts {
		soonest = min(soonest, d.start)
	}
	return j.pass(occurrence{end: instant(soonest + n.minSpan), vague: true, bound: bound, doubts: doubts}, yield)
}

// watch returns the reasons why a step may have an event in a range that is not held, and asks to be
// woken when that changes.
func (j *judgement) watch(step *node, from, until point, bound *binding) []span {
	doubts := j.doubts(step.source, from.time, until.time, j.reach)
	if l := j.lanes[keyUnknown]; l != nil {
		if strays := l.between(step.index, from, until); len(strays) > 0 {
			fault, _ := strays[0].takes(step)
			doubts = append(doubts, span{source: step.source, start: strays[0].time, end: strays[len(strays)-1].time, fault: *fault})
		}
	}
	if j.Frontier[step.source] <= until.time {
		j.due[step.source], j.lastUncovered = min(j.due[step.source], until.time), max(j.lastUncovered, until.time)
	}
	if len(doubts) > 0 && j.cannotMatch == 0 {
		j.waits = append(j.waits, wait{step: step, bound: bound, from: from, until: until, need: 1})
	}
	return doubts
}

// test says whether an event meets a step. With a fault, it may.
func (e *Evaluator) test(step *node, h *heldEvent, bound *binding) (bool, *fault) {
	fault, ok := h.takes(step)
	if !ok || fault != nil || !step.where.correlated() {
		return ok, fault
	}
	ok, fault = step.where.test(e.variables.of(h, bound))
	return ok || fault != nil, fault
}

func (j *judgement) step(n *node, h *heldEvent, bound *binding, yield visitor) bool {
	ok, fault := j.test(n, h, bound)
	if !ok {
		return true
	}
	o := occurrence{opener: h, end: h.point, bound: bound, events: []use{{n, h}}}
	if n.referenced {
		o.bound = &binding{n.as, h, bound}
	}
	// A condition on a step that is only supposed fails too, but that step has brought its own doubt.
	unbound := func(name string) bool { return bound.find(name) == nil }
	if fault != nil && (!n.where.correlated() || !slices.ContainsFunc(n.where.uses, unbound)) {
		o.doubts = []span{{source: h.source, start: h.time, end: h.time, fault: *fault}}
	} else if fault != nil {
		o.doubts = []span{{source: h.source, start: h.time, end: h.time}}
	}
	return j.pass(o, yield)
}

// refute looks for n where it must not be. Unless n is surely there, it returns o with that window
// and its doubts added.
func (j *judgement) refute(o occurrence, n *node, from, until point) (occurrence, bool) {
	refuter := j.refuter // What is refuted within n counts for the attempt, and not against it.
	j.cannotMatch++
	absent := j.search(n, from, until, o.bound, func(found occurrence) bool {
		o.doubts = merge(o.doubts, found.doubts)
		if found.sure() && len(found.events) > 0 {
			refuter = found.events[0].event
		}
		return !found.sure()
	})
	j.cannotMatch--
	j.refuter = refuter
	for _, step := range n.openers {
		if window := (span{source: step.source, start: from.time, end: until.time}); !slices.Contains(o.windows, window) {
			o.windows = append(slices.Clip(o.windows), window)
		}
	}
	return o, absent
}
