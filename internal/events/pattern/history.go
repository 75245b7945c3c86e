package pattern

import (
	"cmp"
	"container/heap"
	"slices"
	"sort"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	never         = int64(7e18) // in the year 2191
	noSource      = -1
	keyUnknown    = "?" // the key of events whose key could not be worked out; a real key is JSON
	eventOverhead = 400 // about what an event costs beyond its text
)

// point is a place in the order of events. Events of one source with the same time go by position.
// Those of different sources have no order, so each counts as both before and after the other.
type point struct {
	time     int64
	source   int
	position int64
}

func instant(time int64) point { return point{time, noSource, 0} }

// follows reports whether an event at p is inside a range that begins after from.
func (p point) follows(from point) bool {
	return p.time > from.time || p.time == from.time && (p.source != from.source || p.position > from.position)
}

// exceeds reports whether p is outside a range that ends with until.
func (p point) exceeds(until point) bool {
	return p.time > until.time || p.time == until.time && p.source == until.source && p.position > until.position
}

func (p point) previous() point { return point{p.time, p.source, p.position - 1} }

func (p point) compare(q point) int {
	return cmp.Or(cmp.Compare(p.time, q.time), cmp.Compare(p.source, q.source), cmp.Compare(p.position, q.position))
}

func earlier(p, q point) point {
	if p.exceeds(q) {
		return q
	}
	return p
}

func later(p, q point) point {
	if q.exceeds(p) {
		return q
	}
	return p
}

// state is how far an attempt has come. Snapshots store these numbers.
type state uint8

const (
	settled state = iota // the event opened no attempt, or nothing came of it
	open
	reportedInconclusive // a repair or a replay may still decide it
	matched
)

// heldEvent is an event under one key or, if its source is noSource, the start of a silence.
type heldEvent struct {
	point
	id    string
	data  wire.Raw
	lane  *lane
	steps []metStep

	// These describe the attempt that the event opened.
	state state
	dirty bool    // it is in Evaluator.dirty
	waits []wait  // the events that could complete it
	due   []int64 // by source, the coverage that it waits for; then the time on the clock
}

// metStep is a step that an event meets, as far as the event alone can tell.
type metStep struct {
	step  int
	fault *fault
}

func (h *heldEvent) size() int  { return eventOverhead + len(h.id) + len(h.data) + len(h.lane.key) }
func (h *heldEvent) live() bool { return h.state == open || h.state == reportedInconclusive }

// silent reports whether h stands for the start of a silence.
func (h *heldEvent) silent() bool { return h.source == noSource || h.steps == nil }

func (h *heldEvent) takes(step *node) (*fault, bool) {
	for _, t := range h.steps {
		if t.step == step.index {
			return t.fault, true
		}
	}
	return nil, false
}

// lane holds the events and the waiting attempts of one key.
type lane struct {
	key     string
	events  [][]*heldEvent // for each step, in order; the last list has the starts of silences
	count   int
	waiting []waitList // by step; nil until an attempt waits
}

// between returns a step's events after from and up to until.
func (l *lane) between(step int, from, until point) []*heldEvent {
	events := l.events[step]
	events = events[sort.Search(len(events), func(i int) bool { return events[i].follows(from) }):]
	return events[:sort.Search(len(events), func(i int) bool { return events[i].exceeds(until) })]
}

// identity is the same for an event that is delivered twice.
type identity struct {
	lane *lane
	id   string
	time int64
	step int // the first that it meets
}

func (h *heldEvent) identity() identity { return identity{h.lane, h.id, h.time, h.steps[0].step} }

// history is the events that a pattern may still need.
type history struct {
	lanes       map[string]*lane
	fresh, kept timeline // kept has the events that are only needed if a gap near them is repaired
	bytes       int
	known       map[identity]struct{}
}

func (hist *history) lane(key string, steps int) *lane {
	l := hist.lanes[key]
	if l == nil {
		l = &lane{key: key, events: make([][]*heldEvent, steps+1)}
		hist.lanes[key] = l
	}
	return l
}

func place(events []*heldEvent, h *heldEvent) int {
	i, _ := slices.BinarySearchFunc(events, h.point, func(e *heldEvent, p point) int { return e.compare(p) })
	return i
}

// add reports false for an event that is held already.
func (hist *history) add(h *heldEvent) bool {
	if _, held := hist.known[h.identity()]; held {
		return false
	}
	hist.known[h.identity()] = struct{}{}
	for _, t := range h.steps {
		events := h.lane.events[t.step]
		h.lane.events[t.step] = slices.Insert(events, place(events, h), h)
	}
	h.lane.count++
	hist.bytes += h.size()
	hist.fresh.push(h.time, h)
	return true
}

// remove forgets an event that has been taken off its timeline.
func (hist *history) remove(h *heldEvent) {
	delete(hist.known, h.identity())
	for _, t := range h.steps {
		events := h.lane.events[t.step]
		i := place(events, h)
		i += slices.Index(events[i:], h)
		if i < len(events)/2 {
			copy(events[1:], events[:i])
			events[0], h.lane.events[t.step] = nil, events[1:]
		} else {
			h.lane.events[t.step] = slices.Delete(events, i, i+1)
		}
	}
	h.lane.count--
	if h.lane.count == 0 {
		delete(hist.lanes, h.lane.key)
	}
	hist.bytes -= h.size()
	h.data = nil // an alarm may still point at it
}

// all yields every held event, in no order.
func (hist *history) all(yield func(*heldEvent) bool) {
	for _, line := range []timeline{hist.kept, hist.fresh} {
		for _, entry := range line {
			if !yield(entry.event) {
				return
			}
		}
	}
}

// timeline is a heap of events, each under a time.
type timeline []timed

type timed struct {
	time  int64
	event *heldEvent
}

func (t timeline) Len() int           { return len(t) }
func (t timeline) Less(i, j int) bool { return t[i].time < t[j].time }
func (t timeline) Swap(i, j int)      { t[i], t[j] = t[j], t[i] }

// Push and Pop only complete heap.Interface: push and pop spare boxing each entry.
func (t *timeline) Push(entry any) { *t = append(*t, entry.(timed)) }
func (t *timeline) Pop() any       { return t.pop() }

func (t *timeline) push(time int64, h *heldEvent) {
	*t = append(*t, timed{time, h})
	heap.Fix(t, len(*t)-1)
}

func (t *timeline) pop() *heldEvent {
	first, last := (*t)[0].event, len(*t)-1
	(*t)[0], (*t)[last] = (*t)[last], timed{}
	*t = (*t)[:last]
	if last > 0 {
		heap.Fix(t, 0)
	}
	return first
}

// first returns the earliest time.
func (t timeline) first() int64 {
	if len(t) == 0 {
		return never
	}
	return t[0].time
}
