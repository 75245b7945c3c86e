package store

import (
	"cmp"
	"context"
	"database/sql"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// insert adds entries after head, and returns those that were new. The transaction must have locked the source's row.
func (s *Store) insert(ctx context.Context, tx *sql.Tx, source, head int64, entries []Entry) ([]Entry, error) {
	in := inserter{tx: tx, source: source, head: head, prepared: map[int]*sql.Stmt{}}
	for len(entries) > 0 {
		// Each batch is a power of two in size, so that few statements need to be prepared.
		n := min(s.db.rowsPerInsert, 1<<(bits.Len(uint(len(entries)))-1))
		if err := in.add(ctx, entries[:n]); err != nil {
			return nil, err
		}
		entries = entries[n:]
	}
	if len(in.added) == 0 {
		return nil, nil
	}
	if err := s.markBranch(ctx, tx, source, in.added); err != nil {
		return nil, err
	}
	if err := addMilestones(ctx, tx, source, head, in.head); err != nil {
		return nil, err
	}
	_, err := tx.ExecContext(ctx, `UPDATE sources SET head = $1, bytes = bytes + $2, revision = revision + $3 WHERE id = $4`,
		in.head, in.bytes, Revisions(in.added), source)
	return in.added, err
}

// inserter gives entries their positions, and inserts them in batches.
type inserter struct {
	tx           *sql.Tx
	source, head int64
	prepared     map[int]*sql.Stmt // by number of rows; they end with the transaction
	added        []Entry
	bytes        int
}

// add inserts entries with one statement. If some are duplicates, their positions would stay empty, so it then
// deletes the batch and inserts the entries one by one.
func (in *inserter) add(ctx context.Context, entries []Entry) error {
	var args []any
	bytes := 0
	for i, e := range entries {
		gap := cmp.Or(e.Gap, &Gap{})
		size := e.Size() + 2*len(e.EventID) // the ID is in the row and in an index
		var id any                          // NULL unless it is an event
		if e.IsEvent() {
			id = asJSON(&e.EventID)
		}
		bytes += size
		args = append(args, in.source, in.head+int64(i)+1, millis(e.Received), size, id, e.Session,
			gap.Cause, millis(gap.From), millis(gap.To), string(e.Body), e.Repairs)
	}
	n, err := in.run(ctx, len(entries), args)
	switch {
	case err != nil, n == 0:
	case n == int64(len(entries)):
		for _, e := range entries {
			in.head++
			e.Position = in.head
			in.added = append(in.added, e)
		}
		in.bytes += bytes
	default:
		_, err = in.tx.ExecContext(ctx, `DELETE FROM entries WHERE source = $1 AND position > $2`, in.source, in.head)
		for i := 0; i < len(entries) && err == nil; i++ {
			err = in.add(ctx, entries[i:i+1])
		}
	}
	return err
}

// run inserts a number of rows, and returns how many were new.
func (in *inserter) run(ctx context.Context, rows int, args []any) (n int64, err error) {
	if in.prepared[rows] == nil {
		places, values := make([]string, len(args)), []string{}
		for i := range places {
			places[i] = "$" + strconv.Itoa(i+1)
		}
		for row := range slices.Chunk(places, len(args)/rows) {
			values = append(values, "("+strings.Join(row, ",")+")")
		}
		//nolint:gosec // only placeholders are added
		query := `INSERT INTO entries (source, position, received, bytes, event_id, session, cause, gap_from, gap_to, body, repairs) VALUES ` +
			strings.Join(values, ",") + ` ON CONFLICT (source, event_id) DO NOTHING`
		in.prepared[rows], err = in.tx.PrepareContext(ctx, query)
		if err != nil {
			return 0, err
		}
	}
	result, err := in.prepared[rows].ExecContext(ctx, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
