package pattern

import (
	"strings"
	"testing"
)

// stored is a snapshot as databases hold it: A at second 0, and a gap of B's from 20 to 40.
const stored = `{"Coverage":{"Frontier":[1893456000000000000,0],"Holes":[{"Source":1,"ID":"g20","Cause":"truncated",` +
	`"Start":1893456020000000000,"End":1893456040000000000,"Kept":1893455960000000000,"Repaired":false}],` +
	`"Swept":-7000000000000000000,"Aged":-7000000000000000000,"Shed":-7000000000000000000},"Finished":false,` +
	`"Events":[{"t":1893456000000000000,"s":0,"p":1,"id":"A0","data":{},"steps":[0],"state":1}]}`

func TestAStoredSnapshotStillGoesOn(t *testing.T) {
	s := tell(t, aThenNoB)
	for _, foreign := range []string{"", "{}", strings.Replace(stored, `"steps":[0]`, `"steps":[1]`, 1)} {
		_, err := Restore(s.pattern, "id", at(-100), []byte(foreign), at(45))
		equal(t, err != nil, true)
	}
	var err error
	s.Evaluator, err = Restore(s.pattern, "id", at(-100), []byte(stored), at(45))
	equal(t, err, nil)
	s.heartbeat(61).gives("inconclusive A0 B:truncated").repair("B", 20).gives("matched A0")
}
