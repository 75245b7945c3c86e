package node_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

var ticking = testkit.Script{
	Capabilities: fmt.Sprintf(`{"extensions":{%q:{}}}`, wire.ExtensionEvents),
	Lists:        map[string][]string{"events": {`{"name":"tick","delivery":["push"],"inputSchema":{"type":"object"},"payloadSchema":{}}`}},
}

func push(h *testkit.ScriptedHost, stream *wire.Message, kind, params string) {
	h.Send(`"method":"notifications/events/%s","params":{%s,"_meta":{%q:%s}}`, kind, params, wire.MetaSubscription, stream.ID)
}

func TestEventCrossesNodesUnchanged(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, c *testkit.Node) {
		testkit.Check(t, inner(a).Default.Events.Start(t.Context()))
		h := b.Scripted("name=app", ticking)
		var streams []*testkit.Stream
		var upstream *wire.Message
		for _, n := range []*testkit.Node{a, c} {
			s := n.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)
			if upstream == nil {
				upstream = h.Expect(wire.MethodStreamEvents)
				push(h, upstream, "active", `"cursor":"c0"`)
			}
			s.Expect(wire.MethodEventsActive)
			streams = append(streams, s)
		}
		for i, data := range []string{`{"text":"<&>","n":9007199254740993,"none":null}`, `{},"other":null`, `null`} {
			push(
				h,
				upstream,
				"event",
				fmt.Sprintf(`"eventId":"e%d","name":"tick","timestamp":%q,"cursor":"c1","data":%s`, i, time.Now().Format(time.RFC3339), data),
			)
			testkit.Equal(t, string(streams[1].Next().Encode()), string(streams[0].Next().Encode()))
		}
	})
}

func TestCallThatTheBusRefusesDidNotRun(t *testing.T) {
	for reason, stateful := range map[string]bool{"not_connected": false, "unavailable": true} {
		three(t, func(t *testing.T, _ *testkit.Cluster, a, b, _ *testkit.Node) {
			h, agent := a.Host("name=app", "t"), b.Sessionless("/mcp")
			if stateful {
				agent = a.Agent("/mcp", `{}`).Via(b.Bridge)
			}
			h.Serve(agent.Call("app_t"))
			synctest.Wait()
			b.Bus.Down(true)
			m := agent.Do(call, `{"name":"app_t","arguments":{"text":%q}}`, strings.Repeat("x", 100_000))
			testkit.Failed(t, m, reason, "no")
			testkit.Equal(t, m.ID.Exists(), true)
		})
	}
}

func TestForwardedCallGetsItsAnswerWhateverTheSizeOfItsMessages(t *testing.T) {
	large := strings.Repeat("x", 100_000)
	for _, texts := range [][2]string{{large, ""}, {"", large}} {
		three(t, func(t *testing.T, _ *testkit.Cluster, a, b, c *testkit.Node) {
			h, agent := c.Host("name=app", "t"), a.Agent("/mcp", `{}`).Via(b.Bridge)
			s := agent.Post(
				fmt.Sprintf(
					`{"jsonrpc":"2.0","method":%q,"params":{"name":"app_t","arguments":{"text":%q},"_meta":{"progressToken":1}},"id":"last"}`,
					call,
					texts[0],
				),
			)
			h.Send(
				`"method":%q,"params":{"progressToken":%s,"progress":1,"message":%q}`,
				wire.MethodProgress,
				h.Expect(call).Meta.Get(wire.MetaProgressToken),
				texts[1],
			)
			s.Expect(wire.MethodProgress)
			kill(a)
			m := s.Next()
			testkit.Failed(t, m, "connection_lost", "unknown")
			testkit.Equal(t, m.ID.Text(), "last")
		})
	}
}

func TestEachRequestOfAForwardedBatchGetsOneAnswerWhenItsNodeDies(t *testing.T) {
	item := `{"jsonrpc":"2.0","method":"tools/call","params":{"name":"app_t","arguments":{"text":"}%s"}},"id":%s}`
	body := "\n[" + fmt.Sprintf(
		item,
		"",
		"1",
	) + `,"}",{"jsonrpc":"2.0","id":2,"method":"ping"},{"jsonrpc":"2.0","id":3,"result":{}}, ` + fmt.Sprintf(
		item,
		strings.Repeat("x", 100_000),
		`"}"`,
	) + "]"
	for accept, lost := range map[string]int{mcphttp.EventStream: 2, mcphttp.JSON: 3} {
		three(t, func(t *testing.T, _ *testkit.Cluster, a, b, c *testkit.Node) {
			h, agent := c.Host("name=app", "t"), b.Sessionless("/mcp")
			agent.Session = a.Sessionless("/mcp").Start(wire.MethodInitialize, `{"protocolVersion":"2025-03-26"}`).Header().Get(mcphttp.SessionID)
			s := agent.Post(body, "Accept", accept)
			testkit.Equal(t, len(h.Drain()), 2)
			kill(a)
			got := s.Body()
			testkit.Equal(t, strings.Count(got, "connection_lost"), lost)
			for id, want := range map[string]int{"1": 1, "2": 1, "3": 0, `"}"`: 1} {
				testkit.Equal(t, []any{id, strings.Count(got, `"id":`+id)}, []any{id, want})
			}
		})
	}
}

func TestRefusalOfALaterRoundSaysThatTheCallMayHaveRun(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, _ *testkit.Node) {
		h := a.Scripted("name=app", testkit.Script{Revision: wire.Stateless, Lists: map[string][]string{"tools": {"t"}}})
		agent := b.Agent("/mcp", testkit.Capable)
		s := agent.Call("app_t")
		h.Reply(h.Expect(call), `{"resultType":"input_required","inputRequests":{"k":{"method":%q,"params":{}}}}`, wire.MethodElicit)
		question := s.Expect(wire.MethodElicit)
		h.Send(`"method":%q,"params":{"frozen":true}`, wire.MethodFrozen)
		synctest.Wait()
		agent.Reply(question, `{"action":"accept"}`)
		testkit.Failed(t, s.Next(), "unresponsive", "unknown")
		testkit.Failed(t, agent.Call("app_t").Next(), "unresponsive", "no")
	})
}

func TestNotificationOnOldWordOfAClaimNeverReachesTheHost(t *testing.T) {
	three(t, func(_ *testing.T, _ *testkit.Cluster, a, b, _ *testkit.Node) {
		h := a.Host("name=app&session=s", "t")
		h.Serve(b.Sessionless("/mcp?session=s").Call("app_t"))
		stale := inner(b).Default.Table.Peek("app", routing.Query{Session: "s"})
		h.Send(`"method":%q,"params":{"sessions":[]}`, wire.MethodClaim)
		synctest.Wait()
		stale.Notify(callerOf("s"), wire.New("notifications/secret", nil))
		h.Quiet()
		stale.Notify(&hostconn.Caller{}, wire.New(wire.MethodProgress, nil))
		h.Expect(wire.MethodProgress)
	})
}

func TestCredentialThatOutlastsTheYear9999CrossesNodes(t *testing.T) {
	three(t, func(t *testing.T, _ *testkit.Cluster, a, b, _ *testkit.Node) {
		post := func(n *testkit.Node, session, method string) *httptest.ResponseRecorder {
			w := httptest.NewRecorder()
			r := httptest.NewRequestWithContext(
				context.Background(),
				http.MethodPost,
				"/mcp",
				strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"`+method+`"}`),
			)
			r.Header.Set("Content-Type", mcphttp.JSON)
			r.Header.Set(mcphttp.SessionID, session)
			inner(n).Default.Agents.Serve(w, r, &relay.View{Principal: "p", Expires: time.Unix(1<<40, 0)})
			return w
		}
		session := post(a, "", wire.MethodInitialize).Header().Get(mcphttp.SessionID)
		testkit.Contains(t, post(b, session, wire.MethodPing).Body.String(), `"result"`)
		testkit.Check(t, <-drain(t, a))
		testkit.Contains(t, post(b, session, wire.MethodPing).Body.String(), `"result"`)
	})
}

func TestSecondProcessOnADatabaseSaysThatItNeedsNATS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := inner(testkit.NewCluster(t, attach.Options{}).Add())
		testkit.Check(t, first.Default.Events.Start(t.Context()))
		second := unjoined(t, first)
		_, err := second.Default.Events.ListPatterns(t.Context(), "s")
		testkit.Failed(t, wire.Failure(err), "unavailable", "no", "NATS")
		first.Close()
		_, err = second.Default.Events.ListPatterns(t.Context(), "s")
		testkit.Check(t, err)
	})
}

func unjoined(t *testing.T, other *node.Node) *node.Node {
	config := other.Config
	config.DB, config.Clustered, config.Bus = config.DB.Retain(), false, nil
	n, err := node.New(config)
	testkit.Check(t, err)
	t.Cleanup(n.Close)
	return n
}
