package node_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func two(t *testing.T, test func(t *testing.T, a, b *testkit.Node)) {
	synctest.Test(t, func(t *testing.T) {
		cluster := testkit.NewCluster(t, attach.Options{})
		test(t, cluster.Add(), cluster.Add())
	})
}

// heard returns the methods of what a host has got and the IDs of the errors, sorted.
func heard(h *testkit.ScriptedHost) (words []string) {
	for _, m := range h.Drain() {
		words = append(words, m.Method)
		if m.Error != nil {
			words[len(words)-1] = m.ID.Text()
		}
	}
	slices.Sort(words)
	return words
}

// parkedWithTwoQuestions has an agent given the first. Its node has not read the second.
func parkedWithTwoQuestions(h *testkit.ScriptedHost, agent *testkit.Agent) (state wire.Raw) {
	s := agent.Call("app_t")
	h.Expect(call)
	h.Send(`"id":"first","method":%q,"params":{}`, wire.MethodElicit)
	state = s.Next().Body.Get("requestState")
	time.Sleep(time.Second)
	h.Send(`"id":"second","method":%q,"params":{}`, wire.MethodElicit)
	return state
}

func TestQuestionsAreRefusedWhenAStatelessAgentOnAnotherNodeNeverComesBack(t *testing.T) {
	two(t, func(t *testing.T, a, b *testkit.Node) {
		h, agent := a.Host("name=app", "t"), b.Stateless("/mcp", testkit.Capable)
		state := parkedWithTwoQuestions(h, agent)
		time.Sleep(hostconn.AnswerTimeout - 2*time.Second)
		h.Quiet()
		time.Sleep(time.Second)
		testkit.Equal(t, heard(h), []string{"first", wire.MethodCancelled, "second"})
		testkit.Failed(t, agent.Via(a.Bridge).Do(call, `{"name":"app_t","requestState":%s}`, state), "invalid_state", "unknown")
	})
}

func TestQuestionsAreRefusedWhenTheNodeOfTheirParkedCallDies(t *testing.T) {
	two(t, func(t *testing.T, a, b *testkit.Node) {
		h, agent := a.Host("name=app", "t"), b.Stateless("/mcp", testkit.Capable)
		state := parkedWithTwoQuestions(h, agent)
		kill(b)
		time.Sleep(5 * time.Second)
		testkit.Equal(t, heard(h), []string{"first", wire.MethodCancelled, "second"})
		testkit.Failed(t, agent.Via(a.Bridge).Do(call, `{"name":"app_t","requestState":%s}`, state), "invalid_state", "unknown")
	})
}

func TestQuestionOutsideACallFollowsItsAgentFromNodeToNode(t *testing.T) {
	two(t, func(t *testing.T, a, b *testkit.Node) {
		h, agent := a.Host("name=app", "t"), b.Agent("/mcp", testkit.Capable)
		h.Serve(agent.Call("app_t"))
		ask := func(agent *testkit.Agent) {
			t.Helper()
			standalone := agent.Get("")
			standalone.Drain()
			h.Send(`"id":"roots","method":%q`, wire.MethodListRoots)
			agent.Reply(standalone.Expect(wire.MethodListRoots), `{"roots":[]}`)
			testkit.JSON(t, h.Next().Encode(), `{"jsonrpc":"2.0","id":"roots","result":{"roots":[]}}`)
		}
		ask(agent)
		testkit.Check(t, <-drain(t, b))
		ask(agent.Via(a.Bridge))
	})
}

func TestQuestionOutsideACallIsRefusedIfItsAgentOrThatOnesNodeHasGone(t *testing.T) {
	for _, dies := range []bool{false, true} {
		two(t, func(t *testing.T, a, b *testkit.Node) {
			h, agent, began := a.Host("name=app", "t"), b.Agent("/mcp", testkit.Capable), time.Now()
			h.Serve(agent.Call("app_t"))
			if dies {
				kill(b)
			} else {
				b.Request("DELETE", "/mcp", "", "Mcp-Session-Id", agent.Session).Status()
			}
			h.Send(`"id":1,"method":%q`, wire.MethodListRoots)
			testkit.Failed(t, h.Next(), "agent_gone", "no")
			testkit.Equal(t, time.Since(began) < 5*time.Second, true)
		})
	}
}
