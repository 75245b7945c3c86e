package limits

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// meshed returns two nodes that know each other. The second has the service s.
func meshed(t *testing.T, serve func(*peers.Stream)) (a, b *peers.Mesh) {
	var network testkit.Network
	a, b = peers.New(
		peers.NewID(),
		network.Bus(),
		slog.New(slog.DiscardHandler),
	), peers.New(
		peers.NewID(),
		network.Bus(),
		slog.New(slog.DiscardHandler),
	)
	b.Handle("s", serve)
	for _, m := range []*peers.Mesh{a, b} {
		testkit.Check(t, m.Join(func(string) {}))
		t.Cleanup(m.Close)
	}
	synctest.Wait()
	return a, b
}

func TestCluster(t *testing.T) {
	check(t, []edge{
		// A request looks for the lease's holder ten times a second.
		{
			name:  "wait for a lease to move",
			limit: int(8 * time.Second),
			step:  100 * moment,
			past:  "cannot be reached",
			unit: func(t *testing.T, n int) string {
				asked := testkit.NewCluster(t, attach.Options{}).Add()
				db := nodeOf(asked.Bridge).DB
				testkit.Check(t, db.Renew("elsewhere.1", time.Hour))
				_, err := db.Claim("default", "elsewhere.1")
				testkit.Check(t, err)
				s := asked.Sessionless("/mcp").Call("bridge_list_patterns")
				wait(n)
				testkit.Check(t, db.Resign("elsewhere.1"))
				return failure(s.Next())
			},
		},
		{
			name:  "bytes that wait for an agent on another node",
			limit: 4 * mib,
			step:  64 * kib,
			past:  "agent",
			unit: func(t *testing.T, n int) string {
				cluster, answer := testkit.NewCluster(t, attach.Options{}), make(chan string, 1)
				hosts, agents := cluster.Add(), cluster.Add()
				p := pipe(t, hosts.Bridge, attach.Host{Name: "app"}, func(_ *piped, m *wire.Message) string {
					if m.IsResponse() {
						answer <- string(m.Error)
					}
					return "{}"
				})
				testkit.Check(t, agents.Agent("/mcp", testkit.Capable).Call("app_t").Next().Err())
				hosts.Bus.Lose(func([]byte) bool { return true })
				for range 1 + n/(64*kib) { // the first is on its way
					p.send(`"method":%q,"params":{"data":"%s"}`, wire.MethodLog, xs(64*kib-400))
					synctest.Wait()
				}
				p.send(`"id":1,"method":%q`, wire.MethodListRoots)
				synctest.Wait()
				if len(answer) == 0 {
					return ""
				}
				return <-answer
			},
		},
		{name: "nodes whose sessions were inherited", limit: 256, past: "no heir", unit: func(t *testing.T, n int) string {
			other, heir := meshed(t, func(*peers.Stream) {})
			for i := range n {
				heir.Inherit([]string{fmt.Sprintf("%010d", i)})
			}
			synctest.Wait()
			return unless(other.Heir("0000000000") == heir.ID, "no heir")
		}},
		{name: "the reason of a cancellation", limit: kib, past: "1 lost", unit: func(t *testing.T, n int) string {
			a, b := meshed(t, func(s *peers.Stream) {
				_, _ = s.Receive(s.Context(), nil)
				s.Abort(xs(n))
			})
			_, err := a.Ask(t.Context(), b.ID, "s", "", nil, nil, nil)
			reason, _ := errors.AsType[peers.Aborted](err)
			return lost(n, len(reason))
		}},
	})
}
