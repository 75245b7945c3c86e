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

// told is something that a host has sent an agent outside a call.
type told struct {
	host *hostconn.Attached
	hostconn.Delivery
}

// telling heads that. It is answered once the agent has it.
type telling struct {
	Socket, Agent string
	Question      string `json:",omitempty"`
}

func (a agent) ID() string { return a.id }

// Gone is not known here. A host then forgets agents in no order, which is safe.
func (a agent) Gone() bool { return false }

// Tell keeps the order, by sending one message at a time.
func (a agent) Tell(h *hostconn.Attached, e hostconn.Delivery) {
	v := a.server
	v.mu.Lock()
	outbox := v.outboxes[a]
	if outbox == nil {
		outbox = syncx.NewQueue[told](Backlog)
		v.outboxes[a] = outbox
		v.telling.Go(func() { a.empty(outbox) })
	}
	taken := outbox.Push(told{h, e}, e.Message.Size())
	v.mu.Unlock()
	if !taken {
		e.Refuse(hostconn.ErrAgentLeft)
	}
}

func (a agent) empty(outbox *syncx.Queue[told]) {
	for v := a.server; ; {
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

func (a agent) deliver(t told) (taken bool) {
	v := a.server
	node := v.mesh.Heir(a.node)
	if node == v.mesh.ID {
		return v.tell(a.tenant, a.id, t)
	}
	head := telling{t.host.Socket, a.id, v.offer(a.tenant, t.Delivery)}
	_, err := v.mesh.Ask(context.Background(), node, serviceAgent, a.tenant, head, t.Message.Encode(), &taken)
	if head.Question != "" { // the way back may be broken
		v.withdraw([]string{head.Question}, 2*peers.Silence)
	}
	return err == nil && taken
}

func (v *Server) tell(tenant, id string, t told) bool {
	to := v.tenants.Agent(tenant, id)
	if to == nil || t.host == nil {
		return false
	}
	to.Tell(t.host, t.Delivery)
	return true
}

func (v *Server) serveAgent(s *peers.Stream) {
	var head telling
	frame, err := s.Receive(s.Context(), &head)
	table := v.tenants.Table(s.Tenant)
	if err != nil || table == nil {
		return
	}
	t := told{table.ByID(head.Socket), readEvent(v.mesh, s, head.Question, frame)}
	_ = s.Finish(s.Context(), v.tell(s.Tenant, head.Agent, t), nil) // else the other node takes it for a no
}
