package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// Errors of [Store.Repair].
var (
	ErrNoGap    = errors.New("there is no such gap")
	ErrRepaired = errors.New("the gap is repaired already")
	ErrStale    = errors.New("the source has had another gap or repair")
)

// Repair closes the gap at a position, if the source's revision is the one expected. It appends the
// events that were missed and then an entry that marks the end of the repair, and returns what was new.
func (s *Store) Repair(source, gap, revision int64, missed []Entry) (added []Entry, err error) {
	entries := append(make([]Entry, 0, len(missed)+1), missed...)
	entries = append(entries, Entry{Received: time.Now().UTC().Truncate(time.Millisecond)})
	for i := range entries {
		entries[i].Repairs = gap
	}
	err = s.write(func(ctx context.Context, tx *sql.Tx) error {
		var repaired int
		now, err := s.lockSource(ctx, tx, source)
		if err == nil {
			err = tx.QueryRowContext(ctx, `SELECT repaired FROM entries WHERE source = $1 AND position = $2 AND cause <> ''`,
				source, gap).Scan(&repaired)
		}
		switch {
		case errors.Is(err, sql.ErrNoRows):
			return ErrNoGap
		case err != nil:
			return err
		case repaired != 0:
			return ErrRepaired
		case now.Revision != revision:
			return ErrStale
		}
		if _, err := tx.ExecContext(ctx, `UPDATE entries SET repaired = 1 WHERE source = $1 AND position = $2`, source, gap); err != nil {
			return err
		}
		added, err = s.insert(ctx, tx, source, now.Head, entries)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.tips.committed(source, added)
	return added, nil
}

// StoredGap is a gap with its place in the log.
type StoredGap struct {
	Gap
	Position int64
	Repaired bool
}

// Gaps returns the last gaps of a source up to a position, the newest first.
func (s *Store) Gaps(source, through int64, count int) (gaps []StoredGap, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		var g StoredGap
		var from, to, repaired int64
		err := rows.Scan(&g.Position, &g.Cause, &from, &to, &repaired)
		g.From, g.To, g.Repaired = fromMillis(from), fromMillis(to), repaired != 0
		gaps = append(gaps, g)
		return true, err
	}, `SELECT position, cause, gap_from, gap_to, repaired FROM entries WHERE source = $1 AND position <= $2 AND cause <> ''
		ORDER BY position DESC LIMIT $3`, source, through, count)
	return gaps, err
}
