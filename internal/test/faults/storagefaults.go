//go:build linux

package faults

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
)

// storageFault does its harm, and returns when the bridge is up again.
type storageFault struct {
	name string
	do   func(*storageRun, *rand.Rand)
}

var (
	ofStorage = []storageFault{
		{"a backup is restored", (*storageRun).restoreBackup},
		{"a plain copy of the directory is put back", (*storageRun).restoreCopy},
		{"part of the database is zeroed", (*storageRun).zeroPart},
		{"the log fills its disk", (*storageRun).fillDisk},
		{"a repair brings an event from outside its gap", (*storageRun).repairOutside},
	}
	// pileUp takes as long as the others together, and slows every later start, so only a long run has it.
	pileUp = storageFault{"one-off subscriptions pile up", (*storageRun).pileUpSubscriptions}
)

func (s *storageRun) outside(name ...string) string {
	return filepath.Join(s.disk.Outside, filepath.Join(name...))
}

// runCommand runs one of bridge-server's own commands, which must end with this code.
func (s *storageRun) runCommand(code int, args ...string) {
	cmd := s.command(s.Server, args...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		s.failf("bridge-server %s ended with %v:\n%s", args[0], err, output)
	}
}

// tidy deletes what the bridge has put aside, since the disk is small. There must be something.
func (s *storageRun) tidy(pattern string) {
	kept, _ := filepath.Glob(s.outside("data", pattern, store.File))
	if len(kept) == 0 {
		s.failf("nothing was kept in %s", pattern)
	}
	for _, file := range kept {
		s.must(os.RemoveAll(filepath.Dir(file)))
	}
}

func (s *storageRun) restoreBackup(random *rand.Rand) {
	file := filepath.Join(s.t.TempDir(), "backup.zip")
	s.runCommand(0, "backup", file)
	s.runCommand(1, "restore", file) // the bridge is running
	s.undo(random, func() { s.runCommand(0, "restore", file) })
	s.tidy("replaced-*")
}

func (s *storageRun) restoreCopy(random *rand.Rand) {
	copied := s.t.TempDir()
	s.restart(random, func() { s.must(os.CopyFS(copied, os.DirFS(s.outside("data")))) })
	s.undo(random, func() {
		s.must(os.RemoveAll(s.outside("data")))
		s.must(os.CopyFS(s.outside("data"), os.DirFS(copied)))
	})
}

// undo stores more events, and then has restore take them away. The host forgets them too, so that other events take
// their positions. One witness comes back only when the log has grown past its cursor.
func (s *storageRun) undo(random *rand.Rand, restore func()) {
	undone := 1 + random.IntN(100)
	s.emitAndAwait(undone, s.witnesses...)
	others, release := s.holdBack()
	defer release()
	s.restart(random, func() {
		restore()
		s.host.query.Store(new(fmt.Sprint("name=clock&instance=", s.names.Add(1))))
		s.feed.forget()
	})
	s.await("the new instance is subscribed to", func() bool {
		n := s.feed.emit(0)
		syncx.Sleep(s.ctx, 4*redial)
		return others[0].has(n)
	})
	s.emitAndAwait(undone+random.IntN(50), others...)
}

// zeroPart damages events that one witness has yet to read.
func (s *storageRun) zeroPart(random *rand.Rand) {
	others, release := s.holdBack()
	s.emitAndAwait(20+random.IntN(40), others...)
	victim := s.feed.emit(0)
	s.emitAndAwait(20, others...)
	s.life.Add(1)
	s.bridge.stop(syscall.SIGTERM) // which leaves all events in the one file
	content, err := os.ReadFile(s.outside("data", store.File))
	s.must(err)
	// A page that was freed may hold an older copy of the event, so each copy is hit.
	mark, wholePage := fmt.Appendf(nil, `{"n":%d,`, victim), random.IntN(2) == 0
	for bytes.Contains(content, mark) {
		at := bytes.Index(content, mark)
		page := at &^ 4095
		if wholePage {
			clear(content[page : page+4096])
		} else {
			clear(content[at : at+len(mark)]) // SQLite does not notice this
		}
	}
	s.must(os.WriteFile(s.outside("data", store.File), content, 0o600))
	s.startServer()
	release()
	s.emitAndAwait(1, s.witnesses...)
	if s.witnesses[2].has(victim) || !s.warns("log_damaged") {
		s.failf("the damage to event %d went unnoticed", victim)
	}
	s.tidy(store.DamagedPrefix + "*")
}

// fillDisk leaves the log a little room, lets it fill that, and restarts the bridge with a lower limit. The disk stays full.
func (s *storageRun) fillDisk(random *rand.Rand) {
	var room syscall.Statfs_t
	s.must(syscall.Statfs(s.disk.Outside, &room))
	left := uint64(1<<20 + random.IntN(1<<20))                                            //nolint:gosec // it is positive
	s.must(os.WriteFile(s.outside("filler"), make([]byte, room.Bavail*4096-left), 0o600)) // tmpfs counts in pages
	s.await("/readyz tells of the full disk", func() bool {
		for range 50 {
			s.feed.emit(0)
		}
		syncx.Sleep(s.ctx, redial)
		return s.warns("disk_full")
	})
	s.restart(random, func() {}, "--max-stored-bytes", "256KiB")
	for range 3 {
		s.emitAndAwait(30, s.witnesses...)
	}
	s.restart(random, func() { s.must(os.Remove(s.outside("filler"))) })
}

// pileUpSubscriptions makes more than a host may have. Each is closed at once, so none may be refused.
func (s *storageRun) pileUpSubscriptions(random *rand.Rand) {
	s.await("the source is attached", s.host.present.Load)
	for range eventlog.MaxSourcesPerHost + random.IntN(20) {
		if s.ctx.Err() == nil {
			s.poll(fmt.Sprintf(`{"only":%d}`, s.names.Add(1)))
		}
	}
	s.restart(random, func() {})
	s.await("the source is attached", s.host.present.Load)
	s.poll(fmt.Sprintf(`{"only":%d}`, s.names.Add(1)))
}

// repairOutside uses the gap with which every new source begins.
func (s *storageRun) repairOutside(random *rand.Rand) {
	s.await("the source is attached", s.host.present.Load)
	cursor := s.poll(fmt.Sprintf(`{"only":%d}`, s.names.Add(1))).Get("result", "cursor").Text()
	epoch, _, _ := strings.Cut(s.origin.Text(), ".")
	path := fmt.Sprintf("/api/gaps/%s.%s.1/repair", epoch[:10], strings.Split(cursor, ".")[1])
	for _, attempt := range []struct {
		stamp  time.Time
		status int
	}{
		{time.Now().Add(between(random, time.Minute, 24*time.Hour)), http.StatusBadRequest},
		{time.Now().Add(-between(random, time.Minute, time.Hour)), http.StatusOK},
	} {
		status, answer := s.api(http.MethodPost, path, fmt.Sprintf(
			`{"expectedCompletenessRevision":1,"events":[{"eventId":"r","timestamp":%q,"data":{}}]}`, attempt.stamp.Format(time.RFC3339)))
		if status != attempt.status {
			s.failf("a repair with an event of %v got %d: %s", attempt.stamp, status, answer)
		}
	}
}
