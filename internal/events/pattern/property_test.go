package pattern

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"
)

var seeds = flag.Uint64("seeds", 200, "how many random worlds each property is tried on")

// trouble is what happens on the way to the evaluator, beside duplicates, reordering, skewed clocks,
// outages, failed commits and restarts.
type trouble struct {
	lose     bool // an outage loses its events
	hideGaps bool // which takes the gap check out
	repair   bool
}

func milli(ms int) time.Time { return epoch.Add(time.Duration(ms) * time.Millisecond) }

// play shows a world to an evaluator, second by second. It returns the outcomes and the lost events.
func (w *world) play(t *testing.T, trouble trouble) (outcomes []Outcome, lost map[*fact]bool) {
	t.Helper()
	p := parse(t, w.document())
	e, lost := New(p, "id", epoch), map[*fact]bool{}
	var position int64
	give := func(source int, f *fact, now int, repair bool) {
		position++
		e.Event(source, Input{f.id(), position, milli(f.time), milli(max(now, 0)), fmt.Appendf(nil, `{"k":%d,"v":%d}`, f.k, f.v), repair})
	}
	type feed struct {
		arrivals          map[int][]*fact
		queue             []*fact
		proved, awayUntil int
	}
	feeds := make([]feed, len(p.Sources))
	for i, source := range p.Sources {
		feeds[i].arrivals = map[int][]*fact{}
		skew := w.IntN(3) - 1
		for _, f := range w.facts {
			for copies := 1 + w.IntN(5)/4; copies > 0 && strconv.Itoa(f.source) == source.Event; copies-- {
				second := max(0, f.time/1000+1+skew+w.IntN(3))
				feeds[i].arrivals[second] = append(feeds[i].arrivals[second], f)
			}
		}
	}
	// Which events a count uses up depends on stragglers that an outage holds back.
	outages := trouble.lose || w.root.op != opCount
	var repairs []func(now int)
	for second := range 3 * worldLength / 1000 {
		now := second * 1000
		for i := range feeds {
			feed := &feeds[i]
			feed.queue = append(feed.queue, feed.arrivals[second]...)
			if outages && now < worldLength && second > feed.awayUntil && w.IntN(60) == 0 {
				feed.awayUntil = second + 1 + w.IntN(30)
			}
			if second < feed.awayUntil {
				continue
			}
			if second == feed.awayUntil && second > 0 && trouble.lose {
				missed, id := feed.queue, fmt.Sprint(second)
				for _, f := range missed {
					lost[f] = true
				}
				feed.queue = nil
				if !trouble.hideGaps {
					e.Gap(i, Gap{ID: id, Cause: "truncated", Start: milli(feed.proved), End: milli(now)})
				}
				repairs = append(repairs, func(now int) {
					for _, f := range missed {
						give(i, f, now, true)
					}
					e.Repair(i, id)
				})
			}
			for _, f := range feed.queue {
				give(i, f, now, false)
			}
			feed.queue, feed.proved = nil, now
			if w.IntN(5) == 0 {
				e.Proof(i, milli(now))
			}
		}
		if trouble.repair && len(repairs) > 0 && (now > 2*worldLength || w.IntN(50) == 0) {
			repairs[0](now)
			repairs = repairs[1:]
		}
		if w.IntN(100) == 0 {
			e = restarted(t, e, milli(now))
		}
		switch w.IntN(6) {
		case 0:
		case 1:
			e.Propose(milli(now))
			e.Retract()
		default:
			outcomes = append(outcomes, e.Advance(milli(now))...)
		}
	}
	if _, pending := e.Pending(1); len(pending) > 0 {
		t.Fatalf("%s: still pending: %+v", w.document(), pending)
	}
	return outcomes, lost
}

// attempt is a key, and when it was opened.
type attempt struct {
	key  string
	time int
}

func attemptOf(o Outcome) attempt {
	return attempt{string(o.Key), int(o.Start.Sub(epoch).Milliseconds())}
}

func (w *world) key(f *fact) string {
	if w.keyed {
		return strconv.Itoa(f.k)
	}
	return ""
}

func (w *world) holds(a attempt) bool {
	var first *fact
	var o oracle
	for _, f := range w.facts {
		if w.key(f) == a.key {
			o = append(o, f)
			if f.time == a.time {
				first = f
			}
		}
	}
	return len(o.from(w.root, first, edge{time: a.time}, nil)) > 0
}

// truth returns the attempts that the oracle confirms.
func (w *world) truth() map[attempt]*fact {
	truth := map[attempt]*fact{}
	if !w.keyed && w.holds(attempt{}) {
		truth[attempt{}] = nil
	}
	skip := map[string]int{}
	for _, f := range w.facts {
		a := attempt{w.key(f), f.time}
		if count := w.root; count.op == opCount && count.parts[0].op == opEvent && skip[a.key] > 0 {
			skip[a.key] -= len(oracle{}.from(count.parts[0], f, edge{}, nil))
		} else if w.holds(a) {
			truth[a], skip[a.key] = f, w.root.times-1
		}
	}
	return truth
}

func TestWhenNothingIsLostTheOutcomesAreTheOracles(t *testing.T) {
	matches := 0
	for seed := range *seeds {
		w := newWorld(seed)
		if w.root.op == opCount && w.root.parts[0].op != opEvent {
			w.root = &term{op: opSequence, parts: []*term{w.root}, within: w.root.within} // so that it uses nothing up
		}
		outcomes, _ := w.play(t, trouble{})
		want := w.truth()
		matches += len(want)
		for _, o := range outcomes {
			if _, ok := want[attemptOf(o)]; !ok || o.Outcome != Matched {
				t.Fatalf("seed %d, %s: unwanted or repeated: %+v", seed, w.document(), o)
			}
			delete(want, attemptOf(o))
		}
		if len(want) > 0 {
			t.Fatalf("seed %d, %s: missed %v", seed, w.document(), slices.Collect(maps.Keys(want)))
		}
	}
	if matches < int(*seeds) {
		t.Fatalf("only %d matches were compared", matches)
	}
}

// denied returns a match that the oracle denies, and fails if a true one was dropped without a word.
func denied(t *testing.T, seed uint64, trouble trouble) string {
	t.Helper()
	w := newWorld(seed)
	outcomes, lost := w.play(t, trouble)
	told := map[attempt]string{}
	for _, o := range outcomes {
		a := attemptOf(o)
		if o.Outcome == Matched && !w.holds(a) {
			return fmt.Sprintf("seed %d, %s: the oracle denies %+v", seed, w.document(), o)
		}
		if !trouble.hideGaps && (told[a] == Matched || told[a] == o.Outcome) && len(o.Events) > 0 {
			t.Fatalf("seed %d, %s: repeated: %+v", seed, w.document(), o)
		}
		told[a] = o.Outcome
	}
	for a, first := range w.truth() {
		owed := trouble.repair && told[a] != Matched || !lost[first] && told[a] == "" && w.root.op != opAnyOf
		if owed && first != nil && !trouble.hideGaps && w.root.op != opCount {
			t.Fatalf("seed %d, %s: %v is true, but its outcome is %q", seed, w.document(), a, told[a])
		}
	}
	return ""
}

func TestAcrossGapsNoMatchIsOneThatTheOracleDenies(t *testing.T) {
	for seed := range *seeds {
		if wrong := denied(t, seed, trouble{lose: true, repair: seed%2 == 0}); wrong != "" {
			t.Fatal(wrong)
		}
	}
}

func TestWithoutTheGapCheckTheOracleDeniesAMatch(t *testing.T) {
	for seed := range *seeds {
		if wrong := denied(t, seed, trouble{lose: true, hideGaps: true}); wrong != "" {
			t.Log(wrong)
			return
		}
	}
	t.Fatal("the property holds even if gaps are ignored, so it shows nothing")
}
