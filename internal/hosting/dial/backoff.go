package dial

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/wait"
)

// Bounds of the wait between two tries.
const (
	MinWait = 250 * time.Millisecond
	MaxWait = 30 * time.Second
	// Stable is how long a connection must last for the wait to start small again. Merely
	// opening one proves nothing.
	Stable = 10 * time.Second
)

// Backoff doubles a wait, with jitter. The zero value is ready to use.
type Backoff struct{ ceiling time.Duration }

// Next returns the wait after a try that held for the given time.
func (b *Backoff) Next(held time.Duration) time.Duration {
	if held >= Stable {
		b.ceiling = 0
	}
	b.ceiling = min(max(2*b.ceiling, MinWait), MaxWait)
	return b.ceiling/2 + rand.N(b.ceiling/2) //nolint:gosec // jitter
}

// Wait sleeps for the next wait, and reports whether ctx is still live.
func (b *Backoff) Wait(ctx context.Context, held time.Duration) bool {
	return wait.For(ctx, b.Next(held))
}
