package node_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestClosingWaitsForNoHostOfAnotherNode(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, _ *testkit.Node) {
		h, agent := a.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		s := agent.Start(wire.MethodSubscribe, `{"uri":"mcpbridge://app/a://b"}`)
		h.Reply(h.Expect(wire.MethodSubscribe), `{}`)
		testkit.Check(t, s.Next().Err())
		s = b.Sessionless("/mcp").Call("app_t")
		h.Expect(call)
		began := time.Now()
		b.Close()
		testkit.Equal(t, time.Since(began) <= time.Second, true)
		testkit.Failed(t, s.Next(), "connection_lost", "unknown")
	})
}

func TestLastNodeToDrainFinishesTheCallsOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := testkit.NewCluster(t, attach.Options{})
		a, b := cluster.Add(), cluster.Add()
		h, agent := b.Host("name=app", "t"), a.Sessionless("/mcp")
		s := agent.Call("app_t")
		m := h.Expect(call)
		first, second := drain(t, a), drain(t, b)
		time.Sleep(5 * time.Second)
		testkit.Failed(t, agent.Call("app_t").Next(), "draining", "no")
		h.Reply(m, `{"content":[]}`)
		testkit.Check(t, s.Next().Err())
		testkit.Equal(t, []error{<-first, <-second}, []error{nil, nil})
	})
}

func TestDrainingNodeStaysUntilAnotherHasTakenAnAnswer(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, _ *testkit.Node) {
		h, agent := a.Host("name=app", "t"), b.Stateless("/mcp", testkit.Capable)
		s := agent.Call("app_t")
		m := h.Expect(call)
		h.Send(`"id":1,"method":%q,"params":{}`, wire.MethodElicit)
		state := s.Next().Body.Get("requestState")
		h.Send(`"method":%q,"params":{"level":"info","data":%q}`, wire.MethodLog, strings.Repeat("x", 1<<20))
		h.Reply(m, `{"content":[]}`)
		done := drain(t, a)
		time.Sleep(5 * time.Second)
		testkit.Check(t, agent.Do(call, `{"name":"app_t","requestState":%s}`, state).Err())
		testkit.Check(t, <-done)
	})
}

func TestSubscriptionThatAHostLeavesUnansweredDelaysNoHandover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := testkit.NewCluster(t, attach.Options{})
		a, b := cluster.Add(), cluster.Add()
		h, agent := b.Host("name=app", "t"), a.Agent("/mcp", `{}`)
		agent.Start(wire.MethodSubscribe, `{"uri":"mcpbridge://app/a://b"}`)
		h.Expect(wire.MethodSubscribe)
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		began := time.Now()
		testkit.Equal(t, a.Shutdown(ctx), context.DeadlineExceeded)
		testkit.Equal(t, time.Since(began) < 5*time.Second, true)

		// The session has moved, and its subscription with it.
		h.Expect(wire.MethodCancelled)
		h.Reply(h.Expect(wire.MethodSubscribe), `{}`)
		h.Serve(agent.Via(b.Bridge).Call("app_t"))
	})
}
