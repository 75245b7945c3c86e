package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// A milestone says that no entry of a source up to some position was received later than some time. A search by time
// starts at the last milestone before that time, and so reads few entries however long the log is. Unlike a binary
// search, this stays exact when a clock has been set back. A missing milestone only makes a search slower.

// milestoneInterval is the number of positions between two milestones.
const milestoneInterval = 256

// addMilestones adds the milestones that lie after one position, up to another.
func addMilestones(ctx context.Context, tx *sql.Tx, source, after, through int64) error {
	first := (after/milestoneInterval + 1) * milestoneInterval
	if first > through {
		return nil
	}
	var latest, previous int64
	row := tx.QueryRowContext(ctx, `SELECT latest, position FROM milestones WHERE source = $1
		ORDER BY latest DESC, position DESC LIMIT 1`, source)
	if err := row.Scan(&latest, &previous); err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	for position := first; position <= through; position += milestoneInterval {
		var received int64
		row := tx.QueryRowContext(ctx, `SELECT COALESCE(MAX(received), 0) FROM entries
			WHERE source = $1 AND position > $2 AND position <= $3`, source, previous, position)
		if err := row.Scan(&received); err != nil {
			return err
		}
		latest, previous = max(latest, received), position
		_, err := tx.ExecContext(ctx, `INSERT INTO milestones VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, source, latest, position)
		if err != nil {
			return err
		}
	}
	return nil
}

// FirstSince returns the first position after a given one that was received at or after t, or 0.
func (s *Store) FirstSince(source, after int64, t time.Time) (position int64, err error) {
	milestone, err := s.milestoneBefore(source, t)
	if err != nil {
		return 0, err
	}
	err = s.query(func(rows *sql.Rows) (bool, error) { return false, rows.Scan(&position) },
		`SELECT position FROM entries WHERE source = $1 AND position > $2 AND received >= $3 ORDER BY position LIMIT 1`,
		source, max(after, milestone), millis(t))
	return position, err
}

// milestoneBefore returns a position up to which every entry was received before t.
func (s *Store) milestoneBefore(source int64, t time.Time) (position int64, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) { return false, rows.Scan(&position) },
		`SELECT position FROM milestones WHERE source = $1 AND latest < $2 ORDER BY latest DESC, position DESC LIMIT 1`, source, millis(t))
	return position, err
}
