package store

import (
	"context"
	"database/sql"
	"time"
)

// entryOverhead is what an entry is taken to cost besides its texts.
const entryOverhead = 100

// Entry is an event, a gap, or the end of a repair. The positions of a source count from 1, and none is left out.
type Entry struct {
	Position int64
	Received time.Time

	EventID string // set only on the way in
	Session string // if set, the only one that may read it
	Body    []byte // the event, less its name and cursor
	Gap     *Gap
	Repairs int64 // the position of the gap whose repair it is part of; with no body, it ends that repair
}

// IsEvent reports whether the entry is an event.
func (e *Entry) IsEvent() bool { return e.Gap == nil && (e.Repairs == 0 || len(e.Body) > 0) }

// Revisions returns by how much entries raise their source's completeness revision.
func Revisions(entries []Entry) (n int64) {
	for i := range entries {
		if !entries[i].IsEvent() {
			n++
		}
	}
	return n
}

// Gap says that events may be missing.
type Gap struct {
	Cause string    `json:"cause"`
	From  time.Time `json:"from,omitzero"`
	To    time.Time `json:"to,omitzero"`
}

// Size is about what the entry takes in memory.
func (e *Entry) Size() int { return entryOverhead + len(e.Session) + len(e.Body) }

// Append commits entries together with the progress that covers them. It returns those that were
// new, with their positions: an event whose ID is already in the source's log is left out.
func (s *Store) Append(source int64, progress Progress, entries []Entry) (added []Entry, err error) {
	err = s.write(func(ctx context.Context, tx *sql.Tx) error {
		added = nil // this may be the second try
		// This locks the source's row first, so that positions commit in order.
		var head int64
		err := tx.QueryRowContext(ctx, `UPDATE sources SET instance = $1, upstream_cursor = $2,
			covered = CASE WHEN covered < $3 THEN $3 ELSE covered END WHERE id = $4 RETURNING head`,
			progress.Instance, asJSON(progress.Cursor), millis(progress.Covered), source).Scan(&head)
		if err != nil || len(entries) == 0 {
			return err
		}
		added, err = s.insert(ctx, tx, source, head, entries)
		return err
	})
	if err != nil {
		return nil, err
	}
	return added, nil
}

// Read returns the entries after a position, up to a count and until they pass a size. If the first
// does not follow that position directly, those between have left the log.
func (s *Store) Read(source, after int64, count, size int) (entries []Entry, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		var e Entry
		var cause string
		var received, from, to int64
		err := rows.Scan(&e.Position, &received, &e.Session, &cause, &from, &to, &e.Body, &e.Repairs)
		e.Received = fromMillis(received)
		if cause != "" {
			e.Gap, e.Body = &Gap{cause, fromMillis(from), fromMillis(to)}, nil
		}
		entries = append(entries, e)
		size -= e.Size()
		return size > 0, err
	}, `SELECT position, received, session, cause, gap_from, gap_to, body, repairs FROM entries
		WHERE source = $1 AND position > $2 ORDER BY position LIMIT $3`, source, after, count)
	return entries, err
}

// FirstSince returns the first position after a given one that was received at or after t, or 0.
func (s *Store) FirstSince(source, after int64, t time.Time) (position int64, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) { return false, rows.Scan(&position) },
		`SELECT position FROM entries WHERE source = $1 AND position > $2 AND received >= $3 ORDER BY position LIMIT 1`, source, after, millis(t))
	return position, err
}
