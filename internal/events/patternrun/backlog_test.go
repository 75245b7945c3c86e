package patternrun_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// A pattern reads 1,000 entries of a source at a time. The unwanted event lies just behind those.
func TestNoAbsenceIsConcludedFromPartOfABacklog(t *testing.T) {
	play(t, "poll", func(t *testing.T, w *world) {
		const document = exact + `"notFollowedBy":{"first":"app.a","then":{"event":"app.b","where":"event.data.n > 0"},"within":"5s"}`
		w.zero = time.Now().Add(2 * time.Second)
		w.create(document).emit("a", 1).at(2)
		for i := range 1000 {
			w.missed["b"] = append(
				w.missed["b"],
				fmt.Sprintf(`{"eventId":"%d","name":"b","timestamp":%s,"data":{"n":0}}`, i, wire.Marshal(w.time(2))),
			)
		}
		w.missed["b"] = append(w.missed["b"], "{"+w.occurrence("b", 3)+"}")
		w.at(3).emit("a", 4).at(15).gives("matched a4")
		dry := w.call("dry_run_pattern", `{"since":"15s","pattern":{`+document+`}}`)
		testkit.Equal(t, []string{brief(dry.Get("outcomes").Items()), string(dry.Get("eventsRead"))}, []string{"matched a4", "1003"})
	})
}

func TestNoAbsenceIsConcludedFromWhatHasLeftTheLog(t *testing.T) {
	const document = exact + `"notPresent":{"first":"app.a","before":{"event":"app.b","where":"event.data.n == 0"},"within":"10m"}`
	for _, keepsOne := range []bool{false, true} {
		play(t, "push", func(t *testing.T, w *world) {
			var settings attach.Options
			settings.Events.Retain = time.Minute
			w.Bridge = testkit.Start(t, settings, bridge.Options{})
			w.agent = w.Stateless("/mcp?session=s", `{}`)
			w.attach("")
			w.create(`"name":"keep","anyOf":["app.a","app.b"],"session":"nobody"`)
			w.zero = w.time(600) // so that the source's beginning lies before the window
			w.emit("b", 0)
			if keepsOne {
				w.emit("b", 299)
			}
			w.at(300).create(document).emit("a", 301).heartbeat(302).gives("inconclusive a301 retention")
			dry := w.call("dry_run_pattern", `{"since":"5s","pattern":{`+document+`}}`)
			testkit.Equal(t, brief(dry.Get("outcomes").Items()), "inconclusive a301 retention")
		})
	}
}
