package eventlog_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// world is a host that numbers its events from 1, and answers whatever the bridge has asked
// whenever the test lets it.
type world struct {
	*source
	t             *testing.T
	rand          *rand.Rand
	mode          string
	instance      int
	oldest, count int // it can replay what lies after oldest
	sent          int // on the open stream
}

func (w *world) attach(b *testkit.Bridge) {
	w.source = attachSource(b, fmt.Sprint("&instance=", w.instance), w.mode)
}

func (w *world) cursor(n int) string { return fmt.Sprintf(`"cursor":"%d:%d"`, w.instance, n) }

// from reads a request's cursor. Like a source that is at-least-once, it may start earlier.
func (w *world) from(m *wire.Message) (n int, truncated bool) {
	var instance int
	if _, err := fmt.Sscanf(m.Body.Get("cursor").Text(), "%d:%d", &instance, &n); err != nil {
		return w.count, false
	}
	testkit.Equal(w.t, instance, w.instance)
	return max(n, w.oldest), n < w.oldest
}

func (w *world) serve(most int) {
	for _, m := range w.Drain() {
		n, truncated := w.from(m)
		switch m.Method {
		case wire.MethodStreamEvents:
			w.stream, w.sent = m, n
			w.push("active", fmt.Sprintf(`%s,"truncated":%t`, w.cursor(n), truncated))
		case wire.MethodPollEvents:
			var page []string
			for end := min(n+most, w.count); n < end; {
				n++
				page = append(page, slices.Repeat([]string{"{" + occurrence(n) + "}"}, 1+w.rand.IntN(2))...)
			}
			w.Reply(m, `{%s,"truncated":%t,"hasMore":%t,"events":[%s]}`, w.cursor(n), truncated, n < w.count, strings.Join(page, ","))
		}
	}
	if w.stream != nil && w.sent < w.oldest {
		w.sent = w.oldest
		w.push("active", w.cursor(w.sent)+`,"truncated":true`)
	}
	for ; w.stream != nil && w.sent < w.count && most > 0; most-- {
		w.sent++
		for range 1 + w.rand.IntN(2) {
			w.push("event", occurrence(w.sent)+","+w.cursor(w.sent))
		}
	}
	synctest.Wait()
}

func TestEachSubscriberSeesEveryEventInOrderOrAGapThatCoversIt(t *testing.T) {
	for seed := range uint64(6) {
		lossy := seed%3 != 0
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 6))
			settings := attach.Options{Data: t.TempDir()}
			if lossy {
				settings.Events.Retain = 5 * time.Minute
			}
			b := testkit.Start(t, settings, bridge.Options{})
			w := &world{t: t, rand: r, mode: []string{"push", "poll"}[seed%2]}
			w.attach(b)
			first := startPoller(t, b.Stateless("/mcp", `{}`), func() { w.serve(0) })
			cursors, told := []wire.Raw{first.cursor, first.cursor, first.cursor}, make([]string, 3)
			read := func(i int) {
				p := &poller{b.Stateless("/mcp", `{}`), cursors[i]}
				told[i] += " " + p.story(fmt.Sprintf(`,"maxEvents":%d`, 1+r.IntN(9)))
				cursors[i] = p.cursor
			}
			for range 150 {
				switch step := r.IntN(20); {
				case step < 6:
					w.count += 1 + r.IntN(4)
				case step < 11:
					w.serve(r.IntN(6))
				case step < 13:
					read(r.IntN(2)) // the third reads only at the end
				case step < 15:
					time.Sleep(time.Duration(r.IntN(60)) * time.Second)
					read(0)
				case step == 15:
					w.Cut()
					w.attach(b)
				case step == 16:
					b.Close()
					b = testkit.Start(t, settings, bridge.Options{})
					w.attach(b)
				case step == 17 && lossy:
					w.oldest = max(w.oldest, w.count-r.IntN(3))
				case step == 18 && lossy:
					w.Leave()
					w.instance, w.oldest = w.instance+1, w.count
					w.attach(b)
				}
			}
			for i := range 10 { // long enough for any backoff; and one last event ends each story
				time.Sleep(20 * time.Second)
				if i == 7 {
					w.count++
				}
				w.serve(1000)
				read(0)
			}
			for i := range cursors {
				read(i)
				last, covered := 0, false
				for _, word := range strings.Fields(told[i]) {
					n, err := strconv.Atoi(word)
					if gap := strings.HasPrefix(word, "gap:"); gap && lossy {
						covered = true
						continue
					}
					if err != nil || n <= last || n > last+1 && !covered {
						t.Fatalf("seed %d: subscriber %d got %s after %d in%s", seed, i, word, last, told[i])
					}
					last, covered = n, false
				}
				testkit.Equal(t, last, w.count)
			}
		})
	}
}
