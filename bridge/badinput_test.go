package bridge_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/coder/websocket"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestBadRequestNamesItsCauseAndOtherCallsGoOn(t *testing.T) {
	const head = `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":`
	testkit.RunWith(t, attach.Options{MaxMessage: 4096}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		open, m := a.Call("app_t"), h.Expect(call)
		for _, c := range []struct {
			body, reason, words, id string
			status                  int
		}{
			{``, "invalid_json", "unexpected end", "null", 400},
			{head + `{"name":}}`, "invalid_json", "byte", "7", 400},
			{head + "{\"name\":\"\xff\"}}", "invalid_json", "UTF-8", "7", 400},
			{`[` + head + `{}}]`, "invalid_message", "batches", "null", 400},
			{head + `{"name":"app_t","n\u0061me":"app_x"}}`, "invalid_message", "twice", "7", 400},
			{head + `{"name":"app_t","Name":"app_x"}}`, "invalid_message", "spelled", "7", 400},
			{head + `{"name":"app_t","arguments":` + nested(wire.MaxDepth-1) + `}}`, "too_deep", "500", "7", 400},
			{head + `{"name":"app_t","x":"` + strings.Repeat("x", 4096) + `"}}`, "too_large", "4096 bytes", "7", 413},
			{head + `{"name":"app_nope"}}`, "unknown_tool", `"app_nope"`, "7", 200},
			{head + `{"name":"nope"}}`, "unknown_tool", "<host>_<name>", "7", 200},
			{head + `{"name":"bridge_nope"}}`, "unknown_tool", "of its own", "7", 200},
			{head + `{"name":5}}`, "invalid_params", "name", "7", 200},
			{strings.Replace(head, "7", "2", 1) + `{"name":"app_t"}}`, "duplicate_id", "same id", "2", 200},
		} {
			s := a.Post(c.body)
			answer := s.Next()
			testkit.Failed(t, answer, c.reason, "no", c.words)
			testkit.Equal(t, []any{s.Status(), string(answer.ID)}, []any{c.status, c.id})
		}
		testkit.Failed(t, a.Post(`{}`, "Content-Type", "text/plain").Next(), "bad_content_type", "no")
		testkit.Failed(t, b.Sessionless("/mcp/No_Name").Call("t").Next(), "bad_query", "no", "a-z")
		h.Serve(a.Start(call, `{"name":"app_t","arguments":%s}`, nested(wire.MaxDepth-2)))
		h.Reply(m, `{}`)
		testkit.Check(t, open.Next().Err())
	})
}

func TestBadAnswerFailsItsOwnCallAndNotTheSocket(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		open, kept := a.Call("app_t"), h.Expect(call)
		for reason, result := range map[string]string{
			"too_large":    `{"text":"` + strings.Repeat("x", wire.DefaultMaxMessage) + `"}`,
			"too_deep":     nested(wire.MaxDepth),
			"invalid_json": `{"text":nope}`,
		} {
			s, m := a.Call("app_t"), h.Expect(call)
			h.Send(`"result":%s,"id":%s`, result, m.ID)
			testkit.Failed(t, s.Next(), reason, "unknown", map[string]string{"too_large": "32 MiB"}[reason])
			testkit.Failed(t, h.Next(), reason, "no")
		}
		testkit.Check(t, h.Conn.Write(t.Context(), websocket.MessageBinary, []byte("{}")))
		testkit.Failed(t, h.Next(), "binary_frame", "no")

		text := strings.Repeat("x", 8<<20)
		h.Reply(kept, `{"text":"%s"}`, text)
		testkit.Equal(t, open.Next().Body.Get("text").Text() == text, true)
	})
}

func TestAgentsOversizedAnswerFailsTheHostsQuestion(t *testing.T) {
	testkit.RunWith(t, attach.Options{MaxMessage: 4096}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", testkit.Capable)
		s := a.Call("app_t")
		h.Expect(call)
		h.Send(`"id":1,"method":%q,"params":{}`, sample)
		testkit.Equal(
			t,
			a.Post(fmt.Sprintf(`{"jsonrpc":"2.0","result":{"x":"%s"},"id":%s}`, strings.Repeat("x", 5000), s.Expect(sample).ID)).Status(),
			413,
		)
		testkit.Failed(t, h.Next(), "too_large", "unknown")
	})
}

func TestHostsCallsInFlightAreBounded(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		conn, err := b.Transport(attach.Agent{}).Connect(t.Context())
		testkit.Check(t, err)
		defer conn.Close()
		for i := range hostconn.MaxCalls {
			id, _ := jsonrpc.MakeID(float64(i))
			testkit.Check(t, conn.Write(t.Context(), &jsonrpc.Request{ID: id, Method: call, Params: []byte(`{"name":"app_t"}`)}))
		}
		calls := h.Drain()
		testkit.Equal(t, len(calls), hostconn.MaxCalls)
		a := b.Agent("/mcp", `{}`)
		testkit.Failed(t, a.Call("app_t").Next(), "busy", "no", "4096")
		h.Reply(calls[0], `{}`)
		synctest.Wait()
		h.Serve(a.Call("app_t"))
	})
}
