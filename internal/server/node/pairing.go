package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/server/pairing"
)

const (
	pairingService = "pairing"
	// pairingWait is how long other nodes have to say whether a request to pair waits there.
	pairingWait = 2 * time.Second
)

// SharePairing lets the consoles on other nodes find the requests to pair that wait in a store.
func (n *Node) SharePairing(s *pairing.Store) { n.pairs.Store(s) }

// OrderPairing has the other nodes carry out an order. It returns the request, or nil if none of them has it.
func (n *Node) OrderPairing(ctx context.Context, order pairing.Order) *pairing.Request {
	if n.cluster == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, pairingWait)
	defer cancel()
	var found atomic.Pointer[pairing.Request]
	var asking sync.WaitGroup
	for _, node := range n.cluster.mesh.Peers(true) {
		asking.Go(func() {
			var request pairing.Request
			_, err := n.cluster.mesh.Ask(ctx, node, pairingService, access.DefaultTenant, order, nil, &request)
			if err == nil && request.ID != "" {
				found.Store(&request)
				cancel()
			}
		})
	}
	asking.Wait()
	return found.Load()
}

func (n *Node) servePairing(s *peers.Stream) {
	var order pairing.Order
	if _, err := s.Receive(s.Context(), &order); err != nil {
		return
	}
	var request *pairing.Request
	if store := n.pairs.Load(); store != nil {
		request = store.Carry(order)
	}
	_ = s.Finish(s.Context(), request, nil) // If this fails, the console says that the request is over.
}
