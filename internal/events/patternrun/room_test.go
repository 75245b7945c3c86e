package patternrun

import (
	"slices"
	"testing"
)

func TestAFloodedPatternGivesWayAndAModestOneDoesNot(t *testing.T) {
	m, flooded, modest := &Room{limit: 100, held: map[*run]int{}}, &run{}, &run{}
	got := []int{m.claim(flooded, 95), m.claim(modest, 20), m.claim(flooded, 95), m.claim(modest, 0), m.claim(flooded, 95)}
	if want := []int{100, 50, 80, 100, 100}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
