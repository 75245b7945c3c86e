package eventlog

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// tailBytes is how much of a log's end is kept in memory, so that readers who keep up need
	// no query. The last commit is kept whole if it is within twice batchBytes.
	tailBytes = 256 << 10
	// readBytes is about the most that a reader takes at once.
	readBytes = 256 << 10
)

// source is one upstream subscription, shared by all its readers.
type source struct {
	hub     *Hub
	id      int64
	key     store.Key
	ctx     context.Context
	stop    context.CancelFunc
	stopped chan struct{}
	poke    chan struct{}                 // its host may have changed
	asked   chan struct{}                 // a reader waits for a proof
	listed  atomic.Int64                  // counts the changes of its host's event types
	history atomic.Pointer[store.History] // is replaced before the head moves into a new branch

	// Only its own goroutine uses these. For a sent type, Inbox.gate guards them.
	progress store.Progress // as committed
	fromNow  bool           // it does not catch up on the time before it was started
	outdated bool           // its host refuses the cursor, as one from before a change of schema

	// Hub.mu guards these.
	holders  int
	linger   *time.Timer
	released time.Time // when it may lapse

	writing  sync.Mutex // held from a commit until its entries are shown
	doubtful bool       // the last commit failed, and may have been stored all the same

	mu         sync.Mutex
	watchers   map[chan struct{}]bool
	now        state
	tail       []store.Entry // up to the head; its entries are never changed
	tailSize   int
	tailCharge *membudget.Charge
}

// state is what readers need to know of a source.
type state struct {
	head     int64
	revision int64
	covered  time.Time
	begun    bool        // from here on, all that is missed will leave a gap
	problem  *wire.Error // why the host sends nothing, if it has said so
	final    bool        // trying again will not cure the problem
	changed  chan struct{}
}

func newSource(h *Hub, stored store.Source, history store.History, fromNow bool) *source {
	s := &source{
		hub: h, id: stored.ID, key: stored.Key, progress: stored.Progress, fromNow: fromNow || stored.Covered.IsZero(),
		stopped: make(chan struct{}), poke: make(chan struct{}, 1), asked: make(chan struct{}, 1), watchers: map[chan struct{}]bool{},
	}
	s.now = state{head: stored.Head, revision: stored.Revision, covered: stored.Covered, changed: make(chan struct{})}
	s.now.begun = !s.fromNow || s.key.Host == OwnHost
	if isSent(s.key) { // until the inbox lists its type
		s.now.problem, s.now.final = errRemoved(s.key), true
	}
	s.history.Store(&history)
	s.ctx, s.stop = context.WithCancel(h.ctx)
	s.tailCharge = h.config.Memory.Within(s.key.Host).Spare(func() { s.forget(math.MaxInt64) }) // readers then ask the store
	context.AfterFunc(s.ctx, s.tailCharge.Release)
	return s
}

func (s *source) state() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now
}

// announceLocked wakes the readers. source.mu is held.
func (s *source) announceLocked() {
	close(s.now.changed)
	s.now.changed = make(chan struct{})
	s.wakeWatchersLocked()
}

// report sets or clears the problem. Readers are not woken for the same problem twice.
func (s *source) report(problem *wire.Error, final bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.now.problem
	same := old == nil && problem == nil || old != nil && problem != nil && old.Message == problem.Message
	if !same || s.now.final != final {
		s.now.problem, s.now.final = problem, final
		s.announceLocked()
	}
}

// commit stores entries with the progress that covers them, and only then shows them to readers.
func (s *source) commit(progress store.Progress, entries []store.Entry) error {
	if err := s.store(progress, entries); err != nil {
		return s.hub.storageError(err)
	}
	s.progress, s.fromNow = progress, false
	s.prove(progress.Covered)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.now.begun {
		s.now.begun = true
		s.announceLocked()
	}
	return nil
}

// store appends entries. A disk that is nearly full may have room for only part of them at a time; the progress then
// goes with the last part.
func (s *source) store(progress store.Progress, entries []store.Entry) error {
	err := s.append(func() ([]store.Entry, error) { return s.hub.store.Append(s.id, progress, entries) })
	if !errors.Is(err, store.ErrDiskFull) || len(entries) < 2 {
		return err
	}
	half := len(entries) / 2
	if err := s.store(s.progress, entries[:half]); err != nil {
		return err
	}
	return s.store(progress, entries[half:])
}

// append calls write, and shows readers the entries that it has committed.
func (s *source) append(write func() ([]store.Entry, error)) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.catchUpLocked(); err != nil {
		return err
	}
	added, err := write()
	s.doubtful = err != nil
	if len(added) == 0 {
		return err
	}
	if first := added[0]; first.Branch != "" {
		s.history.Store(new(append(slices.Clip(*s.history.Load()), store.Branch{After: first.Position - 1, ID: first.Branch})))
	}
	for _, e := range added {
		if counts := s.hub.config.Metrics; e.Gap != nil {
			counts.Gaps.WithLabelValues(e.Gap.Cause).Inc()
		} else if e.IsEvent() {
			counts.Events.Inc()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.tailSize
	for _, e := range added {
		s.tail = append(s.tail, e)
		s.tailSize += e.Size()
	}
	grown := s.tailSize - before
	s.hub.written.Add(int64(grown))
	syncx.Wake(s.hub.grew)
	s.dropWhileLocked(func(store.Entry) bool { return s.tailSize > max(tailBytes, min(grown, 2*batchBytes)) })
	s.now.head = added[len(added)-1].Position
	s.now.revision += store.Revisions(added)
	s.announceLocked()
	return nil
}

// catchUpLocked shows readers what a doubtful commit has stored. source.writing is held.
func (s *source) catchUpLocked() error {
	if !s.doubtful {
		return nil
	}
	stored, err := s.hub.store.Find(s.id)
	if stored == nil {
		return err
	}
	history, err := s.hub.store.History(s.id)
	if err != nil {
		return err
	}
	s.doubtful = false
	s.mu.Lock()
	defer s.mu.Unlock()
	if stored.Head > s.now.head { // if it is less, the next write finds that out
		s.history.Store(&history)
		s.tail, s.tailSize = nil, 0
		s.now.head, s.now.revision = stored.Head, stored.Revision
		s.announceLocked()
	}
	return nil
}

func (s *source) dropWhileLocked(unwanted func(store.Entry) bool) {
	for len(s.tail) > 0 && unwanted(s.tail[0]) {
		s.tailSize -= s.tail[0].Size()
		s.tail[0], s.tail = store.Entry{}, s.tail[1:]
	}
	if len(s.tail) == 0 {
		s.tail = nil // the array may have grown large
	}
	s.tailCharge.Set(s.tailSize)
}

// forget drops from memory what has left the log.
func (s *source) forget(through int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropWhileLocked(func(e store.Entry) bool { return e.Position <= through })
}

// read returns the entries after a position that lies before the head: from memory if it can, or else from the store.
func (s *source) read(after int64, count int) ([]store.Entry, error) {
	s.mu.Lock()
	if len(s.tail) > 0 && s.tail[0].Position <= after+1 {
		defer s.mu.Unlock()
		rest, n := s.tail[after+1-s.tail[0].Position:], 0
		for size := 0; n < min(count, len(rest)) && size < readBytes; n++ {
			size += rest[n].Size()
		}
		return slices.Clone(rest[:n]), nil
	}
	s.mu.Unlock()
	if err := s.hub.enter(); err != nil {
		return nil, err
	}
	defer s.hub.users.Done()
	entries, err := s.hub.store.Read(s.id, after, count, readBytes)
	if err != nil {
		return nil, s.hub.storageError(err)
	}
	return entries, nil
}
