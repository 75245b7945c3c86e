package pattern

import "slices"

// match finds the occurrences of n that begin with h and end by until.
func (j *judgement) match(n *node, h *heldEvent, until point, bound *binding, yield visitor) bool {
	j.workLeft--
	if j.workLeft < 0 {
		return false
	}
	bounded := earlier(until, instant(h.time+n.within))
	switch n.op {
	case opEvent:
		return j.step(n, h, bound, yield)
	case opAnyOf:
		if n.within > 0 {
			until = bounded
		}
		return !slices.ContainsFunc(n.parts, func(part *node) bool { return !j.match(part, h, until, bound, yield) })
	case opAllOf:
		for i, part := range n.parts {
			if part.opensWith(h) && !j.allOf(n, 0, i, occurrence{opener: h, end: h.point, bound: bound}, bounded, yield) {
				return false
			}
		}
		return true
	case opSequence:
		return j.match(n.parts[0], h, bounded, bound, func(o occurrence) bool { return j.sequence(n.parts[1:], o, bounded, yield) })
	case opCount:
		return j.count(n, h, bounded, bound, yield)
	case opAbsence:
		if h.silent() {
			return j.silence(occurrence{opener: h, end: h.point, bound: bound}, n.parts[0], n.within, until, yield)
		}
	}
	return j.match(n.parts[0], h, until, bound, func(o occurrence) bool {
		switch n.op {
		case opAbsence:
			return j.silence(o, n.parts[0], n.within, until, yield)
		case opNotFollowedBy:
			return j.silence(o, n.parts[1], n.within, until, yield)
		case opNotNext:
			return j.notNext(n, o, until, yield)
		}
		o, absent := j.refute(o, n.parts[1], instant(h.time-n.within), h.previous())
		return !absent || j.pass(o, yield)
	})
}

func (n *node) opensWith(h *heldEvent) bool {
	if h.silent() {
		return n.beginsSilently
	}
	return slices.ContainsFunc(n.openers, func(step *node) bool { _, ok := h.takes(step); return ok })
}

// allOf goes on with the part i. The part first begins with o's opener, and the others no sooner.
func (j *judgement) allOf(n *node, i, first int, o occurrence, until point, yield visitor) bool {
	if i == len(n.parts) {
		return yield(o)
	}
	rest := func(part occurrence) bool { return j.allOf(n, i+1, first, o.and(part), until, yield) }
	if i == first {
		return j.match(n.parts[i], o.opener, until, o.bound, rest)
	}
	return j.search(n.parts[i], o.opener.previous(), until, o.bound, rest)
}

func (j *judgement) sequence(parts []*node, o occurrence, until point, yield visitor) bool {
	if len(parts) == 0 {
		return yield(o)
	}
	if o.vague && parts[0].beginsSilently { // there is no telling where its silence would begin
		supposed := o
		supposed.end = instant(o.end.time + parts[0].minSpan)
		if supposed.end.exceeds(until) {
			return true
		}
		return j.sequence(parts[1:], supposed, until, yield)
	}
	return j.search(parts[0], o.end, until, o.bound, func(part occurrence) bool {
		if slices.ContainsFunc(o.events, func(u use) bool { return u.event == part.opener }) {
			j.reused++
			return true
		}
		return j.sequence(parts[1:], o.and(part), until, yield)
	})
}

// silence goes on from o if nothing unwanted follows it within the span.
func (j *judgement) silence(o occurrence, unwanted *node, within int64, until point, yield visitor) bool {
	from, absent := o.end, true
	o.end = instant(from.time + within)
	if o.end.exceeds(until) {
		return true
	}
	if !o.vague {
		o, absent = j.refute(o, unwanted, from, o.end)
	}
	return !absent || j.pass(o, yield)
}

// notNext goes on from o if there is a next event, and it is not the unwanted one.
func (j *judgement) notNext(n *node, o occurrence, until point, yield visitor) bool {
	if o.vague {
		return yield(o)
	}
	from, until := o.end, earlier(until, instant(o.end.time+n.within))
	var following use
	for _, step := range n.parts[1:] {
		for _, h := range j.lane.between(step.index, from, until) {
			j.workLeft--
			if j.workLeft < 0 {
				return false
			}
			if ok, fault := j.test(step, h, o.bound); ok && fault == nil {
				following, until = use{step, h}, h.point
				break
			}
		}
	}
	// Whatever else may have come sooner leaves it open which event was the next.
	var sooner []span
	for _, step := range n.parts[2:] {
		j.search(step, from, until, o.bound, func(other occurrence) bool {
			if other.opener == nil || other.opener != following.event {
				sooner = merge(sooner, other.doubts)
			}
			return true
		})
	}
	refuted, absent := j.refute(o, n.parts[1], from, until)
	if len(sooner) > 0 {
		refuted.vague, refuted.doubts = true, merge(refuted.doubts, sooner)
	} else if !absent || following.event == nil {
		return true
	}
	if following.event != nil {
		refuted.events = append(slices.Clip(refuted.events), following)
	}
	if !refuted.vague {
		refuted.end = until
	}
	return j.pass(refuted, yield)
}

// count needs occurrences with different openers, h among them. It ends with the last that it uses.
func (j *judgement) count(n *node, h *heldEvent, until point, bound *binding, yield visitor) bool {
	var sure []occurrence
	var doubts []span
	part, possible, unseen := n.parts[0], map[*heldEvent]bool{}, false
	gather := func(o occurrence) bool {
		if o.sure() {
			sure = append(sure, o)
		}
		possible[o.opener], unseen, doubts = true, unseen || o.opener == nil, merge(doubts, o.doubts)
		return !n.eager || part.op != opEvent || len(sure) < n.times || sure[0].opener != h
	}
	j.match(part, h, until, bound, gather)
	if len(possible) == 0 {
		return j.workLeft >= 0
	}
	waits := len(j.waits)
	j.searchEvents(part, h.point, until, bound, gather)
	if j.workLeft < 0 {
		return false
	}
	if part.op == opEvent && len(j.waits) > waits {
		j.waits[waits].need = max(1, n.times-len(sure))
	}
	slices.SortStableFunc(sure, func(a, b occurrence) int { return a.end.compare(b.end) })
	all, counted := occurrence{opener: h, end: h.point, bound: bound}, map[*heldEvent]bool{}
	for _, o := range sure {
		if !counted[o.opener] {
			all.events, all.windows = append(all.events, o.events...), append(all.windows, o.windows...)
		}
		counted[o.opener], all.end = true, o.end
		if len(counted) >= n.times && counted[h] && !yield(all) {
			return false
		}
	}
	if len(doubts) == 0 || !unseen && len(possible) < n.times {
		return true
	}
	all.end, all.vague, all.doubts = h.point, true, doubts
	return j.pass(all, yield)
}
