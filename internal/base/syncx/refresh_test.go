package syncx

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestFloodOfAskersSharesReadsThatBeginAfterEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads, changes atomic.Int64
		down := errors.New("down")
		l := NewRefresher(func() error { reads.Add(1); time.Sleep(10 * time.Millisecond); return down }, 90*time.Millisecond, time.Hour)
		go l.Run(t.Context(), func(error) { changes.Add(1) })
		var askers sync.WaitGroup
		for range 1000 {
			time.Sleep(time.Millisecond)
			askers.Go(func() {
				if before, err := reads.Load(), l.Fresh(t.Context(), time.Second, nil); !errors.Is(err, down) || reads.Load() == before {
					t.Errorf("got %v from a read that had begun before", err)
				}
			})
		}
		askers.Wait()
		if reads.Load() > 12 || changes.Load() != 1 {
			t.Errorf("%d reads in a second, and %d reports of one outage", reads.Load(), changes.Load())
		}
		if err := l.Fresh(t.Context(), time.Millisecond, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v after its patience", err)
		}
	})
}
