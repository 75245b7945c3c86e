// Package publish puts an MCP server that knows nothing of the bridge on a socket to it.
//
// The server is opened once, by us. Each socket's handshake is answered from that, so the server
// never notices a reconnect.
package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Server says what to publish, and where.
type Server struct {
	ident.Labels
	Sessions []string // nil to serve all
	// Open starts the server, or connects to it.
	Open func() (wire.Socket, error)
	// Roots lets the server ask agents for their roots. Some servers replace their allowed
	// directories with the answer.
	Roots bool
	// PerSession opens the server once more for each session, and closes that after Idle.
	PerSession bool
	Idle       time.Duration
	// Events relays the server's events, and makes it an error if it offers none.
	Events bool
	// Persist keeps trying a server that cannot be opened at first.
	Persist bool

	// StartTimeout and Keepalive have defaults. With no timeout for lists and calls, only the bridge's applies.
	StartTimeout, Keepalive, ListTimeout, CallTimeout time.Duration
	// Asks names the tools in which the server itself waits for the user, for a time that it bounds.
	// Their calls do not time out at the bridge.
	Asks []string

	// Allows, if set, says which tools agents may see and call.
	Allows func(tool string) bool
	// Guards, if set, says for which tools a call is held until Approve returns nil.
	Guards  func(tool string) bool
	Approve func(ctx context.Context, call *wire.Message) error

	// OnState gets each state and, after a failure, its cause. OnCall gets each call of a tool, and
	// returns a function for its outcome. Both may be nil, and must not block.
	OnState func(State, error)
	OnCall  func(session, tool string) func(outcome string)

	Dialer dial.Dialer // less Query and Lost
	Log    *slog.Logger
}

// ErrRestart is a cause for ending Run's context that has the bridge hold new calls for a successor.
var ErrRestart = errors.New("the server is being restarted")

// Run publishes the server until ctx ends or the bridge refuses it. A server that cannot be opened
// at first is an error, unless it is to persist; one that ends later is opened again.
func (s *Server) Run(ctx context.Context) error {
	var backoff syncx.Backoff
	for first := !s.Persist; ctx.Err() == nil; first = false {
		s.report(Starting, nil)
		started := time.Now()
		opened, err := s.runOnce(ctx)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // it was asked to stop
		case first && !opened, errors.Is(err, dial.ErrRefused):
			return err
		}
		s.report(Down, err)
		s.Log.Warn("the server is down, and will be started again", "cause", err)
		backoff.Wait(ctx, time.Since(started))
	}
	return nil
}

// runOnce lasts as long as one life of the server.
func (s *Server) runOnce(parent context.Context) (opened bool, err error) {
	ctx, stop := context.WithCancelCause(parent)
	p := newPool(ctx, s)
	defer p.wait()
	defer stop(nil)
	server, err := p.openMain(stop)
	if err != nil {
		return false, err
	}
	if s.PerSession && server.Stateless() {
		return false, fmt.Errorf("--per-session needs a server with sessions, and this one speaks %s", wire.Stateless)
	}
	if p.hello, err = s.settleEvents(server); err != nil {
		return false, err
	}
	who, dialer := s.Labels, s.Dialer
	who.Protocol = server.Revision
	dialer.Query = func() url.Values { return who.Query(s.Sessions) }
	dialer.Lost = func(cause error) {
		p.update(&p.attached, false, cause)
		s.Log.Warn("not attached; trying again", "cause", cause)
	}
	p.update(&p.attached, false, nil)
	return true, dialer.Run(ctx, func(socket wire.Socket) error {
		c := newConn(p, socket)
		defer context.AfterFunc(ctx, func() {
			code := wire.CloseGoingAway // the bridge holds new calls while the server restarts
			if parent.Err() != nil && !errors.Is(context.Cause(parent), ErrRestart) {
				code = wire.CloseNormal
			}
			c.link.Close(code, errors.New("the server has stopped"))
		})()
		return c.run()
	})
}
