package node_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func callerOf(session string) *hostconn.Caller { return &hostconn.Caller{Session: session} }

func TestTenantLeavesMemoryOnlyWhenNothingIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry, err := attach.New(attach.Options{})
		testkit.Check(t, err)
		defer registry.Close()
		n, kept := node.Of(registry), map[string]*node.Tenant{}
		enter := func(name string) *node.Tenant {
			tenant, err := n.Enter(name)
			testkit.Check(t, err)
			defer tenant.Leave()
			return tenant
		}
		for _, name := range []string{"idle", "mount", "session", "events"} {
			kept[name] = enter(name)
		}
		testkit.Check(t, registry.Tenant("mount").Mount(t.Context(), "app", mcp.NewServer(&mcp.Implementation{Name: "app"}, nil)))
		session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).
			Connect(t.Context(), registry.Tenant("session").Transport(attach.Agent{}), nil)
		testkit.Check(t, err)
		defer session.Close()
		testkit.Check(t, kept["events"].Events.Start(t.Context()))
		outlet, err := kept["events"].Events.Hub().Outlet(t.Context(), "s")
		testkit.Check(t, err)
		outlet.Close()

		time.Sleep(2*node.Linger + time.Second)
		for name, tenant := range kept {
			testkit.Equal(t, []any{name, enter(name) == tenant}, []any{name, name != "idle"})
		}
		for _, bad := range []string{"", "a\nb", strings.Repeat("x", 257)} {
			_, err := n.Enter(bad)
			testkit.Contains(t, err.Error(), "tenant")
		}
	})
}
