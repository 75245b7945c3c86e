package node_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	. "github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestClosingWaitsForNoHostOfAnotherNode(t *testing.T) {
	three(t, func(t *testing.T, _ *Cluster, a, b, _ *Node) {
		h, agent := a.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		s := agent.Start(wire.MethodSubscribe, `{"uri":"mcpbridge://app/a://b"}`)
		h.Reply(h.Expect(wire.MethodSubscribe), `{}`)
		Check(t, s.Next().Err())
		s = b.Sessionless("/mcp").Call("app_t")
		h.Expect(call)
		began := time.Now()
		b.Close()
		Equal(t, time.Since(began) <= time.Second, true)
		Failed(t, s.Next(), "connection_lost", "unknown")
	})
}

func TestLastNodeToDrainFinishesTheCallsOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := NewCluster(t, attach.Options{})
		a, b := cluster.Add(), cluster.Add()
		h, agent := b.Host("name=app", "t"), a.Sessionless("/mcp")
		s := agent.Call("app_t")
		m := h.Expect(call)
		first, second := drain(t, a), drain(t, b)
		time.Sleep(5 * time.Second)
		Failed(t, agent.Call("app_t").Next(), "draining", "no")
		h.Reply(m, `{"content":[]}`)
		Check(t, s.Next().Err())
		Equal(t, []error{<-first, <-second}, []error{nil, nil})
	})
}

func TestDrainingNodeStaysUntilAnotherHasTakenAnAnswer(t *testing.T) {
	three(t, func(t *testing.T, _ *Cluster, a, b, _ *Node) {
		h, agent := a.Host("name=app", "t"), b.Stateless("/mcp", Capable)
		s := agent.Call("app_t")
		m := h.Expect(call)
		h.Send(`"id":1,"method":%q,"params":{}`, wire.MethodElicit)
		state := s.Next().Body.Get("requestState")
		h.Send(`"method":%q,"params":{"level":"info","data":%q}`, wire.MethodLog, strings.Repeat("x", 1<<20))
		h.Reply(m, `{"content":[]}`)
		done := drain(t, a)
		time.Sleep(5 * time.Second)
		Check(t, agent.Do(call, `{"name":"app_t","requestState":%s}`, state).Err())
		Check(t, <-done)
	})
}

func TestSubscriptionThatAHostLeavesUnansweredDelaysNoHandover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := NewCluster(t, attach.Options{})
		a, b := cluster.Add(), cluster.Add()
		h, agent := b.Host("name=app", "t"), a.Agent("/mcp", `{}`)
		agent.Start(wire.MethodSubscribe, `{"uri":"mcpbridge://app/a://b"}`)
		h.Expect(wire.MethodSubscribe)
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		began := time.Now()
		Equal(t, a.Shutdown(ctx), context.DeadlineExceeded)
		Equal(t, time.Since(began) < 5*time.Second, true)

		// The session has moved, and its subscription with it.
		h.Expect(wire.MethodCancelled)
		h.Reply(h.Expect(wire.MethodSubscribe), `{}`)
		h.Serve(agent.Via(b.Bridge).Call("app_t"))
	})
}
