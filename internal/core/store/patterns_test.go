package store

import (
	"errors"
	"testing"
	"time"
)

func aConclusionCommitsOnlyIfItsSourcesStillBearItOut(t *testing.T, reopen func() *DB) {
	s := reopen().Tenant("default")
	fill(t, s)
	out := must(s.Activate(Key{Name: "outcomes"})).ID
	equal(t, s.PutPattern(Pattern{ID: "p", Document: []byte("{}")}, []byte("{}")), nil)
	proof := progress.Covered.Add(time.Hour)
	mark := func() Mark {
		source := must(s.Find(1))
		return Mark{1, source.Head, source.Revision, proof}
	}
	conclude := func(read Mark, id, unless, ending string) (int, error) {
		added, _, err := s.Conclude(out, Conclusion{
			Pattern: "p", Ending: ending, Outcomes: []Outcome{{Entry{EventID: id, Body: []byte("{}")}, "matched", unless}},
			Marks: []Mark{read}, Spoils: func(e Entry) bool { return string(e.Body) == "late" },
		})
		return len(added), err
	}
	overtaken := func(read Mark) bool {
		_, err := conclude(read, "never", "", "")
		return errors.Is(err, ErrOvertaken)
	}

	read := mark()
	gap := must(s.Append(1, progress, entries[:1]))[0].Position
	must(s.Repair(1, gap, read.Revision+1, nil))
	equal(t, overtaken(read), true) // though it has no open gap that it did not have

	read = mark()
	must(s.Append(1, progress, []Entry{{EventID: "1", Body: []byte("harmless")}}))
	equal(t, must(conclude(read, "m", "", "")), 1)
	must(s.Append(1, progress, []Entry{{EventID: "2", Body: []byte("late")}}))
	equal(t, overtaken(read), true)
	equal(t, must(s.Find(1)).Covered, proof) // though the last append had an older one

	equal(
		t,
		[]int{must(conclude(mark(), "m", "", "")), must(conclude(mark(), "i", "m", "")), must(conclude(mark(), "last", "", "matched"))},
		[]int{0, 0, 1},
	)
	_, err := conclude(mark(), "after", "", "")
	equal(t, err, ErrEnded)
	equal(t, must(s.Patterns())[0].Counts, map[string]int{"matched": 2})
}
