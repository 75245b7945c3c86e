// Package stdioproxy is bridge-client stdio: an MCP server on standard input and output that passes an agent's
// messages to the bridge, and that outlasts the bridge.
//
// Begin with [Serve]. Each request of the agent runs in a goroutine of its own, in request.go. While the bridge is
// down, which outage.go keeps track of, the handshake and the lists are answered from offline.go, and stream.go
// keeps the agent's streams open. A request is sent again only if it is known not to have run, or only reads.
// wake.go adds the tools of package wake.
package stdioproxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/client/wake"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// LastAnswers is how long requests may still be answered after the agent has closed its output,
	// as one does that is the left side of a pipe.
	LastAnswers = 30 * time.Second
	// MaxRequests is how many requests and streams the agent may have open.
	MaxRequests = 4096
)

// Options describe the bridge. Those of the connection are for its MCP endpoint, and need Log and Transport.
type Options struct {
	httpconn.Options
	// Bridge is the bridge's base URL.
	Bridge *url.URL
	// FindToken returns the bridge's token, or the empty string if there is none. It takes the place of Header and Token.
	FindToken func() (string, error)
	// OfflineTools are listed if the bridge has been down since the agent started.
	OfflineTools []wire.Raw
	// Start, if set, is called when a request of the agent finds the bridge down. It should return once the
	// bridge is ready. Streams and pings do not call it, so an idle agent does not undo a deliberate stop.
	Start func(context.Context) error
	// Wake, if set, adds the tools with which the agent asks to be woken.
	Wake *wake.Options
}

type proxy struct {
	Options
	agent   wire.Socket
	bridge  *httpconn.Conn
	outage  *outage
	offline offline
	waker   *wake.Service // nil unless waking is on
	ctx     context.Context
	stop    context.CancelCauseFunc
	work    sync.WaitGroup
	settled chan struct{} // signals that a request has ended
	writing sync.Mutex    // one line at a time goes to the agent

	conversation atomic.Pointer[string] // set by the agent's first request
	agentName    atomic.Pointer[string] // likewise
	handshake    handshake
	attending    sync.Once

	mu       sync.Mutex
	requests map[string]*request           // the agent's open requests, by the key of their ID
	answers  map[string]chan *wire.Message // for the requests that were sent to the bridge, likewise
}

// Serve passes messages between an agent and the bridge until the agent or ctx ends.
// The agent's Read cannot be interrupted, so its reader may outlive the call.
func Serve(ctx context.Context, agent wire.Socket, options Options) error {
	p := &proxy{
		Options: options, agent: agent, settled: make(chan struct{}, 1),
		requests: map[string]*request{}, answers: map[string]chan *wire.Message{},
	}
	p.ctx, p.stop = context.WithCancelCause(ctx)
	p.outage = newOutage(p)
	connection := options.Options
	connection.Header, connection.Token = p.header, (&recentToken{find: options.FindToken}).get
	connection.AwaitServer, connection.Receive = p.outage.sitOut, p.fromBridge
	p.bridge = httpconn.New(connection)
	if options.Wake != nil {
		p.waker = wake.New(p.ctx, *options.Wake)
		defer p.waker.Close()
	}
	defer p.close()

	agentEnded := make(chan error, 1)
	go func() { agentEnded <- p.readAgent() }()
	var lastAnswers <-chan time.Time
	for lastAnswers == nil || p.owesAnswers() {
		select {
		case <-p.settled:
		case <-lastAnswers:
			return nil
		case <-p.ctx.Done():
			if ctx.Err() != nil {
				return nil // it was asked to stop
			}
			return context.Cause(p.ctx)
		case err := <-agentEnded:
			if !errors.Is(err, io.EOF) {
				return err
			}
			lastAnswers = time.After(LastAnswers)
		}
	}
	return nil
}

func (p *proxy) close() {
	p.mu.Lock()
	p.stop(nil)
	p.mu.Unlock()
	_ = p.bridge.Close(wire.CloseNormal, "") // a session that is left behind expires
	p.work.Wait()
}

// spawn runs work that Serve waits for, unless the proxy has stopped.
func (p *proxy) spawn(work func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() == nil {
		p.work.Go(work)
	}
}

func (p *proxy) header() (http.Header, error) {
	header := http.Header{}
	if id := p.conversation.Load(); id != nil {
		header.Set(mcphttp.AgentConversation, *id)
	}
	return header, nil
}

// owesAnswers reports whether a request is open that will end by itself, as a stream does not.
func (p *proxy) owesAnswers() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.requests {
		if r.stream == nil {
			return true
		}
	}
	return false
}

// toAgent writes a message. If the agent cannot take it, the proxy stops.
func (p *proxy) toAgent(m *wire.Message) {
	p.writing.Lock()
	defer p.writing.Unlock()
	if err := p.agent.Write(m.Encode()); err != nil {
		p.stop(err)
	}
}

// toBridge sends a message. A request that cannot be carried gets an error for an answer, so a write fails
// only once the proxy has stopped.
func (p *proxy) toBridge(m *wire.Message) { _ = p.bridge.Send(m) }

func (p *proxy) readAgent() error {
	for {
		m, bad, err := wire.Receive(p.agent, p.Limit)
		switch {
		case err != nil:
			return err
		case bad != nil && bad.Response && bad.ID != nil:
			p.toBridge(wire.Failure(bad.Lost("the agent")).WithID(bad.ID))
		case bad != nil:
			p.toAgent(wire.Failure(bad.Cause).WithID(bad.ID))
		case m.IsRequest():
			p.accept(m)
		case m.Method == wire.MethodCancelled:
			p.cancel(m)
		case m.Method == wire.MethodInitialized && p.handshake.isOwed():
			// It is sent with the handshake, once the bridge is up.
		default:
			p.toBridge(m)
		}
	}
}

// fromBridge passes a response to the request that waits for it, and any other message to the agent.
func (p *proxy) fromBridge(m *wire.Message) {
	switch {
	case m.IsResponse():
		key := m.ID.Key()
		p.mu.Lock()
		answer := p.answers[key]
		delete(p.answers, key)
		p.mu.Unlock()
		if answer != nil {
			answer <- m
		}
	case m.Meta.Get(wire.MetaSubscription).Text() == attendanceID:
	default:
		if s := p.streamOf(m); s == nil || s.note(m) {
			p.toAgent(m)
		}
	}
}

// accept starts on a request of the agent.
func (p *proxy) accept(m *wire.Message) {
	if p.conversation.Load() == nil {
		name := cmp.Or(m.Body.Get("clientInfo", "name").Text(), m.Meta.Get(wire.MetaClientInfo, "name").Text())
		p.agentName.Store(&name)
		p.conversation.Store(new(ident.ConversationOfProcess(name)))
	}
	r := &request{Message: m, stream: newStream(p, m)}
	r.ctx, r.cancel = context.WithCancelCause(p.ctx)
	if err := p.track(r); err != nil {
		r.cancel(nil)
		p.toAgent(wire.Failure(err).WithID(m.ID))
		return
	}
	if m.Method == wire.MethodInitialize {
		p.serve(r) // nothing may overtake it
		return
	}
	p.spawn(func() { p.serve(r) })
}

func (p *proxy) track(r *request) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if other := p.requests[r.ID.Key()]; other != nil && !other.answered {
		return wire.Errorf(wire.CodeInvalidRequest, wire.ReasonDuplicateID, "a request that is still in flight has the same id")
	}
	if len(p.requests) >= MaxRequests {
		return wire.Errorf(wire.CodeBridge, wire.ReasonBusy, "this agent has reached the limit of %d requests in flight", MaxRequests)
	}
	p.requests[r.ID.Key()] = r
	return nil
}

// serve works out the answer to a request, and gives it to the agent unless the agent has withdrawn the request.
func (p *proxy) serve(r *request) {
	defer syncx.Wake(p.settled)
	defer r.cancel(nil)
	answer := p.answer(r)
	p.mu.Lock()
	r.answered = true // the agent may use the ID again as soon as it has the answer
	p.mu.Unlock()
	if r.ctx.Err() == nil {
		p.toAgent(answer.WithID(r.ID))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.requests[r.ID.Key()] == r {
		delete(p.requests, r.ID.Key())
	}
}

func (p *proxy) cancel(m *wire.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.requests[m.Body.Get("requestId").Key()]; r != nil {
		r.cancel(withdrawal{m})
	}
}
