package faults

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// window is how soon after it has started a job must be done, or the pattern matches.
const window = 600 * time.Millisecond

var stuckPattern = fmt.Sprintf(`{"name":"stuck","by":"event.data.job","lateness":"200ms","clockError":"10ms",`+
	`"notFollowedBy":{"first":"ci.started","then":"ci.done","within":%q}}`, window)

// jobs knows what really happened, and judges the matches of the pattern by that. Its host can replay
// every start but hardly any end, so each break invites a false match.
type jobs struct {
	run           *run
	started, done *feed
	outcomes      *subscriber

	mu  sync.Mutex
	all []job
}

type job struct {
	began, ended time.Time // no later than its first event, and no earlier than its second
	matched      bool
}

// begin returns the job's number.
func (j *jobs) begin() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.all = append(j.all, job{began: time.Now()})
	j.started.emit(len(j.all) - 1)
	return len(j.all) - 1
}

func (j *jobs) end(n int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.done.emit(n)
	j.all[n].ended = time.Now()
}

// work runs one job after another, and leaves one in four undone.
func (j *jobs) work(ctx context.Context) {
	for random := j.run.random("jobs"); ctx.Err() == nil; {
		n := j.begin()
		syncx.Sleep(ctx, between(random, 0, window/3))
		if random.IntN(4) > 0 {
			j.end(n)
		}
	}
}

func (j *jobs) outcome(data wire.Raw) {
	kind := data.Get("outcome").Text()
	j.run.ledger.count("outcomes " + kind)
	if kind != "matched" {
		return
	}
	n, _ := data.Get("key").Int()
	j.mu.Lock()
	defer j.mu.Unlock()
	switch it := &j.all[n]; {
	case it.matched:
		j.run.failf("invariant 6: job %d matched twice", n)
	case !it.ended.IsZero() && it.ended.Sub(it.began) < window:
		j.run.failf("invariant 6: job %d was done after %v, and yet: %s", n, it.ended.Sub(it.began), data)
	default:
		it.matched = true
	}
}

func (j *jobs) hasMatched(n int) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.all[n].matched
}

// compareGaps checks that no match, even a true one, has a gap of ci.done in its window.
func (j *jobs) compareGaps(gaps []wire.Raw) {
	for n, it := range j.all {
		for _, gap := range gaps {
			if from, to := span(gap); it.matched && from.Before(it.began.Add(window)) && to.After(it.began.Add(window/2)) {
				j.run.failf("invariant 6: job %d began at %v, and matched across the gap %s", n, it.began.UTC(), gap)
			}
		}
	}
}
