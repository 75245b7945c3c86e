// Package publish puts an MCP server that knows nothing of the bridge on a socket to it.
//
// Begin at [Server.Run]. It opens the server once and answers each socket's handshake from that, so
// the server never notices a reconnect. Three types do the work:
//
//   - a conn is one socket to the bridge, and passes the bridge's requests on (conn.go);
//   - an upstream is one opened server (upstream.go), whose own messages go back through fromserver.go;
//   - the pool holds the main upstream, one for each session if the user asked for that, and the conn (pool.go).
//
// The user's rules are enforced in policy.go, and state.go decides what "bridge-client status" shows,
// from what keepalive.go and lists.go find out.
package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Server says what to publish, and where. Name, Open, Dialer and Log are required.
type Server struct {
	// Open starts the server, or connects to it.
	Open func() (wire.Socket, error)
	// Persist keeps trying a server that cannot be opened the first time.
	Persist bool
	// Dialer reaches the bridge. Run sets its Query and Lost.
	Dialer dial.Dialer
	Log    *slog.Logger

	Identity
	Features
	Timeouts
	Policy
	Observer
}

// Identity is what the bridge is told about this host.
type Identity struct {
	ident.Labels
	// Sessions are the only ones that the host serves. If it is nil, the host serves all.
	Sessions []string
}

// Features are the behaviours that a user opts in to.
type Features struct {
	// Roots lets the server ask agents for their roots. Some servers replace their allowed
	// directories with the answer.
	Roots bool
	// Events relays the server's events, and makes it an error if the server offers none.
	Events bool
	// PerSession opens the server once more for each session, and closes that copy when it has had
	// nothing to do for Idle.
	PerSession bool
	Idle       time.Duration
}

// Timeouts say how long the server may take.
type Timeouts struct {
	// StartTimeout bounds the handshake. The default is [DefaultStartTimeout].
	StartTimeout time.Duration
	// Keepalive is the time between pings. The default is [DefaultKeepalive].
	Keepalive time.Duration
	// ListTimeout and CallTimeout bound a list and a call of a tool. If one is zero, only the
	// bridge's own timeout applies.
	ListTimeout, CallTimeout time.Duration
}

// Observer is told what happens. Both functions may be nil, and must not block.
type Observer struct {
	// OnState gets each state and, after a failure, its cause.
	OnState func(State, error)
	// OnCall gets each call of a tool, and returns the function that gets the call's outcome.
	OnCall func(session, tool string) func(outcome string)
}

// ErrRestart is a cause for ending Run's context that has the bridge hold new calls for a successor.
var ErrRestart = errors.New("the server is being restarted")

// Run publishes the server until ctx ends or the bridge refuses it. A server that cannot be opened
// the first time is an error, unless Persist is set. One that ends later is opened again.
func (s *Server) Run(ctx context.Context) error {
	var backoff syncx.Backoff
	var avoidPing atomic.Bool
	mustOpen := !s.Persist
	for ctx.Err() == nil {
		s.report(Starting, nil)
		started := time.Now()
		opened, err := s.runOnce(ctx, &avoidPing)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // it was asked to stop
		case mustOpen && !opened, errors.Is(err, dial.ErrRefused), errors.Is(err, ErrLoop):
			return err
		}
		mustOpen = false
		s.report(Down, err)
		s.Log.Warn("the server is down, and will be started again", "cause", err)
		backoff.Wait(ctx, time.Since(started))
	}
	return nil
}

// runOnce lasts as long as one life of the server, which may span many sockets to the bridge.
func (s *Server) runOnce(parent context.Context, avoidPing *atomic.Bool) (opened bool, err error) {
	ctx, stop := context.WithCancelCause(parent)
	p := newPool(ctx, s, avoidPing)
	defer p.running.Wait()
	defer stop(nil)

	server, err := p.openMain(stop)
	if err != nil {
		return false, err
	}
	if s.PerSession && server.Stateless() {
		return false, fmt.Errorf("--per-session needs a server with sessions, and this one speaks %s", wire.Stateless)
	}
	p.handshake, err = s.settleEvents(server)
	if err != nil {
		return false, err
	}

	labels := s.Labels
	labels.Protocol = server.Revision
	dialer := s.Dialer
	dialer.Query = func() url.Values { return labels.Query(s.Sessions) }
	dialer.Lost = func(cause error) {
		p.health.setAttached(false, cause)
		s.Log.Warn("not attached; trying again", "cause", cause)
	}
	p.health.setAttached(false, nil)
	return true, dialer.Run(ctx, func(socket wire.Socket) error {
		c := newConn(p, socket)
		stopWatching := context.AfterFunc(ctx, func() { c.link.Close(closeCode(parent, ctx), errors.New("the server has stopped")) })
		defer stopWatching()
		return c.run()
	})
}

// closeCode tells the bridge whether the server will be back, in which case it holds new calls
// meanwhile. run is the context of Run, and life that of this life of the server.
func closeCode(run, life context.Context) int {
	stoppedForGood := run.Err() != nil && !errors.Is(context.Cause(run), ErrRestart)
	if stoppedForGood || errors.Is(context.Cause(life), ErrLoop) {
		return wire.CloseNormal
	}
	return wire.CloseGoingAway
}

// settleEvents returns the server's handshake as the bridge gets it: with events only if the user asked.
func (s *Server) settleEvents(server *rpc.Server) (*rpc.Server, error) {
	offered := server.Capabilities.Get("extensions", wire.ExtensionEvents).IsObject()
	if s.Events && !offered {
		return nil, errors.New("its events were asked for, but the server does not offer the Events extension")
	}
	if offered && !s.Events {
		s.Log.Info(`the server has events, which are relayed only with --events, or "events": true in its entry`)
		server = new(*server)
		server.Answer = server.Answer.Copy()
		server.Answer.Body = server.Answer.Body.Edit(func(extensions wire.Raw) wire.Raw {
			return extensions.Object().Without(wire.ExtensionEvents).Raw()
		}, "capabilities", "extensions")
	}
	return server, nil
}
