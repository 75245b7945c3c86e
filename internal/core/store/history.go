package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"
)

// ErrRewound refuses a write because the database has less than this process has seen in it. That happens when
// PostgreSQL is restored, or fails over to a replica that was behind, under a running bridge.
var ErrRewound = fmt.Errorf("%w: the database was put back to an older copy", ErrFenced)

// A Branch is a run of entries that one [Store] has appended to a source without a break.
//
// A position alone does not identify an entry: after a restore, the log gives out the same positions again. But it
// does so in a new branch, whatever way the copy was made. So a cursor that names its branch can always be checked.
type Branch struct {
	// After is the position before its first entry.
	After int64
	// ID is the time at which it began, followed by random characters. It has only capital letters and digits.
	ID string
}

// branchTimeDigits is the length of the time in a branch's ID, which is Unix milliseconds in hexadecimal.
const branchTimeDigits = 11

func newBranchID() string {
	return fmt.Sprintf("%0*X%s", branchTimeDigits, time.Now().UnixMilli(), rand.Text()[:6])
}

// History is the branches of one source, in order. Entries from before format 4 of the database lie before the first
// branch, and count as a branch whose ID is empty.
type History []Branch

// At returns the ID of the branch that holds a position.
func (h History) At(position int64) string {
	later := sort.Search(len(h), func(i int) bool { return h[i].After >= position })
	if later == 0 {
		return ""
	}
	return h[later-1].ID
}

// Shared returns the last position that the log, which ends at head, has in common with the one that a cursor came
// from. It reports whether that is the cursor's own position.
func (h History) Shared(branch string, position, head int64) (shared int64, whole bool) {
	if position <= head && h.At(position) == branch {
		return position, true
	}
	// The two logs part where the cursor's branch ends in this one. If this one never had it, they part before the
	// first branch that is no older. A wrong clock can only misplace that point; the result is still not whole.
	next := 1 + slices.IndexFunc(h, func(b Branch) bool { return b.ID == branch })
	if next == 0 {
		began := branch[:min(len(branch), branchTimeDigits)]
		next = slices.IndexFunc(h, func(b Branch) bool { return b.ID >= began })
	}
	if next >= 0 && next < len(h) {
		head = h[next].After
	}
	return min(position, head), false
}

// History returns the branches of a source.
func (s *Store) History(source int64) (History, error) {
	all, err := s.histories(`source = $1`, source)
	return all[source], err
}

// ActiveHistories returns the branches of the sources that have not lapsed, by source.
func (s *Store) ActiveHistories() (map[int64]History, error) {
	return s.histories(`source IN (SELECT id FROM sources WHERE tenant = $1 AND lapsed = 0)`, s.tenant)
}

func (s *Store) histories(where string, arg any) (map[int64]History, error) {
	all := map[int64]History{}
	err := s.query(func(rows *sql.Rows) (bool, error) {
		var source int64
		var b Branch
		err := rows.Scan(&source, &b.After, &b.ID)
		all[source] = append(all[source], b)
		return true, err
	}, `SELECT source, after, id FROM branches WHERE `+where+` ORDER BY source, after`, arg)
	return all, err
}

// markBranch begins a branch with entries that were just inserted, unless they follow this store's own last entry.
func (s *Store) markBranch(ctx context.Context, tx *sql.Tx, source int64, added []Entry) error {
	after := added[0].Position - 1
	if s.tips.get(source) == (tip{head: after, own: true}) {
		return nil
	}
	added[0].Branch = newBranchID()
	_, err := tx.ExecContext(ctx, `INSERT INTO branches VALUES ($1, $2, $3) ON CONFLICT (source, after) DO UPDATE SET id = $3`,
		source, after, added[0].Branch)
	return err
}

// tip is the end of a source's log as a store last saw it.
type tip struct {
	head int64
	own  bool // the store itself appended the last entry
}

// check takes the result of reading the source's head, and returns [ErrRewound] if the source is gone or has shrunk.
func (t tip) check(head int64, err error) error {
	if errors.Is(err, sql.ErrNoRows) || err == nil && head < t.head {
		return ErrRewound
	}
	return err
}

// tips holds a tip for each source that is in use. It is safe for concurrent use.
type tips struct {
	mu       sync.Mutex
	bySource map[int64]tip
}

func (t *tips) get(source int64) tip {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bySource[source]
}

// advance never moves a tip back.
func (t *tips) advance(source int64, to tip) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bySource == nil {
		t.bySource = map[int64]tip{}
	}
	if to.head > t.bySource[source].head {
		t.bySource[source] = to
	}
}

// committed notes entries that the store has appended.
func (t *tips) committed(source int64, added []Entry) {
	if len(added) > 0 {
		t.advance(source, tip{head: added[len(added)-1].Position, own: true})
	}
}

func (t *tips) forget(source int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.bySource, source)
}
