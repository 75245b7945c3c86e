// Package store keeps the event log, the upstream cursors, the webhooks, the patterns, and what
// the nodes of a cluster share, in SQLite or PostgreSQL.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// maxGroup is how many writes share a commit.
const maxGroup = 256

var errDoubt = errors.New("a commit was not confirmed")

// DB holds all tenants. It is safe for concurrent use.
type DB struct {
	// Epoch differs between any two databases, so that a new log cannot pass for an old one.
	Epoch string
	// Secret is a random key that all users of the database share.
	Secret string

	dialect
	pool   *sql.DB
	lock   *sql.DB // may be nil
	pulse  *pulse  // nil unless the database is a server
	writes chan write
	done   chan struct{}
	others atomic.Int64 // who have yet to close it, besides one
}

// dialect is all in which the systems differ.
type dialect struct {
	hasMeta   string // counts the meta tables
	migrating string // makes other migrations wait for this transaction; may be empty
	now       string // is the time in milliseconds; if empty, that of this process counts
	share     string // has a SELECT keep its rows from changing
	rows      int    // how many one INSERT should bring
	committed func() // is called between groups of writes; may be nil
}

type write struct {
	apply func(context.Context, *sql.Tx) error
	done  chan error
}

func newDB(ctx context.Context, pool *sql.DB, d dialect) (*DB, error) {
	db := &DB{dialect: d, pool: pool, writes: make(chan write), done: make(chan struct{})}
	if err := db.migrate(ctx); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	go db.commit() // Close waits for it
	return db, nil
}

// Retain returns the database, which now takes one more Close to close.
func (db *DB) Retain() *DB {
	db.others.Add(1)
	return db
}

// Close must not be called while the database is in use.
func (db *DB) Close() error {
	if db.others.Add(-1) >= 0 {
		return nil
	}
	close(db.writes)
	<-db.done
	err := db.pool.Close()
	if db.lock != nil {
		err = errors.Join(err, db.lock.Close())
	}
	if db.pulse != nil {
		err = errors.Join(err, db.pulse.pool.Close())
	}
	return err
}

// bounded is the context of one piece of work. No caller can cancel that: SQLite's driver would
// drop the connection, and with it a database in memory.
func (db *DB) bounded() (context.Context, context.CancelFunc) {
	if db.pulse == nil {
		return context.Background(), func() {}
	}
	return context.WithTimeout(db.pulse.context(), workTimeout)
}

// write returns when apply is committed. apply may run twice, the first time in a transaction that
// is rolled back. After [errDoubt] it may have been committed all the same.
func (db *DB) write(apply func(context.Context, *sql.Tx) error) error {
	w := write{apply, make(chan error, 1)}
	db.writes <- w
	return <-w.done
}

func statement(query string, args ...any) func(context.Context, *sql.Tx) error {
	return func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, query, args...)
		return err
	}
}

func (db *DB) exec(query string, args ...any) error { return db.write(statement(query, args...)) }

// commit puts the writes that wait into one transaction, since it is the commit that costs.
func (db *DB) commit() {
	defer close(db.done)
	for first := range db.writes {
		group := []write{first}
		for waiting := true; waiting && len(group) < maxGroup; {
			select {
			case w := <-db.writes:
				group = append(group, w)
			default:
				waiting = false
			}
		}
		for len(group) > 0 {
			group = db.try(group)
		}
		if db.committed != nil {
			db.committed()
		}
	}
}

// try answers the writes of a group. If one fails by itself, it returns the others, to be tried again.
func (db *DB) try(group []write) []write {
	ctx, cancel := db.bounded()
	defer cancel()
	culprit := -1
	err := transact(ctx, db.pool, func(tx *sql.Tx) error {
		for i, w := range group {
			if err := w.apply(ctx, tx); err != nil {
				culprit = i
				return err
			}
		}
		return nil
	})
	if culprit >= 0 {
		group[culprit].done <- err
		return slices.Delete(group, culprit, culprit+1)
	}
	for _, w := range group {
		w.done <- err
	}
	return nil
}

func transact(ctx context.Context, pool *sql.DB, work func(*sql.Tx) error) error {
	tx, err := pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // SQLite may have done so itself; err is the cause
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("%w: %w", errDoubt, err)
	}
	return nil
}

// query calls each for the rows of a query, until it returns false.
func (db *DB) query(each func(*sql.Rows) (bool, error), query string, args ...any) error {
	ctx, cancel := db.bounded()
	defer cancel()
	rows, err := db.pool.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if more, err := each(rows); !more || err != nil {
			return err
		}
	}
	return rows.Err()
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
