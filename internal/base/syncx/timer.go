package syncx

import (
	"sync"
	"time"
)

// SharedTimer is for a short wait that begins very often and seldom runs out. A timer for each would be the
// next one due, and so would wake the thread that waits for the network. It is safe for concurrent use.
type SharedTimer struct {
	// Wait is how long each wait lasts, though one may be up to a fifth shorter.
	Wait time.Duration

	mu      sync.Mutex
	started time.Time
	expired chan struct{}
}

// Start returns a channel that is closed when the wait is over.
func (t *SharedTimer) Start() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.started) >= t.Wait/5 {
		expired := make(chan struct{})
		time.AfterFunc(t.Wait, func() { close(expired) })
		t.started, t.expired = time.Now(), expired
	}
	return t.expired
}
