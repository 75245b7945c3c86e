package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	driver "modernc.org/sqlite"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
)

// File is the database's name in the data directory.
const File = "events.db"

const (
	connections = 5
	// busyWait is how long a lock of another process is waited for.
	busyWait = 2 * time.Second
)

// ErrLocked means that another process has the database.
var ErrLocked = errors.New("another bridge may be using it")

// walLimit is the size past which the write-ahead log is emptied by force. Tests lower it.
var walLimit int64 = 64 << 20

var sqlite = dialect{hasMeta: `SELECT COUNT(*) FROM sqlite_master WHERE name = 'meta'`, rowsPerInsert: 1}

// file is a SQLite database on a disk. fulldisk.go and damage.go have what it does when that disk fails it.
type file struct {
	path string
	lock io.Closer // keeps other bridges out

	// Only the goroutine that commits uses these.
	pageSize int64
	walLeft  int64 // the size of the write-ahead log after the last attempt to empty it

	mu          sync.Mutex
	lastRefusal time.Time // of a write, for want of room
	damage      damageRecord
}

// Open opens the database under dir, or with no dir one in memory. Only one process at a time can
// have a directory.
func Open(ctx context.Context, dir string) (*DB, error) {
	if dir == "" {
		db, err := sql.Open("sqlite", ":memory:")
		if err != nil {
			return nil, err
		}
		db.SetMaxOpenConns(1) // each connection would have a database of its own
		return newDB(ctx, db, sqlite, nil)
	}
	path, err := filepath.Abs(filepath.Join(dir, File))
	if err != nil {
		return nil, err
	}
	db, err := openFile(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return db, nil
}

func openFile(ctx context.Context, path string) (*DB, error) {
	if err := datadir.MakePrivate(filepath.Dir(path)); err != nil {
		return nil, err
	}
	lock, err := Lock(ctx, filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	f := &file{path: path, lock: lock}
	f.findDamagedCopies()
	db, err := f.open(ctx)
	var cure func(context.Context) error
	switch {
	case isDiskFull(err):
		cure = f.compactElsewhere
	case isDamage(err):
		cure = f.rebuild
	}
	if cure != nil {
		if failure := cure(ctx); failure != nil {
			err = fmt.Errorf("%w, and that could not be mended: %w", err, failure)
		} else {
			db, err = f.open(ctx)
		}
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	_ = f.reserve(writingRoom) // on a full disk, retention runs without it
	return db, nil
}

// open makes one attempt. If it fails, nothing is left open.
func (f *file) open(ctx context.Context) (*DB, error) {
	f.releaseReserve()
	if err := errors.Join(f.finishRebuild(), f.finishCompaction()); err != nil {
		return nil, err
	}
	if err := f.checkFormat(ctx); err != nil {
		return nil, err
	}
	pool, err := f.connect()
	if err != nil {
		return nil, err
	}
	// The checkpoint fails if the write-ahead log holds more than the disk has room for.
	_, err = pool.ExecContext(ctx, "PRAGMA wal_checkpoint(PASSIVE)")
	if err == nil {
		err = checkSmallTables(ctx, pool)
	}
	if err == nil {
		err = pool.QueryRowContext(ctx, "PRAGMA page_size").Scan(&f.pageSize)
	}
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return newDB(ctx, pool, sqlite, f)
}

// connect returns the pool for ordinary work.
func (f *file) connect() (*sql.DB, error) {
	// Each commit reaches the disk: a cursor that an agent holds must never be ahead of the log.
	// On macOS that takes fullfsync. The driver applies these to each connection that it opens.
	pool, err := connect(f.path, fmt.Sprintf("mode=rw&_txlock=immediate&_pragma=busy_timeout(%d)&_pragma=journal_mode(WAL)"+
		"&_pragma=synchronous(FULL)&_pragma=fullfsync(1)", busyWait.Milliseconds()))
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
	return pool, nil
}

func connect(path, options string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options}
	return sql.Open("sqlite", address.String())
}

// connectToRead opens a database that a bridge may be using, and changes nothing in it.
func connectToRead(path string) (*sql.DB, error) {
	mode := "ro"
	if exists(path + "-journal") { // it is from a crash before WAL was on, and only a writer can roll it back
		mode = "rw"
	}
	return connect(path, fmt.Sprintf("mode=%s&_pragma=busy_timeout(%d)", mode, busyWait.Milliseconds()))
}

// checkFormat refuses a newer format without writing to the file. It makes the file if it is missing.
func (f *file) checkFormat(ctx context.Context) error {
	if err := createPrivate(f.path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	db, err := connectToRead(f.path)
	if err != nil {
		return err
	}
	_, err = sqlite.version(ctx, db)
	return errors.Join(err, db.Close())
}

// createPrivate makes an empty file for a database. SQLite itself would let others read it, and it holds secrets.
func createPrivate(path string) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600) //nolint:gosec // the operator's own directory
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), datadir.Restrict(path))
}

// boundWAL empties the write-ahead log if it is too large. SQLite's own checkpoints give way to readers, so it grows
// for as long as reads overlap. If another process is in the way, the next attempt waits until it has grown by as much again.
func (f *file) boundWAL(pool *sql.DB) {
	if sizeOf(f.path+"-wal") > f.walLeft+walLimit {
		checkpoint(pool)
		f.walLeft = sizeOf(f.path + "-wal")
	}
}

// checkpoint moves the write-ahead log into the database, and empties it. It takes every connection, so that no reader
// of ours is at work. A failure shows in the log's size.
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

// Lock takes the lock of a data directory's database, until the result is closed or the process ends. The lock is an
// empty SQLite database, as in every release. The real one stays open to backups and to people.
func Lock(ctx context.Context, dir string) (io.Closer, error) {
	// In this locking mode a connection keeps whichever lock it has once taken.
	lock, err := connect(filepath.Join(dir, File+".lock"), "_pragma=locking_mode(EXCLUSIVE)&_pragma=journal_mode(OFF)")
	if err != nil {
		return nil, err
	}
	lock.SetMaxOpenConns(1)
	if _, err := lock.ExecContext(ctx, "BEGIN EXCLUSIVE; COMMIT"); err != nil {
		if resultCode(err)&primaryCode == codeBusy {
			err = fmt.Errorf("%w: %w", ErrLocked, err)
		}
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// These are SQLite's result codes. An extended code has its primary code in its low byte.
const (
	primaryCode = 0xff

	codeBusy         = 5
	codeCorrupt      = 11
	codeFull         = 13
	codeNotADatabase = 26
	codeWriteFailed  = 778  // SQLITE_IOERR_WRITE, as for a quota
	codeIndexNoRoom  = 4874 // SQLITE_IOERR_SHMSIZE: the index of the write-ahead log cannot grow
)

// resultCode returns 0 for an error that is not SQLite's.
func resultCode(err error) int {
	if failure, ok := errors.AsType[*driver.Error](err); ok {
		return failure.Code()
	}
	return 0
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// sizeOf returns 0 for a missing file.
func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// flush waits until a file is on the disk. It must not be one that SQLite has open, whose locks closing it would end.
func flush(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0) //nolint:gosec // a file that this package has made
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
