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

	_ "modernc.org/sqlite" // the driver
)

// File is the database's name in the data directory.
const File = "events.db"

var sqlite = dialect{hasMeta: `SELECT COUNT(*) FROM sqlite_master WHERE name = 'meta'`, rows: 1}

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
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options}).String())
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
	db, err := connect(path, "_txlock=immediate&_pragma=busy_timeout(2000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"+
		"&_pragma=journal_size_limit(67108864)")
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	db.SetMaxOpenConns(5)
	db.SetMaxIdleConns(5)
	s, err := newDB(ctx, db, sqlite)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s.lock = lock
	return s, nil
}

// checkFile looks at the format without writing. It makes a missing file, since SQLite would let
// others read it, and it holds webhook secrets.
func checkFile(ctx context.Context, path string) error {
	if f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil { //nolint:gosec // the operator's own directory
		return f.Close()
	}
	db, err := connect(path, "mode=ro&_pragma=busy_timeout(2000)")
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
