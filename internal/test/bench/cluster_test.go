package bench

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// cluster starts real nodes on one NATS and one PostgreSQL database.
type cluster struct {
	t     *testing.T
	bin   commands
	flags []string
}

func newCluster(t *testing.T, bin commands, nats *servers.NATS, db *servers.Postgres) cluster {
	return cluster{t, bin, []string{"--nats", nats.URL, "--database", db.NewDatabase(t)}}
}

func (c cluster) node() *process {
	p := start(c.t, `listening on (\S+)`, c.bin.path("bridge-server"), append(c.flags, "--listen", "127.0.0.1:0", "--data", c.t.TempDir())...)
	c.t.Cleanup(func() { _ = syscall.Kill(p.pid, syscall.SIGKILL) }) // each would hand over to the next
	return p
}

// reportCrossing compares calls that cross nodes with calls on the node of the host.
func reportCrossing(c cluster) {
	t, near, far := c.t, c.node().url, c.node().url
	c.bin.echo(t, "host", near)
	local, crossing := target{near + "/mcp", "app_echo", wire.Stateless}, target{far + "/mcp", "app_echo", wire.Stateless}
	table("Load", "On the host's node", "Across nodes", "Ratio", "Least to most", "Ratio with go-sdk agents")
	for _, l := range loads() {
		light := compare(t, connect(t, lightAgent, local, l), connect(t, lightAgent, crossing, l))
		sdk := compare(t, connect(t, sdkAgent, local, l), connect(t, sdkAgent, crossing, l))
		own, across := light[0], light[1]
		line("| %s | %s | %s | %.2f | %.2f to %.2f | %.2f |",
			l.name, thousands(own.rate), thousands(across.rate), across.ratio, across.least, across.most, sdk[1].ratio)
	}
}

// spread is what attaching a host costs in a cluster.
type spread struct {
	nodes, listening int
	own, others      time.Duration // of processor time: on its node, and on all the others together
	mirror           float64       // resident bytes on each node that listens
}

// measureSpread attaches hosts to the first of some nodes. The next few listen to their tenant.
func measureSpread(c cluster, nodes, listening int) spread {
	t, s := c.t, spread{nodes: nodes, listening: listening}
	var all []*process
	for range nodes {
		all = append(all, c.node())
	}
	for _, p := range all[1 : 1+listening] {
		_, err := dialLight(t, target{url: p.url + "/mcp", revision: wire.Stateful}).request(wire.MethodListTools)
		testkit.Check(t, err)
	}
	f, n, resident := newFleet(t, all[0].url), sized(5000, 10), all[1].resident()
	used := func(sign time.Duration) {
		s.own += sign * all[0].processorTime()
		for _, p := range all[1:] {
			s.others += sign * p.processorTime()
		}
	}
	used(-1)
	f.grow(0, n, oneTenant)
	used(1)
	s.own, s.others, s.mirror = s.own/time.Duration(n), s.others/time.Duration(n), (all[1].resident()-resident)/float64(n)
	testkit.Check(t, lightAgent(t, target{all[nodes-1].url + "/mcp", fmt.Sprintf("h%d_echo", n-1), wire.Stateless})(1, prose(64)))
	return s
}

func reportCluster(t *testing.T, bin commands) {
	nats, db := servers.StartNATS(t), servers.StartPostgres(t)
	t.Run("crossing", func(t *testing.T) { reportCrossing(newCluster(t, bin, nats, db)) })
	table("Nodes", "Others that listen", "µs on its node", "µs on all others", "KB on one that listens")
	for _, size := range sized([][2]int{{2, 0}, {8, 0}, {2, 1}, {8, 1}, {8, 4}}, [][2]int{{2, 1}}) {
		t.Run("spread", func(t *testing.T) {
			s, mirror := measureSpread(newCluster(t, bin, nats, db), size[0], size[1]), ""
			if s.listening > 0 {
				mirror = fmt.Sprintf("%.0f ", s.mirror/1000)
			}
			line("| %d | %d | %d | %d | %s|", s.nodes, s.listening, s.own.Microseconds(), s.others.Microseconds(), mirror)
		})
	}
}
