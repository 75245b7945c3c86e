package eventlog_test

import (
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestChangedSchemaIsToldAndACursorItOutdatesLeavesAGap(t *testing.T) {
	const changed = `"error":{"code":-32026,"message":"","data":{"feature":"inputSchema","reason":"schema_changed"}}`
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, s := subscribed(t, b, "")
		h.push("terminated", changed)
		testkit.JSON(
			t,
			s.Expect(wire.MethodEventsError).Body.Get("error", "data"),
			`{"feature":"inputSchema","reason":"schema_changed","ran":"no"}`,
		)
		h.Send(`"id":%s,%s`, h.asked(t, wire.MethodStreamEvents, `"c0"`).ID, changed)
		h.accept(t, "null", `"cursor":"c5"`)
		h.emit(6)
		testkit.Equal(t, story(s), "gap:truncated 6")
		h.Reply(h.stream, `{}`)
		h.accept(t, `"c6"`, `"cursor":"c6"`)
	})
}

func TestLimitOnVerificationsSaysWhenToComeBack(t *testing.T) {
	hooked(t, func(t *testing.T, _ *receiver, b *testkit.Bridge, _ *source) {
		for range eventlog.MaxChallenges {
			testkit.Failed(t, subscribe(b, "https://example.com/deaf", secret, ""), "challenge_failed", "no")
		}
		time.Sleep(20 * time.Second)
		testkit.JSON(
			t,
			subscribe(b, hookURL, secret, "").Error.Get("data"),
			`{"limit":"verification","max":60,"retryAfterMs":40000,"reason":"busy","ran":"no"}`,
		)
		time.Sleep(40 * time.Second)
		testkit.Check(t, subscribe(b, hookURL, secret, "").Err())
	})
}

func TestReceiverIsToldOfARevocation(t *testing.T) {
	hooked(t, func(t *testing.T, r *receiver, b *testkit.Bridge, h *source) {
		testkit.Check(t, subscribe(b, hookURL, secret, "").Err())
		s := b.Sessionless("/mcp").Call("app_t")
		node.Of(b.Registry).Revoked("default", h.Serve(s).Meta.Get(wire.MetaCaller).Text())
		p := r.next(secret)
		testkit.Equal(t, p.body.Get("type").Text()+string(p.body.Get("error", "code")), "terminated-32024")
		h.emit(1)
		testkit.Equal(t, r.story(), "")
	})
}
