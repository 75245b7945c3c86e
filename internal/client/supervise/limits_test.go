package supervise

import (
	"fmt"
	"testing"
)

func TestLimitOfCallsThatAreRemembered(t *testing.T) {
	s := &Supervisor{}
	s.Changed = func() {}
	for n := 1; n <= 101; n++ {
		s.called("server", "session", fmt.Sprint(n))
		if calls := s.Calls(); len(calls) != min(n, 100) || calls[0].Tool != fmt.Sprint(max(1, n-99)) {
			t.Fatalf("after %d calls there are %d, from number %s", n, len(calls), calls[0].Tool)
		}
	}
}
