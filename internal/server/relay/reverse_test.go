package relay_test

import (
	"slices"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestTaggedQuestionGoesOnlyToItsCallsAgent(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a, other := b.Host("name=app", "t"), b.Agent("/mcp", testkit.Capable), b.Agent("/mcp", testkit.Capable)
		mine, m := a.Call("app_t"), h.Expect(call)
		theirs, aside := other.Call("app_t"), other.Get("")
		h.Expect(call)
		for _, method := range []string{elicit, sample, "roots/list"} {
			h.Send(`"id":"q","method":%q,"params":{"n":1,"_meta":%s}`, method, testkit.Tag(m))
			question := mine.Expect(method)
			testkit.JSON(t, question.Payload(), `{"n":1}`)
			other.Reply(question, `{"from":"other"}`)
			time.Sleep(10 * time.Minute) // longer than the call timeout
			a.Reply(question, `{"from":"a"}`)
			for _, got := range h.Drain() {
				if got.IsResponse() {
					testkit.JSON(t, got.Encode(), `{"jsonrpc":"2.0","id":"q","result":{"from":"a"}}`)
					method = ""
				}
			}
			testkit.Equal(t, method, "")
		}
		testkit.Failed(t, theirs.Next(), "timeout", "unknown")
		aside.Quiet()

		h.Send(`"id":"w","method":%q,"params":{"_meta":%s}`, elicit, testkit.Tag(m))
		h.Send(`"method":%q,"params":{"requestId":"w"}`, canceled)
		testkit.Equal(t, mine.Expect(elicit).ID, mine.Expect(canceled).Body.Get("requestId"))
	})
}

func TestUntaggedQuestionIsNeverGuessedAt(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a, other := b.Host("name=app", "t"), b.Agent("/mcp", testkit.Capable), b.Agent("/mcp", testkit.Capable)
		ask := func() { h.Send(`"id":1,"method":%q,"params":{}`, elicit) }
		ask()
		testkit.Failed(t, h.Next(), "ambiguous_caller", "no")

		theirs := other.Call("app_t")
		h.Expect(call)
		mine := a.Call("app_t")
		h.Expect(call)
		ask()
		testkit.Failed(t, h.Next(), "ambiguous_caller", "no", "--per-session")
		h.Send(`"method":%q,"params":{"level":"info","data":"whose?"}`, logged)
		theirs.Quiet()

		other.Send(`"method":%q,"params":{"requestId":2}`, canceled)
		h.Expect(canceled)
		time.Sleep(wire.CancelGrace - time.Second)
		ask()
		testkit.Failed(t, h.Next(), "ambiguous_caller", "no")
		mine.Quiet()
		time.Sleep(2 * time.Second)
		ask()
		mine.Expect(elicit)
	})
}

func TestAgentThatCannotAnswerCausesAPromptError(t *testing.T) {
	for _, c := range []struct{ capabilities, method, params, lacks string }{
		{`{}`, elicit, `{}`, "elicitation"},
		{`{"elicitation":{}}`, elicit, `{"mode":"url"}`, "elicitation.url"},
		{`{"elicitation":{"url":{}}}`, elicit, `{}`, "elicitation.form"},
		{`{"elicitation":{}}`, sample, `{}`, "sampling"},
		{`{"sampling":{}}`, sample, `{"tools":[]}`, "sampling.tools"},
		{`{"sampling":{}}`, "roots/list", `{}`, "roots"},
	} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			h, began := b.Host("name=app", "t"), time.Now()
			for _, a := range []*testkit.Agent{b.Agent("/mcp", c.capabilities), b.Stateless("/mcp", c.capabilities)} {
				s, m := a.Call("app_t"), h.Expect(call)
				h.Send(`"id":1,"method":%q,"params":%s`, c.method, c.params)
				testkit.Failed(t, h.Next(), "missing_capability", "no", c.lacks)
				h.Reply(m, `{}`)
				testkit.Check(t, s.Expect("").Err())
			}
			testkit.Equal(t, time.Since(began), 0)
		})
	}
}

func TestQuestionFailsWhenItsAgentLeavesOrStaysSilent(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", testkit.Capable)
		s := a.Call("app_t")
		h.Expect(call)
		h.Send(`"id":1,"method":%q,"params":{}`, elicit)
		s.Expect(elicit)
		testkit.Failed(t, h.Next(), "timeout", "unknown", "15m")
		s.Expect(canceled)
		h.Send(`"id":2,"method":%q,"params":{}`, elicit)
		s.Expect(elicit)
		b.Request("DELETE", "/mcp", "", "Mcp-Session-Id", a.Session)
		testkit.Equal(
			t,
			slices.ContainsFunc(h.Drain(), func(m *wire.Message) bool { return m.Error.Get("data", "reason").Text() == "session_ended" }),
			true,
		)
	})
}

func TestEachAgentHasItsOwnLogLevel(t *testing.T) {
	for _, revision := range []string{wire.Stateful, wire.Stateless} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			h := b.Scripted("name=app", testkit.Script{Revision: revision, Lists: map[string][]string{"tools": {"t"}}})
			heard := func(s *testkit.Stream) (levels []string) {
				m := h.Expect(call)
				for _, level := range []string{"debug", "warning", "error"} {
					h.Send(`"method":%q,"params":{"level":%q,"_meta":%s}`, logged, level, testkit.Tag(m))
				}
				h.Reply(m, `{}`)
				for m := s.Next(); !m.IsResponse(); m = s.Next() {
					levels = append(levels, m.Body.Get("level").Text())
				}
				return levels
			}
			loud, quiet, stateless := b.Agent("/mcp", `{}`), b.Agent("/mcp", `{}`), b.Stateless("/mcp", `{}`)
			testkit.Check(t, loud.Do("logging/setLevel", `{"level":"debug"}`).Err())
			testkit.Check(t, quiet.Do("logging/setLevel", `{"level":"error"}`).Err())
			testkit.Failed(t, quiet.Do("logging/setLevel", `{"level":"loud"}`), "invalid_params", "no", "emergency")
			testkit.Equal(t, heard(loud.Call("app_t")), []string{"debug", "warning", "error"})
			testkit.Equal(t, heard(quiet.Call("app_t")), []string{"error"})
			testkit.Equal(t, heard(stateless.Call("app_t")), nil)
			testkit.Equal(
				t,
				heard(stateless.Start(call, `{"name":"app_t","_meta":{%q:"warning"}}`, wire.MetaLogLevel)),
				[]string{"warning", "error"},
			)
		})
	}
}

func TestMessagesOutsideACallReachOnlyAnAgentThatTheyMustBeFor(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a, other := b.Host("name=app", "t"), b.Agent("/mcp?session=a", testkit.Capable), b.Agent("/mcp?session=o", testkit.Capable)
		mine, theirs := a.Get(""), other.Get("")
		s, m := a.Call("app_t"), h.Expect(call)
		h.Send(`"id":%s,"error":{"code":-32042,"message":"log in","data":{"elicitations":[{"elicitationId":"e"}]}}`, m.ID)
		testkit.Equal(t, s.Next().ErrorCode(), -32042)
		h.Send(`"method":%q,"params":{"level":"info"}`, logged)
		mine.Expect(logged) // it is the only one that has ever called

		h.Serve(other.Call("app_t"))
		h.Send(`"method":%q,"params":{"level":"info"}`, logged)
		h.Send(`"method":%q,"params":{"elicitationId":"e"}`, wire.MethodElicited)
		mine.Expect(wire.MethodElicited)
		h.Send(`"method":%q,"params":{"level":"info","_meta":{%q:"o"}}`, logged, wire.MetaSession)
		theirs.Expect(logged)
		mine.Quiet()
		theirs.Quiet()
	})
}
