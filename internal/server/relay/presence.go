package relay

import (
	"context"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// AgentGoneAfter is how long a call that waits for the host's user may have no agent listening.
	// It leaves an agent the time to resume a stream that was cut.
	AgentGoneAfter = 3 * time.Second
	presenceChecks = 6
)

var errAgentGone = wire.Lostf(wire.ReasonAgentGone, "the agent left while the call waited for the host's user")

type presenceKey struct{}

// WithPresence returns a context for requests that outlive their connection. Listening must report
// whether the agent is connected to receive their answers.
func WithPresence(ctx context.Context, listening func() bool) context.Context {
	return context.WithValue(ctx, presenceKey{}, listening)
}

// cancelIfAgentLeaves watches a call that waits for the host's user, until stop is called. Any other call
// outlives its agent's connection, but nobody should be asked to allow what no agent wants any more.
func (x *Exchange) cancelIfAgentLeaves() (stop func()) {
	listening, ok := x.ctx.Value(presenceKey{}).(func() bool)
	if !ok {
		return func() {}
	}
	ctx, cancel := context.WithCancel(x.ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		ticker := time.NewTicker(AgentGoneAfter / presenceChecks)
		defer ticker.Stop()
		for absences := 0; absences < presenceChecks; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			absences++
			if listening() {
				absences = 0
			}
		}
		x.cancel(errAgentGone)
	})
	return func() {
		cancel()
		watching.Wait()
	}
}
