package membudget

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// Small is the size up to which a message needs no room in a budget, and never waits.
	Small = 256 << 10

	// RequestWait is how long an agent's message waits for room.
	RequestWait = 30 * time.Second
	// ResultWait is shorter, since a host's other messages wait behind its result.
	ResultWait = 5 * time.Second
	// Transfer is how long a message may take to arrive, or each Stride of it to leave, before it is slow.
	Transfer = 2 * time.Second
	// Stride sets the pace at which an agent must take a message.
	Stride = 1 << 20
	// Work is the same for a request that its host has yet to answer.
	Work = 10 * time.Second

	recheck = 100 * time.Millisecond
)

// Node holds the limit and the budgets of one node. A request keeps its room until its result has
// room too, so with one budget for both they could wait for each other. The zero value bounds nothing.
type Node struct {
	Limit    *Limit
	Requests *Budget // what agents send
	Results  *Budget // what hosts send
}

// ForNode returns the limit and the budgets of a node that may use so many bytes. Each budget has a quarter.
func ForNode(bytes int64) Node {
	share := int(min(bytes/4, math.MaxInt))
	n := Node{Limit: NewLimit(bytes), Requests: New(share, RequestWait), Results: New(share, ResultWait)}
	n.Requests.arriving = n.Limit.Holder("messages arriving from agents")
	n.Results.arriving = n.Limit.Holder("messages arriving from hosts")
	return n
}

// Budget bounds the bytes of large messages in flight. It is safe for concurrent use. A nil one always has room.
//
// A message that finds no room waits for a while, and is then refused. One that stays long is slow.
// Slow messages may keep half of a budget; past that the newest are dropped when others need the
// room. So slow peers cannot shut quick ones out, and the oldest of them still finish.
type Budget struct {
	// arriving is charged for a message until it is known whose it is.
	arriving *Holder

	limit int
	wait  time.Duration
	full  *wire.Error

	mu      sync.Mutex
	used    int
	holds   []*Hold // oldest first
	waiting int     // how many of the holds wait for room
	timer   *time.Timer
}

// New returns a budget of limit bytes, for which a message waits no longer than wait.
func New(limit int, wait time.Duration) *Budget {
	return &Budget{limit: limit, wait: wait, full: wire.Errorf(wire.CodeBridge, wire.ReasonBusy,
		"the bridge has reached its limit of %d MiB for large messages in flight", limit>>20)}
}

// Full is the error for a message that found no room in the budget, or lost it.
func (b *Budget) Full() *wire.Error { return b.full }

// Hold is the room of one message. It must be released. The methods of a nil one do nothing.
type Hold struct {
	budget *Budget
	charge *Charge

	// Guarded by Budget.mu.
	size    int
	slowAt  time.Time
	spare   bool
	drop    func()
	ended   bool
	evicted bool // the node's limit has ended it, and not the budget
	wants   int
	settled chan struct{} // closed when it has what it wants, or has ended
}

// Hold counts a message of size bytes, whether there is room or not. If it is dropped, drop is
// called on a goroutine of its own, and must let go of the message.
func (b *Budget) Hold(size int, drop func()) *Hold {
	if b == nil {
		return nil
	}
	h := &Hold{budget: b, size: size, slowAt: time.Now().Add(Transfer), drop: drop}
	h.charge = b.arriving.Charge(h.evict)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holds, b.used = append(b.holds, h), b.used+size
	h.charge.Set(size)
	b.settleLocked()
	return h
}

// Grow waits for n more bytes, and reports whether it got them. If not, the hold has ended.
func (h *Hold) Grow(ctx context.Context, n int) bool {
	if h == nil {
		return true
	}
	b, settled := h.budget, make(chan struct{})
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.ended {
		return false
	}
	h.wants, h.settled = n, settled
	b.waiting++
	b.settleLocked()
	if h.settled != nil {
		b.mu.Unlock()
		select {
		case <-settled:
		case <-ctx.Done():
		case <-time.After(b.wait):
		}
		b.mu.Lock()
	}
	if h.settled != nil {
		b.endLocked(h)
		b.settleLocked()
	}
	return !h.ended
}

// evict drops the message for the node's limit.
func (h *Hold) evict() {
	h.change(func() {
		if !h.ended {
			h.evicted = true
			h.budget.endLocked(h)
			go h.drop()
		}
	})
}

// Cause says why the message was dropped, or got no room.
func (h *Hold) Cause() *wire.Error {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.evicted {
		return b.arriving.Dropped("this message")
	}
	return b.full
}

// Pass gives the message more time before it is slow, and another way to be dropped.
func (h *Hold) Pass(within time.Duration, drop func()) {
	h.change(func() {
		h.slowAt, h.drop = time.Now().Add(within), drop
		if h.ended {
			go drop()
		}
	})
}

// ChargeTo says whose message it is.
func (h *Hold) ChargeTo(holder *Holder) { h.change(func() { h.charge.move(holder, h.spare) }) }

// Resize counts the message at another size, whether there is room or not.
func (h *Hold) Resize(size int) {
	h.change(func() {
		if !h.ended {
			h.budget.used += size - h.size
			h.size = size
			h.charge.Set(size)
		}
	})
}

// Progressed says that another [Stride] of the message has left, so that it is not slow for now.
func (h *Hold) Progressed() { h.change(func() { h.slowAt = time.Now().Add(Transfer) }) }

// Spare marks a message that was delivered, and is kept in case it was lost. It is dropped first.
func (h *Hold) Spare() {
	h.change(func() {
		h.spare = true
		h.charge.move(nil, true)
	})
}

// Release gives the room back. It may be called again.
func (h *Hold) Release() { h.change(func() { h.budget.endLocked(h) }) }

func (h *Hold) change(change func()) {
	if h != nil {
		h.budget.mu.Lock()
		defer h.budget.mu.Unlock()
		change()
		h.budget.settleLocked()
	}
}

func (b *Budget) endLocked(h *Hold) {
	if !h.ended {
		h.ended, b.used = true, b.used-h.size
		h.charge.Release()
		b.holds = slices.DeleteFunc(b.holds, func(other *Hold) bool { return other == h })
		b.wakeLocked(h)
	}
}

func (b *Budget) wakeLocked(h *Hold) {
	if h.settled != nil {
		close(h.settled)
		h.settled = nil
		b.waiting--
	}
}

// settleLocked gives room to those that wait, the least demanding first, and drops what it may for them.
func (b *Budget) settleLocked() {
	for b.waiting > 0 || b.used > b.limit {
		next := b.nextLocked()
		if next != nil && b.used+next.wants <= b.limit {
			if next.size == 0 {
				next.slowAt = time.Now().Add(Transfer)
			}
			next.size, b.used = next.size+next.wants, b.used+next.wants
			next.charge.Set(next.size)
			b.wakeLocked(next)
		} else if h := b.expendableLocked(); h != nil {
			b.endLocked(h)
			go h.drop()
		} else {
			if b.timer == nil {
				b.timer = time.AfterFunc(recheck, b.recheck)
			}
			return
		}
	}
}

// recheck finds the messages that have become slow while others wait.
func (b *Budget) recheck() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timer = nil
	b.settleLocked()
}

func (b *Budget) nextLocked() (next *Hold) {
	for _, h := range b.holds {
		if h.settled != nil && (next == nil || h.wants < next.wants) {
			next = h
		}
	}
	return next
}

// expendableLocked returns the oldest spare message, else the newest slow one if those have over half the room.
func (b *Budget) expendableLocked() *Hold {
	var spare, newest *Hold
	slow, now := 0, time.Now()
	for _, h := range b.holds {
		if h.spare {
			spare = cmp.Or(spare, h)
		} else if h.size > 0 && !now.Before(h.slowAt) {
			newest, slow = h, slow+h.size
		}
	}
	if spare == nil && slow > b.limit/2 {
		return newest
	}
	return spare
}
