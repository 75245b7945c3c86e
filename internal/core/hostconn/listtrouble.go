package hostconn

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// firstListWait is how long a new host's attachment waits for each list other than its tools.
const firstListWait = 3 * time.Second

// listReading is the state of a list that is being read, or whose last reading failed. lists.mu guards it.
type listReading struct {
	busy    bool
	again   bool // The list became stale while it was being read.
	failed  bool
	backoff syncx.Backoff
	retry   *time.Timer
}

// readListWithin reads one list, and reports whether agents should hear of a change. A list that takes
// longer than patience, or that failed last time, is read in the background and reports its own change
// later, so that it holds up no other list.
func (h *Local) readListWithin(kind catalog.Kind, patience time.Duration) (changed, inTime bool) {
	l := &h.lists
	l.mu.Lock()
	r := l.readings[kind.Field]
	if r == nil {
		r = &listReading{}
		l.readings[kind.Field] = r
	}
	if r.busy {
		r.again = true
		l.mu.Unlock()
		return false, false
	}
	r.busy = true
	failedBefore := r.failed
	l.mu.Unlock()

	result, abandoned := make(chan bool), make(chan struct{})
	defer close(abandoned)
	h.workers.Go(func() {
		differs, err := h.readList(kind)
		h.finishReading(kind, r, err)
		select {
		case result <- differs:
		case <-abandoned:
			if differs {
				l.reportLate(kind.Capability)
			}
		}
	})
	if failedBefore {
		return false, false
	}
	select {
	case differs := <-result:
		return differs, true
	case <-time.After(patience):
		return false, false
	}
}

// finishReading has a list read again: with backoff if it failed, or at once if it is stale already.
func (h *Local) finishReading(kind catalog.Kind, r *listReading, err error) {
	l := &h.lists
	failed := err != nil && !h.Gone() && wire.Failure(err).ErrorCode() != wire.CodeMethodNotFound
	l.mu.Lock()
	defer l.mu.Unlock()
	if failed && !r.failed {
		h.log.Warn("a list of the host could not be read", "method", kind.Method, "error", wire.Quote(err.Error()))
	}
	if r.retry != nil {
		r.retry.Stop()
	}
	again := r.again
	r.busy, r.again, r.failed = false, false, failed
	if failed && h.Offers(kind.Capability) && !l.closed {
		r.retry = time.AfterFunc(r.backoff.Next(0), func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.readAgainLocked(kind)
		})
		return
	}
	if !failed {
		delete(l.readings, kind.Field)
	}
	if again {
		l.readAgainLocked(kind)
	}
}

func (l *lists) readAgainLocked(kind catalog.Kind) {
	l.retries = append(l.retries, kind)
	l.startReaderLocked()
}

// reportLate has the reader tell agents of a change that it did not wait for.
func (l *lists) reportLate(capability string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lateChanges = append(l.lateChanges, capability)
	l.startReaderLocked()
}
