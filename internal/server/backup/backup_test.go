package backup_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/server/backup"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

var writeFixture = flag.Bool("write-fixture", false, "write the stored backup of the current format, if there is none")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func put(t *testing.T, path, content string) string {
	testkit.Check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
	return path
}

func read(path ...string) string { return string(must(os.ReadFile(filepath.Join(path...)))) }

func addEvents(db *store.DB, from, through int) {
	s := db.Tenant("default")
	id := must(s.Activate(store.Key{Host: "app", Name: "tick"})).ID
	for n := from; n <= through; n++ {
		must(s.Append(id, store.Progress{}, []store.Entry{{EventID: fmt.Sprint(n), Body: []byte("{}")}}))
	}
}

func countEvents(t *testing.T, dir string) int {
	db := must(store.Open(t.Context(), dir))
	defer db.Close()
	return len(must(db.Tenant("default").Read(1, 0, 10_000, 1<<20)))
}

// inUse returns a data directory with ten events, whose database is open.
func inUse(t *testing.T) (string, *store.DB) {
	dir := filepath.Join(t.TempDir(), "odd ?#%20 näme")
	db := must(store.Open(t.Context(), dir))
	addEvents(db, 1, 10)
	for _, name := range []string{"token", "oauth/login.json", "of/a/later version", "run/1234"} {
		put(t, filepath.Join(dir, name), "old "+name)
	}
	return dir, db
}

// contents leaves out the locks, which a restore makes even when it refuses.
func contents(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	testkit.Check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(name, ".lock") {
			all[name] = read(dir, name)
		}
		return err
	}))
	return all
}

func TestRestoreAfterACrashBringsBackAllAndKeepsWhatItReplaces(t *testing.T) {
	dir, db := inUse(t)
	file := filepath.Join(t.TempDir(), "backup.zip")
	written := must(backup.Write(t.Context(), dir, file))
	testkit.Equal(t, written.Files, []string{"events.db", "oauth/login.json", "of/a/later version", "token"})
	testkit.Equal(t, []any{must(os.Stat(file)).Mode().Perm(), len(must(os.ReadDir(filepath.Dir(file))))}, []any{fs.FileMode(0o600), 1})

	addEvents(db, 11, 30)
	put(t, filepath.Join(dir, "token"), "new token")
	put(t, filepath.Join(dir, "newer"), "new")
	crashed := filepath.Join(t.TempDir(), "crashed") // its events are all in the write-ahead log
	testkit.Check(t, errors.Join(os.CopyFS(crashed, os.DirFS(dir)), db.Close()))

	restored := must(backup.Restore(t.Context(), crashed, file))
	testkit.Equal(t, restored.Files, written.Files)
	testkit.Equal(t, []any{countEvents(t, crashed), read(crashed, "token"), read(crashed, "of/a/later version"), read(crashed, "run/1234")},
		[]any{10, "old token", "old of/a/later version", "old run/1234"})
	testkit.Equal(t, []any{countEvents(t, restored.Replaced), read(restored.Replaced, "token"), read(restored.Replaced, "newer")},
		[]any{30, "new token", "new"})
	testkit.Equal(t, must(backup.Write(t.Context(), crashed, file)).Files, written.Files)
}

func TestBackupOfABusyDatabaseIsOneMomentOfIt(t *testing.T) {
	dir, db := inUse(t)
	done := make(chan struct{})
	go func() {
		defer close(done)
		addEvents(db, 11, 150)
	}()
	file, fresh := filepath.Join(t.TempDir(), "b"), filepath.Join(t.TempDir(), "new")
	must(backup.Write(t.Context(), dir, file))
	<-done
	testkit.Check(t, db.Close())
	testkit.Equal(t, must(backup.Restore(t.Context(), fresh, file)).Replaced, "")
	count := countEvents(t, fresh)
	restored := must(store.Open(t.Context(), fresh))
	defer restored.Close()
	testkit.Equal(t, []any{count >= 10, must(restored.Tenant("default").Find(1)).Head}, []any{true, int64(count)})
}

func zipOf(t *testing.T, namesAndContents ...string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for pair := range slices.Chunk(namesAndContents, 2) {
		must(must(archive.Create(pair[0])).Write([]byte(pair[1])))
	}
	testkit.Check(t, archive.Close())
	return out.String()
}

func TestRestoreRefusesAndChangesNothing(t *testing.T) {
	dir, db := inUse(t)
	file := filepath.Join(t.TempDir(), "backup.zip")
	must(backup.Write(t.Context(), dir, file))
	refusal := func(file string) string {
		_, err := backup.Restore(t.Context(), dir, file)
		return fmt.Sprint(err)
	}
	testkit.Contains(t, refusal(file), "a bridge is running")
	testkit.Check(t, db.Close())
	releases := []func(){must(backup.MarkInUse(dir)), must(backup.MarkInUse(dir))}
	for _, release := range releases { // these are two bridges on PostgreSQL
		testkit.Contains(t, refusal(file), "a bridge is running")
		release()
	}

	const manifest, v1 = "mcpbridge-backup.json", `{"format":1}`
	before, good, database := contents(t, dir), read(file), read(dir, store.File)
	zeroed := database[:32<<10] + strings.Repeat("\x00", 16<<10) + database[48<<10:]
	for content, want := range map[string]string{
		"": "not a backup", "my notes": "not a backup", good[:len(good)-30]: "cut short", good[:600] + "flip" + good[604:]: "events.db",
		zeroed: "events.db", database[:len(database)/2]: "events.db",
		zipOf(t, "notes.txt", ""):                                  "not a backup of a bridge",
		zipOf(t, manifest, `{"format":2}`):                         "its format is 2",
		zipOf(t, manifest, v1):                                     "no files",
		zipOf(t, manifest, v1, "data/../outside", ""):              "which no backup has",
		zipOf(t, manifest, v1, "data/events.db-wal", ""):           "which no backup has",
		zipOf(t, manifest, v1, "data/events.db", zeroed):           "events.db",
		zipOf(t, manifest, v1, "data/events.db", ""):               "not the database of a bridge",
		zipOf(t, manifest, v1, "data/token", "", "data/token", ""): "exists",
	} {
		testkit.Contains(t, refusal(put(t, file, content)), want, "nothing was changed")
	}
	put(t, file+"-wal", "frames")
	testkit.Contains(t, refusal(put(t, file, database)), "part of it is in")
	testkit.Equal(t, contents(t, dir), before)
}

func TestBareDatabaseReplacesOnlyTheDatabase(t *testing.T) {
	dir, db := inUse(t)
	file := filepath.Join(t.TempDir(), "copy.db")
	must(store.CopyFile(t.Context(), filepath.Join(dir, store.File), file))
	addEvents(db, 11, 20)
	testkit.Check(t, db.Close())
	must(backup.Restore(t.Context(), dir, file))
	testkit.Equal(t, []any{countEvents(t, dir), read(dir, "token")}, []any{10, "old token"})
}

func TestInterruptedRestoreKeepsTheBridgeOutUntilItIsRunAgain(t *testing.T) {
	dir, db := inUse(t)
	file := filepath.Join(t.TempDir(), "backup.zip")
	must(backup.Write(t.Context(), dir, file))
	testkit.Check(t, db.Close())
	put(t, filepath.Join(dir, "restoring", "token"), "not moved yet")
	_, starting := backup.MarkInUse(dir)
	_, writing := backup.Write(t.Context(), dir, file)
	testkit.Contains(t, fmt.Sprint(starting), "run bridge-server restore again")
	testkit.Contains(t, fmt.Sprint(writing), "did not finish")
	must(backup.Restore(t.Context(), dir, file))
	must(backup.MarkInUse(dir))()
}

func TestBackupRefusesPlacesThatWouldLoseSomething(t *testing.T) {
	dir, db := inUse(t)
	defer db.Close()
	notes, free := put(t, filepath.Join(t.TempDir(), "notes"), "mine"), filepath.Join(t.TempDir(), "b")
	for places, want := range map[[2]string]string{
		{dir, notes}:                            "is not a backup",
		{dir, t.TempDir()}:                      "is not a backup",
		{dir, filepath.Join(dir, "oauth", "b")}: "inside the data directory",
		{dir + "x", free}:                       "no data directory", {t.TempDir(), free}: "nothing to back up",
	} {
		_, err := backup.Write(t.Context(), places[0], places[1])
		testkit.Contains(t, fmt.Sprint(err), want)
	}
	testkit.Equal(t, []any{read(notes), len(must(os.ReadDir(filepath.Dir(free))))}, []any{"mine", 0})
}

// The fixture was written when its format was new, and is never changed.
func TestBackupOfTheFirstFormatIsRestored(t *testing.T) {
	const fixture = "testdata/format-1.zip"
	if _, err := os.Stat(fixture); *writeFixture && err != nil {
		dir, db := inUse(t)
		must(backup.Write(t.Context(), dir, fixture))
		testkit.Check(t, db.Close())
	}
	dir := t.TempDir()
	must(backup.Restore(t.Context(), dir, fixture))
	testkit.Equal(t, []any{countEvents(t, dir), read(dir, "oauth/login.json")}, []any{10, "old oauth/login.json"})
}
