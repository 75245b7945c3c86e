package remotehost

import (
	"context"
	"errors"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Backlog is how much may wait to go to one agent or one subscription on another node. More is dropped.
const Backlog = 4 << 20

// Tenants gives access to this node's tenants. Table and Agent return nil for what is not here.
type Tenants interface {
	Table(tenant string) *routing.Table
	Agent(tenant, id string) hostconn.Agent
	// Admit has draining wait for a call until release is called, or refuses the call.
	Admit(tenant string) (release func(), err error)
}

// Server serves this node's hosts and agents to the others.
type Server struct {
	mesh    *peers.Mesh
	tenants Tenants
	senders sync.WaitGroup

	mu        sync.Mutex
	questions map[string]offer
	outboxes  map[agent]*syncx.Queue[outgoing] // only while they hold something
}

// NewServer adds its services to a mesh.
func NewServer(m *peers.Mesh, tenants Tenants) *Server {
	v := &Server{mesh: m, tenants: tenants, questions: map[string]offer{}, outboxes: map[agent]*syncx.Queue[outgoing]{}}
	m.Handle(serviceHost, v.serveHost)
	m.Handle(serviceAgent, v.serveAgent)
	m.Handle(serviceQuestion, v.serveQuestion)
	return v
}

// Wait returns when its goroutines have ended. Close the hosts and the mesh first.
func (v *Server) Wait() { v.senders.Wait() }

func (v *Server) serveHost(s *peers.Stream) {
	var r request
	ctx := s.Context()
	frame, err := s.Receive(ctx, &r)
	var m *wire.Message
	if err == nil && len(frame) > 0 {
		m, err = wire.Parse(frame)
	}
	caller := &r.Caller
	caller.Capabilities = r.Capabilities.Object()
	if r.Agent != "" {
		caller.Agent = agent{v, s.Node, s.Tenant, r.Agent}
	}
	table := v.tenants.Table(s.Tenant)
	var socket routing.Socket
	var open bool
	if table != nil {
		socket, open = table.Socket(r.Socket)
	}
	// A notification about an earlier call names no session, so the host's claims do not apply to it.
	follows := caller.Session == "" && (r.Do == doNotify || r.Do == doRoots)
	switch {
	case err != nil:
	case !open, !follows && !socket.Serves(caller.Session): // the other node may not have heard yet
		err = hostconn.ErrMoved
	default:
		err = v.do(s, socket, &r, m)
	}
	answer := reply{Moved: errors.Is(err, hostconn.ErrMoved), Failure: peers.Fail(err)}
	if answer.Moved && table != nil {
		table.Settle(ctx)
	}
	_ = s.Finish(ctx, answer, nil) // it fails if do has answered, or nobody waits any more
}

// do carries out a request. If it returns without finishing the stream, its caller sends the last reply.
func (v *Server) do(s *peers.Stream, socket routing.Socket, r *request, m *wire.Message) error {
	ctx, h, caller := s.Context(), socket.Host(), &r.Caller
	// The host's claims may narrow at any time. What it sends after that is not for this reader.
	entitled := func() bool { return socket.Serves(caller.Session) }
	switch {
	case r.Do == doRoots && caller.Agent != nil:
		h.RootsChanged(caller.Agent)
	case r.Do == doOwns:
		return s.Finish(ctx, reply{Owns: h.OwnsTask(ctx, caller, r.Subject)}, nil)
	case r.Do == doSubscribe:
		return subscribe(s, h, caller, r.Subject)
	case m == nil:
		return wire.UnknownMethod(r.Do)
	case r.Do == doNotify:
		h.Notify(caller, m)
	case r.Do == doCall:
		if m.Method != wire.MethodListen {
			release, err := v.tenants.Admit(s.Tenant)
			if err != nil {
				return err
			}
			defer release()
		}
		call, err := h.Start(ctx, caller, m)
		if err != nil {
			return err
		}
		return v.relay(s, call, func() bool { return true })
	case r.Do == doStream:
		call, err := h.StreamEvents(ctx, m.Body, caller.Session)
		if err != nil {
			return err
		}
		return v.relay(s, call, entitled)
	case r.Do == doRequest:
		response, err := h.RequestEvents(ctx, m.Method, m.Body, caller.Session)
		if err != nil {
			return err
		}
		if !entitled() {
			return hostconn.ErrMoved
		}
		return s.Finish(ctx, nil, response.Encode())
	default:
		return wire.UnknownMethod(r.Do)
	}
	return nil
}

// relay forwards what the host sends during a call, for as long as entitled is true.
func (v *Server) relay(s *peers.Stream, call hostconn.Call, entitled func() bool) error {
	var tokens []string
	ctx := s.Context()
	for {
		e, err := call.Next(ctx)
		var head any
		if token := v.offer(s.Tenant, e); token != "" {
			tokens, head = append(tokens, token), reply{Question: token}
		}
		switch {
		case err != nil:
		case !entitled():
			err = hostconn.ErrMoved
		case e.Message.IsResponse():
			v.withdraw(tokens, 2*peers.Silence)
			return s.Finish(ctx, nil, e.Message.Encode())
		default:
			err = s.Send(ctx, head, e.Message.Encode())
		}
		if err != nil {
			call.Cancel(err)
			v.withdraw(tokens, 0)
			return err
		}
	}
}

// subscribe sends a resource's updates, until the other node sends anything.
func subscribe(s *peers.Stream, h *hostconn.Local, caller *hostconn.Caller, uri string) error {
	updates := syncx.NewQueue[*wire.Message](Backlog)
	stop, err := h.Subscribe(s.Context(), caller, uri, func(m *wire.Message) { updates.Push(m, m.Size()) })
	if err != nil {
		return err
	}
	defer stop()
	wanted, cancel := context.WithCancel(s.Context())
	var reading sync.WaitGroup
	defer reading.Wait()
	defer cancel()
	reading.Go(func() {
		defer cancel()
		_, _ = s.Receive(wanted, nil)
	})
	for err = s.Send(wanted, nil, nil); err == nil; {
		m, ok := updates.Pop(wanted.Done())
		if !ok {
			break
		}
		err = s.Send(wanted, nil, m.Encode())
	}
	return err
}
