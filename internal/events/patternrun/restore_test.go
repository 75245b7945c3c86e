package patternrun_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestRepairRefusesEventsFromOutsideItsGap(t *testing.T) {
	play(t, "push", func(t *testing.T, w *world) {
		w.create(exact+aThenNoB).emit("a", 0).gap("b", 36, 40).heartbeat(100).gives(inconclusive)
		id, revision := w.lastGap()
		for second, want := range map[int]string{-3600: "which begins at", 29: "which begins at", 47: "which ends at", 86400: "which ends at"} {
			status, body := w.repair(id, revision, "{"+w.occurrence("b", 38)+"},{"+w.occurrence("b", second)+"}")
			testkit.Contains(t, body, "events[1]", "outside the gap", want)
			testkit.Equal(t, status, http.StatusBadRequest)
		}
		status, _ := w.repair(id, revision, "") // the refusals have changed nothing
		testkit.Equal(t, status, http.StatusOK)
		w.gives(matched)
	})
}

func TestReaderOfOutcomesThatARestoreHasUndoneGetsAGap(t *testing.T) {
	play(t, "push", func(t *testing.T, w *world) {
		w.create(exact+`"event":"app.a"`).emit("a", 0).gives("matched a0")
		synctest.Wait()
		copied := filepath.Join(t.TempDir(), "data")
		testkit.Check(t, os.CopyFS(copied, os.DirFS(w.dir)))
		w.emit("a", 1).gives("matched a1")
		w.Close()

		w.dir = copied
		w.boot()
		w.attach("")
		w.emit("a", 2).emit("a", 3)
		m := w.agent.Do(wire.MethodPollEvents, `{"name":"bridge.pattern","cursor":%q}`, w.cursor)
		testkit.Equal(t, m.Meta.Get(wire.MetaGap, "cause").Text(), "rerouted")
		testkit.Equal(t, brief(m.Body.Get("events").Items()), "matched a2; matched a3")
	})
}

func TestAbsenceIsNotConcludedAcrossDamage(t *testing.T) {
	play(t, "push", func(t *testing.T, w *world) {
		w.create(exact + `"event":"app.a"`)
		w.call("create_pattern", `{"name":"keeps-b","event":"app.b"}`)
		w.heartbeat(-10).emit("a", 0).emit("b", 30).heartbeat(100)
		w.Close()
		file := filepath.Join(w.dir, store.File)
		content, err := os.ReadFile(file)
		testkit.Check(t, err)
		content = bytes.ReplaceAll(content, []byte(`{"eventId":"b30","timestamp"`), []byte(`{"eventId":"b30",`+strings.Repeat("\x00", 11)))
		testkit.Check(t, os.WriteFile(file, content, 0o600))

		w.boot()
		w.attach("")
		found := w.at(110).call("dry_run_pattern", `{"pattern":{`+exact+aThenNoB+`},"since":"1h"}`)
		testkit.Equal(t, brief(found.Get("outcomes").Items()), "inconclusive a0 damaged")
	})
}
