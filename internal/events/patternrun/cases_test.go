package patternrun_test

import (
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/events/patternrun"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const matched, inconclusive = "matched a0", "inconclusive a0 truncated"

func away(w *world) *world {
	w.heartbeat(20).leave()
	return w.at(100).gives("")
}

var cases = map[string]func(*testing.T, *world){
	"01 a heartbeat after the window": func(_ *testing.T, w *world) { w.emit("a", 0).heartbeat(60).gives("").heartbeat(61).gives(matched) },
	"02 B":                            func(_ *testing.T, w *world) { w.emit("a", 0).emit("b", 30).heartbeat(61) },
	"03 a gap": func(_ *testing.T, w *world) {
		w.emit("a", 0).gap("b", 20, 40).gives("").heartbeat(61).gives(inconclusive)
	},
	"04 a gap and B":     func(_ *testing.T, w *world) { w.emit("a", 0).gap("b", 20, 40).emit("b", 50).heartbeat(61) },
	"05 a gap before":    func(_ *testing.T, w *world) { w.gap("b", -30, -10).emit("a", 0).heartbeat(61).gives(matched) },
	"06 a gap after":     func(_ *testing.T, w *world) { w.emit("a", 0).heartbeat(61).gives(matched).gap("b", 61, 90) },
	"07 a gap elsewhere": func(_ *testing.T, w *world) { w.emit("a", 0).gap("a", 20, 40).heartbeat(61).gives(matched) },
	"08 the host leaves": func(t *testing.T, w *world) {
		detail := away(w.emit("a", 0)).inspect()
		testkit.Equal(t, brief(detail.Get("pending").Items()), "pending a0 not_covered")
		testkit.JSON(t, detail.Get("pending").Items()[0].Get("doubts"), `[{"source":1,"name":"app.b","cause":"not_covered",`+
			`"start":"`+w.time(20).UTC().Format(time.RFC3339)+`","end":"`+w.time(60).UTC().Format(time.RFC3339)+`"}]`)
		testkit.JSON(t, detail.Get("sources").Items()[1].Get("connected"), "false")
		w.at(60 + 3599).gives("").at(60 + 3600).gives("inconclusive a0 not_covered")
	},
	"09 it replays B": func(_ *testing.T, w *world) {
		away(w.emit("a", 0)).attach("")
		w.missed["b"] = []string{"{" + w.occurrence("b", 30) + "}"}
		if w.mode == "push" {
			w.at(101).gives("").emit("b", 30)
		}
		w.heartbeat(102)
	},
	"10 it replays nothing": func(_ *testing.T, w *world) {
		away(w.emit("a", 0)).attach("")
		if w.mode == "push" {
			w.at(101).gives("") // being subscribed again does not show that the replay is over
		}
		w.heartbeat(102).gives(matched)
	},
	"11 it returns with a null cursor": func(_ *testing.T, w *world) {
		away(w.emit("a", 0)).attach("")
		w.serve("null")
		w.heartbeat(101).gives(inconclusive)
	},
	"12 the bridge is killed": func(_ *testing.T, w *world) {
		w.emit("a", 0).gap("b", 20, 40).at(45).crash()
		w.attach("")
		w.heartbeat(61).gives(inconclusive).crash()
		w.attach("")
	},
	"13 a repair": func(t *testing.T, w *world) {
		id, revision := w.emit("a", 0).gap("b", 20, 40).heartbeat(61).gives(inconclusive).lastGap()
		status, _ := w.repair(id, revision, "")
		testkit.Equal(t, status, http.StatusOK)
		w.gives(matched).crash()
		w.attach("")
		testkit.JSON(t, w.heartbeat(70).inspect().Get("counts"), `{"matched":1,"inconclusive":1,"budget_exceeded":0}`)
	},
	"14 a stale repair": func(t *testing.T, w *world) {
		id, revision := w.emit("a", 0).gap("b", 20, 40).lastGap()
		status, body := w.gap("b", 45, 50).repair(id, revision, "")
		testkit.Equal(t, status, http.StatusConflict)
		testkit.Contains(t, body, `"stale_revision"`, `"completenessRevision":3`)
		w.heartbeat(61).gives(inconclusive + " truncated")
	},
	"15 another branch": func(_ *testing.T, w *world) {
		w.call("delete_pattern", `{"name":"p"}`)
		w.create(exact+`"anyOf":[{`+aThenNoB+`},"app.c"]`).emit("a", 0).gap("b", 20, 40).emit("c", 45).heartbeat(61).gives("matched c45")
	},
	"16 A twice and two nodes": func(t *testing.T, w *world) {
		second, err := patternrun.New(node.Of(w.Registry).Default.Events.Hub(), nil, slog.New(slog.DiscardHandler))
		testkit.Check(t, err)
		defer second.Close()
		w.emit("a", 0).at(1).emit("a", 0).heartbeat(61).gives(matched)
		testkit.Equal(t, second.List("s")[0].Counts["matched"], 1)
	},
}

func TestWorkedCases(t *testing.T) {
	for name, story := range cases {
		for _, mode := range []string{"push", "poll"} {
			t.Run(name+" by "+mode, func(t *testing.T) {
				play(t, mode, func(t *testing.T, w *world) {
					story(t, w.at(-35).create(exact+aThenNoB))
					if w.host != nil {
						w.heartbeat(110).gives("")
					}
				})
			})
		}
	}
}
