package bench

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/bench/echo"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// load is a number of agents that each make one call after another.
type load struct {
	name         string
	agents, size int
}

func loads() []load {
	return []load{{"1 agent, 64 B", 1, 64}, {"32 agents, 64 B", sized(32, 2), 64}, {"4 agents, 1 MB", sized(4, 1), sized(1_000_000, 70_000)}}
}

// side is a load on one target.
type side struct {
	agents []agent
	text   text
	calls  atomic.Int64
}

func connect(tb testing.TB, dial func(testing.TB, target) agent, to target, l load) *side {
	s := &side{text: prose(l.size)}
	for range l.agents {
		s.agents = append(s.agents, dial(tb, to))
	}
	return s
}

// round has each agent call for a while, and at least once. It returns the calls a second.
func (s *side) round(tb testing.TB, length time.Duration) float64 {
	var group errgroup.Group
	began, before := time.Now(), s.calls.Load()
	for _, call := range s.agents {
		group.Go(func() error {
			for {
				if err := call(s.calls.Add(1), s.text); err != nil || time.Since(began) >= length {
					return err
				}
			}
		})
	}
	testkit.Check(tb, group.Wait())
	return float64(s.calls.Load()-before) / time.Since(began).Seconds()
}

// comparison holds medians over rounds, and the least and the greatest ratio of a round.
type comparison struct{ theirs, ours, ratio, least, most float64 }

// compare alternates short rounds, so that other load on the machine hits both sides alike.
func compare(tb testing.TB, theirs, ours *side, rounds int) comparison {
	var a, b, ratios []float64
	theirs.round(tb, sized(300*time.Millisecond, 0)) // to warm up
	ours.round(tb, sized(300*time.Millisecond, 0))
	for i := range sized(rounds, 1) {
		a = append(a, theirs.round(tb, sized(250*time.Millisecond, 0)))
		b = append(b, ours.round(tb, sized(250*time.Millisecond, 0)))
		ratios = append(ratios, b[i]/a[i])
	}
	return comparison{median(a), median(b), median(ratios), slices.Min(ratios), slices.Max(ratios)}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// row is one line of a table of calls.
type row struct {
	load     load
	revision string
	light    comparison
	sdk      comparison
}

// measureCalls compares the bridge with the direct server, and with mcp-proxy.
func measureCalls(t *testing.T, bin commands) (direct, proxy []row) {
	server, bridge := bin.echo(t, "direct", testkit.Token).url, bin.server(t).url
	bin.echo(t, "host", bridge)
	bin.publish(t, bridge)
	measure := func(l load, theirs, ours target) row {
		r := row{load: l, revision: ours.revision}
		r.light = compare(t, connect(t, lightAgent, theirs, l), connect(t, lightAgent, ours, l), 9)
		r.sdk = compare(t, connect(t, sdkAgent, theirs, l), connect(t, sdkAgent, ours, l), 5)
		return r
	}
	for _, revision := range []string{wire.Stateful, wire.Stateless} {
		for _, l := range loads() {
			direct = append(
				direct,
				measure(
					l,
					target{url: server + "/" + revision, tool: "echo", revision: revision},
					target{url: bridge + "/mcp", tool: "app_echo", revision: revision},
				),
			)
		}
	}
	theirs, ours := target{
		url:      bin.proxy(t),
		tool:     "echo",
		revision: wire.Stateful,
	}, target{
		url:      bridge + "/mcp",
		tool:     "stdio_echo",
		revision: wire.Stateful,
	}
	connect(t, lightAgent, theirs, loads()[1]).round(t, sized(5*time.Second, 0)) // until Node has compiled its hot code
	for _, l := range loads() {
		proxy = append(proxy, measure(l, theirs, ours))
	}
	return direct, proxy
}

// BenchmarkCalls has agents, bridge and host in one process, for -cpuprofile and -memprofile.
func BenchmarkCalls(b *testing.B) {
	for _, l := range loads() {
		b.Run(fmt.Sprintf("agents=%d/bytes=%d", l.agents, l.size), func(b *testing.B) {
			s := connect(b, lightAgent, target{url: startBridged(b, echo.Server(), attach.Options{}), tool: "app_echo", revision: wire.Stateful}, l)
			for b.Loop() {
				s.round(b, sized(250*time.Millisecond, 0))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(s.calls.Load())/b.Elapsed().Seconds(), "calls/s")
		})
	}
}
