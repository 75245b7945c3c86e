package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/conversation"
)

const (
	conversationService = "conversations"
	// conversationWait is how long other nodes have to say which conversations they know of.
	conversationWait = 2 * time.Second
)

// Conversations returns the tenant's live conversations on all nodes. Complete is false if a node did not answer.
func (t *Tenant) Conversations(ctx context.Context) (live []conversation.Record, complete bool) {
	records := t.Relay.Conversations.Records()
	if t.node.cluster == nil {
		return conversation.Live(records), true
	}
	ctx, cancel := context.WithTimeout(ctx, conversationWait)
	defer cancel()
	mesh := t.node.cluster.mesh
	nodes := mesh.Peers(true)
	answers := make([][]conversation.Record, len(nodes))
	failed := make([]bool, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			_, err := mesh.Ask(ctx, node, conversationService, t.Name, nil, nil, &answers[i])
			failed[i] = err != nil
		})
	}
	asking.Wait()
	return conversation.Live(append(slices.Concat(answers...), records...)), !slices.Contains(failed, true)
}

func (n *Node) serveConversations(s *peers.Stream) {
	if _, err := s.Receive(s.Context(), nil); err != nil {
		return
	}
	records := []conversation.Record{}
	if t := n.find(s.Tenant); t != nil {
		records = t.Relay.Conversations.Records()
	}
	_ = s.Finish(s.Context(), records, nil) // if this fails, the node that asked says that its list is not complete
}
