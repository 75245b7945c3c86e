package node

import (
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/quota"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

func openNode(t *testing.T) *Node {
	db, err := store.Open(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	n, err := New(Config{DB: db, Limits: quota.Defaults, Host: hostconn.Config{Log: slog.New(slog.DiscardHandler)}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Close)
	return n
}

func TestLimitOfTenants(t *testing.T) {
	n := openNode(t)
	for i := len(n.tenants); i < 100_000-1; i++ {
		n.tenants[strconv.Itoa(i)] = nil
	}
	defer maps.DeleteFunc(n.tenants, func(_ string, t *Tenant) bool { return t == nil })
	enter := func(name string) error {
		tenant, err := n.Enter(name)
		if err == nil {
			tenant.Leave()
		}
		return err
	}
	last, over, again := enter("last"), enter("over"), enter("last")
	if last != nil || again != nil || !strings.Contains(fmt.Sprint(over), "100000 tenants") {
		t.Errorf("at the limit: %v; past it: %v; one that is in use: %v", last, over, again)
	}
}

func TestOtherNodesKnowATaskFor24HoursFromItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, app := openNode(t), ident.Identity{Name: "app", Instance: "1"}
		l := tenantLedger{newLedger(n), n.DB.Tenant("acme")}
		n.Go(l.run)
		l.Put(app, "7", "owner")
		time.Sleep(24*time.Hour - time.Millisecond)
		under := l.Has(app, "7", "owner")
		time.Sleep(2 * time.Millisecond)
		if over := l.Has(app, "7", "owner"); !under || over {
			t.Errorf("it is known just before: %v, and just after: %v", under, over)
		}
	})
}
