package eventlog_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// spread has the log on one node, its host on a second and a subscriber on a third.
func spread(t *testing.T, test func(t *testing.T, log, hosts, agents *testkit.Node, h *source, s *testkit.Stream)) {
	synctest.Test(t, func(t *testing.T) {
		cluster := testkit.NewCluster(t, attach.Options{})
		log, hosts, agents := cluster.Add(), cluster.Add(), cluster.Add()
		testkit.Check(t, log.Sessionless("/mcp").Do(wire.MethodCallTool, `{"name":"bridge_list_patterns"}`).Err())
		h := attachSource(hosts.Bridge, "&instance=1", "push")
		s := agents.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)
		h.accept(t, "null", `"cursor":"c0"`)
		testkit.Equal(t, story(s), "active")
		h.emit(1, 2)
		testkit.Equal(t, story(s), "1 2")
		test(t, log, hosts, agents, h, s)
	})
}

func runsEvents(n *testkit.Node) bool {
	return node.Of(n.Registry).Default.Events.Hub() != nil
}

func TestStreamGoesOnWhenItsLogMovesToAnotherNode(t *testing.T) {
	spread(t, func(t *testing.T, log, hosts, agents *testkit.Node, h *source, s *testkit.Stream) {
		polling := startPoller(t, hosts.Stateless("/mcp", `{}`), func() {})
		h.Quiet() // both nodes' subscribers share one subscription
		testkit.Check(t, log.Shutdown(t.Context()))
		h.accept(t, `"c2"`, `"cursor":"c2"`)
		h.emit(2, 3)
		time.Sleep(service.Renewal)
		testkit.Equal(t, []string{story(s), polling.story("")}, []string{"3", "3"})
		testkit.Equal(t, runsEvents(hosts), !runsEvents(agents))
		h.Quiet()
	})
}

func TestStreamWaitsOutANodeThatIsCutOffButKeepsItsLease(t *testing.T) {
	spread(t, func(t *testing.T, log, hosts, agents *testkit.Node, h *source, s *testkit.Stream) {
		log.Bus.Down(true)
		time.Sleep(time.Minute)
		testkit.Equal(t, []any{story(s), runsEvents(hosts), runsEvents(agents)}, []any{"error-32603", false, false})
		testkit.Failed(t, agents.Stateless("/mcp", `{}`).Do(wire.MethodPollEvents, `{"name":"app.tick"}`), "unavailable", "no")
		log.Bus.Down(false)
		h.accept(t, `"c2"`, `"cursor":"c2"`)
		h.emit(3)
		time.Sleep(service.Renewal)
		testkit.Equal(t, story(s), "3")
	})
}

func TestNodeThatHasLostItsLeaseWritesNothingAndStops(t *testing.T) {
	spread(t, func(t *testing.T, log, _, _ *testkit.Node, h *source, s *testkit.Stream) {
		db := node.Of(log.Registry).DB
		lease, err := db.Holder("default")
		testkit.Check(t, err)
		testkit.Check(t, db.Resign(lease.Holder)) // as if the database's clock had jumped
		testkit.Check(t, db.Renew("elsewhere.1", 3*time.Second))
		_, err = db.Claim("default", "elsewhere.1")
		testkit.Check(t, err)
		h.emit(3)
		testkit.Equal(t, []any{story(s), runsEvents(log)}, []any{"", false})
		h.accept(t, `"c2"`, `"cursor":"c2"`)
		h.emit(3, 4)
		time.Sleep(service.Renewal)
		testkit.Equal(t, story(s), "3 4")
	})
}

func TestWhatAHostSendsAfterItsClaimIsNotForEverySessionOnAnyNode(t *testing.T) {
	spread(t, func(t *testing.T, _, _, _ *testkit.Node, h *source, s *testkit.Stream) {
		h.Send(`"method":%q,"params":{"sessions":["private"]}`, wire.MethodClaim)
		h.emit(3)
		testkit.Equal(t, story(s), "")
	})
}

// polled is spread with a host that offers only poll. The bridge's second poll is open.
func polled(t *testing.T, test func(t *testing.T, hosts, agents *testkit.Node, h *source, s *testkit.Stream)) {
	synctest.Test(t, func(t *testing.T) {
		cluster := testkit.NewCluster(t, attach.Options{})
		log, hosts, agents := cluster.Add(), cluster.Add(), cluster.Add()
		testkit.Check(t, log.Sessionless("/mcp").Do(wire.MethodCallTool, `{"name":"bridge_list_patterns"}`).Err())
		h := attachSource(hosts.Bridge, "&instance=1", "poll")
		s := agents.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)
		h.Reply(h.asked(t, wire.MethodPollEvents, "null"), `{"cursor":"c0"}`)
		h.asked(t, wire.MethodPollEvents, `"c0"`)
		testkit.Equal(t, story(s), "active")
		test(t, hosts, agents, h, s)
	})
}

func TestPolledHostsErrorsCrossNodesWithTheirCodesAlone(t *testing.T) {
	polled(t, func(t *testing.T, _, _ *testkit.Node, h *source, s *testkit.Stream) {
		h.Send(`"id":%s,"error":{"code":-32025,"message":"host text"}`, h.stream.ID)
		testkit.Equal(t, story(s), "error-32025")
		h.asked(t, wire.MethodPollEvents, `"c0"`) // and is left unanswered
		h.asked(t, wire.MethodPollEvents, `"c0"`)
		testkit.Equal(t, story(s), "error-32603")
		h.Send(`"id":%s,"error":{"code":-32024,"message":"host text"}`, h.stream.ID)
		testkit.Equal(t, story(s), "terminated-32024 end")
		testkit.Equal(t, strings.Contains(s.Text(), "host text"), false)
	})
}

func TestPolledHostGoesOnFromItsCursorOnAnotherNode(t *testing.T) {
	for _, leave := range []func(*testkit.Node, *source){
		func(_ *testkit.Node, h *source) { h.Cut() },
		func(n *testkit.Node, _ *source) { _ = n.Shutdown(context.Background()) },
	} {
		polled(t, func(t *testing.T, hosts, agents *testkit.Node, h *source, s *testkit.Stream) {
			leave(hosts, h)
			h = attachSource(agents.Bridge, "&instance=1", "poll")
			h.Reply(h.asked(t, wire.MethodPollEvents, `"c0"`), `{"cursor":"c1","events":[{%s}]}`, occurrence(1))
			testkit.Equal(t, story(s), "1")
		})
	}
}

func TestWhatAPollBringsAfterAClaimIsNotForEverySessionOnAnyNode(t *testing.T) {
	polled(t, func(t *testing.T, _, _ *testkit.Node, h *source, s *testkit.Stream) {
		h.Send(`"method":%q,"params":{"sessions":["private"]}`, wire.MethodClaim)
		h.Reply(h.stream, `{"cursor":"c1","events":[{%s}]}`, occurrence(1))
		testkit.Equal(t, story(s), "")
	})
}

func waitAt(n *testkit.Node, arguments string) *testkit.Stream {
	s := n.Sessionless("/mcp").Start(wire.MethodCallTool, `{"name":"bridge_wait_for_event","arguments":{"name":"app.tick",%s}}`, arguments)
	synctest.Wait()
	return s
}

func TestWaitInTheToolKnowsOfItsHostAndFollowsItsLogOnOtherNodes(t *testing.T) {
	spread(t, func(t *testing.T, log, _, agents *testkit.Node, h *source, _ *testkit.Stream) {
		output := func(s *testkit.Stream) wire.Raw { return s.Next().Body.Get("structuredContent") }
		testkit.JSON(
			t,
			output(waitAt(agents, `"timeoutMs":1000`)).Object().Without("cursor").Raw(),
			`{"events":[],"hasMore":false,"timedOut":true}`,
		)
		s := waitAt(agents, `"timeoutMs":60000`)
		testkit.Check(t, log.Shutdown(t.Context()))
		h.accept(t, `"c2"`, `"cursor":"c2"`)
		h.emit(3)
		got := output(s)
		testkit.Equal(t, []any{testkit.Texts(got.Get("events"), "eventId"), got.Get("gap").Exists()}, []any{[]string{"e3"}, false})
		s = waitAt(agents, `"timeoutMs":1000,"cursor":`+string(got.Get("cursor")))
		h.Leave()
		testkit.Contains(t, output(s).Get("warning").Text(), "not connected")
	})
}

func TestWaitInTheToolKeepsItsCursorAndSaysThatItsLogCannotBeReached(t *testing.T) {
	spread(t, func(t *testing.T, log, _, agents *testkit.Node, h *source, _ *testkit.Stream) {
		s := waitAt(agents, `"timeoutMs":10000`)
		log.Bus.Down(true)
		got := s.Next().Body.Get("structuredContent")
		testkit.Contains(t, got.Get("warning").Text(), "cannot be reached")
		log.Bus.Down(false)
		h.accept(t, `"c2"`, `"cursor":"c2"`)
		h.emit(3)
		got = waitAt(agents, `"cursor":`+string(got.Get("cursor"))).Next().Body.Get("structuredContent")
		testkit.Equal(t, testkit.Texts(got.Get("events"), "eventId"), []string{"e3"})
	})
}

func TestAcrossNodesAsOnOne(t *testing.T) {
	testkit.OnCluster(t)
	t.Run("sessions", TestEventsReachOnlyTheSessionsThatTheyAreFor)
	t.Run("tools", TestToolsGiveEventsToAnAgentOfAnyRevision)
	t.Run("polling", TestPollingKeepsItsFloorAndItsBounds)
	t.Run("gaps", TestEveryWayToLoseEventsLeavesAGap)
	t.Run("changed types", TestRemovedTypeEndsItsSubscriptionsAndAGrownOneDoesNot)
}
