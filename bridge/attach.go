package bridge

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ws"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/server/pairing"
)

// closeCodes gives the WebSocket close code for each reason of a refusal that is final. After any other
// refusal the host may try again.
var closeCodes = map[string]int{
	wire.ReasonUnauthorized: wire.CloseUnauthorized,
	wire.ReasonNameOwned:    wire.CloseConflict,
	wire.ReasonForbidden:    wire.CloseForbidden,
	wire.ReasonBadQuery:     wire.CloseForbidden,
	wire.ReasonBadOrigin:    wire.CloseForbidden,
	wire.ReasonWrongPairing: wire.CloseForbidden,
}

var (
	errOwned = wire.Errorf(wire.CodeForbidden, wire.ReasonNameOwned, "a token owns this name, and it is not this host's")

	closeEnded = &closing{wire.CloseUnauthorized, "the token has expired or was revoked"}
	closeOwned = &closing{wire.CloseConflict, errOwned.Message}
)

// attach serves GET /attach. It upgrades the request even for a host that it will refuse, because a
// browser can read a close code but not an HTTP status.
func (b *Bridge) attach(c echo.Context) error {
	r, g := c.Request(), b.guard
	// This refusal comes before the upgrade, so that a proxy can still try another node.
	if err := b.node.Ready(); err != nil {
		return refuse(c, http.StatusServiceUnavailable, wire.ReasonDraining, err.Error())
	}
	if offered := offeredToken(r); offered != "" && bearer(r) == "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+offered)
	}
	query, badQuery := parseQuery(r, "session")
	h, sessions := ident.FromQuery(query)
	who, granted, err := g.identifyHost(r, h, badQuery)
	if err != nil && r.Header.Get("Upgrade") == "" {
		return g.deny(c, toAttach, who, err)
	}
	var t *node.Tenant
	if err == nil {
		t, err = b.node.Enter(who.Tenant)
	}
	if g.stopRedials(c, r, h.Name, who, err) {
		return nil
	}
	socket := b.accept(c, b.node.Host.MaxMessage, b.node.Host.Budget.Results)
	if socket == nil {
		if err == nil {
			t.Leave()
		}
		return nil
	}
	if err != nil {
		g.turnAway(socket, r, who, err)
		return nil
	}
	socket = countedSocket{socket, &g.redials, redialKey(r, h.Name)}
	// Returning frees the request, net/http's buffers and its deep stack. The table waits for the host.
	go g.serveHost(t, socket, who, granted, h, sessions)
	return nil
}

// serveHost runs a host's socket until it ends. It closes the socket early if the host's credential ends,
// its pairing is revoked, or a token takes its name.
//
//nolint:revive // The context is the pairing's and may be nil, so it does not come first.
func (g *guard) serveHost(
	t *node.Tenant, socket wire.Socket, who *auth.Credential, granted context.Context, h ident.Labels, sessions []string,
) {
	defer t.Leave()
	h.User = who.User
	ctx, release := g.keeper.Bind(context.Background(), who, closeEnded)
	defer release()
	if granted != nil {
		var unpair context.CancelCauseFunc
		ctx, unpair = context.WithCancelCause(ctx)
		defer context.AfterFunc(granted, func() { unpair(&closing{wire.CloseUnauthorized, pairing.ErrRevoked.Error()}) })()
	}
	if !g.noAuth {
		ctx, release = g.keeper.Occupy(ctx, who, h.Name, closeOwned)
		defer release()
	}
	_ = t.Table.Serve(ctx, closable{socket, ctx}, h, sessions, who.Scope.Attach.Sessions) // the table logs why it ended
	g.recordCutOfHost(ctx, who, h.Name)
}

// paired is the credential of every page that has a pairing. The pairing itself holds the page to one
// name.
var paired = &auth.Credential{Tenant: access.DefaultTenant, Scope: access.Scope{Attach: access.Administrator.Attach}}

// identifyHost checks who dials, and that they may attach under these labels. For a paired page it also
// returns a context that ends when the pairing is revoked.
func (g *guard) identifyHost(r *http.Request, h ident.Labels, badQuery error) (who *auth.Credential, granted context.Context, err error) {
	origin := originHeader(r)
	pairing, granted := g.pairs.Find(bearer(r))
	if granted != nil {
		who = paired
	} else if !g.allowsOrigin(r) && (g.noAuth || !auth.IsToken(bearer(r))) {
		return nil, nil, errBadToken
	} else if who, err = g.identify(r); err != nil {
		return who, nil, err
	}
	switch scope := who.Scope.Attach; {
	case badQuery != nil:
		err = wire.Errorf(wire.CodeInvalidRequest, wire.ReasonBadQuery, "%v", badQuery)
	case scope == nil:
		err = toAttach.check(who)
	case who == paired && (pairing.Origin != origin || pairing.Name != h.Name):
		err = wire.Errorf(wire.CodeForbidden, wire.ReasonWrongPairing, "this token was paired for another origin or name")
	case !scope.Origins.Allow(origin) || scope.Origins == nil && who != paired && !g.allowsOrigin(r):
		err = wire.Errorf(wire.CodeForbidden, wire.ReasonBadOrigin, "this token is not for the origin %s", wire.Quote(origin))
	default:
		err = scope.Check(h.Name, h.Location)
		if err == nil && g.taken(who, h.Name) {
			err = errOwned
		}
	}
	return who, granted, err
}

// turnAway closes the socket of a host that is refused.
func (g *guard) turnAway(socket wire.Socket, r *http.Request, who *auth.Credential, err error) {
	code, final := closeCodes[g.recordRefusal(r, who, err)]
	if !final {
		code = wire.CloseTryLater
	}
	g.warn("a host was refused", "host", describeRequest(r), "reason", err)
	_ = socket.Close(code, err.Error())
}

// closing says why the bridge ends a socket that it had let in. It counts as a clean end, so calls do not
// wait for the host to come back as they would for a page that reloads.
type closing struct {
	code   int
	reason string
}

func (c *closing) Error() string        { return c.reason }
func (c *closing) Is(target error) bool { return target == io.EOF }

// closable is a socket that sends the code and reason of a [closing] in its close frame, if that is what
// ended ctx.
type closable struct {
	wire.Socket
	ctx context.Context
}

func (s closable) Close(code int, reason string) error {
	if why, ok := errors.AsType[*closing](context.Cause(s.ctx)); ok {
		code, reason = why.code, why.reason
	}
	return s.Socket.Close(code, reason)
}

func (s closable) Unwrap() wire.Socket { return s.Socket }

// accept upgrades a request to a WebSocket. If that fails, it has answered the request and returns nil.
// Limit is the size of the largest message. A large message waits for room in the budget, if one is given.
func (b *Bridge) accept(c echo.Context, limit int, room *membudget.Budget) wire.Socket {
	conn, err := ws.Accept(c.Response().Writer, c.Request(), limit, b.node.Host.Keepalive, room)
	if err != nil {
		return nil
	}
	return conn
}

// offeredToken returns the token of a browser. A page cannot set headers on a WebSocket, so it offers the
// token as a subprotocol.
func offeredToken(r *http.Request) string {
	for offer := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		if credential, ok := strings.CutPrefix(strings.TrimSpace(offer), "bearer."); ok {
			return credential
		}
	}
	return ""
}
