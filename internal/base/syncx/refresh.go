package syncx

import (
	"context"
	"sync"
	"time"
)

// Refresher reads at intervals, and sooner when it is asked to. It is safe for concurrent use.
type Refresher struct {
	read       func() error
	gap, every time.Duration
	wanted     chan struct{}

	mu         sync.Mutex
	last, next *round // the first is nil until a read has begun
}

type round struct {
	done chan struct{}
	err  error
}

// NewRefresher returns a loop that leaves at least gap, and at most gap and every, between two reads.
func NewRefresher(read func() error, gap, every time.Duration) *Refresher {
	return &Refresher{read: read, gap: gap, every: every, wanted: make(chan struct{}, 1), next: &round{done: make(chan struct{})}}
}

// Run reads at once, and goes on until ctx ends. It tells changed when reads begin to fail, and
// with nil when they work again.
func (l *Refresher) Run(ctx context.Context, changed func(error)) {
	for failing := false; ctx.Err() == nil; {
		l.mu.Lock()
		this := l.next
		l.last, l.next = this, &round{done: make(chan struct{})}
		select {
		case <-l.wanted:
		default:
		}
		l.mu.Unlock()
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

// Fresh waits for a read that begins after this call, and returns its error, or else why it gave up.
// A read that is under way will do if found, which may be nil, is true after it.
func (l *Refresher) Fresh(ctx context.Context, patience time.Duration, found func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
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
