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
	relays []*process // whose processor time is counted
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

// score is how a side did in a comparison.
type score struct {
	rate               float64 // the median of its rounds, in calls a second
	ratio, least, most float64 // to the first side in the same round: the median and the range
	cost               float64 // the microseconds of processor time that its relays took for a call
}

// compare has the sides take turns in short rounds, so that other load on the machine hits them all alike.
func compare(tb testing.TB, sides ...*side) []score {
	length := sized(250*time.Millisecond, 0)
	if len(sides[0].text.plain) > 1000 {
		length *= 2 // or a round would have only a handful of calls
	}
	rates := make([][]float64, len(sides))
	calls := make([]int64, len(sides))
	used := make([]time.Duration, len(sides))
	for i, s := range sides {
		s.round(tb, length) // to warm up
		calls[i] = s.calls.Load()
	}
	for range sized(*rounds, 1) {
		for i, s := range sides {
			before := s.processorTime()
			rates[i] = append(rates[i], s.round(tb, length))
			used[i] += s.processorTime() - before
		}
	}
	var scores []score
	for i, s := range sides {
		var ratios []float64
		for round, rate := range rates[i] {
			ratios = append(ratios, rate/rates[0][round])
		}
		cost := float64(used[i].Microseconds()) / float64(s.calls.Load()-calls[i])
		scores = append(scores, score{median(rates[i]), median(ratios), slices.Min(ratios), slices.Max(ratios), cost})
	}
	return scores
}

func (s *side) processorTime() (sum time.Duration) {
	for _, p := range s.relays {
		sum += p.processorTime()
	}
	return sum
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// route is one way from agents to the echo tool.
type route struct {
	name    string
	connect func(load) *side
	scores  []score // one for each load
}

// overHTTP returns the route of agents that dial a target. The relays are the processes between them and the tool.
func overHTTP(t *testing.T, name string, dial func(testing.TB, target) agent, to target, relays ...*process) route {
	return route{name: name, connect: func(l load) *side {
		s := connect(t, dial, to, l)
		s.relays = relays
		return s
	}}
}

// comparison is some routes, each measured against the first.
type comparison struct {
	title  string
	routes []route
}

// measure runs each load on all the routes.
func measure(t *testing.T, title string, routes ...route) comparison {
	for _, l := range loads() {
		var sides []*side
		for _, r := range routes {
			sides = append(sides, r.connect(l))
		}
		for i, s := range compare(t, sides...) {
			routes[i].scores = append(routes[i].scores, s)
		}
	}
	return comparison{title, routes}
}

// directAndBridge starts the tool twice, as a server and as the host of a bridge, and returns the routes to them.
func directAndBridge(t *testing.T, bin commands, dial func(testing.TB, target) agent, revision string) []route {
	direct, bridge := bin.echo(t, "direct", testkit.Token), bin.server(t)
	bin.echo(t, "host", bridge.url)
	return []route{
		overHTTP(t, "Direct", dial, target{direct.url + "/" + revision, "echo", revision}),
		overHTTP(t, "Bridge", dial, target{bridge.url + "/mcp", "app_echo", revision}, bridge),
	}
}

// measureAttached compares a host of the bridge, and one of the bare relay, with a direct server.
func measureAttached(t *testing.T, bin commands) comparison {
	bare := start(t, `ready at (\S+)`, bin.path("bare-relay"))
	bin.echo(t, "host", bare.url)
	routes := directAndBridge(t, bin, lightAgent, wire.Stateful)
	routes = append(routes, overHTTP(t, "Bare relay", lightAgent, target{bare.url + "/mcp", "echo", wire.Stateful}, bare))
	return measure(t, "An attached host, against a direct go-sdk server", routes...)
}

// measurePublished compares the ways to put a stdio server on HTTP. The peer is the first, if it is there.
func measurePublished(t *testing.T, bin commands) comparison {
	var routes []route
	if *peer != "" {
		p := bin.peer(t)
		routes = append(routes, overHTTP(t, "`mcp-proxy`", lightAgent, target{p.url, "echo", wire.Stateful}, p))
	}
	publishing, bridge := bin.publishingServer(t), bin.server(t)
	client := bin.publish(t, bridge.url)
	routes = append(routes,
		overHTTP(t, "`--publish`", lightAgent, target{publishing.url + "/mcp", "stdio_echo", wire.Stateful}, publishing),
		overHTTP(t, "`bridge-client`", lightAgent, target{bridge.url + "/mcp", "stdio_echo", wire.Stateful}, bridge, client),
	)
	return measure(t, "A stdio server, against "+routes[0].name, routes...)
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
