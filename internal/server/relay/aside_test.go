package relay_test

import (
	"fmt"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestChangedRootsAreToldOnlyToHostsThatTheAgentHasCalled(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		script := testkit.Script{HearsRoots: true, Lists: map[string][]string{"tools": {"t"}}}
		h, unused := b.Scripted("name=app", script), b.Scripted("name=unused", script)
		a, other := b.Agent("/mcp?session=a", testkit.Capable), b.Agent("/mcp?session=o", testkit.Capable)
		s := a.Call("app_t")
		h.Expect(wire.MethodRootsChanged) // it may have kept those of an earlier agent
		h.Serve(s)
		other.Send(`"method":%q`, wire.MethodRootsChanged)
		h.Quiet()
		a.Send(`"method":%q`, wire.MethodRootsChanged)
		testkit.Equal(t, h.Expect(wire.MethodRootsChanged).Meta.Get(wire.MetaSession).Text(), "a")
		unused.Quiet()
	})
}

func TestAgentsProgressWithAQuestionReachesTheHostThatAsked(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		a, stranger := b.Agent("/mcp", testkit.Capable), b.Agent("/mcp", testkit.Capable)
		hosts, tokens := []*testkit.ScriptedHost{b.Host("name=one", "t"), b.Host("name=two", "t")}, []wire.Raw{}
		for i, tool := range []string{"one_t", "two_t"} {
			s := a.Call(tool)
			hosts[i].Expect(call)
			hosts[i].Send(`"id":1,"method":%q,"params":{"_meta":{"progressToken":"same"}}`, sample)
			tokens = append(tokens, s.Expect(sample).Meta.Get(wire.MetaProgressToken))
		}
		stranger.Send(`"method":%q,"params":{"progressToken":%s,"progress":1}`, wire.MethodProgress, tokens[0])
		a.Send(`"method":%q,"params":{"progressToken":%s,"progress":2}`, wire.MethodProgress, tokens[1])
		testkit.JSON(t, hosts[1].Expect(wire.MethodProgress).Body.Raw(), `{"progressToken":"same","progress":2}`)
		hosts[0].Quiet()
	})
}

func TestProgressOfATaskGoesOnAfterTheCallThatStartedIt(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Scripted("name=app", testkit.Script{Capabilities: `{"tools":{},"tasks":{}}`, Lists: map[string][]string{"tools": {"t"}}})
		a, other := b.Agent("/mcp", `{}`), b.Agent("/mcp", `{}`)
		mine, theirs := a.Get(""), other.Get("")
		s := a.Start(call, `{"name":"app_t","task":{},"_meta":{"progressToken":"p"}}`)
		m := h.Expect(call)
		h.Reply(m, `{"task":{"taskId":"1","status":"working"}}`)
		testkit.Check(t, s.Next().Err())
		busy := other.Start(call, `{"name":"app_t","_meta":{"progressToken":"p"}}`)
		h.Expect(call)
		h.Send(`"method":%q,"params":{"progressToken":%s,"progress":1}`, wire.MethodProgress, m.Meta.Get(wire.MetaProgressToken))
		testkit.JSON(t, mine.Expect(wire.MethodProgress).Payload(), `{"progressToken":"p","progress":1}`)
		theirs.Quiet()
		busy.Quiet()
	})
}

func TestStatelessHostsCancellationEndsASubscriptionAndFakesNoResultOfACall(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Scripted(
			"name=app",
			testkit.Script{Revision: wire.Stateless, Capabilities: `{"tools":{},"extensions":{"io.modelcontextprotocol/events":{}}}`,
				Lists: map[string][]string{"tools": {"t"}, "events": {`{"name":"e","delivery":["push"]}`}}},
		)
		a := b.Stateless("/mcp", `{}`)
		s, m := a.Call("app_t"), h.Expect(call)
		h.Send(`"method":%q,"params":{"requestId":%s}`, canceled, m.ID)
		s.Quiet()
		h.Reply(m, `{"resultType":"complete","content":[],"n":1}`)
		testkit.Equal(t, string(s.Next().Body.Get("n")), "1")

		a.Start(wire.MethodStreamEvents, `{"name":"app.e"}`)
		h.Send(`"method":%q,"params":{"requestId":%s}`, canceled, h.Expect(wire.MethodStreamEvents).ID)
		h.Expect(wire.MethodStreamEvents)
	})
}

func TestQuestionAfterItsCallGoesToItsSessionAlone(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a, other := b.Host("name=app", "t"), b.Agent("/mcp?session=a", testkit.Capable), b.Agent("/mcp?session=o", testkit.Capable)
		over, busy := h.Serve(a.Call("app_t")), other.Call("app_t")
		h.Expect(call)
		ask := func() {
			h.Send(`"id":1,"method":%q,"params":{"_meta":{%q:%s,%q:"a"}}`, elicit, wire.MetaCall, over.Meta.Get(wire.MetaCall), wire.MetaSession)
		}
		ask()
		testkit.Failed(t, h.Next(), "agent_unreachable", "no")

		answer := func(s *testkit.Stream) {
			ask()
			a.Reply(s.Expect(elicit), `{"action":"accept"}`)
			testkit.JSON(t, h.Next().Payload(), `{"action":"accept"}`)
		}
		aside := a.Get("")
		aside.Status()
		answer(aside)
		later := a.Call("app_t")
		h.Expect(call)
		answer(later)
		busy.Quiet()
	})
}

func TestUnknownKindOfSubscriptionPassesToOneHostAndEndsWithIt(t *testing.T) {
	const filter = `{"notifications":{"example.com/builds":true}}`
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := statelessHost(b, "t")
		testkit.JSON(t, b.Stateless("/mcp", `{}`).Do(wire.MethodListen, filter).Body.Raw(), `{"notifications":{}}`)
		s, m := b.Stateless("/mcp/app", `{}`).Start(wire.MethodListen, filter), h.Expect(wire.MethodListen)
		relayed := func(method, params string) {
			h.Send(`"method":%q,"params":{%s,"_meta":{%q:%s}}`, method, params, wire.MetaSubscription, m.ID)
			testkit.JSON(t, s.Expect(method).Payload(), fmt.Sprintf(`{%s,"_meta":{%q:1}}`, params, wire.MetaSubscription))
		}
		relayed(wire.MethodAcknowledged, `"notifications":{"example.com/builds":true}`)
		relayed("notifications/built", `"n":1`)
		h.Send(`"method":%q,"params":{"requestId":%s}`, canceled, m.ID)
		testkit.JSON(t, s.Next().Meta.Get(wire.MetaSubscription), `1`)
	})
}

func TestCompletionOfAnElicitationThatTwoSessionsHaveIsNeverGuessedAt(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, streams := b.Host("name=app", "t"), map[string]*testkit.Stream{}
		for _, session := range []string{"a", "b"} {
			streams[session] = b.Agent("/mcp?session="+session, testkit.Capable).Call("app_t")
			h.Send(`"id":%q,"method":%q,"params":{"mode":"url","elicitationId":"1","_meta":%s}`, session, elicit, testkit.Tag(h.Expect(call)))
			streams[session].Expect(elicit)
		}
		for _, meta := range []string{`{}`, `{"ai.opencode/sessionID":"a"}`, `{"ai.opencode/sessionID":"a"}`} {
			h.Send(`"method":%q,"params":{"elicitationId":"1","_meta":%s}`, wire.MethodElicited, meta)
		}
		testkit.Equal(t, []int{len(streams["a"].Drain()), len(streams["b"].Drain())}, []int{1, 0})
	})
}
