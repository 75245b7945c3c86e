package relay_test

import (
	"net/http"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestUnknownVersionIsRefusedOnEveryHTTPMethod(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		a := b.Agent("/mcp", `{}`)
		for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
			s := b.Request(method, "/mcp", `{"jsonrpc":"2.0","id":1,"method":"ping"}`, mcphttp.SessionID, a.Session, mcphttp.Version, "1999-01-01")
			testkit.Equal(t, s.Status(), http.StatusBadRequest)
			testkit.Failed(t, s.Next(), "unsupported_version", "no")
		}
		testkit.Check(t, a.Do(wire.MethodPing, `{}`).Err())
	})
}

func TestStatelessAgentGetsNoRetiredCode(t *testing.T) {
	const visit = `-32042,"data":{"elicitations":[{"mode":"url","url":"u","elicitationId":"e"}]}`
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Stateless("/mcp", `{}`)
		testkit.Equal(t, a.Do("completion/complete", `{"ref":{"type":"ref/resource","uri":"file:///a"}}`).ErrorCode(), wire.CodeInvalidParams)
		fail := func(code string) *wire.Message {
			s := a.Call("app_t")
			h.Send(`"id":%s,"error":{"message":"","code":%s}`, h.Expect(call).ID, code)
			return s.Next()
		}
		testkit.Equal(
			t,
			[]int64{fail("-32002").ErrorCode(), fail("-32042").ErrorCode(), fail(visit).ErrorCode()},
			[]int64{-32602, -32603, -32021},
		)
		testkit.JSON(t, fail(visit).Error.Get("data", "requiredCapabilities"), `{"elicitation":{"url":{}}}`)
	})
}

func TestCursorThatWasNeverGivenIsRefused(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		for method, cursor := range map[string]string{"tools/list": `2`, "tasks/list": `"2"`} {
			testkit.Failed(t, b.Agent("/mcp", `{}`).Do(method, `{"cursor":%s}`, cursor), "invalid_params", "no", "cursor")
		}
	})
}

func TestOwnToolsCheckTheirWholeSchemaAndSayWhatTheyTake(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		a := b.Agent("/mcp?dispatch=1", `{}`)
		try := func(tool, arguments string) string {
			return a.Do(call, `{"name":%q,"arguments":%s}`, tool, arguments).Body.Get("content").Items()[0].Get("text").Text()
		}
		for arguments, want := range map[string]string{
			`{"name":"a.b","timeoutMs":-1}`:     "timeoutMs': minimum",
			`{"name":"a.b","maxEvents":1.5}`:    "want integer",
			`{"name":"a.b","timeoutMs":"soon"}`: "want integer",
			`{"name":"a.b","timeout":1}`:        "'timeout' not allowed",
			`{"name":""}`:                       "missing property 'name'",
		} {
			testkit.Contains(t, try("bridge_wait_for_event", arguments), want, "takes name (string), arguments (object), cursor (string)")
		}
		for _, tool := range testkit.Texts(a.Do(wire.MethodListTools, `{}`).Body.Get("tools"), "name") {
			if tool != "bridge_create_pattern" { // which has a check of its own
				testkit.Contains(t, try(tool, `{"stray":1}`), tool+" takes")
			}
		}
		testkit.JSON(t, []byte(try("bridge_list_tools", `{"host":null}`)), `{"tools":[]}`)
		testkit.Failed(t, a.Do(call, `{"name":"bridge_list_hosts","arguments":[]}`), "invalid_params", "no", "object")
	})
}
