package pattern

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// The kinds of outcome. Pending and RuledOut are only ever seen by asking.
const (
	Matched        = "matched"
	Inconclusive   = "inconclusive"
	BudgetExceeded = "budget_exceeded"
	Pending        = "pending"
	RuledOut       = "ruled_out"
)

// The causes of doubt that the evaluator finds by itself. A gap brings its own.
const (
	CauseUncovered  = "not_covered"
	CauseLate       = "late_event"
	CauseClock      = "clock_ahead"
	CauseExpression = "cel_error"
	CauseForgotten  = "forgotten"
	CauseBudget     = "budget"
)

// Limits on what one outcome carries.
const (
	MaxEvidence     = 100
	MaxEvidenceData = 64 << 10
	MaxDoubts       = 16
)

// Outcome is the result of one attempt: of all that could follow from one opening event.
type Outcome struct {
	ID      string `json:"-"`       // derives from Attempt and Outcome
	Attempt string `json:"attempt"` // derives from the pattern, the key and the opening event
	Pattern string `json:"name"`
	Outcome string `json:"outcome"`

	Key     wire.Raw   `json:"key,omitempty"`
	Start   time.Time  `json:"start"`
	End     time.Time  `json:"end"`
	Events  []Evidence `json:"events"`
	Omitted int        `json:"omittedEvents,omitempty"`
	Windows []Window   `json:"windows,omitempty"`
	Doubts  []Doubt    `json:"doubts,omitempty"`
}

// OutcomeID returns the ID that an attempt's outcome of one kind has.
func OutcomeID(attempt, kind string) string { return attempt + "-" + kind }

// Evidence is an event that an outcome rests on.
type Evidence struct {
	Step      string    `json:"step,omitempty"` // its name, else its path
	Source    int       `json:"source"`
	Name      string    `json:"name"`
	EventID   string    `json:"eventId"`
	Timestamp time.Time `json:"timestamp"`
	Data      wire.Raw  `json:"data,omitempty"` // left out once the outcome has grown too large
}

// Window is a span in which a source had to be without an event.
type Window struct {
	Source int       `json:"source"`
	Name   string    `json:"name"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
}

// Doubt is a span of a source that holds an answer back, and why.
type Doubt struct {
	Window
	Cause  string `json:"cause"`
	Gap    string `json:"gapId,omitempty"`
	Detail string `json:"detail,omitempty"`
}

// span is a window or, with a cause, a doubt.
type span struct {
	source     int
	start, end int64
	gap        string
	fault
}

func timeOf(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }

// nanosOf brings a time into a range in which adding spans cannot overflow.
func nanosOf(t time.Time) int64 {
	if t.Unix() <= 0 {
		return 0
	}
	if t.Unix() >= never/int64(time.Second) {
		return never
	}
	return t.UnixNano()
}

func digest(parts ...string) string {
	var text []byte
	for _, part := range parts {
		text = append(text, wire.String(part)...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

func attemptID(pattern, key string, source int, opener string) string {
	return digest(pattern, key, string(wire.Int(int64(source))), opener)
}

func (e *Evaluator) window(s span) Window {
	return Window{s.source, e.pattern.Sources[s.source].Event, timeOf(s.start), timeOf(s.end)}
}

func (e *Evaluator) outcome(kind string, opener *heldEvent, o occurrence) Outcome {
	out := Outcome{
		Attempt: attemptID(e.id, opener.lane.key, opener.source, opener.id),
		Pattern: e.pattern.Name, Outcome: kind, Events: []Evidence{},
		Start: timeOf(opener.time),
	}
	out.ID = OutcomeID(out.Attempt, kind)
	if opener.lane.key != keyUnknown && e.pattern.keyed {
		out.Key = wire.Raw(opener.lane.key)
	}
	room, end := MaxEvidenceData, max(opener.time, o.end.time)
	out.Omitted = max(0, len(o.events)-MaxEvidence)
	for _, used := range o.events[:len(o.events)-out.Omitted] {
		h, step := used.event, used.step.as
		if step == "" {
			step = used.step.path
		}
		evidence := Evidence{step, h.source, e.pattern.Sources[h.source].Event, h.id, timeOf(h.time), nil}
		if len(h.data) <= room {
			evidence.Data, room = h.data, room-len(h.data)
		}
		out.Events = append(out.Events, evidence)
	}
	slices.SortStableFunc(out.Events, func(a, b Evidence) int { return a.Timestamp.Compare(b.Timestamp) })
	for _, s := range o.windows[:min(len(o.windows), MaxEvidence)] {
		out.Windows, end = append(out.Windows, e.window(s)), max(end, s.end)
	}
	for _, s := range o.doubts {
		if s.Cause != "" && len(out.Doubts) < MaxDoubts {
			out.Doubts, end = append(out.Doubts, Doubt{e.window(s), s.Cause, s.gap, s.Detail}), max(end, s.end)
		}
	}
	out.End = timeOf(end)
	return out
}
