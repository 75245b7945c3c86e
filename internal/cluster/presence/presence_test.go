package presence_test

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/cluster/presence"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var pin = routing.Pin{Session: "s", Name: "app", Instance: "1", Made: 1}

// pair gives the feeds of one node, and a way to listen to a tenant on another.
func pair(t *testing.T, test func(t *testing.T, feeds *presence.Feeds, watch func(tenant string) (*routing.Table, func()))) {
	synctest.Test(t, func(t *testing.T) {
		var network testkit.Network
		join := func() (*presence.Feeds, *presence.Listener) {
			m := peers.New(peers.NewID(), network.Bus(), slog.New(slog.DiscardHandler))
			feeds, listener := presence.NewFeeds(m, func(string) *routing.Table { return nil }), presence.NewListener(m, 64)
			testkit.Check(t, m.Join(listener.Follow))
			t.Cleanup(m.Close)
			return feeds, listener
		}
		feeds, _ := join()
		_, listener := join()
		synctest.Wait()
		test(t, feeds, func(tenant string) (*routing.Table, func()) {
			table := routing.New(&hostconn.Config{}, nil, nil, nil)
			synced, stop := listener.Watch(tenant, table)
			<-synced
			return table, stop
		})
	})
}

func TestTenantThatComesBackWhileItRetiresStillHears(t *testing.T) {
	pair(t, func(t *testing.T, feeds *presence.Feeds, watch func(string) (*routing.Table, func())) {
		old, stop := watch("acme")
		fresh, _ := watch("acme")
		stop()
		synctest.Wait()
		feeds.Pinned("acme", pin)
		feeds.Settle(t.Context(), "acme")
		testkit.Equal(t, [][]routing.Pin{old.Pins(), fresh.Pins()}, [][]routing.Pin{nil, {pin}})
	})
}

func TestTenantWhoseUpdatesTakeLongDelaysNoOther(t *testing.T) {
	pair(t, func(t *testing.T, feeds *presence.Feeds, watch func(string) (*routing.Table, func())) {
		slow, _ := watch("slow")
		quick, _ := watch("quick")
		slow.Watch("", routing.Query{}, func(routing.Change) { <-t.Context().Done() })
		feeds.Pinned("slow", pin)
		synctest.Wait()
		began := time.Now()
		feeds.Pinned("quick", pin)
		feeds.Settle(t.Context(), "quick")
		testkit.Equal(t, []any{time.Since(began), quick.Pins()}, []any{time.Duration(0), []routing.Pin{pin}})
		feeds.Settle(t.Context(), "slow")
		testkit.Equal(t, time.Since(began), presence.SettleWait)
	})
}
