package activity

import (
	"testing"
	"time"
)

type tab struct{ id string }

func (t *tab) Describe() Instance { return Instance{ID: t.id} }

func TestTraceAllocatesNothingAndKeepsTheLastRouteAndItsFirstSending(t *testing.T) {
	var trace Trace
	first, second := &tab{"first"}, &tab{"second"}
	var got Progress
	allocations := testing.AllocsPerRun(10, func() {
		trace.Routed(first, ByPin, time.Millisecond)
		trace.Sent(2 * time.Millisecond)
		trace.Routed(second, ByRank, 3*time.Millisecond)
		trace.Sent(4 * time.Millisecond)
		trace.Sent(5 * time.Millisecond)
		got = trace.progress()
	})
	want := Progress{Instance: Instance{ID: "second"}, Rules: ByRank, RoutedMillis: 3, Sent: true, SentMillis: 4}
	if got != want || allocations != 0 {
		t.Errorf("got %+v with %v allocations, want %+v with none", got, allocations, want)
	}
}
