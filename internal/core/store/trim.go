package store

import (
	"context"
	"database/sql"
	"math"
	"time"
)

// trimStep is how many entries go in one commit, so that appends pass between them.
const trimStep = 2000

type usage struct{ source, bytes int64 }

// Trim removes the entries received before cutoff, and then the oldest of the largest sources until
// all fit in maxBytes. It calls trimmed with each source and the last position that it lost, and
// reports whether the store still holds anything that can grow old.
func (s *Store) Trim(ctx context.Context, cutoff time.Time, maxBytes int64, trimmed func(source, through int64)) (bool, error) {
	var all []usage
	err := s.query(func(rows *sql.Rows) (bool, error) {
		all = append(all, usage{})
		return true, rows.Scan(&all[len(all)-1].source, &all[len(all)-1].bytes)
	}, `SELECT id, bytes FROM sources WHERE tenant = $1 AND (bytes > 0 OR lapsed > 0) ORDER BY bytes`, s.tenant)
	if len(all) == 0 || err != nil {
		return err != nil, err
	}
	share := fairShare(all, maxBytes)
	for _, u := range all {
		for u.bytes > 0 && ctx.Err() == nil {
			through, freed, err := s.oldest(u.source, cutoff, u.bytes-share)
			if err != nil {
				return true, err
			}
			if freed == 0 {
				break
			}
			if err := s.remove(u.source, through, freed); err != nil {
				return true, err
			}
			u.bytes -= freed
			trimmed(u.source, through)
		}
	}
	return true, s.exec(`DELETE FROM sources WHERE tenant = $1 AND bytes = 0 AND lapsed > 0 AND lapsed < $2`, s.tenant, millis(cutoff))
}

// fairShare returns the most that any one source may keep, so that a flood costs only itself.
// The usages are in rising order.
func fairShare(all []usage, room int64) int64 {
	for i, u := range all {
		if share := room / int64(len(all)-i); u.bytes > share {
			return share
		}
		room -= u.bytes
	}
	return math.MaxInt64
}

// oldest finds the next entries to remove: those that are too old, or that make up the excess.
func (s *Store) oldest(source int64, cutoff time.Time, excess int64) (through, freed int64, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		var position, received, bytes int64
		if err := rows.Scan(&position, &received, &bytes); err != nil || received >= millis(cutoff) && freed >= excess {
			return false, err
		}
		through, freed = position, freed+bytes
		return true, nil
	}, `SELECT position, received, bytes FROM entries WHERE source = $1 ORDER BY position LIMIT $2`, source, trimStep)
	return through, freed, err
}

func (s *Store) remove(source, through, freed int64) error {
	return s.write(func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE sources SET bytes = bytes - $1 WHERE id = $2`, freed, source)
		if err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM entries WHERE source = $1 AND position <= $2`, source, through)
		}
		return err
	})
}
