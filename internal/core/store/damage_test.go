package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const damageTestEvents = 200

// bodyOf is sometimes longer than a page, since SQLite does not notice all damage to such a row.
func bodyOf(position int64) []byte {
	size := 600
	if position%25 == 0 {
		size = 12_000
	}
	return fmt.Appendf(nil, `"<%d>%s"`, position, strings.Repeat("x", size))
}

// filledFile returns the content of a closed database with one source and one webhook.
func filledFile(t *testing.T) []byte {
	dir := t.TempDir()
	db := must(Open(t.Context(), dir))
	s, batch := db.Tenant("default"), events("e", damageTestEvents)
	for i := range batch {
		batch[i].Body = bodyOf(int64(i + 1))
	}
	must(s.Append(must(s.Activate(key)).ID, progress, batch))
	equal(t, errors.Join(s.PutWebhook(hook), db.Close()), nil)
	return must(os.ReadFile(filepath.Join(dir, File)))
}

func withZeros(t *testing.T, content []byte, at, length int) (dir string) {
	dir, content = t.TempDir(), bytes.Clone(content)
	clear(content[at:min(at+length, len(content))])
	equal(t, os.WriteFile(filepath.Join(dir, File), content, 0o600), nil)
	return dir
}

// readAll reads as a subscriber would, and checks that each event is whole or has a gap in its place.
func readAll(t *testing.T, db *DB) (read int) {
	s, rebuilds := db.Leased("default", Lease{}), 0
	for position := int64(0); position < damageTestEvents; {
		batch, err := s.Read(1, position, 50, 1<<20)
		if errors.Is(err, ErrFenced) && rebuilds == 0 {
			s, rebuilds = db.Leased("default", Lease{}), 1
			continue
		}
		equal(t, []any{err, len(batch) > 0}, []any{nil, true})
		for _, e := range batch {
			if e.Gap == nil {
				equal(t, []any{e.Position, string(e.Body)}, []any{position + 1, string(bodyOf(position + 1))})
				read++
			} else {
				equal(t, e.Gap.Cause, GapDamaged)
			}
			position = e.Position
		}
	}
	return read
}

func TestZerosInTheLogCostOnlyTheEventsThere(t *testing.T) {
	content, random := filledFile(t), rand.New(rand.NewPCG(4, 4))
	find := func(position int64) int { return bytes.LastIndex(content, bodyOf(position)[:20]) }
	places := [][2]int{
		{find(1) &^ 4095, 4096}, {find(100) &^ 4095, 16 << 10}, {len(content) - 8192, 8192}, // the start, the middle and the end
		{find(60) + 100, 10}, // within one event, which SQLite does not notice
	}
	for range 6 {
		places = append(places, [2]int{find(30) + random.IntN(find(170)-find(30)), 16 << 10})
	}
	for _, place := range places {
		t.Run(fmt.Sprint(place), func(t *testing.T) {
			dir := withZeros(t, content, place[0], place[1])
			damaged := must(os.ReadFile(filepath.Join(dir, File)))
			db := open(t, dir).db
			var rebuilds []Rebuild
			db.OnRebuild(func(r Rebuild) { rebuilds = append(rebuilds, r) })
			lost := damageTestEvents - readAll(t, db)
			equal(t, []any{lost > 0, lost <= 30, len(rebuilds), db.Condition()}, []any{true, true, 1, Condition{Rebuilt: true}})
			equal(t, bytes.Equal(must(os.ReadFile(filepath.Join(rebuilds[0].Kept, File))), damaged), true)

			s := db.Leased("default", Lease{})
			equal(t, []any{must(s.Webhooks()), must(s.Find(1)).Revision}, []any{[]Webhook{hook}, int64(rebuilds[0].Gaps)})
			equal(t, must(s.Append(1, progress, events("new", 1)))[0].Position, damageTestEvents+1)
			must(s.Trim(t.Context(), time.Now().AddDate(100, 0, 0), 1<<30, func(int64, int64) {}))
			equal(t, must(s.Read(1, 0, 10, 1<<20)), nil)
			equal(t, os.RemoveAll(rebuilds[0].Kept), nil)
			equal(t, db.Condition(), Condition{})
		})
	}
}

func TestLogWhoseRootPageIsLostBecomesOneGap(t *testing.T) {
	content := filledFile(t)
	var root int
	pool := open(t, withZeros(t, content, 0, 0)).db.pool
	equal(t, pool.QueryRowContext(t.Context(), `SELECT rootpage FROM sqlite_master WHERE name = 'entries'`).Scan(&root), nil)
	equal(t, readAll(t, open(t, withZeros(t, content, (root-1)*4096, 4096)).db), 0)
}

func TestRetentionMendsTheDamageThatItMeets(t *testing.T) {
	content := filledFile(t)
	db := open(t, withZeros(t, content, bytes.Index(content, bodyOf(90))&^4095, 4096)).db
	trim := func() error {
		_, err := db.Leased("default", Lease{}).Trim(t.Context(), time.Now().AddDate(100, 0, 0), 1<<30, func(int64, int64) {})
		return err
	}
	equal(t, []error{trim(), trim()}, []error{ErrFenced, nil})
	equal(t, must(db.Tenant("default").Read(1, 0, 10, 1<<20)), nil)
}

func TestDamageOutsideTheLogIsMendedAtTheStart(t *testing.T) {
	content := filledFile(t)
	db := open(t, withZeros(t, content, bytes.Index(content, []byte(hook.URL))&^4095, 4096)).db
	var tables []string
	db.OnRebuild(func(r Rebuild) { tables = r.Tables })
	equal(t, []any{tables, len(must(db.Tenant("default").Webhooks())), readAll(t, db)}, []any{[]string{"webhooks"}, 0, damageTestEvents})
}

func TestFileThatCannotBeRebuiltIsLeftAsItIs(t *testing.T) {
	dir := withZeros(t, filledFile(t), 0, 16<<10)
	before := must(os.ReadFile(filepath.Join(dir, File)))
	_, err := Open(t.Context(), dir)
	equal(t, strings.Contains(fmt.Sprint(err), "could not be mended"), true)
	equal(t, bytes.Equal(must(os.ReadFile(filepath.Join(dir, File))), before), true)
}

func TestReplacementThatACrashInterruptedIsFinished(t *testing.T) {
	content, temporary := filledFile(t), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Setenv("TMP", temporary)
	equal(t, os.Mkdir(filepath.Join(temporary, compactionPrefix+"1"), 0o700), nil)
	equal(t, os.WriteFile(filepath.Join(temporary, compactionPrefix+"1", File), content, 0o600), nil)
	for _, files := range []map[string][]byte{
		{File + ".rebuilt": content, File + "-wal": []byte("of the old file")},
		{File + ".rebuilt": content[:5000], File: content},
		{compactionPrefix + "1": nil, File: content[:5000]},
	} {
		dir := t.TempDir()
		for name, content := range files {
			equal(t, os.WriteFile(filepath.Join(dir, name), content, 0o600), nil)
		}
		equal(t, readAll(t, open(t, dir).db), damageTestEvents)
	}
	equal(t, len(must(os.ReadDir(temporary))), 0)
}

// The last release could leave a disk so full that its write-ahead log could not be emptied.
func TestCompactionKeepsWhatOnlyTheWriteAheadLogHas(t *testing.T) {
	running, crashed := withZeros(t, filledFile(t), 0, 0), filepath.Join(t.TempDir(), "crashed")
	s := open(t, running)
	for i := range 20 {
		must(s.Append(1, progress, events(fmt.Sprint(i, "-"), 1)))
	}
	equal(t, os.CopyFS(crashed, os.DirFS(running)), nil)
	f := &file{path: filepath.Join(crashed, File)}
	before := sizeOf(f.path) + sizeOf(f.path+"-wal")
	equal(t, f.compactElsewhere(t.Context()), nil)
	equal(t, []any{sizeOf(f.path) < before, exists(f.path + "-wal"), f.siblings(compactionPrefix)}, []any{true, false, []string(nil)})
	equal(t, len(must(open(t, crashed).Read(1, 0, 1000, 1<<20))), damageTestEvents+20)
}

func TestCopyOfADamagedFileIsSound(t *testing.T) {
	content, to := filledFile(t), t.TempDir()
	from := filepath.Join(withZeros(t, content, bytes.Index(content, bodyOf(60))+100, 10), File)
	equal(t, isDamage(VerifyFile(t.Context(), from)), true)
	equal(t, must(CopyFile(t.Context(), from, filepath.Join(to, File))), &Loss{Tables: []string{"entries"}, Gaps: 1})
	equal(t, VerifyFile(t.Context(), filepath.Join(to, File)), nil)
	equal(t, readAll(t, open(t, to).db), damageTestEvents-1)
}
