package bridge_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// audited runs test with a function that returns the records since it was last called.
func audited(t *testing.T, limits attach.Limits, test func(*testing.T, *testkit.Bridge, func() []attach.Record)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		records := make(chan attach.Record, 100)
		b := testkit.Start(t, attach.Options{Limits: limits, Audit: func(r attach.Record) { records <- r }}, bridge.Options{})
		test(t, b, func() (all []attach.Record) {
			for synctest.Wait(); len(records) > 0; {
				all = append(all, <-records)
			}
			return all
		})
	})
}

func brief(records []attach.Record) string {
	var lines []string
	for _, r := range records {
		lines = append(lines, fmt.Sprint(r.Method, " ", r.Host, " ", r.Name, " ", r.Outcome))
	}
	return strings.Join(lines, "; ")
}

func TestRecordSaysWhoCalledWhatAndNoMore(t *testing.T) {
	audited(t, attach.Limits{}, func(t *testing.T, b *testkit.Bridge, records func() []attach.Record) {
		h := b.Host("name=app", "t")
		for path, params := range map[string]string{
			"/mcp?session=s":            `{"name":"app_t","arguments":{"x":"private"}}`,
			"/mcp/app":                  `{"name":"t","_meta":{"ai.opencode/sessionID":"s"}}`,
			"/mcp?session=s&dispatch=1": `{"name":"bridge_call_tool","arguments":{"name":"app_t"}}`,
		} {
			a := b.Agent(path, `{}`)
			a.Tools()
			began, s := time.Now(), a.Start(call, "%s", params)
			time.Sleep(time.Second)
			h.Serve(s)
			testkit.Equal(t, records(), []attach.Record{
				{
					Time:      began,
					Duration:  time.Second,
					Tenant:    "default",
					Principal: "default",
					Session:   "s",
					Host:      "app",
					Method:    call,
					Name:      "t",
					Outcome:   "ok",
				},
			})
		}
		b.Sessionless("/mcp").Call("app_" + strings.Repeat("ö", 100_000)).Next()
		testkit.Equal(t, len(records()[0].Name), 1024)
	})
}

func TestEachEndOfACallLeavesOneRecord(t *testing.T) {
	audited(t, attach.Limits{Calls: 1}, func(t *testing.T, b *testkit.Bridge, records func() []attach.Record) {
		var a *testkit.Agent
		for want, end := range map[string]func(*testkit.ScriptedHost, *wire.Message, *testkit.Stream){
			"tool_error": func(h *testkit.ScriptedHost, m *wire.Message, _ *testkit.Stream) {
				h.Reply(m, `{"content":[],"isError":true}`)
			},
			"error": func(h *testkit.ScriptedHost, m *wire.Message, _ *testkit.Stream) {
				h.Send(`"id":%s,"error":{"code":1,"message":"private"}`, m.ID)
			},
			"cancelled": func(*testkit.ScriptedHost, *wire.Message, *testkit.Stream) {
				a.Send(`"method":%q,"params":{"requestId":2}`, wire.MethodCancelled)
			},
			"timeout":         func(_ *testkit.ScriptedHost, _ *wire.Message, s *testkit.Stream) { s.Next() },
			"connection_lost": func(h *testkit.ScriptedHost, _ *wire.Message, _ *testkit.Stream) { h.Cut() },
		} {
			h := b.Host("name=app", "t")
			a = b.Agent("/mcp", `{}`)
			s, m := a.Call("app_t"), h.Expect(call)
			a.Call("app_t").Next()
			testkit.Equal(t, brief(records()), "tools/call app t busy")
			end(h, m, s)
			testkit.Equal(t, brief(records()), "tools/call app t "+want)
			h.Leave()
		}
		h, a := b.Host("name=app", "t"), b.Stateless("/mcp", `{}`)
		s := a.Call("app_t")
		h.Expect(call)
		s.Cut()
		testkit.Equal(t, len(records()), 1)
		a.Do(wire.MethodPollEvents, `{"name":"gone.n"}`)
		a.Do("prompts/get", `{"name":"gone_p"}`)
		testkit.Equal(t, brief(records()), "events/poll gone n unknown_event; prompts/get gone p not_connected")
	})
}
