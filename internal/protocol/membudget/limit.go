// Package membudget keeps a node within its memory limit.
//
// Begin at [Limit]. Whatever keeps bytes for a peer opens a [Charge] under that peer's [Holder], and
// gives it a function that lets go of them. When the charges add up to more than the limit allows,
// the limit calls that function for the largest charge of the largest holder.
//
// Large messages are charged too, but first they wait for room in a [Budget] (large.go), so that a
// burst of them is slowed down and not dropped.
package membudget

import (
	"fmt"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Reason is the reason of every error that the memory limit causes.
const Reason = "memory_limit"

const (
	// DefaultLimit is the memory limit of a node, unless its largest message calls for more.
	DefaultLimit = 1 << 30

	// The default limit has room for defaultMessages of the largest message, and any limit for leastMessages.
	defaultMessages = 32
	leastMessages   = 8
)

// Default returns the default memory limit of a node whose messages have up to maxMessage bytes.
func Default(maxMessage int) int64 { return max(DefaultLimit, defaultMessages*int64(maxMessage)) }

// Check says why a number of bytes cannot be the memory limit of such a node, if so.
func Check(limit int64, maxMessage int) error {
	if least := leastMessages * int64(maxMessage); limit < least {
		return fmt.Errorf("the memory limit must be at least %d times the largest message, which makes %s; raise the one or lower the other",
			leastMessages, sizeText(least))
	}
	return nil
}

func sizeText(bytes int64) string {
	if bytes%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d bytes", bytes)
}

// Limit is the memory limit of one node. It is safe for concurrent use. A nil one limits nothing.
//
// Peers may hold three quarters of it. The rest is for the program itself, for the copies that are
// made while a message is relayed, and for garbage that is yet to be collected.
type Limit struct {
	// OnDrop, if set before the limit is used, is called for each charge that is dropped, other than a spare one.
	OnDrop func(holder *Holder, bytes int64)

	bytes      int64
	forPeers   int64
	forSpare   int64
	mu         sync.Mutex
	needed     ledger // the charges that cost somebody something if they are dropped
	spare      ledger // the charges of caches
	reserved   int64  // the fixed costs, which cannot be dropped
	lastCharge uint64
}

// NewLimit returns a limit of so many bytes.
func NewLimit(bytes int64) *Limit {
	return &Limit{bytes: bytes, forPeers: bytes / 4 * 3, forSpare: bytes / 8}
}

// Bytes is the size of the limit.
func (l *Limit) Bytes() int64 { return l.bytes }

// Held is how many bytes peers hold.
func (l *Limit) Held() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reserved + l.needed.bytes + l.spare.bytes
}

// Refusal is the error for something that was not admitted.
func (l *Limit) Refusal() *wire.Error {
	return wire.Errorf(wire.CodeBridge, Reason, "this node has reached its memory limit of %s", sizeText(l.bytes))
}

// Cost is the fixed cost of one of something, such as a socket. It counts toward the limit, but it
// makes nobody the largest holder: it is bounded by refusing new ones.
type Cost struct {
	Bytes int64
	// Urgent marks a cost that may use a reserve, so that a node that is full of connections still serves them.
	Urgent bool
}

// Fits reports whether Admit would succeed.
func (l *Limit) Fits(cost Cost) bool {
	if l == nil {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fitsLocked(cost)
}

func (l *Limit) fitsLocked(cost Cost) bool {
	most := l.forPeers / 4 * 3
	if cost.Urgent {
		most = l.forPeers / 8 * 7
	}
	return l.reserved+cost.Bytes <= most
}

// Admit reserves a fixed cost if there is room, and reports whether it did. Reserve(-cost.Bytes) gives it back.
func (l *Limit) Admit(cost Cost) bool {
	if l == nil {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.fitsLocked(cost) {
		return false
	}
	l.reserved += cost.Bytes
	l.enforceLocked()
	return true
}

// Reserve adds to the fixed costs whether there is room or not. A negative number gives bytes back.
func (l *Limit) Reserve(bytes int64) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reserved += bytes
	l.enforceLocked()
}

// enforceLocked drops charges until the rest fit. The spare ones go first, but they keep an eighth of
// their share, so that a modest agent can still resume a stream while another fills the node.
func (l *Limit) enforceLocked() {
	room := max(l.forPeers-l.reserved, l.forPeers/8)
	for l.spare.bytes > min(l.forSpare, max(l.forSpare/8, room-l.needed.bytes)) {
		l.spare.first().dropLocked()
	}
	for l.needed.bytes > 0 && l.needed.bytes+l.spare.bytes > room {
		l.needed.first().dropLocked()
	}
}
