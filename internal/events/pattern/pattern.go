// Package pattern reads pattern documents and evaluates them. Events, proofs, gaps and the time go
// in, and outcomes come out: it has no clock, goroutine, socket or database.
package pattern

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on a document.
const (
	MaxDocument = 64 << 10
	MaxDepth    = 8
	MaxSteps    = 32
	MaxTimes    = 1000
	MaxSpan     = 30 * day
	MaxLifetime = 366 * day
)

// What a document may leave out.
const (
	DefaultLateness   = 5 * time.Second
	DefaultClockError = time.Second
	DefaultPatience   = time.Hour
	defaultNextWithin = day
)

const day = 24 * time.Hour

// Pattern is a checked document. It never changes, and evaluators may share it.
type Pattern struct {
	Name     string
	Session  string // that it wakes; empty for its owner
	Once     bool
	Sources  []Source
	Lateness time.Duration

	clockError, patience time.Duration
	lifetime             time.Duration // zero unless it expires after a span
	deadline             time.Time     // zero unless it expires at a time

	root     *node
	steps    []*node
	bySource [][]*node
	keyed    bool
}

// Source is an event type with its arguments. An evaluator knows it by its index in [Pattern.Sources].
type Source struct {
	Event     string   `json:"event"`
	Arguments wire.Raw `json:"arguments"`
	Path      string   `json:"-"` // of the first step that names it
}

// Expiry returns when a pattern that began at start ends, or the zero time.
func (p *Pattern) Expiry(start time.Time) time.Time {
	if p.lifetime > 0 {
		return start.Add(p.lifetime)
	}
	return p.deadline
}

// Forever returns the pattern without its expiry.
func (p *Pattern) Forever() *Pattern {
	forever := *p
	forever.lifetime, forever.deadline = 0, time.Time{}
	return &forever
}

// Lookback is how long before its start a pattern has a use for events.
func (p *Pattern) Lookback() time.Duration {
	if p.root.back == 0 {
		return 0
	}
	return time.Duration(p.root.back) + p.Lateness + 2*p.clockError
}

// Mistake is what is wrong with a document, and where.
type Mistake struct {
	Path    string // such as sequence.steps[1].where; empty for the whole
	Problem string
}

func (m *Mistake) Error() string {
	if m.Path == "" {
		return m.Problem
	}
	return m.Path + ": " + m.Problem
}

const (
	opEvent         = "event"
	opAnyOf         = "anyOf"
	opAllOf         = "allOf"
	opSequence      = "sequence"
	opCount         = "count"
	opNotFollowedBy = "notFollowedBy"
	opNotNext       = "notNext"
	opNotPresent    = "notPresent"
	opAbsence       = "absence"
)

var operators = []string{opEvent, opAnyOf, opAllOf, opSequence, opCount, opNotFollowedBy, opNotNext, opNotPresent, opAbsence}

// node is an operator or a step. Spans and times are in nanoseconds throughout the package.
type node struct {
	op, path string
	parts    []*node // of a negative: what comes first, what must not come, and notNext's sources
	within   int64
	times    int

	index, source int
	as            string
	where, by     *expression
	referenced    bool // a later condition reads its name

	openers      []*node // the steps whose events can be the first of an occurrence
	idle         bool    // an occurrence can also begin with no event, as an absence does
	least, ahead int64   // bounds on how long an occurrence lasts
	back         int64   // how far before its start it looks
	eager        bool    // no later occurrence can succeed where an earlier one fails
}

// opening returns the parts that can come first.
func (n *node) opening() []*node {
	if n.op == opAnyOf || n.op == opAllOf || n.op == opEvent {
		return n.parts
	}
	return n.parts[:1]
}

// measure works out what follows from a node's parts.
func (n *node) measure() {
	for _, part := range n.opening() {
		n.openers, n.idle = append(n.openers, part.openers...), n.idle || part.idle
	}
	first := n.parts[0]
	n.least, n.ahead = first.least, n.within
	for _, part := range n.parts {
		n.back = max(n.back, part.back)
	}
	for _, part := range n.parts[1:] {
		switch n.op {
		case opAnyOf:
			n.least = min(n.least, part.least)
		case opAllOf:
			n.least = max(n.least, part.least)
		case opSequence:
			n.least += part.least
		}
	}
	switch n.op {
	case opAnyOf:
		for _, part := range n.parts {
			n.ahead = max(n.ahead, part.ahead)
		}
	case opNotFollowedBy:
		n.least, n.ahead = n.least+n.within, first.ahead+n.within
	case opNotNext:
		n.ahead += first.ahead
	case opNotPresent:
		n.ahead, n.back = first.ahead, n.back+n.within
	case opAbsence:
		n.least, n.idle = n.within, true
	}
}

// hasten marks the nodes that need no backtracking. eager says that whatever goes on from n is
// never worse off if n ends sooner.
func (n *node) hasten(eager bool) {
	n.eager = eager && !n.referenced
	for i, part := range n.parts {
		switch n.op {
		case opAnyOf, opAllOf:
			part.hasten(eager)
		case opSequence:
			part.hasten(eager && (i == len(n.parts)-1 || !n.parts[i+1].idle))
		default:
			part.hasten(false)
		}
	}
}
