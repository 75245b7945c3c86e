package pattern

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func at(seconds float64) time.Time { return epoch.Add(time.Duration(seconds * float64(time.Second))) }

func parse(t testing.TB, document string) *Pattern {
	t.Helper()
	p, err := Parse([]byte(document))
	if err != nil {
		t.Fatalf("%s: %v", document, err)
	}
	return p
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

// story drives an evaluator that began at second -100. Whatever arrives moves the clock.
type story struct {
	t *testing.T
	*Evaluator
	now      float64
	position int64
	seen     []Outcome
	checked  int
}

// tell begins a story. Unless fields has a lateness, there is none, and no clock error.
func tell(t *testing.T, fields string) *story {
	t.Helper()
	if !strings.Contains(fields, "lateness") {
		fields += `,"lateness":0,"clockError":0`
	}
	return &story{t: t, now: -100, Evaluator: New(parse(t, `{"name":"p",`+fields+`}`), "id", at(-100))}
}

// each calls do if the pattern has the source.
func (s *story) each(name string, do func(source int)) {
	for i, source := range s.pattern.Sources {
		if name == "" || source.Event == name {
			do(i)
		}
	}
}

func (s *story) clock(now float64) *story {
	s.now = max(s.now, now)
	s.seen = append(s.seen, s.Advance(at(s.now))...)
	return s
}

func (s *story) put(name string, stamped, received float64, data string, repair bool) {
	s.position++
	s.each(name, func(source int) {
		s.Event(source, Input{fmt.Sprint(name, stamped), s.position, at(stamped), at(received), wire.Raw(data), repair})
	})
}

func (s *story) event(name string, stamped float64, data ...string) *story {
	s.put(name, stamped, max(s.now, stamped), append(data, "{}")[0], false)
	return s.clock(stamped)
}

// heartbeat comes from the named source, or from all.
func (s *story) heartbeat(now float64, name ...string) *story {
	s.each(append(name, "")[0], func(source int) { s.Proof(source, at(now)) })
	return s.clock(now)
}

func (s *story) gap(name string, start, end float64) *story {
	s.each(name, func(source int) {
		s.Gap(source, Gap{ID: fmt.Sprint("g", start), Cause: "truncated", Start: at(start), End: at(end)})
	})
	return s.clock(end)
}

func (s *story) repair(name string, start float64, missed ...float64) *story {
	for _, stamped := range missed {
		s.put(name, stamped, s.now, "{}", true)
	}
	s.each(name, func(source int) { s.Repair(source, fmt.Sprint("g", start)) })
	return s.clock(s.now)
}

func (s *story) restart(now float64) *story {
	s.t.Helper()
	s.Evaluator = restarted(s.t, s.Evaluator, at(now))
	return s.clock(now)
}

func restarted(t testing.TB, e *Evaluator, now time.Time) *Evaluator {
	t.Helper()
	saved, err := e.Snapshot()
	if err == nil {
		e, err = Restore(e.pattern, e.id, timeOf(e.start), saved, now)
	}
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// brief writes an outcome as its kind, key, events and causes.
func brief(outcomes []Outcome) []string {
	var briefs []string
	for _, o := range outcomes {
		words := []string{o.Outcome, string(o.Key)}
		for _, event := range o.Events {
			words = append(words, event.EventID)
		}
		for _, doubt := range o.Doubts {
			words = append(words, doubt.Name+":"+doubt.Cause)
		}
		briefs = append(briefs, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	return briefs
}

// gives checks the outcomes since the last check.
func (s *story) gives(want ...string) *story {
	s.t.Helper()
	equal(s.t, brief(s.seen[s.checked:]), want)
	s.checked = len(s.seen)
	return s
}

func (s *story) waits(want ...string) *story {
	s.t.Helper()
	count, pending := s.Pending(100)
	equal(s.t, brief(pending), want)
	equal(s.t, count, len(want))
	return s
}
