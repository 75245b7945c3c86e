package testkit

import (
	"bytes"
	"math"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
)

// Network joins buses in memory, for the fake clock. The zero value is ready to use.
type Network struct {
	mu    sync.Mutex
	buses []*Bus
}

// Bus is a [peers.Bus] whose faults a test chooses.
type Bus struct {
	network *Network
	inbox   *syncx.Queue[func()]
	closed  chan struct{}
	running sync.WaitGroup

	// Network.mu guards these.
	id               string
	direct, everyone func([]byte)
	lose             func(message []byte) bool
	down             bool
	sent             int
}

var _ peers.Bus = (*Bus)(nil)

// Bus adds one.
func (n *Network) Bus() *Bus {
	b := &Bus{network: n, inbox: syncx.NewQueue[func()](math.MaxInt32 / 2), closed: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.buses = append(n.buses, b)
	return b
}

// Listen implements [peers.Bus].
func (b *Bus) Listen(id string, direct, everyone func([]byte)) error {
	b.network.mu.Lock()
	defer b.network.mu.Unlock()
	b.id, b.direct, b.everyone = id, direct, everyone
	b.running.Go(func() {
		for deliver, ok := b.inbox.Pop(b.closed); ok; deliver, ok = b.inbox.Pop(b.closed) {
			deliver()
		}
	})
	return nil
}

// Publish implements [peers.Bus].
func (b *Bus) Publish(id string, message []byte) error {
	b.network.mu.Lock()
	defer b.network.mu.Unlock()
	b.sent++
	if b.down || len(message) > b.MaxMessage() {
		return peers.ErrUnreachable
	}
	for _, to := range b.network.buses {
		receive, message := to.everyone, bytes.Clone(message)
		if id != "" {
			receive = to.direct
		}
		if to != b && to.id != "" && (id == "" || id == to.id) && !to.down && (b.lose == nil || !b.lose(message)) &&
			(to.lose == nil || !to.lose(message)) {
			to.inbox.Push(func() { receive(message) }, 0)
		}
	}
	return nil
}

// MaxMessage implements [peers.Bus].
func (b *Bus) MaxMessage() int { return 32 << 10 }

// Close implements [peers.Bus].
func (b *Bus) Close() {
	b.Down(true)
	close(b.closed)
	b.running.Wait()
}

// Down has the bus refuse to publish and receive nothing, or work again.
func (b *Bus) Down(down bool) {
	b.network.mu.Lock()
	defer b.network.mu.Unlock()
	b.down = down
}

// Lose has messages from and to the bus vanish without a sign, if lose says so. It may be nil.
func (b *Bus) Lose(lose func(message []byte) bool) {
	b.network.mu.Lock()
	defer b.network.mu.Unlock()
	b.lose = lose
}

// Sent is how many messages have been published.
func (b *Bus) Sent() int {
	b.network.mu.Lock()
	defer b.network.mu.Unlock()
	return b.sent
}
