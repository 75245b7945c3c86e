package limits

import (
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/quota"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func nodeOf(b *testkit.Bridge) *node.Node { return node.Of(b.Registry) }

func meterOf(b *testkit.Bridge) *quota.Meter { return nodeOf(b).Default.Relay.Config().Meter }

// use counts n against a limit, in the place of peers that would take long to make.
func use(t *testing.T, limit interface{ Take() error }, n int) {
	for range n {
		if err := limit.Take(); err != nil {
			t.Fatal(err)
		}
	}
}

func pinged(b *testkit.Bridge) string {
	return failure(b.Sessionless("/mcp").Do(wire.MethodPing, `{}`))
}

// Only the last of each is real. The heavy tests have real ones throughout.
func TestTenantsDefaults(t *testing.T) {
	check(t, []edge{
		{name: "sockets", limit: 20_000, past: "1013", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			use(t, &meterOf(b).Sockets, n-1)
			return dialled(b, "name=app")
		}},
		{name: "new sockets at once", limit: 20_000, past: "1013", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			use(t, &meterOf(b).Attaches, n-1)
			return dialled(b, "name=app")
		}},
		{name: "sessions", limit: 10_000, past: "unknown_session", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			idle := b.Agent("/mcp", `{}`)
			use(t, &meterOf(b).Sessions, n-2)
			wait(int(time.Second))
			b.Agent("/mcp", `{}`)
			return failure(idle.Do(wire.MethodPing, `{}`))
		}},
		{name: "calls", limit: 20_000, past: `"limit":"calls","max":20000`, try: func(t *testing.T, b *testkit.Bridge, n int) string {
			use(t, &meterOf(b).Calls, n-1)
			return pinged(b)
		}},
		{
			name:  "requests at once",
			limit: 100_000,
			past:  `"limit":"request_rate","max":100000`,
			try: func(t *testing.T, b *testkit.Bridge, n int) string {
				use(t, &meterOf(b).Requests, n-1)
				return pinged(b)
			},
		},
		{name: "subscriptions", limit: 100_000, past: `"code":-32025`, try: func(t *testing.T, b *testkit.Bridge, n int) string {
			use(t, &meterOf(b).Subscriptions, n-1)
			return failure(attachSource(b, "app", tick).confirm(b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)))
		}},
		{
			name:  "sessions of all tenants",
			limit: 5 * 10_000,
			past:  "this node has reached the limit of 50000",
			try: func(t *testing.T, b *testkit.Bridge, n int) string {
				for _, name := range []string{"a", "b", "c", "d", "e"} {
					tenant, err := nodeOf(b).Enter(name)
					testkit.Check(t, err)
					defer tenant.Leave()
					use(t, &tenant.Relay.Config().Meter.Sessions, min(n-1, 10_000))
					n -= 10_000
				}
				return failure(b.Sessionless("/mcp").Do(wire.MethodInitialize, `{}`))
			},
		},
	})
}
