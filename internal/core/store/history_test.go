package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func init() {
	suite["each store writes a branch of its own"] = eachStoreWritesABranchOfItsOwn
	suite["a log that has shrunk refuses writes"] = aLogThatHasShrunkRefusesWrites
	suite["a search by time is exact and short"] = aSearchByTimeIsExactAndShort
	suite["lapsed sources are bounded"] = lapsedSourcesAreBounded
}

func events(prefix string, count int) (batch []Entry) {
	for i := range count {
		batch = append(batch, event(fmt.Sprint(prefix, i)))
	}
	return batch
}

func TestCursorSharesALogUpToWhereTheyPart(t *testing.T) {
	const a, lost, c, later = "00000000001AAAAAA", "00000000002BBBBBB", "00000000003CCCCCC", "00000000004DDDDDD"
	history := History{{After: 5, ID: a}, {After: 10, ID: c}}
	for _, test := range []struct {
		branch           string
		position, shared int64
		whole            bool
	}{
		{"", 0, 0, true}, {"", 5, 5, true}, {a, 6, 6, true}, {a, 10, 10, true}, {c, 11, 11, true}, {c, 160, 160, true},
		{"", 6, 5, false},      // from the last release, and past the copy
		{a, 110, 10, false},    // the copy was made while the bridge ran
		{lost, 110, 10, false}, // it was made between two runs
		{c, 161, 160, false}, {later, 200, 160, false}, {later, 100, 100, false}, {c, 3, 3, false}, {"x", 7, 7, false},
	} {
		shared, whole := history.Shared(test.branch, test.position, 160)
		equal(t, []any{test.branch, test.position, shared, whole}, []any{test.branch, test.position, test.shared, test.whole})
	}
}

func eachStoreWritesABranchOfItsOwn(t *testing.T, reopen func() *DB) {
	first, second := reopen().Tenant("default"), reopen().Tenant("default")
	id := must(first.Activate(key)).ID
	for i, s := range []*Store{first, first, second, first} {
		must(s.Append(id, progress, events(fmt.Sprint(i, "-"), 10)))
	}
	must(second.Append(id, progress, events("0-", 10))) // only duplicates
	history := must(first.History(id))
	equal(t, []int64{int64(len(history)), history[0].After, history[1].After, history[2].After}, []int64{3, 0, 20, 30})
	equal(t, must(first.ActiveHistories()), map[int64]History{id: history})

	equal(t, first.remove(id, 30, 0), nil)
	equal(t, must(first.History(id)), history[1:]) // a cursor at 30 has missed nothing
}

func aLogThatHasShrunkRefusesWrites(t *testing.T, reopen func() *DB) {
	db := reopen()
	for _, undo := range []string{`UPDATE sources SET head = 1`, `UPDATE sources SET tenant = 'acme', digest = 'other'`} {
		s := db.Leased("default", Lease{})
		id := must(s.Activate(key)).ID
		equal(t, db.exec(`DELETE FROM entries`), nil)
		must(s.Append(id, Progress{Instance: "before"}, events("e", 3)))
		equal(t, db.exec(undo), nil)
		_, err := s.Append(id, Progress{Instance: "after"}, nil) // its cursor alone would skip what was lost
		equal(t, []bool{errors.Is(err, ErrRewound), errors.Is(s.PutWebhook(hook), ErrFenced)}, []bool{true, true})
	}
	equal(t, must(db.Tenant("acme").Find(1)).Instance, "before")
	equal(t, must(db.Tenant("default").Read(1, 0, 10, 1<<20)), nil)
}

func aSearchByTimeIsExactAndShort(t *testing.T, reopen func() *DB) {
	s, random := reopen().Tenant("default"), rand.New(rand.NewPCG(1, 2))
	id, all := must(s.Activate(key)).ID, events("e", 1100)
	for i := range all {
		all[i].Received = noon.Add(time.Duration(i) * time.Second)
		if i >= 500 && i < 800 { // the clock was set back for a while
			all[i].Received = all[i].Received.Add(-400 * time.Second)
		}
	}
	for batch := range slices.Chunk(all, 530) {
		must(s.Append(id, progress, batch))
	}
	for range 50 {
		since, after := noon.Add(time.Duration(random.IntN(1150))*time.Second), random.IntN(600)
		want := slices.IndexFunc(all[after:], func(e Entry) bool { return !e.Received.Before(since) }) + 1
		if want > 0 {
			want += after
		}
		equal(t, must(s.FirstSince(id, int64(after), since)), int64(want))
	}
	equal(t, must(s.milestoneBefore(id, all[1090].Received)), 1024) // it reads from there, and not from the start
}

func lapsedSourcesAreBounded(t *testing.T, reopen func() *DB) {
	s := reopen().Tenant("default")
	for i, count := range []int{1, 5, 1, 1} {
		id := must(s.Activate(Key{Name: fmt.Sprint(i)})).ID
		must(s.Append(id, progress, events("e", count)))
		if i < 3 {
			equal(t, s.Lapse(id), nil)
		}
	}
	equal(t, s.deleteLapsed(t.Context(), noon, 1), nil)
	for id, want := range map[int64]int{1: 0, 2: 5, 3: 0, 4: 1} {
		equal(
			t,
			[]any{must(s.Find(id)) != nil, len(must(s.Read(id, 0, 10, 1<<20))), len(must(s.History(id)))},
			[]any{want > 0, want, min(want, 1)},
		)
	}
}

// BenchmarkFirstSince finds the middle of a log, as a poll with maxAgeMs does.
func BenchmarkFirstSince(b *testing.B) {
	for _, length := range []int{10_000, 100_000} {
		db := must(Open(b.Context(), b.TempDir()))
		s, all := db.Tenant("default"), events("e", length)
		for i := range all {
			all[i].Received = noon.Add(time.Duration(i) * time.Second)
		}
		id := must(s.Activate(key)).ID
		must(s.Append(id, progress, all))
		b.Run(fmt.Sprint(length), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				must(s.FirstSince(id, 0, all[length/2+i*37%milestoneInterval].Received))
			}
		})
		must(0, db.Close())
	}
}
