package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "modernc.org/sqlite" // the driver
)

// File is the database's name in the data directory.
const File = "events.db"

const (
	connections = 5
	// busyWait is how long a lock of another process is waited for.
	busyWait = 2 * time.Second
)

// walLimit is the size past which the write-ahead log is emptied by force. Tests lower it.
var walLimit int64 = 64 << 20

var sqlite = dialect{hasMeta: `SELECT COUNT(*) FROM sqlite_master WHERE name = 'meta'`, rowsPerInsert: 1}

// Open opens the database under dir, or with no dir one in memory. Only one process at a time can
// have a directory.
func Open(ctx context.Context, dir string) (*DB, error) {
	if dir == "" {
		db, err := sql.Open("sqlite", ":memory:")
		if err != nil {
			return nil, err
		}
		db.SetMaxOpenConns(1) // each connection would have a database of its own
		return newDB(ctx, db, sqlite)
	}
	path, err := filepath.Abs(filepath.Join(dir, File))
	if err != nil {
		return nil, err
	}
	s, err := openFile(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func connect(path, options string) (*sql.DB, error) {
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options}
	return sql.Open("sqlite", address.String())
}

func openFile(ctx context.Context, path string) (*DB, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if err := checkFile(ctx, path); err != nil {
		return nil, err
	}
	lock, err := lockFile(ctx, path+".lock")
	if err != nil {
		return nil, err
	}
	// Each commit reaches the disk: a cursor that an agent holds must never be ahead of the log.
	// On macOS that takes fullfsync. The driver applies these to each connection that it opens.
	db, err := connect(path, fmt.Sprintf("_txlock=immediate&_pragma=busy_timeout(%d)&_pragma=journal_mode(WAL)"+
		"&_pragma=synchronous(FULL)&_pragma=fullfsync(1)", busyWait.Milliseconds()))
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	onFile := sqlite
	onFile.afterCommit = boundWAL(db, path+"-wal")
	s, err := newDB(ctx, db, onFile)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s.lock = lock
	return s, nil
}

// boundWAL returns a function that empties the write-ahead log if it is too large. SQLite's own
// checkpoints give way to readers, so it grows for as long as reads overlap. If another process
// is in the way, the next attempt waits until the log has grown by as much again.
func boundWAL(pool *sql.DB, path string) func() {
	var left int64 // by the last attempt
	size := func() int64 {
		if info, err := os.Stat(path); err == nil {
			return info.Size()
		}
		return 0
	}
	return func() {
		if size() > left+walLimit {
			checkpoint(pool)
			left = size()
		}
	}
}

// checkpoint takes every connection, so that no reader of ours is at work. A failure shows in the log's size.
func checkpoint(pool *sql.DB) {
	ctx, cancel := context.WithTimeout(context.Background(), busyWait)
	defer cancel()
	for i := range connections {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return
		}
		defer conn.Close()
		if i == connections-1 {
			_, _ = conn.ExecContext(context.Background(), "PRAGMA wal_checkpoint(TRUNCATE)")
		}
	}
}

// checkFile looks at the format without writing. It makes a missing file, since SQLite would let
// others read it, and it holds webhook secrets.
func checkFile(ctx context.Context, path string) error {
	if f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil { //nolint:gosec // the operator's own directory
		return f.Close()
	}
	mode := "ro"
	if _, err := os.Stat(path + "-journal"); err == nil { // of a crash before WAL was on; only a writer can roll it back
		mode = "rw"
	}
	db, err := connect(path, fmt.Sprintf("mode=%s&_pragma=busy_timeout(%d)", mode, busyWait.Milliseconds()))
	if err != nil {
		return err
	}
	_, err = sqlite.version(ctx, db)
	return errors.Join(err, db.Close())
}

// lockFile holds an empty database exclusively, which is a lock on every system that ends with
// the process. The real one stays open to backups and to people.
func lockFile(ctx context.Context, path string) (*sql.DB, error) {
	lock, err := connect(path, "_pragma=locking_mode(EXCLUSIVE)&_pragma=journal_mode(OFF)")
	if err != nil {
		return nil, err
	}
	lock.SetMaxOpenConns(1)
	if _, err := lock.ExecContext(ctx, "BEGIN EXCLUSIVE; COMMIT"); err != nil {
		return nil, errors.Join(fmt.Errorf("another bridge may be using it: %w", err), lock.Close())
	}
	return lock, nil
}
