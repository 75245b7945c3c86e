package store

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"time"
)

// entryOverhead is what an entry is taken to cost besides its texts.
const entryOverhead = 100

// Entry is an event, a gap, or the end of a repair. The positions of a source count from 1. None is left out,
// except before a gap whose cause is [GapDamaged].
type Entry struct {
	Position int64
	Received time.Time

	EventID string // set only on the way in
	Session string // if set, the only one that may read it
	Body    []byte // the event, less its name and cursor
	Gap     *Gap
	Repairs int64 // the position of the gap whose repair it is part of; with no body, it ends that repair

	Branch string // set only by a write, on the first entry of a new [Branch]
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
		seen := s.tips.get(source)
		err := tx.QueryRowContext(ctx, `UPDATE sources SET instance = $1, upstream_cursor = $2,
			covered = CASE WHEN covered < $3 THEN $3 ELSE covered END WHERE id = $4 AND tenant = $5 RETURNING head`,
			progress.Instance, asJSON(progress.Cursor), millis(progress.Covered), source, s.tenant).Scan(&head)
		if err := seen.check(head, err); err != nil || len(entries) == 0 {
			return err
		}
		added, err = s.insert(ctx, tx, source, head, entries)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.tips.committed(source, added)
	return added, nil
}

// Read returns the entries after a position, up to a count and until they pass a size. Their positions follow one
// another. If the first does not follow the given position directly, those between have left the log.
func (s *Store) Read(source, after int64, count, size int) (entries []Entry, err error) {
	// The tenant is checked too, since a database that was put back may have given the source's ID to another.
	err = s.query(func(rows *sql.Rows) (bool, error) {
		e, err := scanEntry(rows)
		if err != nil || len(entries) > 0 && e.Position != entries[len(entries)-1].Position+1 {
			return false, err
		}
		entries = append(entries, e)
		size -= e.Size()
		return size > 0, nil
	}, `SELECT position, received, session, cause, gap_from, gap_to, body, repairs FROM entries
		WHERE source = $1 AND position > $2 AND EXISTS (SELECT 1 FROM sources WHERE id = $1 AND tenant = $4)
		ORDER BY position LIMIT $3`, source, after, count, s.tenant)
	return entries, err
}

// scanEntry also finds the damage that SQLite does not: a row whose page is in order, but whose content is not.
func scanEntry(rows *sql.Rows) (e Entry, err error) {
	var cause string
	var received, from, to int64
	if err := rows.Scan(&e.Position, &received, &e.Session, &cause, &from, &to, &e.Body, &e.Repairs); err != nil {
		return e, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if bytes.IndexByte(e.Body, 0) >= 0 { // JSON has none
		return e, fmt.Errorf("%w: part of an event was overwritten", errDamaged)
	}
	e.Received = fromMillis(received)
	if cause != "" {
		e.Gap, e.Body = &Gap{cause, fromMillis(from), fromMillis(to)}, nil
	}
	return e, nil
}
