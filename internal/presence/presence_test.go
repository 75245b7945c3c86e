package presence_test

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/host"
	"github.com/mcpbridge/mcpbridge/internal/mesh"
	"github.com/mcpbridge/mcpbridge/internal/presence"
	"github.com/mcpbridge/mcpbridge/internal/route"
	. "github.com/mcpbridge/mcpbridge/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var pin = route.Pin{Session: "s", Name: "app", Instance: "1", Made: 1}

// pair gives the feeds of one node, and a way to listen to a tenant on another.
func pair(t *testing.T, test func(t *testing.T, feeds *presence.Feeds, watch func(tenant string) (*route.Table, func()))) {
	synctest.Test(t, func(t *testing.T) {
		var network Network
		join := func() (*presence.Feeds, *presence.Listener) {
			m := mesh.New(mesh.NewID(), network.Bus(), slog.New(slog.DiscardHandler))
			feeds, listener := presence.NewFeeds(m, func(string) *route.Table { return nil }), presence.NewListener(m, 64)
			Check(t, m.Join(listener.Follow))
			t.Cleanup(m.Close)
			return feeds, listener
		}
		feeds, _ := join()
		_, listener := join()
		synctest.Wait()
		test(t, feeds, func(tenant string) (*route.Table, func()) {
			table := route.New(&host.Config{}, nil, nil, nil)
			synced, stop := listener.Watch(tenant, table)
			<-synced
			return table, stop
		})
	})
}

func TestTenantThatComesBackWhileItRetiresStillHears(t *testing.T) {
	pair(t, func(t *testing.T, feeds *presence.Feeds, watch func(string) (*route.Table, func())) {
		old, stop := watch("acme")
		fresh, _ := watch("acme")
		stop()
		synctest.Wait()
		feeds.Pinned("acme", pin)
		feeds.Settle(t.Context(), "acme")
		Equal(t, [][]route.Pin{old.Pins(), fresh.Pins()}, [][]route.Pin{nil, {pin}})
	})
}

func TestTenantWhoseUpdatesTakeLongDelaysNoOther(t *testing.T) {
	pair(t, func(t *testing.T, feeds *presence.Feeds, watch func(string) (*route.Table, func())) {
		slow, _ := watch("slow")
		quick, _ := watch("quick")
		slow.Watch("", route.Query{}, func(route.Change) { <-t.Context().Done() })
		feeds.Pinned("slow", pin)
		synctest.Wait()
		began := time.Now()
		feeds.Pinned("quick", pin)
		feeds.Settle(t.Context(), "quick")
		Equal(t, []any{time.Since(began), quick.Pins()}, []any{time.Duration(0), []route.Pin{pin}})
		feeds.Settle(t.Context(), "slow")
		Equal(t, time.Since(began), presence.SettleWait)
	})
}
