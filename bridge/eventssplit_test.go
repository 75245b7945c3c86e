package bridge_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// splitCluster has the events on one node, which the other cannot reach. A pattern's window of 60 s has just begun.
func splitCluster(t *testing.T, test func(t *testing.T, holder, other *team, a *testkit.Agent, heal func())) {
	synctest.Test(t, func(t *testing.T) {
		cluster := testkit.NewCluster(t, attach.Options{})
		first, second := cluster.Add(), cluster.Add()
		holder, other := &team{Bridge: first.Bridge, t: t}, &team{Bridge: second.Bridge, t: t}
		time.Sleep(2 * time.Second)
		holder.send(testkit.Token, "PUT", "probe.ok", `{"payloadSchema":{"required":["up"]}}`, "")
		other.send(testkit.Token, "PUT", "ci.started", `{}`, "")
		a := createPattern(t, holder.Stateless("/mcp?session=s", "{}"), noCheckPasses)
		time.Sleep(10 * time.Second)
		other.send(testkit.Token, "POST", "ci.started", `{}`, "")
		other.send(testkit.Token, "POST", "probe.ok", `{}`, "bad_event")
		second.Bus.Down(true)
		test(t, holder, other, a, func() { second.Bus.Down(false) })
	})
}

func TestAnEventThatANodeCannotPassOnIsAGap(t *testing.T) {
	splitCluster(t, func(t *testing.T, _, other *team, a *testkit.Agent, heal func()) {
		next := pollSent(t, a, "probe.ok", `{}`)
		time.Sleep(59900 * time.Millisecond) // the refusal comes only after the pattern has decided
		other.send(testkit.Token, "POST", "probe.ok", `{"up":true}`, "unavailable")
		testkit.Equal(t, []string{outcomesAfter(t, 0, a), next(), next()}, []string{"inconclusive unavailable", "unavailable", ""})

		heal()
		time.Sleep(10 * time.Second)
		other.send(testkit.Token, "POST", "ci.started", `{}`, "")
		testkit.Equal(t, []string{outcomesAfter(t, 70*time.Second, a), next()}, []string{"matched inconclusive unavailable", ""})
	})
}

func TestASplitInWhichNothingIsRefusedIsNoGap(t *testing.T) {
	splitCluster(t, func(t *testing.T, _, _ *team, a *testkit.Agent, _ func()) {
		testkit.Equal(t, outcomesAfter(t, 70*time.Second, a), "matched")
	})
}

func TestAnEventThatIsPassedOnLateIsAGap(t *testing.T) {
	splitCluster(t, func(t *testing.T, _, other *team, a *testkit.Agent, heal func()) {
		time.Sleep(59 * time.Second)
		time.AfterFunc(4*time.Second, heal)
		other.send(testkit.Token, "POST", "probe.ok", `{"up":true}`, "") // it is stamped after the window
		testkit.Equal(t, outcomesAfter(t, 10*time.Second, a), "inconclusive unavailable")
	})
}

func TestAnotherNodesGapComesBeforeLaterEvents(t *testing.T) {
	splitCluster(t, func(t *testing.T, holder, other *team, a *testkit.Agent, _ func()) {
		next := pollSent(t, a, "probe.ok", `{}`)
		time.Sleep(10 * time.Second)
		for range 5 { // each at another distance from the holder's proofs
			var sending sync.WaitGroup
			sending.Go(func() { other.Request("POST", "/api/events/probe.ok", `{"up":true}`).Body() })
			time.Sleep(3100 * time.Millisecond)
			holder.send(testkit.Token, "POST", "probe.ok", `{"up":false}`, "")
			testkit.Equal(t, next(), `unavailable{"up":false}`)
			sending.Wait()
		}
	})
}

func TestAReportOutlivesTheNodeThatWasToReadIt(t *testing.T) {
	splitCluster(t, func(t *testing.T, holder, other *team, _ *testkit.Agent, _ func()) {
		time.Sleep(70 * time.Second)
		missed := time.Now().Add(-time.Minute).UTC() // as from a node that had no database meanwhile
		holder.send(testkit.Token, "POST", "probe.ok", `{"up":false}`, "")
		cursor := holder.Stateless("/mcp", "{}").Do(wire.MethodPollEvents, `{"name":"probe.ok"}`).Body.Get("cursor")
		holder.Close()
		testkit.Check(t, node.Of(other.Registry).DB.Tenant("default").RetractAccepting(missed))
		m := other.Stateless("/mcp", "{}").Do(wire.MethodPollEvents, `{"name":"probe.ok","cursor":%s}`, cursor)
		testkit.JSON(t, m.Meta.Get(wire.MetaGap).Get("from"), string(wire.Marshal(missed)))
	})
}
