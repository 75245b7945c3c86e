// Package pattern reads pattern documents and evaluates them. Events, proofs, gaps and the time go
// in, and outcomes come out: it has no clock, goroutine, socket or database. Package patternrun
// connects it to the event log, and docs/patterns.md explains the words that are used here.
//
// Begin at [Parse], which turns a document into a tree of nodes, and at [Evaluator]. The evaluator
// holds recent events (history.go) and knows which spans of each source it has seen in full
// (coverage.go). It judges an attempt (verdict.go) by searching the held events for the tree
// (match.go and search.go), and lets go of events that nothing can need any more (sweep.go).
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

// Defaults for the fields that a document may leave out.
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
	Session  string // the session that it wakes; empty for its owner's
	Once     bool
	Sources  []Source
	Lateness time.Duration

	clockError, patience time.Duration
	lifetime             time.Duration // zero unless it expires after a span
	deadline             time.Time     // zero unless it expires at a time

	root     *node
	steps    []*node   // the leaves of the tree, by their index
	bySource [][]*node // the steps of each source
	keyed    bool      // its steps have keys, from by
}

// Source is an event type with its arguments. An evaluator knows it by its index in [Pattern.Sources].
type Source struct {
	Event     string   `json:"event"`
	Arguments wire.Raw `json:"arguments"`
	Path      string   `json:"-"` // where the document first names it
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
	if p.root.lookback == 0 {
		return 0
	}
	return time.Duration(p.root.lookback) + p.Lateness + 2*p.clockError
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
	op     string
	path   string  // where it is in the document
	parts  []*node // the operands; a negative has what comes first, what must not come, and then notNext's sources
	within int64
	times  int

	// These are set for a step.
	index      int // in Pattern.steps
	source     int // in Pattern.Sources
	as         string
	where, by  *expression
	referenced bool // a later condition reads its name

	// These follow from the parts.
	openers          []*node // the steps whose events can be the first of an occurrence
	beginsSilently   bool    // an occurrence can also begin with no event, as an absence does
	minSpan, maxSpan int64   // bounds on how long an occurrence lasts
	lookback         int64   // how far before its start it looks
	eager            bool    // no later occurrence can succeed where an earlier one fails
	followedBy       *node   // a notFollowedBy that has this node within its first operand, if there is one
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
		n.openers = append(n.openers, part.openers...)
		n.beginsSilently = n.beginsSilently || part.beginsSilently
	}
	first := n.parts[0]
	n.minSpan, n.maxSpan = first.minSpan, n.within
	for _, part := range n.parts {
		n.lookback = max(n.lookback, part.lookback)
	}
	for _, part := range n.parts[1:] {
		switch n.op {
		case opAnyOf:
			n.minSpan = min(n.minSpan, part.minSpan)
		case opAllOf:
			n.minSpan = max(n.minSpan, part.minSpan)
		case opSequence:
			n.minSpan += part.minSpan
		}
	}
	switch n.op {
	case opAnyOf:
		for _, part := range n.parts {
			n.maxSpan = max(n.maxSpan, part.maxSpan)
		}
	case opNotFollowedBy:
		n.minSpan, n.maxSpan = n.minSpan+n.within, first.maxSpan+n.within
	case opNotNext:
		n.maxSpan += first.maxSpan
	case opNotPresent:
		n.maxSpan, n.lookback = first.maxSpan, n.lookback+n.within
	case opAbsence:
		n.minSpan, n.beginsSilently = n.within, true
	}
}

// markEager marks the nodes that need no backtracking, and sets followedBy.
// eager says that whatever goes on from n is
// never worse off if n ends sooner.
func (n *node) markEager(eager bool) {
	n.eager = eager && !n.referenced
	for i, part := range n.parts {
		part.followedBy = n.followedBy
		if n.op == opNotFollowedBy && i == 0 {
			part.followedBy = n
		}
		switch n.op {
		case opAnyOf, opAllOf:
			part.markEager(eager)
		case opSequence:
			part.markEager(eager && (i == len(n.parts)-1 || !n.parts[i+1].beginsSilently))
		default:
			part.markEager(false)
		}
	}
}
