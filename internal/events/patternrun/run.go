package patternrun

import (
	"bytes"
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/pattern"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
)

// checkpointInterval is the least time between two snapshots. What came after the last is read again
// after a crash, and adds no outcome twice.
const checkpointInterval = 10 * time.Second

const (
	endingMatched    = "matched"
	endingExpired    = "expired"
	endingUnreadable = "unreadable"
)

// run is one pattern. It has a goroutine of its own, which only its sources and its deadlines wake.
type run struct {
	engine  *Engine
	pattern *pattern.Pattern
	record  store.Pattern // as it was when the run began
	ctx     context.Context
	stop    context.CancelFunc
	wake    chan struct{}

	charge   *membudget.Charge // for the events that it holds
	mustShed atomic.Bool       // the memory limit has dropped that charge

	// Only its own goroutine uses these.
	readers   []*eventlog.Reader
	outlet    *eventlog.Outlet
	unsent    []pattern.Outcome // budget_exceeded outcomes that are yet to be committed, and cannot be retracted
	changedAt time.Time         // when it first came to differ from its snapshot; zero if it does not

	judging sync.Mutex // guards feed against Inspect
	feed    *feed      // nil until it is restored, and once it has ended

	mu     sync.Mutex
	status status
}

// status is what can be read of a run without waiting for its goroutine. Its parts are replaced, never changed.
type status struct {
	counts  map[string]int
	ending  string
	ended   time.Time
	cursors []string
	problem string

	waitingFor []string
	trace      *pattern.Trace // It outlasts the evaluator, but not the run.
}

func compact(document []byte) []byte {
	var out bytes.Buffer
	_ = json.Compact(&out, document) // it has been parsed
	return bytes.ToValidUTF8(out.Bytes(), []byte("\ufffd"))
}

func (e *Engine) newRun(record store.Pattern, p *pattern.Pattern) *run {
	r := &run{engine: e, pattern: p, record: record, wake: make(chan struct{}, 1)}
	r.status = status{counts: record.Counts, ending: record.Ending, ended: record.Ended, cursors: record.Cursors}
	r.ctx, r.stop = context.WithCancel(e.ctx)
	r.charge = e.memory.Within(record.Owner).Charge(func() {
		r.mustShed.Store(true)
		syncx.Wake(r.wake)
	})
	return r
}

// cost is about what the pattern takes before it holds any event: its goroutine, document and programs.
func (r *run) cost() membudget.Cost {
	return membudget.Cost{Bytes: 16<<10 + 4*int64(len(r.record.Document))}
}

func (r *run) owner() routing.Query {
	return routing.Query{Session: r.record.Owner, Named: r.record.Named}.At(r.record.Location)
}

// recipient returns the key of the session that gets the outcomes. It is always one of the owner's user.
func (r *run) recipient() string {
	if r.pattern.Session == "" {
		return r.record.Owner
	}
	return ident.SessionKey(ident.UserOf(r.record.Owner), r.pattern.Session)
}

// isInheritedBy reports whether a session that knows the pattern's ID may act as its owner.
func (r *run) isInheritedBy(session string) bool {
	return !r.record.Named && ident.UserOf(session) == ident.UserOf(r.record.Owner)
}

func (r *run) updateStatus(change func(*status)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
}

func (r *run) currentStatus() status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

func (r *run) ended() bool { return r.currentStatus().ending != "" }

// open subscribes to what is not subscribed to yet: at the stored cursors, or else from now.
func (r *run) open(ctx context.Context) (err error) {
	for i := len(r.readers); i < len(r.pattern.Sources); i++ {
		sub := subscription(r.pattern.Sources[i], r.owner())
		sub.Wake, sub.Early = r.wake, true
		if i < len(r.record.Cursors) {
			sub.Cursor = &r.record.Cursors[i]
		}
		reader, err := r.engine.hub.Open(ctx, sub)
		if err != nil {
			return sourceError(r.pattern.Sources[i], err)
		}
		r.readers = append(r.readers, reader)
	}
	if r.outlet == nil {
		r.outlet, err = r.engine.hub.Outlet(ctx, r.recipient())
	}
	return err
}

func (r *run) release() {
	for _, reader := range r.readers {
		reader.Close()
	}
	if r.outlet != nil {
		r.outlet.Close()
	}
	r.readers, r.outlet = nil, nil
	r.setEvaluator(nil)
	r.charge.Release()
}

func (r *run) setEvaluator(evaluator *pattern.Evaluator) {
	r.judging.Lock()
	defer r.judging.Unlock()
	r.feed = nil
	if evaluator != nil {
		r.feed = &feed{evaluator, r.engine.hub, make([]eventlog.Stretch, len(r.pattern.Sources))}
		r.updateStatus(func(s *status) { s.trace = evaluator.Trace() })
	}
}

func (r *run) cursors() []string {
	cursors := make([]string, len(r.readers))
	for i, reader := range r.readers {
		cursors[i] = reader.Cursor()
	}
	return cursors
}

// begin readies a new pattern.
func (r *run) begin(ctx context.Context) error {
	if err := r.open(ctx); err != nil {
		return err
	}
	r.record.Created, r.record.Origin = time.Now().UTC().Truncate(time.Millisecond), r.outlet.Cursor()
	r.setEvaluator(pattern.New(r.pattern, r.record.ID, r.record.Created))
	since := r.record.Created.Add(-r.pattern.Lookback())
	for i, reader := range r.readers {
		r.feed.markUnseenBefore(i, since)
		if since.Before(r.record.Created) {
			if err := reader.Rewind(since); err != nil {
				return err
			}
		}
	}
	r.record.Cursors = r.cursors()
	r.status.cursors, r.status.waitingFor = r.record.Cursors, r.waitingFor()
	return nil
}

func (r *run) restore() error {
	var snapshot []byte
	err := r.engine.hub.WithStore(func(s *store.Store) (err error) {
		snapshot, err = s.Snapshot(r.record.ID)
		return err
	})
	if err != nil {
		return err
	}
	evaluator, err := pattern.Restore(r.pattern, r.record.ID, r.record.Created, snapshot, time.Now())
	r.setEvaluator(evaluator)
	return err
}

// work is the run's goroutine. It follows the sources until the pattern ends, and removes it after KeepEnded.
func (r *run) work() {
	defer r.stop()
	limit := r.engine.memory.Limit()
	limit.Reserve(r.cost().Bytes)
	defer limit.Reserve(-r.cost().Bytes)
	var backoff syncx.Backoff
	for r.ctx.Err() == nil && !r.ended() {
		began := time.Now()
		if err := r.follow(); err != nil && r.ctx.Err() == nil {
			r.updateStatus(func(s *status) { s.problem = err.Error() })
			backoff.Wait(r.ctx, time.Since(began))
		}
	}
	if !r.changedAt.IsZero() && !r.ended() {
		_ = r.checkpoint() // a failure is logged, and the events are read again after the restart
	}
	r.release()
	if r.ctx.Err() != nil {
		return
	}
	if syncx.Sleep(r.ctx, time.Until(r.currentStatus().ended.Add(KeepEnded))) {
		_ = r.engine.remove(r) // it is logged, and tried again after a restart
	}
}

// follow works until the pattern ends or something fails. Nothing is lost by that: it can be called again.
func (r *run) follow() error {
	if r.feed == nil {
		if err := r.restore(); err != nil {
			return err
		}
	}
	if err := r.open(r.ctx); err != nil {
		return err
	}
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for r.ctx.Err() == nil {
		due, err := r.step()
		if err != nil || r.ended() {
			return err
		}
		if !r.changedAt.IsZero() {
			// A large state is stored less often, so that storing it takes a bounded share of the time.
			if save := r.changedAt.Add(checkpointInterval * time.Duration(1+r.feed.Size()>>22)); time.Now().Before(save) {
				due = sooner(due, save)
			} else if err := r.checkpoint(); err != nil {
				return err
			}
		}
		timer.Stop()
		if !due.IsZero() {
			timer.Reset(time.Until(due))
		}
		select {
		case <-r.wake:
		case <-timer.C:
		case <-r.ctx.Done():
		}
	}
	return nil
}

func (r *run) checkpoint() error {
	if len(r.unsent) > 0 { // a crash would lose them, since the state no longer has their attempts
		return nil
	}
	r.judging.Lock()
	snapshot, err := r.feed.Snapshot()
	r.judging.Unlock()
	if err == nil {
		err = r.engine.hub.WithStore(func(s *store.Store) error { return s.Checkpoint(r.record.ID, r.cursors(), snapshot) })
	}
	if err == nil {
		r.changedAt = time.Time{}
	}
	return err
}
