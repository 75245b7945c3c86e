package syncx

import (
	"slices"
	"sync"
)

// overhead is charged for each item, so that many tiny ones are bounded too.
const overhead = 256

// Queue is a first-in, first-out queue that is bounded by bytes, and never blocks a producer.
// It is safe for many producers and one consumer.
type Queue[T any] struct {
	limit int
	ready chan struct{}

	mu    sync.Mutex
	items []item[T]
	bytes int
	empty chan struct{} // not nil while someone waits for the queue to become empty
}

type item[T any] struct {
	value T
	size  int
}

// NewQueue returns a queue that is full once it holds limit bytes.
func NewQueue[T any](limit int) *Queue[T] {
	return &Queue[T]{limit: limit, ready: make(chan struct{}, 1)}
}

// Limit is how many bytes fill the queue.
func (q *Queue[T]) Limit() int { return q.limit }

// Push adds v, unless the queue is full.
func (q *Queue[T]) Push(v T, size int) bool { return q.push(v, size, q.limit) }

// PushUrgent adds an item that must not be lost. It may use a reserve as large as the limit.
func (q *Queue[T]) PushUrgent(v T, size int) bool { return q.push(v, size, 2*q.limit) }

func (q *Queue[T]) push(v T, size, limit int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes >= limit {
		return false
	}
	q.items = append(q.items, item[T]{v, size + overhead})
	q.bytes += size + overhead
	Wake(q.ready)
	return true
}

// Pop waits for the oldest item. Once stop is closed it returns what is left, and then false.
func (q *Queue[T]) Pop(stop <-chan struct{}) (T, bool) { return q.PopUntil(stop, nil) }

// PopUntil is Pop with two ways to stop.
func (q *Queue[T]) PopUntil(stop, other <-chan struct{}) (T, bool) {
	for {
		if v, ok := q.TryPop(); ok {
			return v, true
		}
		select {
		case <-q.ready:
		case <-stop:
			return q.TryPop()
		case <-other:
			return q.TryPop()
		}
	}
}

// TryPop returns the oldest item if there is one.
func (q *Queue[T]) TryPop() (v T, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == 0 {
		return v, false
	}
	first := q.items[0]
	q.items[0] = item[T]{}
	switch {
	case len(q.items) > 1:
		q.items = q.items[1:]
	case cap(q.items) <= 8:
		q.items = q.items[:0] // a queue that stays short reuses its array
	default:
		q.items = nil
	}
	q.releaseLocked(first.size)
	return first.value, true
}

// Drain takes out all the items in one step, so that the consumer cannot get a later one without an earlier.
func (q *Queue[T]) Drain() []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	values := make([]T, len(q.items))
	for i, it := range q.items {
		values[i] = it.value
	}
	q.items = nil
	q.releaseLocked(q.bytes)
	return values
}

// Remove takes out the oldest item that matches, and reports whether there was one.
func (q *Queue[T]) Remove(matches func(T) bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.items, func(it item[T]) bool { return matches(it.value) })
	if i >= 0 {
		size := q.items[i].size
		q.items = slices.Delete(q.items, i, i+1)
		q.releaseLocked(size)
	}
	return i >= 0
}

// releaseLocked gives back the bytes of an item that was taken out.
func (q *Queue[T]) releaseLocked(size int) {
	q.bytes -= size
	if len(q.items) == 0 && q.empty != nil {
		close(q.empty)
		q.empty = nil
	}
}

// Closed is a channel that is always closed.
var Closed = func() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Empty returns a channel that is closed once the queue has been empty.
func (q *Queue[T]) Empty() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == 0 {
		return Closed
	}
	if q.empty == nil {
		q.empty = make(chan struct{})
	}
	return q.empty
}
