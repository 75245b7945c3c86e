package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// On a full disk SQLite cannot even delete. A deletion goes to the write-ahead log first, and that log can only be
// emptied if the database has room to grow by the pages that wait in it.
//
// So the bridge keeps a reserve file, which is as large as those pages plus some room to write in. A commit that would
// make the database grow is refused unless the reserve can grow too. When a write fails, the reserve is given up, and
// that is always enough to empty the write-ahead log and to let retention work.

// ErrDiskFull marks a write that was refused for want of room. Nothing of it was stored.
var ErrDiskFull = errors.New("the disk is full, or refuses writes")

const (
	// ReserveFile is the reserve's name in the data directory. Its content means nothing.
	ReserveFile = File + ".reserve"
	// writingRoom holds the largest event, or a step of retention, in the write-ahead log.
	writingRoom = 1 << 20
	// reserveStep is the unit in which the reserve grows.
	reserveStep = 256 << 10
	// reserveSlack is by how much it may be too large, so that it is not written again after each checkpoint.
	reserveSlack = 8 << 20
	// fullFor is how long the disk counts as full after a refusal. Sources try again more often than that.
	fullFor = time.Minute
)

func isDiskFull(err error) bool {
	code := resultCode(err)
	return code == codeFull || code == codeWriteFailed || code == codeIndexNoRoom || errors.Is(err, ErrDiskFull)
}

func (f *file) reservePath() string { return filepath.Join(filepath.Dir(f.path), ReserveFile) }

// reserveFor is the last step of a transaction. It fails if the disk cannot hold what the database would grow by.
func (f *file) reserveFor(ctx context.Context, tx *sql.Tx) error {
	var pages int64
	if err := tx.QueryRowContext(ctx, "PRAGMA page_count").Scan(&pages); err != nil {
		return err
	}
	growth := pages*f.pageSize - sizeOf(f.path)
	if growth <= 0 {
		return nil
	}
	if err := f.reserve(growth + writingRoom); err != nil {
		return fmt.Errorf("%w: %w", ErrDiskFull, err)
	}
	return nil
}

// reserve makes the reserve at least this large, or else leaves it as it was.
func (f *file) reserve(size int64) error {
	size = (size + reserveStep - 1) / reserveStep * reserveStep
	held := sizeOf(f.reservePath())
	if held > size+reserveSlack {
		return os.Truncate(f.reservePath(), size)
	}
	if held >= size {
		return nil
	}
	reserve, err := os.OpenFile(f.reservePath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(reserve, rand.Reader, size-held) // zeros would take no room on a file system that compresses
	if err := errors.Join(err, reserve.Close()); err != nil {
		return errors.Join(err, os.Truncate(f.reservePath(), held))
	}
	return nil
}

func (f *file) releaseReserve() { _ = os.Remove(f.reservePath()) } // there may be none

// commitOnFullDisk tries one write with all the room that can be had.
func (db *DB) commitOnFullDisk(w write) error {
	db.file.releaseReserve()
	_ = db.use(func(pool *sql.DB) error {
		checkpoint(pool)
		return nil
	})
	_, err := db.tryGroup([]write{w})
	if !isDiskFull(err) {
		return err
	}
	db.file.mu.Lock()
	defer db.file.mu.Unlock()
	db.file.lastRefusal = time.Now()
	if errors.Is(err, ErrDiskFull) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrDiskFull, err)
}

// A release that kept no reserve can have left a disk on which the write-ahead log cannot be emptied. The way out is
// to write a compact copy to the temporary directory, delete the original, and copy it back. Meanwhile an empty file,
// which needs no room, names that directory, so that the next start can finish the job after a crash.
const compactionPrefix = File + ".compacting-"

func (f *file) compactElsewhere(ctx context.Context) error {
	dir, err := os.MkdirTemp("", compactionPrefix)
	if err != nil {
		return err
	}
	compact := filepath.Join(dir, File)
	err = copyDatabase(ctx, f.path, compact)
	if err == nil && sizeOf(compact) >= sizeOf(f.path)+sizeOf(f.path+"-wal") {
		err = errors.New("a compact copy would be no smaller")
	}
	if err == nil {
		err = createPrivate(filepath.Join(filepath.Dir(f.path), filepath.Base(dir)))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	return f.finishCompaction()
}

// finishCompaction puts a compact copy in the place of the database, if one is waiting.
func (f *file) finishCompaction() error {
	for _, marker := range f.siblings(compactionPrefix) {
		dir := filepath.Join(os.TempDir(), filepath.Base(marker))
		if err := f.overwriteWith(filepath.Join(dir, File)); err != nil {
			return fmt.Errorf("%s says that the database waits in %s: %w", marker, dir, err)
		}
		if err := os.Remove(marker); err != nil {
			return err
		}
		_ = os.RemoveAll(dir) // it is only a copy now
	}
	return nil
}

func (f *file) overwriteWith(path string) error {
	from, err := os.Open(path) //nolint:gosec // a file that this package has made
	if err != nil {
		return err
	}
	defer from.Close()
	for _, suffix := range fileSuffixes {
		if err := os.RemoveAll(f.path + suffix); err != nil {
			return err
		}
	}
	if err := createPrivate(f.path); err != nil {
		return err
	}
	to, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Sync(), to.Close())
}

// siblings returns the paths in the data directory whose names begin with a prefix.
func (f *file) siblings(prefix string) (paths []string) {
	dir := filepath.Dir(f.path)
	entries, _ := os.ReadDir(dir) // a directory that cannot be read has none
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}
