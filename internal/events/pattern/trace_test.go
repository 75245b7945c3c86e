package pattern

import "testing"

func TestAnAttemptThatWasRuledOutLeavesATrace(t *testing.T) {
	s := tell(t, aThenNoB)
	trace := s.Trace()
	s.event("A", 0).event("B", 10).heartbeat(61).gives()
	s.event("A", 100).heartbeat(161).gives("matched A100")
	equal(t, brief(trace.Latest()), []string{"ruled_out A0 B10"})

	for i := range MaxTraced + 1 {
		second := float64(200 + 100*i)
		s.event("A", second).event("B", second+1).waits() // Asking is the first look since the unwanted event.
	}
	latest := brief(trace.Latest())
	equal(t, []int{trace.Count(), len(latest)}, []int{MaxTraced + 2, MaxTraced})
	equal(t, []string{latest[0], latest[MaxTraced-1]}, []string{"ruled_out A2200 B2201", "ruled_out A300 B301"})
}

func TestAnAttemptThatLackedAnEventIsTracedWithItsOpenerAlone(t *testing.T) {
	s := tell(t, `"sequence":{"steps":["A","B"],"within":"60s"}`)
	trace := s.Trace()
	s.event("A", 0).heartbeat(61).gives()
	equal(t, brief(trace.Latest()), []string{"ruled_out A0"})
}
