package bridge_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/streamable"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// restarting runs a test on a bridge with a data directory. restart stops the bridge, and starts another after a while.
func restarting(t *testing.T, test func(t *testing.T, w *team, restart func(down time.Duration, options bridge.Options) *team)) {
	settings := attach.Options{Data: t.TempDir()}
	runTeam(t, settings, bridge.Options{}, func(t *testing.T, w *team) {
		test(t, w, func(down time.Duration, options bridge.Options) *team {
			w.CutAll()
			w.Close()
			time.Sleep(down)
			w = startTeam(t, settings, options)
			return w
		})
	})
}

func pingStatus(a *testkit.Agent, w *team) int { return a.Via(w.Bridge).Start("ping", `{}`).Status() }

func endSession(w *testkit.Bridge, a *testkit.Agent) int {
	return w.Request(http.MethodDelete, a.Path, "", mcphttp.SessionID, a.Session).Status()
}

func TestSessionOutlivesARestartWithItsSettings(t *testing.T) {
	restarting(t, func(t *testing.T, w *team, restart func(time.Duration, bridge.Options) *team) {
		h, a := w.Host("name=app", "t"), w.Agent("/mcp", testkit.Capable)
		testkit.Check(t, a.Do("logging/setLevel", `{"level":"error"}`).Err())
		subscribing := a.Start("resources/subscribe", `{"uri":"mcpbridge://app/a://r"}`)
		h.Reply(h.Expect("resources/subscribe"), `{}`)
		testkit.Check(t, subscribing.Next().Err())
		cut := a.Call("app_t")
		before := h.Expect(call).Meta.Get(wire.MetaSession).Text()
		h.Send(`"id":1,"method":%q,"params":{}`, elicit)
		oldQuestion := cut.Expect(elicit)

		w = restart(time.Minute, bridge.Options{})
		a = a.Via(w.Bridge)
		standalone := a.Get("0-1")
		standalone.Expect(toolsChanged)
		testkit.Failed(t, a.Get(cut.LastID()).Next(), "stream_expired", "unknown")
		h = w.Host("name=app", "t")
		h.Reply(h.Expect("resources/subscribe"), `{}`)
		h.Drain()

		s, m := a.Call("app_t"), h.Expect(call)
		testkit.Equal(t, m.Meta.Get(wire.MetaSession).Text(), before)
		h.Send(`"method":%q,"params":{"level":"info","data":"unwanted"}`, logged)
		h.Send(`"id":1,"method":%q,"params":{}`, elicit)
		question := s.Expect(elicit)
		a.Reply(oldQuestion, `{"action":"accept"}`)
		h.Quiet()
		a.Reply(question, `{"action":"decline"}`)
		testkit.Equal(t, h.Next().Body.Get("action").Text(), "decline")
	})
}

func TestSessionIsRevivedOnlyForItsOwnCredentialAndEndpoint(t *testing.T) {
	restarting(t, func(t *testing.T, w *team, restart func(time.Duration, bridge.Options) *team) {
		ada, bob := w.mint(testkit.Token, callsAll), w.mint(testkit.Token, callsAll)
		adas, operators := w.Agent("/mcp?as="+ada, `{}`), w.Agent("/mcp", `{}`)
		w = restart(0, bridge.Options{Token: "another-token"})
		try := func(a *testkit.Agent, path string) int {
			a = a.Via(w.Bridge)
			a.Path = path
			return a.Start("ping", `{}`).Status()
		}
		testkit.Equal(t, try(operators, "/mcp?as=another-token"), http.StatusNotFound)
		for _, path := range []string{"/mcp?as=" + bob, "/mcp?as=another-token", "/mcp/app?as=" + ada} {
			testkit.Equal(t, try(adas, path), http.StatusNotFound)
		}
		testkit.Equal(t, try(adas, "/mcp?as="+ada), http.StatusOK)
	})
}

func TestSessionThatHasEndedStaysEnded(t *testing.T) {
	restarting(t, func(t *testing.T, w *team, restart func(time.Duration, bridge.Options) *team) {
		deleted, deletedLater := w.Agent("/mcp", `{}`), w.Agent("/mcp", `{}`)
		idle, listening, calling := w.Agent("/mcp", `{}`), w.Agent("/mcp", `{}`), w.Agent("/mcp", `{}`)
		huge := w.Agent("/mcp", `{"experimental":{"x":"`+strings.Repeat("x", streamable.MaxStoredState)+`"}}`)
		testkit.Equal(t, []int{endSession(w.Bridge, deleted), pingStatus(deleted, w), pingStatus(huge, w)}, []int{204, 404, 200})
		listening.Get("")
		time.Sleep(12 * time.Hour)
		testkit.Equal(t, pingStatus(calling, w), http.StatusOK)
		time.Sleep(2 * time.Hour)

		w = restart(0, bridge.Options{})
		testkit.Equal(t, []int{pingStatus(deleted, w), pingStatus(huge, w), endSession(w.Bridge, deletedLater)}, []int{404, 404, 204})
		w = restart(10*time.Hour, bridge.Options{})
		statuses := []int{pingStatus(deletedLater, w), pingStatus(idle, w), pingStatus(listening, w), pingStatus(calling, w)}
		testkit.Equal(t, statuses, []int{404, 404, 200, 200})
		time.Sleep(streamable.SessionIdle)
		synctest.Wait()
		testkit.Equal(t, pingStatus(calling, restart(0, bridge.Options{})), http.StatusNotFound)
	})
}

func TestPinOutlivesARestart(t *testing.T) {
	restarting(t, func(t *testing.T, w *team, restart func(time.Duration, bridge.Options) *team) {
		w.Host("name=app&instance=a", "t")
		pinned, undone := w.Agent("/mcp", `{}`), w.Stateless("/mcp?session=s", `{}`)
		for _, a := range []*testkit.Agent{pinned, undone} {
			w.own(a, "use_host", `{"name":"app","instance":"a"}`)
		}
		time.Sleep(time.Second)
		w.own(undone, "use_host", `{"name":"app"}`)

		w = restart(time.Minute, bridge.Options{})
		tabB := w.Host("name=app&instance=b", "t")
		testkit.Failed(t, pinned.Via(w.Bridge).Call("app_t").Next(), "pinned_host_gone", "no")
		tabB.Serve(undone.Via(w.Bridge).Call("app_t"))
		tabA := w.Host("name=app&instance=a", "t")
		w.Host("name=app&instance=c", "t")
		tabA.Serve(pinned.Via(w.Bridge).Call("app_t"))
	})
}

func TestSessionOfADeadNodeGoesOnAtOneOtherNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testkit.NewCluster(t, attach.Options{})
		dead, first, second := c.Add(), c.Add(), c.Add()
		h, a := second.Host("name=app", "t"), dead.Agent("/mcp", testkit.Capable)
		dead.Bus.Down(true)
		dead.Close()
		time.Sleep(10 * time.Second)

		s := a.Via(first.Bridge).Call("app_t")
		h.Expect(call)
		h.Send(`"id":1,"method":%q,"params":{}`, elicit)
		a.Via(second.Bridge).Reply(s.Expect(elicit), `{"action":"accept"}`)
		testkit.Equal(t, h.Next().Body.Get("action").Text(), "accept")
		testkit.Equal(t, endSession(second.Bridge, a), http.StatusNoContent)
		for _, n := range []*testkit.Node{first, second} {
			testkit.Equal(t, a.Via(n.Bridge).Start("ping", `{}`).Status(), http.StatusNotFound)
		}
	})
}

func TestNodesThatWereCutOffKeepOneCopyOfASession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := testkit.NewCluster(t, attach.Options{})
		first, second := c.Add(), c.Add()
		h, a, deleted := second.Host("name=app", "t"), first.Agent("/mcp", testkit.Capable), first.Agent("/mcp", `{}`)
		first.Bus.Down(true)
		time.Sleep(10 * time.Second)
		h.Serve(a.Via(second.Bridge).Call("app_t"))
		testkit.Equal(t, endSession(second.Bridge, deleted), http.StatusNoContent)
		first.Bus.Down(false)
		time.Sleep(10 * time.Second)

		s := a.Call("app_t")
		h.Expect(call)
		h.Send(`"id":1,"method":%q,"params":{}`, elicit)
		a.Via(second.Bridge).Reply(s.Expect(elicit), `{"action":"accept"}`)
		testkit.Equal(t, h.Next().Body.Get("action").Text(), "accept")
		testkit.Equal(t, deleted.Start("ping", `{}`).Status(), http.StatusNotFound)
	})
}
