package eventlog

import (
	"context"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// stretchEntries is the most that one stretch holds.
const stretchEntries = 1000

// Stretch is a piece of one source's log with all that is known of its completeness, for those who
// draw conclusions from what is not in it.
type Stretch struct {
	// Entries are gaps, repairs, and the events that the reader may see. A gap of the reader's own has
	// no position, and may lack either time.
	Entries []store.Entry
	// More is set if the log holds more. Reached is then when the last entry that was read had arrived.
	More    bool
	Reached time.Time
	// Covered is the source's latest proof. It is zero if there is more to read before that holds.
	Covered time.Time
	Mark    store.Mark
	Problem *wire.Error
}

// cut fills s from the entries that were read after a position, and returns the position after them.
func (s *Stretch) cut(entries []store.Entry, position int64, covered time.Time, session string) int64 {
	entries = slices.DeleteFunc(entries, func(e store.Entry) bool { return e.Position > s.Mark.Head })
	if n := len(entries); n > 0 {
		if trimmedBetween(position, entries[0]) {
			s.Entries = append(s.Entries, store.Entry{Gap: &store.Gap{Cause: GapRetention, To: entries[0].Received}})
		}
		position, s.Reached = entries[n-1].Position, entries[n-1].Received
	} else if position < s.Mark.Head {
		position, s.Entries = s.Mark.Head, append(s.Entries, store.Entry{Gap: &store.Gap{Cause: GapRetention}})
	}
	s.Entries = append(s.Entries, slices.DeleteFunc(entries, func(e store.Entry) bool { return e.Session != "" && e.Session != session })...)
	s.More = position < s.Mark.Head
	if !s.More {
		s.Covered = covered
	}
	return position
}

// keepWanted drops the events that a subscription's arguments leave out.
func (s *Stretch) keepWanted(key store.Key, arguments wire.Raw) {
	s.Entries = slices.DeleteFunc(s.Entries, func(e store.Entry) bool { return !wanted(key, arguments, e) })
}

// Stretch returns what the log holds next, without waiting. The subscription's Wake is signalled when
// there is more to know.
func (r *Reader) Stretch(ctx context.Context) (s Stretch, err error) {
	if err := r.follow(ctx); err != nil {
		return s, err
	}
	now := r.source.watch(r.sub.Wake)
	var entries []store.Entry
	if r.position < now.head {
		entries, err = r.source.read(r.position, stretchEntries)
		if err != nil {
			return s, err
		}
	}
	if r.gap != nil {
		s.Entries, r.gap = []store.Entry{{Gap: r.gap}}, nil
	}
	s.Mark = store.Mark{Source: r.source.id, Head: now.head, Revision: now.revision, Covered: now.covered}
	s.Problem = now.problem
	r.position = s.cut(entries, r.position, now.covered, r.sub.Query.Session)
	s.keepWanted(r.source.key, r.sub.Arguments)
	if r.stale {
		syncx.Wake(r.sub.Wake)
	}
	return s, nil
}

// Rewind takes a reader that has just been opened back to what was received since a time.
func (r *Reader) Rewind(since time.Time) (err error) {
	r.position, err = r.hub.positionAt(r.source.id, r.position, since)
	return err
}

// positionAt returns a position from which all that was received since a time is read. It lies one
// entry further back than that, so that a reader notices what retention has taken.
func (h *Hub) positionAt(source, head int64, since time.Time) (int64, error) {
	if err := h.enter(); err != nil {
		return 0, err
	}
	defer h.users.Done()
	first, err := h.store.FirstSince(source, 0, since)
	if err != nil {
		return 0, h.storageError(err)
	}
	if first == 0 || first > head {
		first = head + 1
	}
	return max(0, first-2), nil
}

// watch returns the state, and has wake signalled once when it changes.
func (s *source) watch(wake chan struct{}) state {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers[wake] = true
	return s.now
}

func (s *source) unwatch(wake chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.watchers, wake)
}

// wakeWatchersLocked wakes the watchers. source.mu is held.
func (s *source) wakeWatchersLocked() {
	for wake := range s.watchers {
		syncx.Wake(wake)
	}
	clear(s.watchers)
}

// prove shows the watchers a proof. All that it covers must be committed; the proof itself need not be
// until a match rests on it, since losing it can only make a later gap longer.
func (s *source) prove(covered time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if covered.After(s.now.covered) {
		s.now.covered = covered
		s.wakeWatchersLocked()
	}
}
