package syncx

import (
	"context"
	"time"
)

// Sleep waits, and reports whether ctx is still live.
func Sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

// Every calls work after each interval, until ctx ends. Ticks that pass during the work are dropped.
func Every(ctx context.Context, interval time.Duration, work func()) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			work()
		case <-ctx.Done():
			return
		}
	}
}

// Wake signals a channel that has a buffer of one, unless it is signalled already. It never blocks.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
