package patternrun_test

import (
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// The frozen host stands for a socket in which more lies behind a heartbeat that was sent long ago.
func TestOldHeartbeatProvesNothingOfNow(t *testing.T) {
	for name, rest := range map[string]func(*world){
		"B lay behind it": func(w *world) {
			w.emit("b", 30).host.Thaw()
			w.heartbeat(101).gives("")
		},
		"the answer overtakes a backlog": func(w *world) {
			w.emit("b", -20).host.Thaw()
			w.gives("").emit("b", 30).heartbeat(101).gives("")
		},
		"the socket ends": func(w *world) {
			w.leave()
			w.gives("")
		},
		"nothing lay behind it": func(w *world) {
			w.host.Thaw()
			w.gives(matched)
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, "push", func(_ *testing.T, w *world) {
				w.at(-35).create(exact+aThenNoB).emit("a", 0).at(100).host.Frozen.Store(true)
				rest(w.heartbeat(100).gives(""))
			})
		})
	}
}

func TestHeartbeatOfAFailingSourceProvesNothing(t *testing.T) {
	play(t, "push", func(_ *testing.T, w *world) {
		w.at(-35).create(exact+aThenNoB).emit("a", 0).at(20).push("b", "error", `"error":{"code":-32603,"message":"its upstream is down"}`)
		w.heartbeat(61).gives("").heartbeat(70).gives(matched) // on a new stream, which has had no error
	})
}

func TestLaterGapDoesNotReachBackIntoTheWindowOfAMatch(t *testing.T) {
	for name, end := range map[string]func(*world){"the host leaves": (*world).leave, "the bridge crashes": (*world).crash} {
		t.Run(name, func(t *testing.T) {
			play(t, `push","poll`, func(t *testing.T, w *world) {
				w.at(-35).create(exact+aThenNoB).emit("a", 0).at(61).gives(matched)
				end(w)
				w.attach("&instance=other")
				b := w.at(70).inspect().Get("sources").Items()[1]
				gap := b.Get("gaps").Items()[0]
				from, err := time.Parse(time.RFC3339, gap.Get("from").Text())
				testkit.Check(t, err)
				testkit.Equal(
					t,
					[]any{b.Get("event").Text(), gap.Get("cause").Text(), from.Before(w.time(60))},
					[]any{"app.b", "instance_changed", false},
				)
			})
		})
	}
}
