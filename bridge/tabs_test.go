package bridge_test

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func waitForUser(h *testkit.ScriptedHost, m *wire.Message, waiting bool) {
	h.Send(`"method":%q,"params":{"waiting":%v,"_meta":{%q:%s}}`, wire.MethodWaiting, waiting, wire.MetaCall, m.Meta.Get(wire.MetaCall))
}

func TestClockStopsWhileTheHostsUserDecidesAndTheAgentHearsProgress(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		s := b.Agent("/mcp", `{}`).Start(call, `{"name":"app_t","_meta":{"progressToken":"p"}}`)
		m := h.Expect(call)
		h.Send(`"method":%q,"params":{"progressToken":%s,"progress":5}`, progress, m.Meta.Get("progressToken"))
		s.Expect(progress)
		waitForUser(h, m, true)
		time.Sleep(time.Hour)
		reminders, last := s.Drain(), 5.0
		testkit.Equal(t, len(reminders), 240)
		for _, reminder := range reminders {
			next, _ := strconv.ParseFloat(string(reminder.Body.Get("progress")), 64)
			testkit.Equal(t, next > last && next < 5.001 && reminder.Body.Get("progressToken").Text() == "p", true)
			last = next
		}

		waitForUser(h, m, false)
		decided := time.Now()
		testkit.Failed(t, s.Next(), "timeout", "unknown")
		testkit.Equal(t, time.Since(decided), hostconn.DefaultCallTimeout)
	})
}

func TestDialogThatBlocksATabKeepsItsCallAndFailsOthersFast(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, agent := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		asking := agent.Call("app_t")
		m := h.Expect(call)
		waitForUser(h, m, true)
		h.Frozen.Store(true)
		time.Sleep(time.Hour)
		testkit.Failed(t, agent.Call("app_t").Next(), "unresponsive", "no", "bring the tab forward")
		h.Thaw()
		h.Reply(m, `{"content":[]}`)
		testkit.Check(t, asking.Next().Err())
	})
}

func TestTabThatSaysItIsFrozenFailsItsCallsAtOnceUntilItResumes(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, agent, began := b.Host("name=app", "t"), b.Sessionless("/mcp"), time.Now()
		running := agent.Call("app_t")
		waitForUser(h, h.Expect(call), true)
		h.Send(`"method":%q,"params":{"frozen":true}`, wire.MethodFrozen)
		testkit.Failed(t, running.Next(), "unresponsive", "unknown", "bring the tab forward")
		testkit.Failed(t, agent.Call("app_t").Next(), "unresponsive", "no")
		testkit.Equal(t, []any{time.Since(began), b.Hosts()[0].State}, []any{time.Duration(0), "unresponsive"})
		h.Expect(canceled)
		h.Send(`"method":%q,"params":{"frozen":false}`, wire.MethodFrozen)
		synctest.Wait()
		h.Serve(agent.Call("app_t"))
	})
}

func TestTabsAreRankedByTheirLastFocusInWhateverOrderTheyDial(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		focus := func(h *testkit.ScriptedHost, ago string) {
			h.Send(`"method":%q,"params":{"focused":true,"ago":%s}`, wire.MethodClaim, ago)
			synctest.Wait()
		}
		order := func() (instances string) {
			for _, h := range b.Hosts() {
				instances += h.Instance
			}
			return instances
		}
		tabs := map[string]*testkit.ScriptedHost{}
		for _, tab := range [][2]string{{"b", "2000"}, {"a", "1000"}, {"d", "9223372036854775807"}, {"c", "3000"}} {
			tabs[tab[0]] = b.Dial("name=app&instance="+tab[0], oneTool, testkit.From("", testkit.Token))
			focus(tabs[tab[0]], tab[1])
		}
		testkit.Equal(t, order(), "abcd")
		focus(tabs["d"], "-60000") // a focus in the future would outrank every real one
		focus(tabs["c"], "0")
		testkit.Equal(t, order(), "cdab")
		b.Host("name=app&instance=a", "t")
		testkit.Equal(t, order(), "cdab")
	})
}
