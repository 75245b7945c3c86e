package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/test/servers"
)

// suite runs on both databases. Each call of reopen is another worker on the same, empty at first, database.
var suite = map[string]func(t *testing.T, reopen func() *DB){
	"what is stored comes back":            whatIsStoredComesBack,
	"retention":                            retentionTakesTheOldAndThenFromTheLargest,
	"conclusions":                          aConclusionCommitsOnlyIfItsSourcesStillBearItOut,
	"tenants share nothing":                tenantsShareNothing,
	"duplicates leave no position out":     duplicatesLeaveNoPositionOut,
	"a reader skips no late commit":        aReaderSkipsNoLateCommit,
	"two workers race a gap and a repair":  twoWorkersRaceAGapAgainstARepair,
	"a lease has one holder and is fenced": aLeaseHasOneHolderAndIsFenced,
	"pins and tasks":                       pinsAndTasks,
	"sessions":                             sessionsAreClaimedOnceAndStayDeleted,
}

func TestOnSQLite(t *testing.T) {
	for name, test := range suite {
		t.Run(name, func(t *testing.T) {
			db := open(t, t.TempDir()).db
			test(t, func() *DB { return db })
		})
	}
}

func openPostgres(t *testing.T, url string) *DB {
	db := must(OpenPostgres(t.Context(), url))
	t.Cleanup(func() { equal(t, db.Close(), nil) })
	return db
}

func TestOnPostgreSQL(t *testing.T) {
	server := servers.StartPostgres(t)
	for name, test := range suite {
		t.Run(name, func(t *testing.T) {
			url := server.NewDatabase(t)
			test(t, func() *DB { return openPostgres(t, url) })
		})
	}
	for name, test := range map[string]func(*testing.T, *servers.Postgres){
		"nodes that start at once migrate once":     nodesThatStartAtOnceMigrateOnce,
		"every format opens whole":                  everyFormatOpensWhole,
		"a stalled holder delays the next, briefly": aStalledHolderDelaysTheNextBriefly,
		"it works again after the server's restart": itWorksAgainAfterARestart,
		"no error has the password of a wrong URL":  noErrorHasThePassword,
	} {
		t.Run(name, func(t *testing.T) { test(t, server) })
	}
}

func event(id string) Entry { return Entry{Received: noon, EventID: id, Body: []byte(`"` + id + `"`)} }

func tenantsShareNothing(t *testing.T, reopen func() *DB) {
	db := reopen()
	ours, theirs := db.Tenant("default"), db.Tenant("acme")
	fill(t, ours)
	equal(t, ours.PutPattern(Pattern{ID: "p", Owner: "s", Name: "n", Document: []byte("{}")}, nil), nil)
	equal(
		t,
		[]any{
			must(theirs.Active()),
			must(theirs.Find(1)),
			must(theirs.Lookup(key)),
			must(theirs.Webhooks()),
			must(theirs.Patterns()),
			must(theirs.Empty()),
		},
		[]any{[]Source(nil), (*Source)(nil), (*Source)(nil), []Webhook(nil), []Pattern(nil), true},
	)
	equal(t, must(theirs.Named(key.Host, key.Name, key.Arguments)), nil)
	equal(t, theirs.Digest("a") == ours.Digest("a"), false)

	equal(t, must(theirs.Activate(key)).Head, 0)
	equal(t, theirs.PutPattern(Pattern{ID: "q", Owner: "s", Name: "n", Document: []byte("{}")}, nil), nil)
	must(theirs.Trim(t.Context(), time.Now().AddDate(1, 0, 0), 0, func(int64, int64) {}))
	checkFilled(t, ours)
	equal(t, slices.Sorted(slices.Values(must(db.Tenants()))), []string{"acme", "default"})
}

func duplicatesLeaveNoPositionOut(t *testing.T, reopen func() *DB) {
	s := reopen().Tenant("default")
	id := must(s.Activate(key)).ID
	var batch []Entry
	for i := range 300 { // some stretches are all new, some mixed, and some all known
		batch = append(batch, event(fmt.Sprint(min(i, 100+i%70))))
	}
	added, stored := must(s.Append(id, progress, batch)), must(s.Read(id, 0, 1000, 1<<20))
	equal(t, []int{len(added), len(stored), int(must(s.Find(id)).Head)}, []int{170, 170, 170})
	for i := range stored {
		equal(t, []any{stored[i].Position, added[i].Position, string(stored[i].Body)}, []any{int64(i + 1), int64(i + 1), string(added[i].Body)})
	}
}

// A sequence would give the first writer the lower position and let the second commit before it.
func aReaderSkipsNoLateCommit(t *testing.T, reopen func() *DB) {
	reader := reopen().Tenant("default")
	id := must(reader.Activate(key)).ID
	const writers, each = 3, 40
	committed := make(chan struct{}, writers*each)
	for w := range writers {
		s := reopen().Tenant("default")
		go func() {
			for i := range each {
				must(s.Append(id, progress, []Entry{event(fmt.Sprint(w, "-", i))}))
				committed <- struct{}{}
			}
		}()
	}
	var position int64
	for range writers * each {
		<-committed
		for _, e := range must(reader.Read(id, position, 1000, 1<<20)) {
			position++
			equal(t, e.Position, position)
		}
	}
	equal(t, position, writers*each)
}

// One worker records a gap while another repairs the one before. The repair holds only if it came first,
// and a conclusion from before either never commits.
func twoWorkersRaceAGapAgainstARepair(t *testing.T, reopen func() *DB) {
	a, b := reopen().Tenant("default"), reopen().Tenant("default")
	id, out := must(a.Activate(key)).ID, must(a.Activate(Key{Name: "outcomes"})).ID
	equal(t, a.PutPattern(Pattern{ID: "p", Document: []byte("{}")}, nil), nil)
	for round := range 25 {
		gap := must(a.Append(id, progress, entries[:1]))[0].Position
		before := must(a.Find(id))
		var second int64
		var repair []Entry
		var err error
		racers := []func(){
			func() { second = must(a.Append(id, progress, entries[:1]))[0].Position },
			func() { repair, err = b.Repair(id, gap, before.Revision, []Entry{event(fmt.Sprint(round))}) },
		}
		var racing sync.WaitGroup
		racing.Go(racers[round%2])
		racing.Go(racers[1-round%2])
		racing.Wait()
		gaps, after := must(b.Gaps(id, second, 2)), must(b.Find(id))
		equal(t, []bool{gaps[0].Repaired, gaps[1].Repaired}, []bool{false, err == nil})
		if err == nil {
			equal(t, []int64{repair[0].Position, second, after.Revision}, []int64{gap + 1, gap + 3, before.Revision + 2})
		} else {
			equal(t, []any{err, second, after.Head, after.Revision}, []any{ErrStale, gap + 1, gap + 1, before.Revision + 1})
		}
		_, _, err = b.Conclude(
			out,
			Conclusion{
				Pattern:  "p",
				Marks:    []Mark{{Source: id, Head: before.Head, Revision: before.Revision}},
				Outcomes: []Outcome{{Entry: event("match")}},
			},
		)
		equal(t, err, ErrOvertaken)
	}
}

func aLeaseHasOneHolderAndIsFenced(t *testing.T, reopen func() *DB) {
	dbs, leases := []*DB{reopen(), reopen(), reopen()}, make([]Lease, 3)
	must(dbs[0].Tenant("acme").Activate(key))
	equal(t, must(dbs[0].Join()), nil)
	equal(t, must(dbs[0].Orphans()), []string{"acme"})
	var claiming sync.WaitGroup
	for i, db := range dbs {
		claiming.Go(func() {
			must(0, db.Renew(fmt.Sprint(i), time.Hour))
			leases[i] = must(db.Claim("acme", fmt.Sprint(i)))
		})
	}
	claiming.Wait()
	first := leases[0]
	equal(t, []any{leases, must(dbs[0].Orphans()), len(must(dbs[0].Join()))}, []any{[]Lease{first, first, first}, []string(nil), 3})
	old := dbs[0].Leased("acme", first)
	must(old.Append(1, progress, []Entry{event("in time")}))

	equal(t, errors.Join(dbs[0].Renew(first.Holder, -time.Second), dbs[1].Renew("next", time.Hour)), nil)
	equal(t, must(dbs[1].Orphans()), []string{"acme"})
	next := must(dbs[1].Claim("acme", "next"))
	equal(t, next, Lease{"next", first.Fence + 1})
	equal(t, dbs[0].Renew(first.Holder, time.Hour), nil) // it wakes up
	equal(t, must(dbs[0].Claim("acme", first.Holder)), next)
	_, err := old.Append(1, progress, []Entry{event("late")})
	_, _, concluded := old.Conclude(1, Conclusion{})
	equal(
		t,
		[]error{err, concluded, old.AdvanceWebhook("w", "c"), old.Checkpoint("p", nil, nil), old.Release()},
		[]error{ErrFenced, ErrFenced, ErrFenced, ErrFenced, nil},
	)
	equal(t, must(dbs[1].Leased("acme", next).Append(1, progress, []Entry{event("next")}))[0].Position, 2)
}

func pinsAndTasks(t *testing.T, reopen func() *DB) {
	db := reopen()
	s, later, earlier := db.Tenant("acme"), Pin{"s", "app", "/x", "2", noon.UnixNano() + 2}, Pin{"s", "app", "", "1", noon.UnixNano() + 1}
	equal(t, errors.Join(s.PutPin(later, noon), s.PutPin(earlier, noon)), nil)
	equal(t, [][]Pin{must(s.Pins()), must(db.Tenant("default").Pins())}, [][]Pin{{later}, nil})
	earlier.Name = "other"
	equal(t, s.PutPin(earlier, noon.Add(time.Second)), nil)
	equal(t, must(s.Pins()), []Pin{earlier})

	equal(t, db.PutTasks([]Task{{"h", "1", "a"}, {"h", "2", "a"}, {"h", "2", "b"}}, time.Time{}), nil)
	for task, want := range map[Task]bool{{"h", "1", "a"}: true, {"h", "2", "a"}: false, {"h", "", "b"}: true, {"g", "", "a"}: false} {
		equal(t, must(db.HasTask(task, time.Time{})), want)
	}
	equal(t, must(db.HasTask(Task{"h", "1", "a"}, time.Now().Add(time.Hour))), false)
	equal(t, db.PutTasks(nil, time.Now().Add(time.Hour)), nil)
	equal(t, must(db.HasTask(Task{"h", "1", "a"}, time.Time{})), false)
}

func nodesThatStartAtOnceMigrateOnce(t *testing.T, server *servers.Postgres) {
	url, epochs := server.NewDatabase(t), make([]string, 4)
	var starting sync.WaitGroup
	for i := range epochs {
		starting.Go(func() { epochs[i] = openPostgres(t, url).Epoch })
	}
	starting.Wait()
	equal(t, len(slices.Compact(epochs)), 1)
	equal(t, openPostgres(t, url).exec(`UPDATE meta SET value = '999' WHERE name = 'version'`), nil)
	_, err := OpenPostgres(t.Context(), url)
	equal(t, errors.Is(err, ErrNewer), true)
}

// everyFormatOpensWhole makes the tables of each format, and fills them with the rows of its fixture.
func everyFormatOpensWhole(t *testing.T, server *servers.Postgres) {
	for version := 1; version <= len(migrations); version++ {
		url, file := server.NewDatabase(t), filepath.Join(t.TempDir(), File)
		equal(t, os.WriteFile(file, must(os.ReadFile(fmt.Sprintf("testdata/format-%d.db", version))), 0o600), nil)
		from, to := must(connect(file, "")), must(sql.Open("pgx", url))
		for _, statement := range slices.Concat(migrations[:version]...) {
			must(to.ExecContext(t.Context(), statement))
		}
		for _, table := range allRows(t, from, `SELECT name FROM sqlite_master WHERE type = 'table'`) {
			name := fmt.Sprint(table[0])
			must(to.ExecContext(t.Context(), `DELETE FROM `+name))
			for _, row := range allRows(t, from, `SELECT * FROM `+name) {
				var places []string
				for i := range row {
					places = append(places, fmt.Sprint("$", i+1))
				}
				must(to.ExecContext(t.Context(), `INSERT INTO `+name+` VALUES (`+strings.Join(places, ",")+`)`, row...))
			}
		}
		equal(t, errors.Join(from.Close(), to.Close()), nil)
		s := openPostgres(t, url).Tenant("default")
		checkFilled(t, s)
		checkFixtureSession(t, s, version)
		checkFixtureSentType(t, s, version)
	}
}

func allRows(t *testing.T, db *sql.DB, query string) (all [][]any) {
	rows := must(db.QueryContext(t.Context(), query))
	defer rows.Close()
	for rows.Next() {
		row := make([]any, len(must(rows.Columns())))
		var pointers []any
		for i := range row {
			pointers = append(pointers, &row[i])
		}
		equal(t, rows.Scan(pointers...), nil)
		all = append(all, row)
	}
	equal(t, rows.Err(), nil)
	return all
}

// A holder that stalls within a transaction has its lease's row locked, until the server ends its session.
func aStalledHolderDelaysTheNextBriefly(t *testing.T, server *servers.Postgres) {
	url := server.NewDatabase(t)
	stalled, next := openPostgres(t, url+"&idle_in_transaction_session_timeout=300"), openPostgres(t, url)
	equal(t, stalled.Renew("old", time.Hour), nil)
	old := stalled.Leased("acme", must(stalled.Claim("acme", "old")))
	id, inside, resume, failed := must(old.Activate(key)).ID, make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		failed <- old.write(func(ctx context.Context, tx *sql.Tx) error {
			must(old.insert(ctx, tx, id, 0, []Entry{event("late")}))
			close(inside)
			<-resume
			return nil
		})
	}()
	<-inside
	equal(t, errors.Join(next.Resign("old"), next.Renew("new", time.Hour)), nil)
	s := next.Leased("acme", must(next.Claim("acme", "new")))
	close(resume)
	equal(t, <-failed != nil, true)
	equal(t, must(s.Append(id, progress, []Entry{event("next")}))[0].Position, 1)
}

func itWorksAgainAfterARestart(t *testing.T, server *servers.Postgres) {
	s := openPostgres(t, server.NewDatabase(t)).Tenant("default")
	fill(t, s)
	server.Stop()
	_, err := s.Append(1, Progress{}, []Entry{event("lost")})
	equal(t, err != nil, true)
	server.Start()
	checkFilled(t, s)
}

func noErrorHasThePassword(t *testing.T, server *servers.Postgres) {
	url := strings.Replace(server.NewDatabase(t), "postgres@", "postgres:s3cret@", 1)
	for _, wrong := range []string{
		strings.Replace(url, "/test", "/missing", 1), strings.Replace(url, "s3cret", "s3cret%", 1), strings.Replace(url, "s3cret", "x/s3cret", 1),
		url + "&connect_timeout=soon", strings.Replace(url, "postgres://", "mysql://", 1), "password=s3cret",
	} {
		_, err := OpenPostgres(t.Context(), wrong)
		equal(t, err != nil && !strings.Contains(err.Error(), "s3cret"), true)
	}
}
