package publish

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// DefaultStartTimeout is long because a command such as npx may first download the server.
	DefaultStartTimeout = 2 * time.Minute
	// MaxSessions is how many servers one per-session host runs, besides its main one.
	MaxSessions = 64
	// DefaultIdle is how long a session's own server is kept with nothing to do.
	DefaultIdle = 10 * time.Minute

	maxBacklog = 128 << 20
)

var errIdle = errors.New("it was idle")

// pool is the main server and, if each session has its own, those too.
type pool struct {
	*Server
	ctx     context.Context
	running sync.WaitGroup
	main    *upstream
	hello   *rpc.Server // the main server's answer to the handshake

	reporting        sync.Mutex // guards these two, and keeps reports of the state in order
	attached, silent bool

	// mu also guards the changing fields of every upstream and conn. Nothing is sent under it.
	mu        sync.Mutex
	bySession map[string]*upstream
	conn      *conn // nil between sockets
	lastID    int64 // the highest that a server has seen
	setLevel  *wire.Message
	// subscribed has the URIs that each session's server has accepted. They outlast that server,
	// since the bridge does not learn of its end.
	subscribed map[string]map[string]bool
}

// upstream is one opened server.
type upstream struct {
	pool    *pool
	session string // empty for the main one
	ctx     context.Context
	stop    context.CancelCauseFunc
	// outbox holds what is to be sent, in order, while the server starts. The link is nil if it
	// could not be started.
	outbox *syncx.Queue[func(*rpc.Link)]

	flights map[int64]*flight
	idle    *time.Timer
	touched time.Time
	served  string // the only session that has called, unless
	several bool
}

func newPool(ctx context.Context, s *Server) *pool {
	return &pool{
		Server: s, ctx: ctx, bySession: map[string]*upstream{}, subscribed: map[string]map[string]bool{},
		lastID: 2, // after the handshake's
	}
}

func (p *pool) wait() { p.running.Wait() }

// openMain returns once the handshake is done. If the server ends later, ended gets the cause.
func (p *pool) openMain(ended func(error)) (*rpc.Server, error) {
	opened := make(chan *rpc.Server, 1)
	p.main = p.start("", func(server *rpc.Server) { opened <- server })
	context.AfterFunc(p.main.ctx, func() { ended(context.Cause(p.main.ctx)) })
	select {
	case p.hello = <-opened:
		return p.hello, nil
	case <-p.main.ctx.Done():
		return nil, context.Cause(p.main.ctx)
	}
}

func (p *pool) start(session string, opened func(*rpc.Server)) *upstream {
	u := &upstream{pool: p, session: session, outbox: syncx.NewQueue[func(*rpc.Link)](maxBacklog), flights: map[int64]*flight{}}
	u.ctx, u.stop = context.WithCancelCause(p.ctx)
	p.running.Go(func() {
		u.stop(u.run(opened))
		p.mu.Lock()
		if p.bySession[session] == u {
			delete(p.bySession, session)
			u.idle.Stop()
		}
		p.mu.Unlock()
		for send, ok := u.outbox.TryPop(); ok; send, ok = u.outbox.TryPop() {
			send(nil)
		}
		if session != "" && p.ctx.Err() == nil {
			p.Log.Info("a session's server has ended", "session", session, "cause", context.Cause(u.ctx))
		}
	})
	return u
}

func (u *upstream) run(opened func(*rpc.Server)) error {
	p := u.pool
	socket, err := p.Open()
	if err != nil {
		return err
	}
	l := rpc.New(socket, "the server", p.Dialer.Limit)
	from := &fromServer{upstream: u, link: l}
	p.running.Go(func() { _ = l.Run(from) }) // the cause is read below
	stop := func() { l.Close(wire.CloseNormal, errors.New("the server was stopped")) }
	defer stop()
	defer context.AfterFunc(u.ctx, stop)()

	capabilities := rpc.AllCapabilities
	if !p.Roots {
		capabilities = capabilities.Without("roots")
	}
	timeout := cmp.Or(p.StartTimeout, DefaultStartTimeout)
	ctx, cancel := context.WithTimeoutCause(u.ctx, timeout, fmt.Errorf("no answer within %v", timeout))
	defer cancel()
	server, err := l.Open(ctx, p.Protocol, capabilities)
	if err != nil {
		return fmt.Errorf("the MCP handshake with the server failed: %w", cmp.Or(l.Err(), err))
	}
	opened(server)
	p.running.Go(func() { u.watch(l, server, &from.heard) })
	for send, ok := u.outbox.Pop(l.Done()); ok; send, ok = u.outbox.Pop(l.Done()) {
		send(l)
	}
	return l.Err()
}

// choose returns the server for a request of the bridge's. pool.mu is held.
func (p *pool) choose(m *wire.Message) (*upstream, error) {
	session := m.Meta.Get(wire.MetaSession).Text()
	u := p.bySession[session]
	if u != nil && u.ctx.Err() == nil {
		return u, nil
	} else if p.main.ctx.Err() != nil {
		return nil, p.main.down()
	}
	_, lists := catalog.ListedBy(m.Method)
	switch {
	case !p.PerSession, session == "", !m.IsRequest(), lists, m.Method == wire.MethodUnsubscribe:
		return p.main, nil
	case len(p.bySession) >= MaxSessions:
		return nil, wire.Errorf(wire.CodeBridge, "busy", "host %q has reached the limit of %d sessions with a server each", p.Name, MaxSessions)
	}
	u = p.start(session, func(*rpc.Server) {})
	u.idle = time.AfterFunc(p.Idle, u.reap)
	p.bySession[session] = u
	if p.setLevel != nil {
		u.repeat(p.setLevel)
	}
	for uri := range p.subscribed[session] {
		u.repeat(wire.New(wire.MethodSubscribe, wire.Object{}.WithText("uri", uri)))
	}
	return u, nil
}

// share gives the sessions' servers what the bridge says once for all of them. pool.mu is held.
func (p *pool) share(m *wire.Message, chosen *upstream) {
	switch uri := m.Body.Get("uri").Text(); m.Method {
	case wire.MethodSetLevel:
		p.setLevel = m
		for _, u := range p.bySession {
			u.repeat(m)
		}
	case wire.MethodUnsubscribe:
		for session := range p.subscribed {
			p.unsubscribe(session, uri, chosen)
		}
	}
}

// unsubscribe ends a session's subscription, and tells its server unless that has been told. pool.mu is held.
func (p *pool) unsubscribe(session, uri string, told *upstream) {
	uris := p.subscribed[session]
	if u := p.bySession[session]; uris[uri] && u != nil && u != told {
		u.repeat(wire.New(wire.MethodUnsubscribe, wire.Object{}.WithText("uri", uri)))
	}
	if delete(uris, uri); len(uris) == 0 {
		delete(p.subscribed, session)
	}
}

// accepted notes a request that has succeeded, if the bridge will have to undo it. pool.mu is held.
func (u *upstream) accepted(m *wire.Message) {
	if all := u.pool.subscribed; u.session != "" && m.Method == wire.MethodSubscribe {
		if all[u.session] == nil {
			all[u.session] = map[string]bool{}
		}
		all[u.session][m.Body.Get("uri").Text()] = true
	}
}

// repeat sends a request whose answer nobody needs.
func (u *upstream) repeat(m *wire.Message) {
	u.send(wire.New(m.Method, m.Body).WithID(wire.String(rand.Text())))
}

// send queues a notification, or a request whose answer is ignored. It does not block.
func (u *upstream) send(m *wire.Message) {
	u.outbox.PushUrgent(func(l *rpc.Link) {
		if l != nil {
			l.Send(m)
		}
	}, m.Size())
}

// down is the error for a request that a server which has ended never got.
func (u *upstream) down() error {
	return wire.Errorf(wire.CodeBridge, "not_connected", "the server of host %q is not running: %v", u.pool.Name, context.Cause(u.ctx))
}

// touch restarts the wait for idleness. pool.mu is held.
func (u *upstream) touch() {
	if u.idle != nil && u.ctx.Err() == nil {
		u.touched = time.Now()
		u.idle.Reset(u.pool.Idle)
	}
}

func (u *upstream) reap() {
	u.pool.mu.Lock()
	defer u.pool.mu.Unlock()
	if len(u.flights) > 0 || len(u.pool.subscribed[u.session]) > 0 {
		u.touch()
	} else if time.Since(u.touched) >= u.pool.Idle { // else it was touched while the timer fired
		u.stop(errIdle)
	}
}

// all returns every server. pool.mu is held.
func (p *pool) all() []*upstream {
	return append(slices.Collect(maps.Values(p.bySession)), p.main)
}
