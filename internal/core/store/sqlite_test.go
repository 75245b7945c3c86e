package store

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestEveryConnectionFlushesToTheDisk(t *testing.T) {
	pool := open(t, t.TempDir()).db.pool
	for range pool.Stats().MaxOpenConnections {
		conn := must(pool.Conn(t.Context()))
		defer conn.Close()
		for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "fullfsync": "1", "busy_timeout": "2000"} {
			var got string
			equal(t, conn.QueryRowContext(t.Context(), "PRAGMA "+pragma).Scan(&got), nil)
			equal(t, pragma+"="+got, pragma+"="+want)
		}
	}
}

func TestOverlappingReadersDoNotLetTheWALGrow(t *testing.T) {
	old := walLimit
	t.Cleanup(func() { walLimit = old })
	walLimit = 1 << 20
	dir := t.TempDir()
	s := open(t, dir)
	id := must(s.Activate(key)).ID
	var readers sync.WaitGroup
	var done atomic.Bool
	defer readers.Wait()
	defer done.Store(true)
	for range 4 {
		readers.Go(func() {
			for !done.Load() { // the sleep is a slow read
				_ = s.query(func(*sql.Rows) (bool, error) { time.Sleep(20 * time.Millisecond); return false, nil }, `SELECT 1 FROM sources`)
			}
		})
	}
	for i := range 30 {
		must(s.Append(id, progress, []Entry{{EventID: fmt.Sprint(i), Body: make([]byte, 128<<10)}}))
		if size := must(os.Stat(filepath.Join(dir, File+"-wal"))).Size(); size > 3*walLimit {
			t.Fatalf("the WAL has %d bytes after %d events", size, i+1)
		}
	}
}

func TestCrashBeforeWALWasOnIsRolledBack(t *testing.T) {
	dir, crashed := t.TempDir(), t.TempDir()
	db := must(connect(filepath.Join(dir, File), "_pragma=cache_size(1)"))
	defer db.Close()
	must(db.ExecContext(t.Context(), `CREATE TABLE other (x)`))
	tx := must(db.BeginTx(t.Context(), nil))
	must(tx.ExecContext(t.Context(), `INSERT INTO other VALUES (zeroblob(200000))`))
	equal(t, os.CopyFS(crashed, os.DirFS(dir)), nil)
	equal(t, tx.Rollback(), nil)
	fill(t, open(t, crashed))
}
