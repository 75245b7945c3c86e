package eventlog_test

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestAPatternsOutcomeArrivesByWebhook(t *testing.T) {
	hooked(t, func(t *testing.T, r *receiver, b *testkit.Bridge, h *source) {
		a := b.Stateless("/mcp", `{}`)
		a.Do(wire.MethodCallTool, `{"name":"bridge_create_pattern","arguments":{"name":"p","event":"app.tick","where":"event.data.n == 2"}}`)
		testkit.Check(
			t,
			a.Do(wire.MethodSubscribeHook, `{"name":"bridge.pattern","arguments":{"name":"p"},"delivery":{"url":%q,"secret":%q}}`, hookURL, secret).
				Err(),
		)
		h.emit(1, 2, 3)
		body := r.next(secret).body
		testkit.Equal(t, []string{body.Get("name").Text(), body.Get("data", "outcome").Text()}, []string{"bridge.pattern", "matched"})
		testkit.Equal(t, testkit.Texts(body.Get("data", "events"), "eventId"), []string{"e2"})
		testkit.Equal(t, r.story(), "")
	})
}
