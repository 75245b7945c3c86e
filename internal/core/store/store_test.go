package store

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

var writeFixture = flag.Bool("write-fixture", false, "write the stored database of the current format, if there is none")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func open(t *testing.T, dir string) *Store {
	db := must(Open(t.Context(), dir))
	t.Cleanup(func() { equal(t, db.Close(), nil) })
	return db.Tenant("default")
}

var (
	noon     = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)
	key      = Key{Location: "/work space", Host: "editor", Session: "chat-1", Name: "file.saved", Arguments: `{"glob":"*.go"}`}
	progress = Progress{Instance: "tab-1", Cursor: new("c\x00é"), Covered: noon}
	entries  = []Entry{
		{Position: 1, Received: noon, Gap: &Gap{Cause: "not_subscribed", To: noon}},
		{Position: 2, Received: noon, Session: "chat-1", Body: []byte(`{"eventId":"e\u0000","data":{"n":9007199254740993}}`)},
	}
	hook = Webhook{
		ID: "sub_1", Key: key, KnownAs: "editor.file.saved", Principal: "default", URL: "https://receiver.example/a",
		Secret: "not a secret", Salt: "salt", Expires: noon, Cursor: "epoch.1.1",
	}
)

func fill(t *testing.T, s *Store) {
	event := entries[1]
	event.EventID = "e\x00"
	equal(t, len(must(s.Append(must(s.Activate(key)).ID, progress, []Entry{entries[0], event, event}))), 2)
	equal(t, s.PutWebhook(hook), nil)
}

func checkFilled(t *testing.T, s *Store) {
	equal(t, must(s.Active()), []Source{{ID: 1, Key: key, Progress: progress, Head: 2, Revision: 1}})
	equal(t, must(s.Read(1, 0, 10, 1<<20)), entries)
	equal(t, must(s.Webhooks()), []Webhook{hook})
	added := must(s.Append(1, progress, []Entry{{EventID: "e\x00", Body: []byte("{}")}, {EventID: "new", Body: []byte("{}")}}))
	equal(t, []int64{int64(len(added)), added[0].Position}, []int64{1, 3})
}

func whatIsStoredComesBack(t *testing.T, reopen func() *DB) {
	s := reopen().Tenant("default")
	fill(t, s)
	checkFilled(t, s)
	equal(t, must(s.FirstSince(1, 1, noon)), 2)
	equal(t, s.Lapse(1), nil)
	equal(t, must(s.Active()), nil)
	equal(t, must(s.Activate(key)).Head, 3)

	changed := hook
	changed.Secret, changed.Cursor = "other", "later"
	equal(t, errors.Join(s.PutWebhook(hook), s.RefreshWebhook(hook.ID, "other", noon), s.AdvanceWebhook(hook.ID, "later")), nil)
	equal(t, must(s.Webhooks()), []Webhook{changed})
	equal(t, s.DeleteWebhook(hook.ID), nil)
	equal(t, must(s.Webhooks()), nil)
}

// Each format has a database in testdata, written when it was new and never changed.
func TestDatabaseOfEveryFormatOpensWhole(t *testing.T) {
	for version := 1; version <= len(migrations); version++ {
		dir, fixture := t.TempDir(), fmt.Sprintf("testdata/format-%d.db", version)
		if _, err := os.Stat(fixture); *writeFixture && err != nil && version == len(migrations) {
			s := must(Open(t.Context(), dir))
			fill(t, s.Tenant("default"))
			equal(t, s.Tenant("default").AddSession(fixtureSession), nil)
			addFixtureSentType(t, s.Tenant("default"))
			equal(t, errors.Join(s.Close(), os.WriteFile(fixture, must(os.ReadFile(filepath.Join(dir, File))), 0o600)), nil)
		}
		equal(t, os.WriteFile(filepath.Join(dir, File), must(os.ReadFile(fixture)), 0o600), nil)
		s := open(t, dir)
		checkFilled(t, s)
		checkFixtureSession(t, s, version)
		checkFixtureSentType(t, s, version)
	}
}

func TestNewerDatabaseIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	s := must(Open(t.Context(), dir))
	equal(t, errors.Join(s.exec(`UPDATE meta SET value = '999' WHERE name = 'version'`), s.Close()), nil)
	before := must(os.ReadFile(filepath.Join(dir, File)))
	_, err := Open(t.Context(), dir)
	equal(t, errors.Is(err, ErrNewer), true)
	equal(t, bytes.Equal(must(os.ReadFile(filepath.Join(dir, File))), before), true)
}

func TestDirectoryIsPrivateAndHasOneUser(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#%20 näme")
	fill(t, open(t, dir))
	for _, name := range []string{File, File + "-wal"} {
		equal(t, must(os.Stat(filepath.Join(dir, name))).Mode().Perm(), 0o600)
	}
	_, err := Open(t.Context(), dir)
	equal(t, strings.Contains(fmt.Sprint(err), "another bridge"), true)
}

func retentionTakesTheOldAndThenFromTheLargest(t *testing.T, reopen func() *DB) {
	s := reopen().Tenant("default")
	var ids []int64
	for name, count := range map[string]int{"flood": 300, "quiet": 10} {
		var batch []Entry
		for i := range count {
			batch = append(batch, Entry{Received: noon.Add(time.Duration(i) * time.Second), EventID: fmt.Sprintf("%03d", i), Body: make([]byte, 0)})
		}
		id := must(s.Activate(Key{Name: name})).ID
		must(s.Append(id, progress, batch))
		ids = append(ids, id)
		if name == "flood" && len(ids) == 2 {
			ids[0], ids[1] = ids[1], ids[0]
		}
	}
	left := func(cutoff time.Time, room int64) (counts []int) {
		must(s.Trim(t.Context(), cutoff, room*(entryOverhead+6), func(int64, int64) {}))
		for _, id := range ids {
			counts = append(counts, len(must(s.Read(id, 0, 1000, 1<<20))))
		}
		return counts
	}
	equal(t, left(noon.Add(2*time.Second), 1000), []int{298, 8})
	equal(t, left(noon, 58), []int{50, 8})
	equal(t, must(s.Read(ids[0], 0, 1, 1))[0].Position, 251)
	equal(t, s.Lapse(ids[1]), nil)
	equal(t, left(time.Now().AddDate(100, 0, 0), 1000), []int{0, 0})
	equal(t, must(s.Find(ids[0])).Head, 300)
	equal(t, must(s.Find(ids[1])), nil)
}
