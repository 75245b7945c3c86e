package node_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

var seeds = flag.Uint64("seeds", 3, "how many stories the model test plays")

// tab is a host that serves one session, and dials again when its socket ends.
type tab struct {
	*testkit.ScriptedHost
	closed  *atomic.Bool
	pending []*wire.Message
}

type model struct {
	t       *testing.T
	random  *rand.Rand
	nodes   []*testkit.Node // that do not drain
	tabs    [3]tab
	agents  [3]*testkit.Agent
	streams []*testkit.Stream // by the number of the call
	callers []int
	runs    map[int64]int
}

func (w *model) node() *testkit.Node { return w.nodes[w.random.IntN(len(w.nodes))] }

func (w *model) call() {
	i, n := w.random.IntN(3), len(w.streams)
	agent := w.node().Sessionless(fmt.Sprint("/mcp?session=s", i))
	if w.random.IntN(2) == 0 {
		agent = w.agents[i].Via(w.node().Bridge)
	}
	padding := strings.Repeat("x", w.random.IntN(8)/7*70_000) // more than one frame, or one piece of a body
	w.streams = append(
		w.streams,
		agent.Start(call, `{"name":"app_t","arguments":{"n":%d,"p":%q},"_meta":{"progressToken":%[1]d}}`, n, padding),
	)
	w.callers = append(w.callers, i)
}

// tend has each tab take its calls and answer some, or dial again.
func (w *model) tend(answers func() bool) {
	for i := range w.tabs {
		h := &w.tabs[i]
		if h.ScriptedHost != nil {
			for _, m := range h.Drain() {
				if n, _ := m.Body.Get("arguments", "n").Int(); m.Method == call {
					testkit.Equal(w.t, []any{w.callers[n], m.Meta.Get(wire.MetaSession).Text()}, []any{i, fmt.Sprint("s", i)})
					w.runs[n]++
					h.pending = append(h.pending, m)
					h.Send(`"method":%q,"params":{"progressToken":%s,"progress":%d}`, wire.MethodProgress, m.Meta.Get(wire.MetaProgressToken), n)
				}
			}
		}
		if h.ScriptedHost == nil || h.closed.Load() {
			fresh := tab{ScriptedHost: w.node().Host(fmt.Sprintf("name=app&instance=%d&session=s%[1]d", i), "t"), closed: new(atomic.Bool)}
			go func() {
				_ = fresh.Closed()
				fresh.closed.Store(true)
			}()
			*h = fresh
		}
		h.pending = slices.DeleteFunc(h.pending, func(m *wire.Message) bool {
			now := answers()
			if now {
				h.Reply(m, `{"content":[],"n":%s}`, m.Body.Get("arguments", "n"))
			}
			return now
		})
	}
}

// check returns how many calls have succeeded.
func (w *model) check() (succeeded int) {
	for n, s := range w.streams {
		messages, runs := s.Drain(), w.runs[int64(n)]
		if runs > 1 || len(messages) == 0 {
			w.t.Fatalf("call %d ran %d times, and its agent got %.500q", n, runs, s.Text())
		}
		last := messages[len(messages)-1]
		for _, m := range messages[:len(messages)-1] {
			testkit.Equal(
				w.t,
				fmt.Sprintf("%s %s %s", m.Method, m.Body.Get("progressToken"), m.Body.Get("progress")),
				fmt.Sprint(wire.MethodProgress, " ", n, " ", n),
			)
		}
		if !last.IsResponse() || !last.ID.Exists() && s.Status() != http.StatusNotFound ||
			runs > 0 && last.Error.Get("data", "ran").Text() == "no" {
			w.t.Fatalf("call %d ran %d times, and its agent got %.500q", n, runs, s.Text())
		} else if last.Error == nil {
			testkit.Equal(w.t, []any{string(last.Body.Get("n")), runs}, []any{fmt.Sprint(n), 1})
			succeeded++
		}
	}
	return succeeded
}

// Every third story has only drains, and must lose no call.
func TestCallsRunAtMostOnceAndGetOneAnswerThroughFaultsAndDrains(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			three(t, func(t *testing.T, cluster *testkit.Cluster, a, b, c *testkit.Node) {
				w := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), nodes: []*testkit.Node{a, b, c}, runs: map[int64]int{}}
				all, faulty := slices.Clone(w.nodes), seed%3 != 0
				some, every := func() bool { return w.random.IntN(3) == 0 }, func() bool { return true }
				for i := range w.agents {
					w.agents[i] = w.nodes[i].Agent(fmt.Sprint("/mcp?session=s", i), `{}`)
				}
				heal := func() {
					for _, n := range all {
						n.Bus.Lose(nil)
						n.Bus.Down(inner(n).Context().Err() != nil)
					}
				}
				var drains []<-chan error
				for range 120 {
					w.tend(some)
					switch step := w.random.IntN(24); {
					case step < 10:
						w.call()
					case step < 16:
						time.Sleep(time.Duration(w.random.IntN(900)) * time.Millisecond)
					case step == 16 && len(drains) < 3:
						i := w.random.IntN(3)
						drains, w.nodes[i] = append(drains, drain(t, w.nodes[i])), cluster.Add()
						all = append(all, w.nodes[i])
					case !faulty:
					case step == 17:
						w.node().Bus.Down(true)
					case step == 18:
						count, period := 0, 1+w.random.IntN(12)
						w.node().Bus.Lose(func([]byte) bool { count++; return count%period == 0 })
					case step == 19:
						w.tabs[w.random.IntN(3)].Cut()
					default:
						heal()
					}
					synctest.Wait()
				}
				heal()
				for range 12 {
					w.tend(every)
					time.Sleep(time.Second)
				}
				if succeeded := w.check(); succeeded == 0 || !faulty && succeeded < len(w.streams) {
					t.Fatalf("%d of %d calls succeeded", succeeded, len(w.streams))
				}
				for _, done := range drains {
					testkit.Check(t, <-done)
				}
				for i := range w.tabs { // and every node finds every host again
					for _, n := range w.nodes {
						w.tabs[i].Serve(n.Sessionless(fmt.Sprint("/mcp?session=s", i)).Call("app_t"))
					}
				}
			})
		})
	}
}
