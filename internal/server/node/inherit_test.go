package node_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// handover is a session of the revision that has batches. Its node drains and has handed it over, but
// still has its call 1, during which the host has put a question.
type handover struct {
	former, heir *testkit.Node
	host         *testkit.ScriptedHost
	agent        *testkit.Agent // at the heir
	running      *testkit.Stream
	question     *wire.Message
	stop         func() // the former node
}

func handedOver(t *testing.T, test func(*testing.T, handover)) {
	synctest.Test(t, func(t *testing.T) {
		cluster := testkit.NewCluster(t, attach.Options{MaxMessage: 100 << 10})
		a, b := cluster.Add(), cluster.Add()
		o := handover{former: a, heir: b, host: b.Host("name=app", "t"), agent: b.Sessionless("/mcp")}
		o.agent.Session = a.Sessionless("/mcp").
			Start(wire.MethodInitialize, `{"protocolVersion":"2025-03-26","capabilities":{"sampling":{}}}`).
			Header().
			Get(mcphttp.SessionID)
		o.running = o.agent.Call("app_t")
		o.host.Expect(call)
		o.host.Send(`"id":"q","method":%q`, wire.MethodSample)
		o.question = o.running.Expect(wire.MethodSample)
		ctx, cancel := context.WithCancel(t.Context())
		var draining sync.WaitGroup
		draining.Go(func() { _ = a.Shutdown(ctx) })
		o.stop = func() { cancel(); draining.Wait() }
		defer o.stop()
		synctest.Wait()
		test(t, o)
	})
}

func TestBatchOfAnInheritedSessionReachesBothItsNodes(t *testing.T) {
	handedOver(t, func(t *testing.T, o handover) {
		s := o.agent.Via(o.former.Bridge).
			Post(`[{"jsonrpc":"2.0","id":` + string(o.question.ID) + `,"result":{"n":1}},{"jsonrpc":"2.0","id":"p","method":"ping"}]`)
		testkit.JSON(t, s.Next().Encode(), `{"jsonrpc":"2.0","id":"p","result":{}}`)
		testkit.JSON(t, o.host.Next().Payload(), `{"n":1}`)
		testkit.Equal(
			t,
			o.agent.Post(`[{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}]`).Status(),
			http.StatusAccepted,
		)
		testkit.Failed(t, o.running.Next(), "cancelled", "unknown")
		o.host.Expect(wire.MethodCancelled)
	})
}

func TestBadAnswerFailsItsQuestionOnTheSessionsFormerNode(t *testing.T) {
	for _, bad := range []struct{ before, result, after, reason string }{
		{"", `{"text":"` + strings.Repeat("x", 200<<10) + `"}`, "", "too_large"},
		{"", `{},"result":{}`, "", "invalid_message"},
		{"[", `{},"result":{}`, "]", "invalid_message"},
	} {
		handedOver(t, func(t *testing.T, o handover) {
			o.agent.Post(bad.before + `{"jsonrpc":"2.0","id":` + string(o.question.ID) + `,"result":` + bad.result + "}" + bad.after).Status()
			testkit.Failed(t, o.host.Next(), bad.reason, "unknown", "the agent answered")
		})
	}
}

func TestEndOfAnInheritedSessionEndsItsCallsOnItsFormerNode(t *testing.T) {
	handedOver(t, func(t *testing.T, o handover) {
		testkit.Equal(t, o.heir.Request(http.MethodDelete, "/mcp", "", mcphttp.SessionID, o.agent.Session).Status(), http.StatusNoContent)
		testkit.Equal(t, len(o.host.Drain()), 2) // the question's refusal and the call's cancellation
		testkit.Equal(t, o.agent.Via(o.former.Bridge).Call("app_t").Status(), http.StatusNotFound)
	})
}

func TestAnswerIsAcceptedThoughTheSessionsFormerNodeHasDied(t *testing.T) {
	handedOver(t, func(t *testing.T, o handover) {
		s := o.agent.Call("app_t")
		m := o.host.Expect(call)
		o.host.Send(`"id":"later","method":%q`, wire.MethodSample)
		question := s.Expect(wire.MethodSample)
		kill(o.former)
		o.agent.Reply(question, `{"n":2}`)
		testkit.JSON(t, o.host.Next().Payload(), `{"n":2}`)
		o.host.Reply(m, `{"content":[]}`)
		testkit.Check(t, s.Next().Err())
	})
}

func TestSessionThatBeginsAtADrainingNodeOutlivesIt(t *testing.T) {
	handedOver(t, func(_ *testing.T, o handover) {
		elsewhere := o.heir.Host("name=app&tenant=acme", "t")
		late, firstOfItsTenant := o.former.Agent("/mcp", `{}`), o.former.Agent("/mcp?tenant=acme", `{}`)
		o.stop()
		o.host.Drain()
		o.host.Serve(late.Via(o.heir.Bridge).Call("app_t"))
		elsewhere.Serve(firstOfItsTenant.Via(o.heir.Bridge).Call("app_t"))
	})
}
