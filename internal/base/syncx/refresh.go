package syncx

import (
	"context"
	"sync"
	"time"
)

// Refresher keeps a copy of something current. It calls a read function at intervals, and sooner
// when [Refresher.Fresh] asks for that. It is safe for concurrent use.
type Refresher struct {
	read       func() error
	gap, every time.Duration
	wanted     chan struct{} // signalled when a caller waits for the next read

	mu   sync.Mutex
	last *round // the read that began last, or nil before the first
	next *round // the read that will begin next
}

// round is one call of the read function. Its err may be read once done is closed.
type round struct {
	done chan struct{}
	err  error
}

// NewRefresher returns a Refresher that waits at least gap, and at most gap plus every, between two reads.
func NewRefresher(read func() error, gap, every time.Duration) *Refresher {
	return &Refresher{read: read, gap: gap, every: every, wanted: make(chan struct{}, 1), next: &round{done: make(chan struct{})}}
}

// Run reads at once, and goes on until ctx ends. It calls changed with the error when reads begin to
// fail, and with nil when they work again.
func (l *Refresher) Run(ctx context.Context, changed func(error)) {
	failing := false
	for ctx.Err() == nil {
		this := l.beginRound()
		this.err = l.read()
		close(this.done)
		if failing != (this.err != nil) && ctx.Err() == nil {
			failing = !failing
			changed(this.err)
		}
		Sleep(ctx, l.gap)
		select {
		case <-time.After(l.every):
		case <-l.wanted:
		case <-ctx.Done():
		}
	}
}

// beginRound makes the next round the current one. That serves everyone who has asked for a read so far.
func (l *Refresher) beginRound() *round {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last = l.next
	l.next = &round{done: make(chan struct{})}
	select {
	case <-l.wanted:
	default:
	}
	return l.last
}

// Fresh waits for a read that begins after this call, and returns that read's error, or the context's
// if the timeout passes first. If found is not nil and reports true after the read that is already
// under way, Fresh returns then.
func (l *Refresher) Fresh(ctx context.Context, timeout time.Duration, found func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	l.mu.Lock()
	last, next := l.last, l.next
	l.mu.Unlock()
	if found != nil && last != nil && last.wait(ctx) == nil && found() {
		return nil
	}
	l.mu.Lock()
	if l.next == next {
		Wake(l.wanted)
	}
	l.mu.Unlock()
	return next.wait(ctx)
}

func (r *round) wait(ctx context.Context) error {
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
