package relay_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func statelessHost(b *testkit.Bridge, tools ...string) *testkit.ScriptedHost {
	return b.Scripted("name=app", testkit.Script{Revision: wire.Stateless, Lists: map[string][]string{"tools": tools}})
}

func TestEachHopNegotiatesAlone(t *testing.T) {
	for _, revision := range wire.Revisions {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			h := b.Scripted("name=app", testkit.Script{Revision: revision, Lists: map[string][]string{"tools": {"t"}}})
			testkit.Equal(t, b.Hosts()[0].Protocol, revision)
			result := map[bool]string{true: `{"content":[],"resultType":"complete"}`, false: `{"content":[]}`}[revision == wire.Stateless]
			const serverInfo = `"io.modelcontextprotocol/serverInfo":{"name":"scripted","version":"1"}`
			for a, want := range map[*testkit.Agent]string{
				b.Agent("/mcp/app", `{"roots":{}}`):     `{"content":[]}`,
				b.Stateless("/mcp/app", `{"roots":{}}`): `{"content":[],"resultType":"complete","_meta":{` + serverInfo + `}}`,
			} {
				s, m := a.Call("t"), h.Expect(call)
				if revision == wire.Stateless {
					testkit.JSON(t, m.Meta.Get(wire.MetaCapabilities), `{"roots":{}}`)
				}
				testkit.Equal(t, m.Meta.Get(wire.MetaVersion) != nil, revision == wire.Stateless)
				h.Reply(m, "%s", result)
				testkit.JSON(t, s.Next().Payload(), want)
			}
		})
	}
}

func TestNestedRequestsBecomeRoundsAndTheCallRunsOnce(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Stateless("/mcp", testkit.Capable)
		s, m := a.Start(call, `{"name":"app_t","_meta":{"progressToken":"first"}}`), h.Expect(call)
		var round *wire.Message
		for _, method := range []string{elicit, sample, "roots/list"} {
			h.Send(`"id":"q","method":%q,"params":{"n":1}`, method)
			round = s.Next()
			testkit.Equal(t, round.Body.Get("resultType").Text(), "input_required")
			testkit.JSON(t, round.Body.Get("inputRequests").Object()[0].Value, fmt.Sprintf(`{"method":%q,"params":{"n":1}}`, method))

			round = a.Do(call, `{"name":"app_t","requestState":%s}`, round.Body.Get("requestState")) // with no answer, it is asked again
			time.Sleep(10 * time.Minute)
			s = testkit.Retry(a, round, `{"answer":9007199254740993}`)
			testkit.JSON(t, h.Next().Encode(), `{"jsonrpc":"2.0","id":"q","result":{"answer":9007199254740993}}`)
		}
		h.Send(`"method":%q,"params":{"progressToken":%s}`, progress, m.Meta.Get("progressToken"))
		testkit.JSON(t, s.Expect(progress).Payload(), `{"progressToken":"later"}`)
		h.Reply(m, `{"content":[]}`)
		testkit.Equal(t, s.Next().Body.Get("resultType").Text(), "complete")
		testkit.Failed(t, testkit.Retry(a, round, `{}`).Next(), "invalid_state", "unknown", "already used")
		h.Quiet()
	})
}

func TestRequestStateIsBoundTamperProofAndExpires(t *testing.T) {
	for _, revision := range []string{wire.Stateful, wire.Stateless} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			h := b.Scripted("name=app", testkit.Script{Revision: revision, Lists: map[string][]string{"tools": {"t", "u"}}})
			a := b.Stateless("/mcp?session=mine", testkit.Capable)
			s, m := a.Call("app_t"), h.Expect(call)
			if revision == wire.Stateless {
				h.Reply(m, `{"resultType":"input_required","inputRequests":{"k":{"method":%q}},"requestState":"own"}`, elicit)
			} else {
				h.Send(`"id":1,"method":%q`, elicit)
			}
			round := s.Next()
			state := round.Body.Get("requestState").Text()
			testkit.Failed(t, testkit.Retry(b.Stateless("/mcp?session=theirs", testkit.Capable), round, `{}`).Next(), "invalid_state", "unknown")
			testkit.Failed(t, a.Do(call, `{"name":"app_u","requestState":%q}`, state), "invalid_state", "unknown")
			for _, forged := range []string{"own", "", "f" + state[1:], state + "A"} {
				testkit.Failed(t, a.Do(call, `{"name":"app_t","requestState":%q}`, forged), "invalid_state", "unknown")
			}
			h.Quiet()
			time.Sleep(hostconn.AnswerTimeout + 2*time.Second)
			testkit.Failed(t, testkit.Retry(a, round, `{}`).Next(), "invalid_state", "unknown", "expired")
			if revision == wire.Stateful {
				testkit.Equal(t, len(h.Drain()), 2) // its question has failed, and its call is cancelled
			}
		})
	}
}

func TestNextRoundReturnsToTheInstanceThatAsked(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := statelessHost(b, "t"), b.Stateless("/mcp", testkit.Capable)
		s := a.Call("app_t")
		h.Reply(h.Expect(call), `{"resultType":"input_required","inputRequests":{"k":{"method":%q}},"requestState":"own"}`, elicit)
		round := s.Next()
		statelessHost(b, "t")
		testkit.JSON(
			t,
			h.Serve(testkit.Retry(a, round, `{"a":1}`)).Body.Raw(),
			`{"name":"t","requestState":"own","inputResponses":{"k":{"a":1}}}`,
		)
	})
}

func TestRoundsBecomeNestedRequests(t *testing.T) {
	const asks = `{"resultType":"input_required","requestState":"own","inputRequests":{
		"a":{"method":"elicitation/create","params":{"mode":"url","url":"https://login.example"}},"b":{"method":"roots/list"}}}`
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := statelessHost(b, "t"), b.Agent("/mcp", testkit.Capable)
		s := a.Start(call, `{"name":"app_t","arguments":{"n":1}}`)
		h.Reply(h.Expect(call), asks)
		question := s.Expect(elicit)
		testkit.Equal(t, question.Body.Get("elicitationId").IsString(), true)
		a.Reply(question, `{"action":"accept"}`)
		a.Reply(s.Expect("roots/list"), `{"roots":[]}`)
		m := h.Expect(call)
		testkit.JSON(
			t,
			m.Body.Raw(),
			`{"name":"t","arguments":{"n":1},"requestState":"own","inputResponses":{"a":{"action":"accept"},"b":{"roots":[]}}}`,
		)
		h.Reply(m, `{"resultType":"input_required"}`)
		testkit.JSON(t, h.Serve(s).Body.Raw(), `{"name":"t","arguments":{"n":1}}`)

		s = a.Call("app_t")
		h.Reply(h.Expect(call), asks)
		a.Send(`"id":%s,"error":{"code":-1,"message":"the user said no"}`, s.Expect(elicit).ID)
		testkit.Failed(t, s.Next(), "input_refused", "unknown", "the user said no")

		s = b.Agent("/mcp", `{}`).Call("app_t")
		h.Reply(h.Expect(call), asks)
		testkit.JSON(t, s.Next().Error.Get("data", "requiredCapabilities"), `{"elicitation":{"url":{}}}`)

		s = a.Call("app_t")
		for range relay.MaxRounds + 1 {
			h.Reply(h.Expect(call), `{"resultType":"input_required"}`)
		}
		testkit.Failed(t, s.Next(), "too_many_rounds", "unknown", "32")
	})
}

func TestRequiredURLVisitBecomesARound(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Stateless("/mcp", testkit.Capable)
		s := a.Call("app_t")
		h.Send(
			`"id":%s,"error":{"code":-32042,"message":"","data":{"elicitations":[{"mode":"url","url":"u","elicitationId":"e"}]}}`,
			h.Expect(call).ID,
		)
		round := s.Next()
		testkit.JSON(t, round.Body.Get("inputRequests").Object()[0].Value, `{"method":"elicitation/create","params":{"mode":"url","url":"u"}}`)
		testkit.Failed(t, testkit.Retry(a, round, `{"action":"decline"}`).Next(), "declined", "no")
		testkit.JSON(t, h.Serve(testkit.Retry(a, round, `{"action":"accept"}`)).Body.Raw(), `{"name":"t"}`)
	})
}

func TestOutputThatIsNoObjectBecomesTextForAStatefulAgent(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := statelessHost(b, `{"name":"t","inputSchema":{"type":"object"},"outputSchema":{"type":"array"}}`)
		a := b.Agent("/mcp/app", `{}`)
		testkit.JSON(t, a.Do("tools/list", `{}`).Payload(), `{"tools":[{"name":"t","inputSchema":{"type":"object"}}]}`)
		s := a.Call("t")
		h.Reply(h.Expect(call), `{"resultType":"complete","content":[],"structuredContent":[1]}`)
		testkit.JSON(t, s.Next().Payload(), `{"content":[{"type":"text","text":"[1]"}]}`)
		list := b.Stateless("/mcp/app", `{}`).Do("tools/list", `{}`).Body
		testkit.JSON(t, list.Get("tools").Items()[0].Get("outputSchema"), `{"type":"array"}`)
		testkit.JSON(t, list.Without("tools").Raw(), `{"resultType":"complete","ttlMs":0,"cacheScope":"private"}`)
	})
}

func TestStatelessHeadersMustMatchTheBody(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", `{"name":"t","inputSchema":{"type":"object","properties":{"r":{"type":"string","x-mcp-header":"Region"}}}}`)
		post := func(version string, headers ...string) *testkit.Stream {
			return b.Request(
				"POST",
				"/mcp",
				fmt.Sprintf(
					`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"app_t","arguments":{"r":"é"},"_meta":{%q:%q,%q:{}}}}`,
					wire.MetaVersion, version, wire.MetaCapabilities),
				append(
					[]string{"Mcp-Protocol-Version", version, "Mcp-Method", call, "Mcp-Name", "app_t", "Mcp-Param-Region", "=?base64?w6k=?="},
					headers...)...)
		}
		h.Serve(post(wire.Stateless))
		for _, header := range []string{"Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name", "Mcp-Param-Region"} {
			for _, value := range []string{"", "other"} {
				s := post(wire.Stateless, header, value)
				testkit.Equal(t, []int64{int64(s.Status()), s.Next().ErrorCode()}, []int64{400, wire.CodeHeaderMismatch})
			}
		}
		testkit.Equal(t, testkit.Texts(post("2099-01-01").Next().Error.Get("data", "supported")), wire.Revisions)
		testkit.Equal(t, b.Stateless("/mcp", `{}`).Start("ping", `{}`).Status(), http.StatusNotFound)
		h.Quiet()
	})
}

func TestRoundAfterAReloadGoesToTheSameInstanceOrFails(t *testing.T) {
	script := testkit.Script{Revision: wire.Stateless, Lists: map[string][]string{"tools": {"t"}}}
	for instance, returns := range map[string]bool{"one": true, "two": false} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			h, a := b.Scripted("name=app&instance=one", script), b.Agent("/mcp", testkit.Capable)
			s := a.Call("app_t")
			h.Reply(h.Expect(call), `{"resultType":"input_required","inputRequests":{"k":{"method":%q}},"requestState":"own"}`, elicit)
			question := s.Expect(elicit)
			h.Cut()
			h = b.Scripted("name=app&instance="+instance, script)
			a.Reply(question, `{"a":1}`)
			if returns {
				testkit.JSON(t, h.Serve(s).Body.Raw(), `{"name":"t","requestState":"own","inputResponses":{"k":{"a":1}}}`)
			} else {
				testkit.Failed(t, s.Next(), "not_connected", "unknown")
				h.Quiet()
			}
		})
	}
}

func TestQuestionThatAnAgentCannotBeAskedIsRefusedAndTheCallGoesOn(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		agentByReason := map[string]*testkit.Agent{
			"untranslatable":     b.Stateless("/mcp", testkit.Capable),
			"missing_capability": b.Sessionless("/mcp"),
		}
		for reason, a := range agentByReason {
			s, m := a.Call("app_t"), h.Expect(call)
			h.Send(`"id":1,"method":"example.com/ask","params":{"_meta":%s}`, testkit.Tag(m))
			testkit.Failed(t, h.Next(), reason, "no")
			h.Reply(m, `{"content":[]}`)
			testkit.Check(t, s.Next().Err())
		}
	})
}
