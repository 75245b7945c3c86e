package syncx

import (
	"context"
	"math/rand/v2"
	"time"
)

// Bounds of the wait between two tries.
const (
	MinBackoff = 250 * time.Millisecond
	MaxBackoff = 30 * time.Second
	// StableAfter is how long a connection must last for the wait to start small again. Merely
	// opening one proves nothing.
	StableAfter = 10 * time.Second
)

// Backoff doubles a wait, with jitter. The zero value is ready to use.
type Backoff struct{ ceiling time.Duration }

// Next returns how long to wait before the next try. held is how long the last connection lasted.
func (b *Backoff) Next(held time.Duration) time.Duration {
	if held >= StableAfter {
		b.ceiling = 0
	}
	b.ceiling = min(max(2*b.ceiling, MinBackoff), MaxBackoff)
	return b.ceiling/2 + rand.N(b.ceiling/2) //nolint:gosec // jitter
}

// Wait sleeps for the next wait, and reports whether ctx is still live.
func (b *Backoff) Wait(ctx context.Context, held time.Duration) bool {
	return Sleep(ctx, b.Next(held))
}
