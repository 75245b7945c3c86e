package pattern

import (
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"
)

// onlyA are patterns that wait for a B, while only A arrives.
var onlyA = map[string]string{
	"sequence":    `"sequence":["A","A","B"],"within":"1h"`,
	"allOf":       `"allOf":["A","B"],"within":"1h"`,
	"a condition": `"sequence":[{"event":"A","as":"a"},{"event":"B","where":"event.data.n == a.data.n"}],"within":"1h"`,
	"a count":     `"sequence":[{"count":{"of":"A","times":3,"within":"1h"}},"B"],"within":"1h"`,
	"a negative":  `"notFollowedBy":{"first":{"sequence":["A","A"],"within":"1h"},"then":"B","within":"1h"}`,
}

// feedA gives a new evaluator n events of A, so far apart, and calls each before it judges each one.
func feedA(t testing.TB, operator string, n int, apart time.Duration, each func(*Evaluator)) {
	e := New(parse(t, `{"name":"p",`+operator+`}`), "id", epoch)
	for i := range n {
		when := epoch.Add(time.Duration(i) * apart)
		e.Event(0, Input{ID: strconv.Itoa(i), Position: int64(i), Time: when, Received: when, Data: []byte(`{"n":1}`)})
		each(e)
		equal(t, len(e.Advance(when)), 0)
	}
	equal(t, e.attempts, n)
}

// The work of an event is the waits that it looks at, and the events that the attempts which it wakes look at.
func TestTenTimesTheEventsAreAboutTenTimesTheWork(t *testing.T) {
	for name, operator := range onlyA {
		for _, apart := range []time.Duration{0, time.Millisecond, 100 * time.Millisecond} {
			work := func(n, most int) (total int) {
				feedA(t, operator, n, apart, func(e *Evaluator) {
					for _, opener := range e.dirty {
						total += MaxWork - e.judge(opener).workLeft
					}
					for step, list := range e.lanes[""].waiting {
						if _, meets := e.dirty[len(e.dirty)-1].takes(e.pattern.steps[step]); meets {
							total += len(list.appendOpenAt(nil, 0, e.arriving.point))
						}
					}
					if total > most {
						t.Fatalf("%s, %v apart: %d events take more than %d steps", name, apart, n, most)
					}
				})
				return total
			}
			work(300, 15*work(30, math.MaxInt))
		}
	}
}

func BenchmarkOnlyTheFirstStepArrives(b *testing.B) {
	for _, apart := range []time.Duration{0, time.Millisecond} {
		for _, n := range []int{500, 5000} {
			b.Run(fmt.Sprintf("%d events %v apart", n, apart), func(b *testing.B) {
				for b.Loop() {
					feedA(b, onlyA["sequence"], n, apart, func(*Evaluator) {})
				}
			})
		}
	}
}
