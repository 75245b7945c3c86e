package patternrun_test

import (
	"database/sql"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// exec changes the database behind the bridge's back.
func (w *world) exec(statement string) {
	w.t.Helper()
	synctest.Wait()
	db, err := sql.Open("sqlite", filepath.Join(w.dir, store.File))
	testkit.Check(w.t, err)
	defer db.Close()
	_, err = db.ExecContext(w.t.Context(), statement)
	testkit.Check(w.t, err)
}

func TestMatchThatWasNotStoredIsJudgedAgain(t *testing.T) {
	for name, c := range map[string]struct{ spoil, mend string }{
		"the write fails":      {`CREATE TRIGGER fail BEFORE UPDATE OF counts ON patterns BEGIN SELECT RAISE(ABORT, 'full'); END`, `DROP TRIGGER fail`},
		"the log has moved on": {`UPDATE sources SET revision = revision + 1`, `UPDATE sources SET revision = revision - 1`},
	} {
		for want, meanwhile := range map[string]func(*world){matched: func(*world) {}, "": func(w *world) { w.emit("b", 30) }} {
			t.Run(name, func(t *testing.T) {
				play(t, "push", func(t *testing.T, w *world) {
					w.at(-35).create(exact+`"once":true,`+aThenNoB).emit("a", 0).at(60).exec(c.spoil)
					testkit.Equal(t, w.heartbeat(61).gives("").inspect().Get("problem").Exists(), name == "the write fails")
					meanwhile(w)
					w.exec(c.mend)
					testkit.Equal(t, w.at(70).gives(want).inspect().Get("problem").Exists(), false)
				})
			})
		}
	}
}

func TestUnreadablePatternIsListedAndCanBeReplaced(t *testing.T) {
	for _, document := range []string{`{"name":"p","someday":{}}`, `{"name":"p`} {
		play(t, "push", func(t *testing.T, w *world) {
			w.create(exact + aThenNoB).exec(`UPDATE patterns SET document = '` + document + `'`)
			w.crash()
			w.attach("")
			testkit.Equal(t, testkit.Texts(w.call("list_patterns", `{}`).Get("patterns"), "state"), []string{"unreadable"})
			testkit.Equal(t, w.inspect().Get("state").Text(), "unreadable")
			w.at(-35).create(exact+aThenNoB).emit("a", 0).heartbeat(61).gives(matched)
		})
	}
}
