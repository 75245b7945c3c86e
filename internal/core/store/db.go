// Package store holds all of the bridge's SQL. It keeps the event log, the hosts' cursors, webhooks, patterns, tokens, and
// what the nodes of a cluster share, in SQLite or PostgreSQL.
//
// Begin with [Open] or [OpenPostgres], which return a [DB], and then with [Store], which is one tenant's part of it.
// schema.go has the tables, and log.go shows how events are written and read.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxGroup is how many writes share a commit.
const maxGroup = 256

// errUnconfirmed marks a failure of the commit itself, after which the transaction may or may not be stored.
var errUnconfirmed = errors.New("a commit was not confirmed")

// DB is a database with the data of all tenants. It is safe for concurrent use.
type DB struct {
	// Epoch differs between any two databases, so that a new log cannot pass for an old one.
	Epoch string
	// Secret is a random key that all users of the database share.
	Secret string
	// StandsInFor may be set before a database in memory is used. It is why the file that was wanted could not be opened.
	StandsInFor error

	dialect
	file   *file  // nil unless the database is a file
	pulse  *pulse // nil unless the database is a server
	writes chan write
	done   chan struct{}
	// retained counts the calls of Retain that no Close has matched yet.
	retained atomic.Int64

	// replacing is held to write while a damaged file is replaced, which changes the fields below. See [DB.use].
	replacing     sync.RWMutex
	pool          *sql.DB
	generation    context.Context // ends when the file has been replaced
	endGeneration context.CancelFunc
}

// dialect holds the differences between SQLite and PostgreSQL.
type dialect struct {
	hasMeta       string // a query that counts the tables named meta
	migrationLock string // a statement that makes other migrations wait for this transaction; may be empty
	now           string // an expression for the time in milliseconds; if empty, this process's clock is used
	forShare      string // a suffix that keeps the rows of a SELECT from changing; empty if no other process writes
	rowsPerInsert int
}

// A step is some work within a transaction.
type step = func(context.Context, *sql.Tx) error

// write is a step that waits for its commit.
type write struct {
	apply step
	done  chan error
}

func newDB(ctx context.Context, pool *sql.DB, d dialect, f *file) (*DB, error) {
	db := &DB{dialect: d, pool: pool, file: f, writes: make(chan write), done: make(chan struct{})}
	if err := db.migrate(ctx); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	db.generation, db.endGeneration = context.WithCancel(context.Background())
	go db.commitWrites() // Close waits for it
	return db, nil
}

// Retain returns the database, which now takes one more Close to close.
func (db *DB) Retain() *DB {
	db.retained.Add(1)
	return db
}

// Close must not be called while the database is in use.
func (db *DB) Close() error {
	if db.retained.Add(-1) >= 0 {
		return nil
	}
	close(db.writes)
	<-db.done
	err := db.pool.Close()
	if db.file != nil {
		err = errors.Join(err, db.file.lock.Close())
	}
	if db.pulse != nil {
		err = errors.Join(err, db.pulse.pool.Close())
	}
	return err
}

// workContext returns the context of one query or transaction. No caller can cancel it: SQLite's driver would
// drop the connection, and with it a database in memory.
func (db *DB) workContext() (context.Context, context.CancelFunc) {
	if db.pulse == nil {
		return context.Background(), func() {}
	}
	return context.WithTimeout(db.pulse.context(), workTimeout)
}

// use runs work on the pool. If work meets damage, the file is rebuilt before use returns, and work's error is
// returned all the same. Work must not call use again.
func (db *DB) use(work func(*sql.DB) error) error {
	db.replacing.RLock()
	pool := db.pool
	err := work(pool)
	db.replacing.RUnlock()
	if db.file != nil && isDamage(err) {
		db.replaceDamaged(pool)
	}
	return err
}

// write returns when apply is committed. apply may run twice, the first time in a transaction that
// is rolled back. After [errUnconfirmed] it may have been committed all the same.
func (db *DB) write(apply step) error {
	w := write{apply, make(chan error, 1)}
	db.writes <- w
	return <-w.done
}

// statement returns a step that runs one statement.
func statement(query string, args ...any) step {
	return func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, query, args...)
		return err
	}
}

func (db *DB) exec(query string, args ...any) error { return db.write(statement(query, args...)) }

// runSteps runs steps in order, until one fails.
func runSteps(ctx context.Context, tx *sql.Tx, steps ...step) error {
	for _, step := range steps {
		if err := step(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}

// commitWrites runs until the database is closed. All writes that are waiting share one transaction, because the
// commit is the slow part.
func (db *DB) commitWrites() {
	defer close(db.done)
	for first := range db.writes {
		group := db.gather(first)
		for len(group) > 0 {
			group = db.commitGroup(group)
		}
		if db.file != nil {
			_ = db.use(func(pool *sql.DB) error {
				db.file.boundWAL(pool)
				return nil
			})
		}
	}
}

// gather returns a write together with those that are waiting behind it.
func (db *DB) gather(first write) []write {
	group := []write{first}
	for len(group) < maxGroup {
		select {
		case w := <-db.writes:
			group = append(group, w)
		default:
			return group
		}
	}
	return group
}

// commitGroup commits a group and answers its writes. If one write fails, only that one is answered, and the others
// are returned to be tried again.
func (db *DB) commitGroup(group []write) []write {
	culprit, err := db.tryGroup(group)
	if db.file != nil && isDiskFull(err) {
		for _, w := range group {
			w.done <- db.commitOnFullDisk(w)
		}
		return nil
	}
	if culprit >= 0 {
		group[culprit].done <- err
		return slices.Delete(group, culprit, culprit+1)
	}
	for _, w := range group {
		w.done <- err
	}
	return nil
}

// tryGroup runs writes in one transaction. If one of them fails, culprit is its index, and otherwise it is -1.
func (db *DB) tryGroup(group []write) (culprit int, err error) {
	ctx, cancel := db.workContext()
	defer cancel()
	culprit = -1
	err = db.use(func(pool *sql.DB) error {
		return transact(ctx, pool, func(tx *sql.Tx) error {
			for i, w := range group {
				if err := w.apply(ctx, tx); err != nil {
					culprit = i
					return err
				}
			}
			if db.file == nil {
				return nil
			}
			return db.file.reserveFor(ctx, tx)
		})
	})
	return culprit, err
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
		return fmt.Errorf("%w: %w", errUnconfirmed, err)
	}
	return nil
}

// query calls each for the rows of a query, until it returns false.
func (db *DB) query(each func(*sql.Rows) (bool, error), query string, args ...any) error {
	ctx, cancel := db.workContext()
	defer cancel()
	return db.use(func(pool *sql.DB) error { return eachRow(ctx, pool, each, query, args...) })
}

// querier is a pool or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func eachRow(ctx context.Context, from querier, each func(*sql.Rows) (bool, error), query string, args ...any) error {
	rows, err := from.QueryContext(ctx, query, args...)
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

// direct runs a statement at once, without waiting behind the log's writes. A file has only one writer at a time, so
// there it joins them, and shares their handling of a full or damaged disk.
func (db *DB) direct(query string, args ...any) error {
	if db.file != nil {
		return db.exec(query, args...)
	}
	ctx, cancel := db.workContext()
	defer cancel()
	_, err := db.pool.ExecContext(ctx, query, args...)
	return err
}

// writeApart is like write, but where other processes write too, the step gets a transaction of its own. It then does not
// delay the log, and two groups cannot take the same locks in opposite orders.
func (db *DB) writeApart(apply step) error {
	if db.forShare == "" {
		return db.write(apply)
	}
	ctx, cancel := db.workContext()
	defer cancel()
	return transact(ctx, db.pool, func(tx *sql.Tx) error { return apply(ctx, tx) })
}

// millis returns a time as it is stored: in Unix milliseconds, with 0 for the zero time.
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
