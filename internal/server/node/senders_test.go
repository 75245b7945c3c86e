package node_test

import (
	"slices"
	"testing"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestNodeWhoseDatabaseFailsReportsARefusedEventOverNATS(t *testing.T) {
	t.Parallel()
	database, bus, p := servers.StartPostgres(t).NewDatabase(t), servers.StartNATS(t), &proxy{}
	holder := testkit.Start(t, attach.Options{Database: database, NATS: bus.URL}, bridge.Options{})
	testkit.Equal(t, holder.Request("PUT", "/api/events/probe.ok", `{}`).Status(), 200)
	s := holder.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"probe.ok"}`)
	s.Expect("notifications/events/active")

	other := testkit.Start(t, attach.Options{Database: p.start(t, database), NATS: bus.URL}, bridge.Options{})
	reports := slices.Repeat([]step{{"INSERT INTO accepting", true}}, 1000)
	p.set(false, append([]step{{"SELECT holder, fence FROM leases", true}}, reports...)...)
	testkit.Contains(t, other.Request("POST", "/api/events/probe.ok", `{}`).Body(), `"reason":"storage"`)
	testkit.Equal(t, s.Expect("notifications/events/active").Meta.Get(wire.MetaGap).Get("cause").Text(), "unavailable")
}
