package publish

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// MaxSessions is how many servers one per-session host runs, besides its main one.
	MaxSessions = 64
	// DefaultIdle is how long a session's own server is kept with nothing to do.
	DefaultIdle = 10 * time.Minute

	// handshakeIDs is how many request IDs a handshake may use: initialize and server/discover, each twice.
	handshakeIDs = 4
)

var errIdle = errors.New("it was idle")

// pool is the main server and, if each session has its own, those too.
type pool struct {
	*Server
	ctx       context.Context
	running   sync.WaitGroup
	main      *upstream
	handshake *rpc.Server // The main server's handshake, with which we answer the bridge's.
	health    *health
	avoidPing *atomic.Bool // The server has ignored a ping or died of one, in this life or an earlier one.
	// loopSuspected is signalled when the main server may be the bridge itself.
	loopSuspected chan struct{}

	// mu also guards the changing fields of every upstream and flight. Nothing is sent to the bridge under it.
	mu        sync.Mutex
	bySession map[string]*upstream
	conn      *conn         // It is nil between two sockets.
	lastID    int64         // The highest request ID that any server has seen.
	setLevel  *wire.Message // The bridge's last logging/setLevel, for servers that start later.
	// subscribed has, by session, the URIs that its server has accepted. They outlast that server,
	// since the bridge does not learn of its end.
	subscribed map[string]map[string]bool
}

func newPool(ctx context.Context, s *Server, avoidPing *atomic.Bool) *pool {
	return &pool{
		Server: s, ctx: ctx, avoidPing: avoidPing, lastID: handshakeIDs,
		loopSuspected: make(chan struct{}, 1),
		bySession:     map[string]*upstream{},
		subscribed:    map[string]map[string]bool{},
	}
}

// openMain returns once the handshake is done. If the server ends later, ended gets the cause.
func (p *pool) openMain(ended func(error)) (*rpc.Server, error) {
	opened := make(chan *rpc.Server, 1)
	p.main = newUpstream(p, "")
	p.health = &health{observer: p.Observer, life: p.main.ctx, lists: map[catalog.Kind]error{}}
	p.main.start(func(server *rpc.Server) { opened <- server })
	context.AfterFunc(p.main.ctx, func() { ended(context.Cause(p.main.ctx)) })
	select {
	case server := <-opened:
		return server, nil
	case <-p.main.ctx.Done():
		return nil, context.Cause(p.main.ctx)
	}
}

// chooseLocked returns the server for a message of the bridge's, and starts it if need be.
func (p *pool) chooseLocked(m *wire.Message) (*upstream, error) {
	session := m.Meta.Get(wire.MetaSession).Text()
	if u := p.bySession[session]; u != nil && u.ctx.Err() == nil {
		return u, nil
	}
	if p.main.ctx.Err() != nil {
		return nil, p.main.notRunning()
	}
	_, isList := catalog.ListedBy(m.Method)
	switch {
	case !p.PerSession, session == "", !m.IsRequest(), isList, m.Method == wire.MethodUnsubscribe:
		return p.main, nil
	case len(p.bySession) >= MaxSessions:
		return nil, wire.Errorf(wire.CodeBridge, wire.ReasonBusy,
			"host %q has reached the limit of %d sessions with a server each", p.Name, MaxSessions)
	}
	return p.startSessionLocked(session), nil
}

// startSessionLocked starts a session's own server, with the log level and the session's subscriptions.
func (p *pool) startSessionLocked(session string) *upstream {
	u := newUpstream(p, session)
	u.start(func(*rpc.Server) {})
	u.idle = time.AfterFunc(p.Idle, u.stopIfIdle)
	p.bySession[session] = u
	if p.setLevel != nil {
		u.repeat(p.setLevel)
	}
	for uri := range p.subscribed[session] {
		u.repeat(wire.New(wire.MethodSubscribe, wire.Object{}.WithText("uri", uri)))
	}
	return u
}

// shareLocked gives every session's server what the bridge says once for all of them. The chosen
// server gets m itself.
func (p *pool) shareLocked(m *wire.Message, chosen *upstream) {
	switch m.Method {
	case wire.MethodSetLevel:
		p.setLevel = m
		for _, u := range p.bySession {
			u.repeat(m)
		}
	case wire.MethodUnsubscribe:
		for session := range p.subscribed {
			p.unsubscribeLocked(session, m.Body.Get("uri").Text(), chosen)
		}
	}
}

// noteSubscriptionLocked remembers a subscription that a session's server has accepted.
func (p *pool) noteSubscriptionLocked(session string, request *wire.Message) {
	if session == "" || request.Method != wire.MethodSubscribe {
		return
	}
	if p.subscribed[session] == nil {
		p.subscribed[session] = map[string]bool{}
	}
	p.subscribed[session][request.Body.Get("uri").Text()] = true
}

// unsubscribeLocked ends a session's subscription and tells its server, unless that one knows already.
func (p *pool) unsubscribeLocked(session, uri string, knows *upstream) {
	uris := p.subscribed[session]
	if u := p.bySession[session]; uris[uri] && u != nil && u != knows {
		u.repeat(wire.New(wire.MethodUnsubscribe, wire.Object{}.WithText("uri", uri)))
	}
	delete(uris, uri)
	if len(uris) == 0 {
		delete(p.subscribed, session)
	}
}

// upstreamsLocked returns every server.
func (p *pool) upstreamsLocked() []*upstream {
	return append(slices.Collect(maps.Values(p.bySession)), p.main)
}
