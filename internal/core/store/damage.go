package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
)

// SQLite cannot delete or skip a damaged page. So when any work meets one, all other work waits while the rows that can
// still be read are copied to a new file (salvage.go). The damaged file is kept beside it.

const (
	// DamagedPrefix begins the name of each directory in which a damaged database is kept.
	DamagedPrefix = "damaged-"
	// rebuildInterval is the least time between two attempts at a rebuild.
	rebuildInterval = time.Minute
)

// errDamaged marks damage that SQLite itself did not notice.
var errDamaged = errors.New("the database is damaged")

// fileSuffixes are those of the files that make up one SQLite database. The database itself is the last.
var fileSuffixes = []string{"-shm", "-wal", "-journal", ""}

func isDamage(err error) bool {
	code := resultCode(err) & primaryCode
	return code == codeCorrupt || code == codeNotADatabase || errors.Is(err, errDamaged)
}

// Rebuild is the outcome of an attempt to rebuild a damaged database.
type Rebuild struct {
	Loss
	// Kept is the directory that now holds the damaged file.
	Kept string
	// Err is set if the attempt failed. The damaged file is then still in use.
	Err error
}

// Log tells the operator of it.
func (r Rebuild) Log(log *slog.Logger) {
	if r.Err != nil {
		log.Error("the database is damaged, and could not be rebuilt; this is tried again in a minute", "error", r.Err)
		return
	}
	log.Error("the database was damaged, and was rebuilt from what could be read",
		"damaged_file_kept_in", r.Kept, "gaps", r.Gaps, "tables_with_a_loss", r.Tables)
	if slices.Contains(r.Tables, "tokens") {
		log.Error("some tokens or revocations were lost; mint those tokens again, and revoke those principals again")
	}
}

// damageRecord is what a file remembers of its damage.
type damageRecord struct {
	last   *Rebuild // nil if this process has made no attempt
	at     time.Time
	kept   []string // directories with damaged files, from any process
	notify func(Rebuild)
}

// Condition is the state of the disk under a database.
type Condition struct {
	// StandsInFor is [DB.StandsInFor].
	StandsInFor error
	// Full is set if a write was refused for want of room within the last minute.
	Full bool
	// Damaged is set if the database is damaged, and could not be rebuilt.
	Damaged bool
	// Rebuilt is set while the data directory still holds a damaged file that was replaced.
	Rebuilt bool
}

// Condition is cheap enough to call for each health check.
func (db *DB) Condition() Condition {
	f := db.file
	if f == nil {
		return Condition{StandsInFor: db.StandsInFor}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return Condition{
		Full:    time.Since(f.lastRefusal) < fullFor,
		Damaged: f.damage.last != nil && f.damage.last.Err != nil,
		Rebuilt: slices.ContainsFunc(f.damage.kept, exists),
	}
}

// OnRebuild has notify called after each attempt at a rebuild, and at once if there was one while the database was opened.
func (db *DB) OnRebuild(notify func(Rebuild)) {
	f := db.file
	if f == nil {
		return
	}
	f.mu.Lock()
	f.damage.notify = notify
	last := f.damage.last
	f.mu.Unlock()
	if last != nil {
		notify(*last)
	}
}

func (f *file) findDamagedCopies() { f.damage.kept = f.siblings(DamagedPrefix) }

// checkSmallTables looks for damage in every table but the log's own, which would take too long. A start reads those
// tables, and must not fail because of one bad page.
func checkSmallTables(ctx context.Context, pool *sql.DB) error {
	tables, err := tableNames(ctx, pool)
	for _, table := range tables {
		if err == nil && table != "entries" {
			err = checkIntegrity(ctx, pool, `PRAGMA quick_check("`+table+`")`)
		}
	}
	return err
}

func checkIntegrity(ctx context.Context, pool *sql.DB, pragma string) error {
	var verdict string
	if err := pool.QueryRowContext(ctx, pragma).Scan(&verdict); err != nil || verdict == "ok" {
		return err
	}
	return fmt.Errorf("%w: %q", errDamaged, verdict)
}

// replaceDamaged rebuilds the database after work on a pool has met damage, unless another goroutine was first.
func (db *DB) replaceDamaged(damaged *sql.DB) {
	if !db.file.mayRebuild() {
		return
	}
	db.replacing.Lock()
	defer db.replacing.Unlock()
	if db.pool != damaged || !db.file.mayRebuild() {
		return
	}
	pool, err := db.file.connect() // it opens the file only at its first use
	if err != nil {
		return
	}
	_ = db.pool.Close() // its last checkpoint may fail, but then the write-ahead log stays and is read
	db.pool = pool
	if db.file.rebuild(context.Background()) == nil {
		db.endGeneration()
		db.generation, db.endGeneration = context.WithCancel(context.Background())
	}
}

func (f *file) mayRebuild() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.damage.at) >= rebuildInterval
}

// rebuild replaces the file, which must be closed, and records how that went.
func (f *file) rebuild(ctx context.Context) error {
	var r Rebuild
	_ = os.Remove(f.rebuiltPath()) // a crash may have left half of one
	r.Loss, r.Err = salvage(ctx, f.path, f.rebuiltPath())
	if r.Err == nil {
		r.Kept, r.Err = f.moveAside()
	}
	if r.Err == nil {
		r.Err = f.finishRebuild()
	} else {
		_ = os.Remove(f.rebuiltPath()) // it only takes room
	}
	f.mu.Lock()
	f.damage.last, f.damage.at = &r, time.Now()
	f.findDamagedCopies()
	notify := f.damage.notify
	f.mu.Unlock()
	if notify != nil {
		notify(r)
	}
	return r.Err
}

func (f *file) rebuiltPath() string { return f.path + ".rebuilt" }

// moveAside moves the database to a new directory, and returns that. If the database cannot be moved, nothing is.
func (f *file) moveAside() (string, error) {
	dir, err := os.MkdirTemp(filepath.Dir(f.path), DamagedPrefix+time.Now().UTC().Format("20060102-150405-"))
	if err != nil {
		return "", err
	}
	if err := datadir.Replace(f.path, filepath.Join(dir, File)); err != nil {
		return "", errors.Join(err, os.Remove(dir))
	}
	_ = os.Rename(f.path+"-wal", filepath.Join(dir, File+"-wal")) // usually there is none
	return dir, nil
}

// finishRebuild puts the new file in place. The old one is moved aside only when the new one is complete, so this
// also finishes a rebuild that a crash has interrupted.
func (f *file) finishRebuild() error {
	if exists(f.path) || !exists(f.rebuiltPath()) {
		return nil
	}
	for _, suffix := range fileSuffixes {
		if err := os.RemoveAll(f.path + suffix); err != nil {
			return err
		}
	}
	return datadir.Replace(f.rebuiltPath(), f.path)
}
