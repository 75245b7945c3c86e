package faults

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// maxMemory is the bridge's memory limit, in MiB.
const maxMemory = 128

// agentsHoard has several agents stop reading while a host sends them small messages. Each stays within
// the limit of its own stream, so only the node's memory limit can stop them.
func (r *run) agentsHoard(random *rand.Rand) {
	agents, text := 6+random.IntN(4), mebibyte[:100_000+random.IntN(150_000)]
	r.withRogue(func(g *rogue) {
		ctx, hangUp := context.WithCancel(g.ctx)
		var helping sync.WaitGroup
		defer helping.Wait()
		defer hangUp()
		var progress []string
		for range agents {
			helping.Go(func() { g.callWithoutReading(ctx) })
			m := g.await(wire.MethodCallTool)
			if m == nil {
				return
			}
			progress = append(progress, envelope(`"method":%q,"params":{"progressToken":%s,"progress":1,"message":"%s"}`,
				wire.MethodProgress, m.Meta.Get(wire.MetaProgressToken), text))
		}
		var over atomic.Bool
		helping.Go(func() {
			if m := g.await(wire.MethodCancelled); m != nil && strings.Contains(m.Body.Get("reason").Text(), "memory limit") {
				r.ledger.count("calls given up at the memory limit")
			}
			over.Store(true)
		})
		for sent := 0; !over.Load() && g.say(progress[sent%agents]); sent++ {
			if sent*len(text) > unbounded<<20 {
				r.failf("invariant 4: with a memory limit of %d MiB the bridge took %d MiB for agents that do not read", maxMemory, unbounded)
			}
		}
	})
}
