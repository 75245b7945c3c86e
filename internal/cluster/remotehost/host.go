// Package remotehost lets an agent on one node call a host that is attached to another.
//
// [Proxy] stands in for the host on the agent's node, and sends each request to the [Server] on the host's
// node. Only that node decides which agent a host's message is for.
package remotehost

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// The services of the mesh.
const (
	serviceHost     = "host"
	serviceAgent    = "agent"
	serviceQuestion = "question"
)

// What can be asked of a host.
const (
	doCall      = "call"
	doNotify    = "notify"
	doSubscribe = "subscribe"
	doRoots     = "roots"
	doOwns      = "owns"
	doRequest   = "request events"
	doStream    = "stream events"
)

// request is the head of the first message to a host's node. The body is an MCP frame, if the request
// needs one.
type request struct {
	Do, Socket   string
	Caller       hostconn.Caller
	Capabilities wire.Raw `json:",omitempty"` // the caller's
	Agent        string   `json:",omitempty"` // the caller's, if it can be reached outside a call
	Subject      string   `json:",omitempty"` // a URI or a task
}

// reply is the head of each message that comes back. The body is a frame from the host, if there is one.
type reply struct {
	Question string         `json:",omitempty"` // is set for a request
	Moved    bool           `json:",omitempty"`
	Owns     bool           `json:",omitempty"`
	Failure  *peers.Failure `json:",omitempty"`
}

// Place says where a host's socket is.
type Place struct {
	Mesh                 *peers.Mesh
	Node, Tenant, Socket string
}

// Proxy is a [hostconn.Conn] to a socket on another node.
type Proxy struct {
	place   Place
	about   *hostconn.About
	refresh func()
	done    chan struct{}
	leave   func()

	mu     sync.Mutex
	lists  map[catalog.Kind]*catalog.List
	frozen bool
	// fresh is set while the host's node reads a list that has changed, and is closed when it is done.
	fresh chan struct{}
	// until is how long callers wait for fresh.
	until time.Time
	// used is when the host's node was last told that the lists are in use.
	used time.Time
}

// New returns a proxy with empty lists. It calls refresh, which must not block, when they may be out of
// date.
func New(place Place, about *hostconn.About, refresh func()) *Proxy {
	h := &Proxy{place: place, about: about, refresh: refresh, done: make(chan struct{}), lists: map[catalog.Kind]*catalog.List{}}
	h.leave = sync.OnceFunc(func() { close(h.done) })
	return h
}

// Node returns the node that has the host's socket.
func (h *Proxy) Node() string { return h.place.Node }

// Update takes the lists that have changed, and the state.
func (h *Proxy) Update(lists map[catalog.Kind]*catalog.List, frozen, stale bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for kind, list := range lists {
		h.lists[kind] = list
	}
	h.frozen = frozen
	if stale && h.fresh == nil {
		h.fresh, h.until = make(chan struct{}), time.Now().Add(hostconn.ListWait)
	} else if !stale && h.fresh != nil {
		close(h.fresh)
		h.fresh = nil
	}
}

// Leave marks the host as gone. Its calls in flight go on.
func (h *Proxy) Leave() { h.leave() }

// Done implements [hostconn.Conn].
func (h *Proxy) Done() <-chan struct{} { return h.done }

// Gone implements [hostconn.Conn].
func (h *Proxy) Gone() bool {
	select {
	case <-h.done:
		return true
	default:
		return false
	}
}

// Frozen implements [hostconn.Conn].
func (h *Proxy) Frozen() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.frozen
}

var empty = &catalog.List{}

// Cached implements [hostconn.Conn].
func (h *Proxy) Cached(kind catalog.Kind) *catalog.List {
	h.mu.Lock()
	defer h.mu.Unlock()
	if list := h.lists[kind]; list != nil {
		return list
	}
	return empty
}

// List implements [hostconn.Conn].
func (h *Proxy) List(ctx context.Context, kind catalog.Kind) *catalog.List {
	h.mu.Lock()
	fresh, until := h.fresh, h.until
	if time.Since(h.used) > hostconn.ListAge/2 {
		h.used = time.Now()
		h.refresh()
	}
	h.mu.Unlock()
	if fresh != nil {
		select {
		case <-fresh:
		case <-time.After(time.Until(until)):
		case <-ctx.Done():
		}
	}
	return h.Cached(kind)
}

// open sends a request to the host's node. Unless its error says that the outcome is unknown, a request
// that fails has not arrived.
func (h *Proxy) open(ctx context.Context, r request, caller *hostconn.Caller, m *wire.Message) (*peers.Stream, error) {
	if ctx.Err() != nil {
		return nil, hostconn.ErrNotSent
	}
	r.Socket, r.Caller = h.place.Socket, *caller
	if len(caller.Capabilities) > 0 {
		r.Capabilities = caller.Capabilities.Raw()
	}
	if caller.Agent != nil {
		r.Agent = caller.Agent.ID()
	}
	var frame []byte
	if m != nil {
		frame = m.Encode()
	}
	s, err := h.place.Mesh.Start(ctx, h.place.Node, serviceHost, h.place.Tenant, r, frame)
	switch {
	case err == nil:
		return s, nil
	case errors.Is(err, peers.ErrBroken):
		return nil, h.lost()
	case ctx.Err() != nil:
		return nil, hostconn.ErrNotSent
	}
	return nil, h.unreachable(ctx)
}

// unreachable returns the error for a node that cannot be reached. It first gives the routing table a
// moment to notice too, so that the caller is routed elsewhere when it tries again.
func (h *Proxy) unreachable(ctx context.Context) error {
	select {
	case <-h.done:
	case <-ctx.Done():
	case <-time.After(peers.Beat):
	}
	return hostconn.ErrMoved
}

func (h *Proxy) lost() error {
	return wire.Lostf(wire.ReasonConnectionLost, "the connection to the node of %v ended before it answered", h.about)
}

// Start implements [hostconn.Conn]. If the host's node refuses the call, that shows only when the call is
// read.
func (h *Proxy) Start(ctx context.Context, caller *hostconn.Caller, m *wire.Message) (hostconn.Call, error) {
	return h.start(ctx, doCall, caller, m)
}

func (h *Proxy) start(ctx context.Context, do string, caller *hostconn.Caller, m *wire.Message) (hostconn.Call, error) {
	s, err := h.open(ctx, request{Do: do}, caller, m)
	if err != nil {
		return nil, err
	}
	return &call{h, s}, nil
}

// StreamEvents implements [hostconn.Conn].
func (h *Proxy) StreamEvents(ctx context.Context, params wire.Object, session string) (hostconn.Call, error) {
	return h.start(ctx, doStream, &hostconn.Caller{Session: session}, wire.New(wire.MethodStreamEvents, params))
}

// ask returns the first reply to a request. The stream must be closed, unless it fails.
func (h *Proxy) ask(
	ctx context.Context, r request, caller *hostconn.Caller, m *wire.Message,
) (s *peers.Stream, answer reply, frame []byte, err error) {
	s, err = h.open(ctx, r, caller, m)
	if err != nil {
		return nil, answer, nil, err
	}
	frame, err = s.Receive(ctx, &answer)
	switch {
	case err != nil && ctx.Err() == nil:
		err = h.lost()
	case answer.Moved:
		err = hostconn.ErrMoved
	case err == nil:
		err = answer.Failure.Err()
	}
	if err != nil {
		s.Close()
	}
	return s, answer, frame, err
}

// RequestEvents implements [hostconn.Conn].
func (h *Proxy) RequestEvents(ctx context.Context, method string, params wire.Object, session string) (*wire.Message, error) {
	_, _, frame, err := h.ask(ctx, request{Do: doRequest}, &hostconn.Caller{Session: session}, wire.New(method, params))
	if err != nil {
		return nil, err
	}
	return wire.Parse(frame)
}

// Notify implements [hostconn.Conn]. It waits for the host's node, so that what follows stays behind it.
func (h *Proxy) Notify(caller *hostconn.Caller, m *wire.Message) {
	_, _, _, _ = h.ask(context.Background(), request{Do: doNotify}, caller, m) // a notification has no answer
}

// RootsChanged implements [hostconn.Conn].
func (h *Proxy) RootsChanged(agent hostconn.Agent) {
	_, _, _, _ = h.ask(context.Background(), request{Do: doRoots}, &hostconn.Caller{Agent: agent}, nil)
}

// OwnsTask implements [hostconn.Conn].
func (h *Proxy) OwnsTask(ctx context.Context, caller *hostconn.Caller, id string) bool {
	_, answer, _, err := h.ask(ctx, request{Do: doOwns, Subject: id}, caller, nil)
	return err == nil && answer.Owns
}

// Subscribe implements [hostconn.Conn].
func (h *Proxy) Subscribe(ctx context.Context, caller *hostconn.Caller, uri string, updated func(*wire.Message)) (stop func(), err error) {
	s, _, _, err := h.ask(ctx, request{Do: doSubscribe, Subject: uri}, caller, nil)
	if err != nil {
		return nil, err
	}
	var reading sync.WaitGroup
	reading.Go(func() {
		for {
			frame, err := s.Receive(context.Background(), nil)
			if err != nil {
				return
			}
			if m, err := wire.Parse(frame); err == nil { // the last reply has none
				updated(m)
			}
		}
	})
	return func() {
		_ = s.Send(context.Background(), nil, nil) // the node closes the stream once the host has been told
		reading.Wait()
	}, nil
}
