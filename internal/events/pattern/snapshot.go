package pattern

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// snapshot is stored, so a later release must still read it.
type snapshot struct {
	Coverage coverage
	Finished bool
	Events   []savedEvent
}

type savedEvent struct {
	Time     int64           `json:"t"`
	Source   int             `json:"s"`
	Position int64           `json:"p"`
	ID       string          `json:"id"`
	Key      string          `json:"key,omitempty"`
	Data     json.RawMessage `json:"data,omitempty"`
	Steps    []int           `json:"steps"`
	Faults   map[int]*fault  `json:"faults,omitempty"`
	State    state           `json:"state,omitempty"`
}

// Size is about how many bytes the evaluator holds.
func (e *Evaluator) Size() int { return e.bytes }

// Snapshot returns all that [Restore] needs to go on from here, as JSON.
func (e *Evaluator) Snapshot() ([]byte, error) {
	s := snapshot{Coverage: e.coverage, Finished: e.finished}
	for h := range e.all {
		if e.finished {
			break
		}
		saved := savedEvent{h.time, h.source, h.position, h.id, h.lane.key, json.RawMessage(h.data), nil, nil, h.state}
		for _, t := range h.steps {
			saved.Steps = append(saved.Steps, t.step)
			if t.fault != nil {
				if saved.Faults == nil {
					saved.Faults = map[int]*fault{}
				}
				saved.Faults[t.step] = t.fault
			}
		}
		s.Events = append(s.Events, saved)
	}
	return json.Marshal(s)
}

// Restore goes on from a snapshot of an evaluator that was made with the same p, id and start.
// Patience begins anew at now: while nobody listened, no coverage could come.
func Restore(p *Pattern, id string, start time.Time, saved []byte, now time.Time) (*Evaluator, error) {
	var s snapshot
	if err := json.Unmarshal(saved, &s); err != nil {
		return nil, fmt.Errorf("reading a pattern's state: %w", err)
	}
	errForeign := errors.New("the state is that of another pattern")
	if len(s.Coverage.Frontier) != len(p.Sources) {
		return nil, errForeign
	}
	e := empty(p, id, start)
	e.coverage, e.finished, e.resumed = s.Coverage, s.Finished, nanosOf(now)
	slices.SortFunc(s.Events, func(a, b savedEvent) int { return a.point().compare(b.point()) })
	for _, event := range s.Events {
		h := &heldEvent{point: event.point(), id: event.ID, data: []byte(event.Data), lane: e.lane(event.Key, len(p.steps))}
		for _, step := range event.Steps {
			silence := step == len(p.steps) && h.source == noSource
			if !silence && (step < 0 || step >= len(p.steps) || p.steps[step].source != h.source) {
				return nil, errForeign
			}
			h.steps = append(h.steps, metStep{step, event.Faults[step]})
		}
		if len(h.steps) == 0 || !e.history.add(h) {
			return nil, errForeign
		}
		if event.State == open || event.State == reportedInconclusive {
			e.open(h)
		}
		if event.State != open {
			e.settle(h, event.State)
		}
	}
	return e, nil
}

func (s savedEvent) point() point { return point{s.Time, s.Source, s.Position} }
