package publish

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// DefaultStartTimeout is long because a command such as npx may first download the server.
const DefaultStartTimeout = 2 * time.Minute

// upstream is one opened server.
type upstream struct {
	pool    *pool
	session string // It is empty for the main server.
	ctx     context.Context
	stop    context.CancelCauseFunc
	outbox  *outbox
	// recheck asks for a probe out of turn.
	recheck chan struct{}
	// server is the outcome of the handshake. It is set before anything leaves the outbox.
	server *rpc.Server

	// pool.mu guards the rest.
	flights     map[int64]*flight
	idle        *time.Timer // It is nil for the main server, which is never stopped for being idle.
	lastActive  time.Time
	lastCaller  string // The session of the latest call.
	manyCallers bool   // More than one session has called.
}

func newUpstream(p *pool, session string) *upstream {
	u := &upstream{
		pool: p, session: session,
		outbox:  newOutbox(),
		recheck: make(chan struct{}, 1),
		flights: map[int64]*flight{},
	}
	u.ctx, u.stop = context.WithCancelCause(p.ctx)
	return u
}

// start runs the server in the background. opened is called after a successful handshake.
func (u *upstream) start(opened func(*rpc.Server)) {
	p := u.pool
	p.running.Go(func() {
		u.stop(u.run(opened))
		p.mu.Lock()
		if p.bySession[u.session] == u {
			delete(p.bySession, u.session)
			u.idle.Stop()
		}
		p.mu.Unlock()
		u.outbox.fail()
		if u.session != "" && p.ctx.Err() == nil {
			p.Log.Info("a session's server has ended", "session", u.session, "cause", context.Cause(u.ctx))
		}
	})
}

// run opens the server, sends it what the outbox gets, and returns why it has ended.
func (u *upstream) run(opened func(*rpc.Server)) error {
	p := u.pool
	socket, err := p.Open()
	if err != nil {
		return err
	}
	link := rpc.New(socket, "the server", p.Dialer.Limit)
	from := &fromServer{upstream: u, link: link}
	p.running.Go(func() { _ = link.Run(from) }) // Its error is link.Err, which is returned below.
	closeLink := func() { link.Close(wire.CloseNormal, errors.New("the server was stopped")) }
	defer closeLink()
	stopWatching := context.AfterFunc(u.ctx, closeLink)
	defer stopWatching()

	u.server, err = u.shakeHands(link)
	if err != nil {
		return err
	}
	opened(u.server)
	p.running.Go(func() { u.keepAlive(link, &from.heard) })
	if u.session == "" {
		p.running.Go(func() { u.watchForLoop(link) })
	}
	u.outbox.run(link)
	return link.Err()
}

// plainCapabilities are those of 2025-06-18. Some servers, notably on older Java SDKs, refuse a
// handshake that has any field which they do not know.
var plainCapabilities = wire.Raw(`{"sampling":{},"elicitation":{},"roots":{"listChanged":true}}`).Object()

func (u *upstream) shakeHands(link *rpc.Link) (*rpc.Server, error) {
	timeout := cmp.Or(u.pool.StartTimeout, DefaultStartTimeout)
	ctx, cancel := context.WithTimeoutCause(u.ctx, timeout, fmt.Errorf("no answer within %v", timeout))
	defer cancel()
	open := func(capabilities wire.Object) (*rpc.Server, error) {
		if !u.pool.Roots {
			capabilities = capabilities.Without("roots")
		}
		return link.Open(ctx, u.pool.Protocol, capabilities)
	}
	server, err := open(rpc.AllCapabilities)
	if u.pool.Protocol != wire.Stateless && mayBeTooNew(err) {
		if server, err := open(plainCapabilities); err == nil {
			return server, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the MCP handshake with the server failed: %w", cmp.Or(link.Err(), err))
	}
	return server, nil
}

// mayBeTooNew reports whether a handshake may have failed for what it said.
func mayBeTooNew(err error) bool {
	if err == nil {
		return false
	}
	status, _ := wire.Failure(err).Error.Get("data", "status").Int()
	statuses := []int64{http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError}
	return errors.Is(err, rpc.ErrNoRevision) || slices.Contains(statuses, status)
}

// repeat sends a copy of a request whose answer nobody needs.
func (u *upstream) repeat(m *wire.Message) {
	u.send(wire.New(m.Method, m.Body).WithID(wire.String(rand.Text())))
}

// send queues a notification, or a request whose answer is ignored. It does not block.
func (u *upstream) send(m *wire.Message) {
	u.outbox.pushUrgent(func(link *rpc.Link) {
		if link != nil {
			link.Send(m)
		}
	}, m.Size())
}

// notRunning is the error for a request that the server never got, because it has ended.
func (u *upstream) notRunning() error {
	return wire.Errorf(wire.CodeBridge, wire.ReasonNotConnected, "the server of host %q is not running: %v", u.pool.Name, context.Cause(u.ctx))
}

// noteCallerLocked records that a session has called.
func (u *upstream) noteCallerLocked(session string) {
	if u.lastCaller != "" && u.lastCaller != session {
		u.manyCallers = true
	}
	u.lastCaller = session
}

// touchLocked restarts the wait for idleness.
func (u *upstream) touchLocked() {
	if u.idle != nil && u.ctx.Err() == nil {
		u.lastActive = time.Now()
		u.idle.Reset(u.pool.Idle)
	}
}

// stopIfIdle is called by the idle timer.
func (u *upstream) stopIfIdle() {
	u.pool.mu.Lock()
	defer u.pool.mu.Unlock()
	switch {
	case len(u.flights) > 0, len(u.pool.subscribed[u.session]) > 0:
		u.touchLocked()
	case time.Since(u.lastActive) >= u.pool.Idle: // Otherwise it was used just as the timer fired.
		u.stop(errIdle)
	}
}
