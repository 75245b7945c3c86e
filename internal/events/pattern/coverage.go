package pattern

import (
	"slices"
	"time"
)

// MaxGaps is how many gaps a pattern tells apart. Past it, the oldest merge into one that no repair closes.
const MaxGaps = 1024

// Gap is a span of a source in which events may have been lost.
type Gap struct {
	ID         string
	Cause      string
	Start, End time.Time // a zero Start is the beginning of time
	// Beginning marks the time before a subscription. What that brings happened after it, whatever the
	// error of the host's clock, so the end of this gap is not widened.
	Beginning bool
}

// hole is a gap in terms of events' timestamps, so it is wider by the lateness and the clock error.
type hole struct {
	Source     int // noSource for all
	ID, Cause  string
	Start, End int64
	Kept       int64 // from here to End plus the pattern's reach, no event has been let go
	Repaired   bool
}

// coverage records where a pattern may be missing events. Each of its times only grows.
// It is stored in snapshots, so the names of its fields, and those of hole, must stay.
type coverage struct {
	Frontier []int64 // by source: every event before it has been seen, or lies in a hole
	Holes    []hole

	Swept int64 // up to here, events were let go unless a hole was near
	Aged  int64 // up to here, all were let go for their age
	Shed  int64 // up to here, all were let go for want of room
}

func (c *coverage) add(h hole, reach int64) {
	h.Kept = max(h.Start-reach, c.Swept+1)
	c.Holes = append(c.Holes, h)
	if len(c.Holes) <= MaxGaps {
		return
	}
	a, b := c.Holes[0], &c.Holes[1]
	if a.Source != b.Source {
		b.Source = noSource
	}
	b.Start, b.End, b.Kept = min(a.Start, b.Start), max(a.End, b.End), never
	b.ID, b.Repaired = "", a.Repaired && b.Repaired
	c.Holes = c.Holes[1:]
}

// keeps reports whether the events of a span are held on to for a repair.
func (c *coverage) keeps(start, end, reach int64) bool {
	return slices.ContainsFunc(c.Holes, func(h hole) bool { return h.Kept <= start && end <= h.End+reach })
}

// doubts returns the parts of a span in which a source may have had an event that is not held.
func (c *coverage) doubts(source int, start, end, reach int64) (doubts []span) {
	doubt := func(from, to int64, cause, gap string) {
		doubts = append(doubts, span{source, max(start, from), min(end, to), gap, fault{Cause: cause}})
	}
	for _, h := range c.Holes {
		if !h.Repaired && (h.Source == source || h.Source == noSource) && h.Start <= end && h.End >= start {
			doubt(h.Start, h.End, h.Cause, h.ID)
		}
	}
	switch {
	case start <= c.Shed:
		doubt(start, c.Shed, CauseBudget, "")
	case start <= c.Aged, start <= c.Swept && !c.keeps(start, end, reach):
		doubt(start, max(c.Aged, c.Swept), CauseForgotten, "")
	}
	if c.Frontier[source] <= end {
		doubt(c.Frontier[source], end, CauseUncovered, "")
	}
	return doubts
}
