package patternrun

import "testing"

func TestPatternsGiveWayOnlyPastAGibibyteTogether(t *testing.T) {
	const each = 120 << 20
	for over := range 2 {
		m, large := NewRoom(), &run{}
		for range 7 {
			m.claim(&run{}, each)
		}
		m.claim(&run{}, 1<<30-8*each+over)
		if may := m.claim(large, each); may != each-over {
			t.Errorf("%d over the limit, a pattern that holds %d may keep %d", over, each, may)
		}
	}
}
