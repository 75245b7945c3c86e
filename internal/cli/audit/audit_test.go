package audit

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// disk takes as many bytes as it has room for.
type disk struct {
	mu   sync.Mutex
	room int
	text bytes.Buffer
	hang chan struct{}
}

func (d *disk) Write(b []byte) (int, error) {
	if d.hang != nil {
		<-d.hang
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	n, _ := d.text.Write(b[:min(len(b), d.room)])
	d.room -= n
	if n < len(b) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func (d *disk) Close() error { return nil }

func (d *disk) free() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.room = 1 << 30
}

func logTo(said *bytes.Buffer) *slog.Logger { return slog.New(slog.NewTextHandler(said, nil)) }

func TestRecordsWaitForAFullDiskAndThoseWithNoRoomAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var said bytes.Buffer
		d := &disk{room: 3}
		l := New(d, logTo(&said))
		l.Add("first")
		synctest.Wait()
		large := strings.Repeat("x", MaxQueue/16-3) // with its quotes and line break, sixteen fill the queue
		for range 16 + 3 {
			l.Add(large)
		}
		testkit.Equal(t, l.Lost(), 3)
		d.free()
		time.Sleep(2 * retry)
		l.Add("last")
		l.Close()
		testkit.Equal(t, strings.ReplaceAll(d.text.String(), large, "x"), `"first"`+"\n"+strings.Repeat(`"x"`+"\n", 16)+
			`{"time":"2000-01-01T00:00:01Z","lost":3}`+"\n"+`"last"`+"\n")
		testkit.Contains(t, said.String(), "no space left", "are being lost", `were lost" count=3`, "takes records again")
		testkit.Equal(t, strings.Contains(said.String(), "at shutdown"), false)
	})
}

func TestShutdownCountsWhatAFullOrHungDiskDidNotTake(t *testing.T) {
	for lost, hangs := range map[int]bool{3: false, 5: true} {
		synctest.Test(t, func(t *testing.T) {
			var said bytes.Buffer
			d := &disk{room: 5}
			if hangs {
				d.room, d.hang = 1<<30, make(chan struct{})
				defer close(d.hang)
			}
			l := New(d, logTo(&said))
			for i := range 5 {
				l.Add(i)
				synctest.Wait()
			}
			l.Close()
			testkit.Contains(t, said.String(), fmt.Sprintf(`lost at shutdown" count=%d`, lost))
		})
	}
}

func TestFileIsFollowedThroughEachKindOfRotation(t *testing.T) {
	for name, rotate := range map[string]func(path string) error{
		"renamed":   func(path string) error { return os.Rename(path, path+".1") },
		"deleted":   os.Remove,
		"truncated": func(path string) error { return os.Truncate(path, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "audit.log")
			holds := func(want string) {
				t.Helper()
				content, err := os.ReadFile(path)
				testkit.Check(t, err)
				testkit.Equal(t, string(content), want)
			}
			testkit.Check(t, os.WriteFile(path, []byte(`{"cut":`), 0o600))
			f, err := OpenFile(path)
			testkit.Check(t, err)
			fmt.Fprint(f, "1\n2") // as a write that fails within a line
			holds("{\"cut\":\n1\n2")
			testkit.Check(t, rotate(path))
			fmt.Fprint(f, "2\n")
			fmt.Fprint(f, "3\n")
			testkit.Check(t, f.Close())
			holds("22\n3\n")
			info, _ := os.Stat(path)
			testkit.Equal(t, info.Mode(), 0o600)
		})
	}
}
