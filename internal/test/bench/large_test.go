package bench

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// flood is the outcome of many large calls at once.
type flood struct {
	agents, size      int
	answered, refused atomic.Int64
	took              time.Duration
	peak              float64         // the server's resident bytes
	small             []time.Duration // sorted times of small calls meanwhile, to another host
}

// measureFlood has each agent make one call, whose request and result are both near the size limit.
func measureFlood(t *testing.T, bin commands, calls int) *flood {
	const hosts = 8
	server, out := bin.server(t), &flood{agents: calls, size: sized(30_000_000, 300_000)}
	newFleet(t, server.url).grow(0, hosts+1, oneTenant)
	to := func(host int) target {
		return target{url: server.url + "/mcp", tool: fmt.Sprintf("h%d_echo", host), revision: wire.Stateful}
	}
	large, small, bystander := prose(out.size), prose(64), dialLight(t, to(hosts))
	var agents []*light
	for i := range out.agents {
		agents = append(agents, dialLight(t, to(i%hosts)))
	}
	var group errgroup.Group
	began := time.Now()
	for i, l := range agents {
		group.Go(func() error {
			err := l.call(int64(i), large)
			*l = light{} // frees the answer
			refusal, _ := errors.AsType[wire.PeerError](err)
			if reason := wire.Raw(refusal).Get("data", "reason").Text(); reason == "busy" || reason == "memory_limit" {
				out.refused.Add(1)
				return nil
			}
			out.answered.Add(1)
			return err
		})
	}
	done := make(chan error, 1)
	go func() { done <- group.Wait() }()
	for tick := time.Tick(10 * time.Millisecond); len(out.small) == 0 || len(done) == 0; <-tick {
		asked := time.Now()
		testkit.Check(t, bystander.call(0, small))
		out.small, out.peak = append(out.small, time.Since(asked)), max(out.peak, server.resident())
	}
	testkit.Check(t, <-done)
	out.took = time.Since(began)
	out.peak = max(out.peak, server.peak())
	slices.Sort(out.small)
	return out
}
