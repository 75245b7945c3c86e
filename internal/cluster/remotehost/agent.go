package remotehost

import (
	"context"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
)

// agent is a [hostconn.Agent] on another node.
type agent struct {
	server           *Server
	node, tenant, id string
}

// outgoing is a message that a host has sent to an agent outside any call.
type outgoing struct {
	host *hostconn.Attached
	hostconn.Delivery
}

// outgoingHead is the head of a message that carries an [outgoing]. It is answered once the agent has it.
type outgoingHead struct {
	Socket, Agent string
	Question      string `json:",omitempty"`
}

func (a agent) ID() string { return a.id }

// Gone is always false, since this node cannot know. The host then forgets old agents in no particular
// order, which is safe.
func (a agent) Gone() bool { return false }

// Tell queues a message for the agent. Messages are sent one at a time, which keeps their order.
func (a agent) Tell(h *hostconn.Attached, e hostconn.Delivery) {
	v := a.server
	v.mu.Lock()
	outbox := v.outboxes[a]
	if outbox == nil {
		outbox = syncx.NewQueue[outgoing](Backlog)
		v.outboxes[a] = outbox
		v.senders.Go(func() { a.drain(outbox) })
	}
	taken := outbox.Push(outgoing{h, e}, e.Message.Size())
	v.mu.Unlock()
	if !taken {
		e.Refuse(hostconn.ErrAgentLeft)
	}
}

// drain sends the queued messages until none is left.
func (a agent) drain(outbox *syncx.Queue[outgoing]) {
	v := a.server
	for {
		v.mu.Lock()
		next, ok := outbox.TryPop()
		if !ok {
			delete(v.outboxes, a)
		}
		v.mu.Unlock()
		if !ok {
			return
		}
		if !a.deliver(next) {
			next.Refuse(hostconn.ErrAgentLeft)
		}
	}
}

// deliver sends one message to the node that now has the agent, and reports whether the agent took it.
func (a agent) deliver(t outgoing) (taken bool) {
	v := a.server
	node := v.mesh.Heir(a.node)
	if node == v.mesh.ID {
		return v.tell(a.tenant, a.id, t)
	}
	head := outgoingHead{t.host.Socket, a.id, v.offer(a.tenant, t.Delivery)}
	_, err := v.mesh.Ask(context.Background(), node, serviceAgent, a.tenant, head, t.Message.Encode(), &taken)
	if head.Question != "" { // the way back may be broken
		v.withdraw([]string{head.Question}, 2*peers.Silence)
	}
	return err == nil && taken
}

func (v *Server) tell(tenant, id string, t outgoing) bool {
	to := v.tenants.Agent(tenant, id)
	if to == nil || t.host == nil {
		return false
	}
	to.Tell(t.host, t.Delivery)
	return true
}

func (v *Server) serveAgent(s *peers.Stream) {
	var head outgoingHead
	frame, err := s.Receive(s.Context(), &head)
	table := v.tenants.Table(s.Tenant)
	if err != nil || table == nil {
		return
	}
	t := outgoing{table.ByID(head.Socket), readDelivery(v.mesh, s, head.Question, frame)}
	_ = s.Finish(s.Context(), v.tell(s.Tenant, head.Agent, t), nil) // If this fails, the other node assumes a no.
}
