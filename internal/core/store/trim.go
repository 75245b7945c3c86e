package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// trimStep is how many entries go in one commit, so that appends pass between them.
	trimStep = 2000
	// MaxLapsed is how many of a tenant's sources are kept after they have lapsed.
	MaxLapsed = 20_000
)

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
		if err := s.trimSource(ctx, u, cutoff, share, trimmed); err != nil {
			return true, err
		}
	}
	return true, s.deleteLapsed(ctx, cutoff, MaxLapsed)
}

// trimSource removes a source's entries until none is older than cutoff, and the rest fit in its share.
func (s *Store) trimSource(ctx context.Context, u usage, cutoff time.Time, share int64, trimmed func(source, through int64)) error {
	count := trimStep
	for u.bytes > 0 && ctx.Err() == nil {
		through, freed, err := s.oldest(u.source, cutoff, u.bytes-share, count)
		if err != nil || freed == 0 {
			return err
		}
		err = s.remove(u.source, through, freed)
		if errors.Is(err, ErrDiskFull) && count > 1 { // a smaller step needs less room in the write-ahead log
			count /= 2
			continue
		}
		if err != nil {
			return err
		}
		u.bytes -= freed
		trimmed(u.source, through)
	}
	return nil
}

// deleteLapsed deletes the lapsed sources that have been empty since cutoff. If more than keep are left, it deletes
// those that have had the fewest entries, so that a flood of one-off subscriptions does not displace real ones.
func (s *Store) deleteLapsed(ctx context.Context, cutoff time.Time, keep int) error {
	var ids []int64
	err := s.query(func(rows *sql.Rows) (bool, error) {
		var id int64
		err := rows.Scan(&id)
		ids = append(ids, id)
		return true, err
	}, `SELECT id FROM (SELECT id, bytes, lapsed, ROW_NUMBER() OVER (ORDER BY head DESC, lapsed DESC) AS place
		FROM sources WHERE tenant = $1 AND lapsed > 0) AS ranked
		WHERE bytes = 0 AND lapsed < $2 OR place > $3`, s.tenant, millis(cutoff), keep)
	for batch := range slices.Chunk(ids, 100) {
		if err != nil || ctx.Err() != nil {
			break
		}
		var steps []step
		for _, id := range batch {
			const orphaned = ` WHERE source = $1 AND NOT EXISTS (SELECT 1 FROM sources WHERE id = $1)`
			steps = append(steps,
				statement(`DELETE FROM sources WHERE id = $1 AND lapsed > 0`, id), // it may have been revived meanwhile
				statement(`DELETE FROM entries`+orphaned, id),
				statement(`DELETE FROM branches`+orphaned, id),
				statement(`DELETE FROM milestones`+orphaned, id))
		}
		err = s.write(func(ctx context.Context, tx *sql.Tx) error { return runSteps(ctx, tx, steps...) })
	}
	return err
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
func (s *Store) oldest(source int64, cutoff time.Time, excess int64, count int) (through, freed int64, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		var position, received, bytes int64
		if err := rows.Scan(&position, &received, &bytes); err != nil {
			return false, fmt.Errorf("%w: %w", errDamaged, err)
		}
		if received >= millis(cutoff) && freed >= excess {
			return false, nil
		}
		through, freed = position, freed+bytes
		return true, nil
	}, `SELECT position, received, bytes FROM entries WHERE source = $1 ORDER BY position LIMIT $2`, source, count)
	return through, freed, err
}

func (s *Store) remove(source, through, freed int64) error {
	return s.write(func(ctx context.Context, tx *sql.Tx) error {
		if _, err := s.lockSource(ctx, tx, source); err != nil {
			return err
		}
		return runSteps(ctx, tx,
			statement(`UPDATE sources SET bytes = bytes - $1 WHERE id = $2`, freed, source),
			statement(`DELETE FROM entries WHERE source = $1 AND position <= $2`, source, through),
			statement(`DELETE FROM milestones WHERE source = $1 AND position <= $2`, source, through),
			// The branch of the last entry to go is kept, since a cursor at that entry has missed nothing.
			statement(`DELETE FROM branches WHERE source = $1
				AND after < (SELECT MAX(after) FROM branches WHERE source = $1 AND after < $2)`, source, through))
	})
}
