package service

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// A miss is a sent event that this node could not pass to the tenant's inbox in time. The inbox goes on proving that it
// can accept events, so it must be told. A match is never withdrawn, so the report must come before a pattern concludes.

const (
	// forwardWait is how long an event may be on its way before it is a miss, even if it gets there in the end. A request
	// waits for MoveWait, and by then a pattern with the default lateness would have concluded.
	forwardWait = 2 * time.Second
	// reportPause is the least time between two reports, each of which becomes a gap of every type.
	reportPause = time.Second
)

// misses holds what is still to be reported. A report runs until now, so only the earliest miss is kept.
type misses struct {
	reporter sync.WaitGroup

	mu        sync.Mutex
	since     time.Time // zero if there is nothing to report
	reporting bool      // the reporter runs
}

// retract is for a node that has lost the database, and still reaches the one that has the lease.
var retract = define("retract", func(_ context.Context, w *worker, since time.Time) (none, error) {
	if w.store.RetractAccepting(since) != nil { // the renewals log such failures
		return none{}, eventlog.ErrStorage
	}
	return none{}, nil
})

// isMiss reports whether an error means that the bridge failed to take an event, and not that the inbox has judged it.
func isMiss(err error) bool {
	own, ok := errors.AsType[*wire.Error](err)
	reasons := []string{wire.ReasonUnavailable, wire.ReasonConnectionLost, wire.ReasonStorage, wire.ReasonDraining}
	return ok && slices.Contains(reasons, own.Reason)
}

// noteMiss has a miss reported. Once the events are closed it does nothing.
func (e *Events) noteMiss(arrived time.Time) {
	m := &e.misses
	m.mu.Lock()
	defer m.mu.Unlock()
	if e.ctx.Err() != nil {
		return
	}
	m.keepLocked(arrived)
	if !m.reporting {
		m.reporting = true
		m.reporter.Go(e.reportMisses)
	}
}

// reportMisses runs until all misses are reported. If the events are closed first, it tries once more.
func (e *Events) reportMisses() {
	for {
		since := e.misses.take()
		if since.IsZero() {
			return
		}
		switch {
		case e.report(since):
		case e.ctx.Err() == nil:
			e.misses.putBack(since)
		default:
			e.config.Log.Error("this node could not take sent events, and stops before a gap is recorded for them", "since", since)
		}
		syncx.Sleep(e.ctx, reportPause)
	}
}

// report retracts the tenant's stored proof, and returns whether it could.
func (e *Events) report(since time.Time) bool {
	c := &e.config
	if c.DB.Tenant(c.Tenant).RetractAccepting(since) == nil {
		return true
	}
	c.Events.Metrics.StorageErrors.Inc()
	if c.Mesh == nil {
		return false
	}
	for _, node := range c.Mesh.Peers(true) { // only the database could say which of them has the lease
		if stream, err := e.ask(e.ctx, node, retract.name, since, &none{}); err == nil {
			stream.Close()
			return true
		}
	}
	return false
}

// keepLocked keeps the earlier of a miss and the one that is kept. misses.mu is held.
func (m *misses) keepLocked(arrived time.Time) {
	if m.since.IsZero() || arrived.Before(m.since) {
		m.since = arrived
	}
}

// take removes and returns the earliest miss. If there is none it returns zero, and the reporter must end.
func (m *misses) take() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	since := m.since
	m.since, m.reporting = time.Time{}, !since.IsZero()
	return since
}

// putBack undoes [misses.take].
func (m *misses) putBack(since time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.keepLocked(since)
}

// pending reports whether a miss may still have to be reported.
func (m *misses) pending() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reporting
}

// wait returns when the reporter has ended. The events must be closed, so that no new one starts.
func (m *misses) wait() {
	if m.pending() {
		m.reporter.Wait()
	}
}
