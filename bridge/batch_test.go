package bridge_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func batchingAgent(b *testkit.Bridge) *testkit.Agent {
	a := b.Sessionless("/mcp")
	a.Session = a.Start(wire.MethodInitialize, `{"protocolVersion":"2025-03-26","capabilities":{"sampling":{}}}`).
		Header().
		Get(mcphttp.SessionID)
	return a
}

func batchOf(messages ...string) string {
	return ` [{"jsonrpc":"2.0",` + strings.Join(messages, `}, {"jsonrpc":"2.0",`) + "}]\n"
}

const callT = `"method":"tools/call","params":{"name":"app_t"}`

func TestBatchIsAnsweredAsEachRequestEndsAndCanBeResumed(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), batchingAgent(b)
		s := a.Post(batchOf(`"id":"slow",`+callT, `"method":"notifications/initialized"`, `"id":"quick","method":"ping"`))
		testkit.JSON(t, s.Next().Encode(), `{"jsonrpc":"2.0","id":"quick","result":{}}`)
		m := h.Expect(call)
		h.Send(`"id":"q","method":%q`, sample)
		testkit.Equal(t, a.Post(batchOf(`"id":`+string(s.Expect(sample).ID)+`,"result":{"n":1}`)).Status(), http.StatusAccepted)
		testkit.JSON(t, h.Next().Payload(), `{"n":1}`)
		last := s.LastID()
		s.Cut()
		h.Reply(m, `{"content":[]}`)
		resumed := a.Get(last)
		testkit.JSON(t, resumed.Next().Encode(), `{"jsonrpc":"2.0","id":"slow","result":{"content":[]}}`)
		testkit.Equal(t, strings.Count(resumed.Body(), "data: "), 1)

		s = a.Post(batchOf(`"id":9,`+callT, `"method":"notifications/cancelled","params":{"requestId":9}`))
		testkit.Failed(t, s.Next(), "cancelled", "no")
		h.Quiet()
	})
}

func TestBadItemOfABatchFailsAlone(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		body := batchOf(
			`"id":1,"method":"initialize"`,
			`"id":2,"method":"ping","params":[]`,
			`"id":3,"method":"server/discover"`,
			`"id":4,"method":"ping"`,
		)
		var got []string
		for _, m := range wire.Raw(b.Sessionless("/mcp").Post(strings.Replace(body, "[", "[7,", 1), "Accept", mcphttp.JSON).Body()).Items() {
			got = append(got, string(m.Get("id"))+string(m.Get("error", "code"))+string(m.Get("result")))
		}
		testkit.Equal(t, got, []string{"null-32600", "1-32600", "2-32600", "3-32600", "4{}"})
	})
}

func TestBatchHasLimitsAndOneRevision(t *testing.T) {
	testkit.RunWith(t, attach.Options{MaxMessage: 100 << 10}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Sessionless("/mcp")
		pings := func(n int) string { return batchOf(strings.Fields(strings.Repeat(`"id":1,"method":"ping" `, n))...) }
		testkit.Equal(t, strings.Count(a.Post(pings(100)).Body(), `"result"`), 100)
		badBatches := []*testkit.Stream{
			a.Post(pings(101)),
			a.Post(`[]`),
			a.Post(pings(1), mcphttp.Version, "2025-06-18"),
			b.Agent("/mcp", `{}`).Post(pings(1)),
		}
		for _, s := range badBatches {
			testkit.Failed(t, s.Next(), "invalid_message", "no", "batch")
			testkit.Equal(t, s.Status(), http.StatusBadRequest)
		}
		s := a.Post(batchOf(`"id":1,`+callT, `"id":2,`+callT))
		for range 2 {
			h.Reply(h.Expect(call), `{"text":%q}`, strings.Repeat("x", 90<<10))
		}
		testkit.Check(t, s.Next().Err())
		testkit.Failed(t, s.Next(), "too_large", "unknown", "batch")
	})
}

func TestBatchIsToldThatItsCredentialEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startTeam(t, attach.Options{}, bridge.Options{Token: testkit.Token})
		h, token := w.Host("name=app&tenant=acme", "t"), w.admin("acme")
		a, body := w.Sessionless("/mcp?as="+token), batchOf(`"id":1,`+callT, `"id":2,`+callT)
		streams := []*testkit.Stream{a.Post(body), a.Post(body, "Accept", mcphttp.JSON)}
		testkit.Equal(t, len(h.Drain()), 4)
		w.revoke(token)
		for _, s := range streams {
			testkit.Equal(t, strings.Count(s.Body(), "credential_ended"), 2)
		}
	})
}
