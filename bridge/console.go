package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/console"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

// LoginLink returns a link that lets one browser into a tenant's console, once. It is a secret, so
// keep it out of logs. An empty tenant is "default". Base is the URL at which that browser reaches the bridge.
func (b *Bridge) LoginLink(ctx context.Context, tenant, base string) (string, error) {
	if !b.hasConsole {
		return "", errors.New("this bridge has no console, since NoConsole is set")
	}
	who := new(*operator)
	who.Tenant = cmp.Or(tenant, access.DefaultTenant)
	if err := ident.CheckTenant(who.Tenant); err != nil {
		return "", err
	}
	if b.guard.noAuth && who.Tenant != access.DefaultTenant {
		return "", errors.New("a bridge with no auth has no other tenants")
	}
	path, err := b.loginPath(ctx, who)
	if err != nil {
		return "", err
	}
	return strings.TrimRight(base, "/") + path, nil
}

func (b *Bridge) loginPath(ctx context.Context, who *auth.Credential) (string, error) {
	if b.guard.noAuth {
		return "/", nil
	}
	code, err := b.guard.logins.Code(ctx, who)
	return "/#login=" + code, err // a fragment is sent to no server or proxy
}

// newLogin gives an administrator or a user the path of a login link. It adds the public URL, if there is one.
func (b *Bridge) newLogin(c echo.Context, who *auth.Credential) error {
	path, err := b.loginPath(c.Request().Context(), who)
	link := map[string]string{"path": path}
	if g := b.guard; g.publicOrigin != "" {
		link["base"] = g.publicOrigin + g.prefix
	}
	return answer(c, link, err)
}

// login exchanges the one-time code of a login link for a pass.
func (b *Bridge) login(c echo.Context) error {
	var body struct{ Code string }
	_ = json.NewDecoder(http.MaxBytesReader(c.Response(), c.Request().Body, 1<<10)).Decode(&body) // A bad body leaves the code empty.
	pass, err := b.guard.logins.Redeem(c.Request().Context(), body.Code)
	if errors.Is(err, auth.ErrUnknown) {
		const message = "this login link was used already, or is too old; get another with: bridge-server login"
		return refuse(c, http.StatusUnauthorized, wire.ReasonBadLogin, message)
	}
	return answer(c, map[string]string{"pass": pass}, err)
}

func (b *Bridge) logout(c echo.Context, who *auth.Credential) error {
	if b.guard.noAuth {
		return answer(c, struct{}{}, nil)
	}
	return answer(c, struct{}{}, b.guard.logins.LogOut(c.Request().Context(), who))
}

// consoleSocket upgrades a console's request, and serves it until its pass ends or the bridge closes.
func (b *Bridge) consoleSocket(c echo.Context, limit int, serve func(context.Context, wire.Socket, *auth.Credential, *node.Tenant)) error {
	socket := b.accept(c, limit, nil)
	if socket == nil {
		return nil
	}
	var t *node.Tenant
	who, err := b.guard.passOf(b.node.Context(), offeredToken(c.Request()))
	if err == nil {
		t, err = b.node.Visit(b.node.Context(), who.Tenant)
	}
	switch {
	case errors.Is(err, auth.ErrUnknown):
		_ = socket.Close(wire.CloseUnauthorized, "log in first")
	case err != nil:
		_ = socket.Close(wire.CloseTryLater, err.Error())
	default:
		defer t.Leave()
		ctx, release := b.guard.keeper.Bind(b.node.Context(), who, closeEnded)
		defer release()
		serve(ctx, closable{socket, ctx}, who, t)
	}
	return nil
}

// consoleFeed serves the socket on which a console learns of hosts, calls and refusals.
func (b *Bridge) consoleFeed(c echo.Context) error {
	return b.consoleSocket(c, console.MaxCommand, func(ctx context.Context, socket wire.Socket, who *auth.Credential, t *node.Tenant) {
		defer t.Watch()()
		source := console.Source{Tenant: t.Name, Table: t.Table, Activity: t.Activity, Auth: !b.guard.noAuth}
		source.User, source.NameLength = who.User, b.node.Host.NameLength
		source.Mints, source.Operator = who.Scope.Mint, b.runsBridge(who)
		source.Local = b.isLocal(c.Request())
		source.Warnings = func() any { return b.node.Warnings() }
		if !who.Scope.Administer {
			source.Viewer, source.Warnings = viewerOf(who), func() any { return []struct{}{} }
		}
		if b.canPair() && who.Scope.Attach != nil {
			source.Pairs = &pairDesk{guard: b.guard, pass: who, tenant: t}
		}
		source.Serve(ctx, socket)
	})
}

// isLocal reports whether a request has come to a laptop's bridge: over loopback, to a single node that has no public URL
// and lets in only its own tokens.
func (b *Bridge) isLocal(r *http.Request) bool {
	g := b.guard
	return onLoopback(r) && g.publicOrigin == "" && !b.node.Clustered && g.issuer == nil && g.authenticate == nil
}

// consoleAgent serves the console as an agent of one instance of one host. It names that instance
// without pinning it, since a pin would redirect the session's real agent too.
func (b *Bridge) consoleAgent(c echo.Context) error {
	h, _ := ident.FromQuery(c.QueryParams())
	view := &relay.View{Host: h.Name, Location: h.Location, Instance: h.Instance, Session: c.QueryParam("session"), Principal: "console"}
	return b.consoleSocket(c, b.node.Host.MaxMessage, func(ctx context.Context, socket wire.Socket, who *auth.Credential, t *node.Tenant) {
		may := who.Scope.Call
		view.User, view.Scope = who.User, access.Call{Tools: may.Tools.Bound(), Events: may.Events.Bound(), Sessions: may.Sessions}
		if err := cmp.Or(view.Check(), view.CheckScope()); err != nil {
			_ = socket.Close(wire.CloseForbidden, err.Error())
			return
		}
		view.Expires = who.Expires
		// Whatever the console leaves behind, such as a webhook, must end when its credential is revoked.
		if who.Principal != auth.Operator && !b.guard.noAuth {
			view.Principal = who.Principal
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if t.Relay.ServeSocket(watched{socket, cancel}, view) == nil {
			<-ctx.Done()
		}
		_ = socket.Close(wire.CloseGoingAway, "")
	})
}

// watched is a socket that calls closed once it has been closed.
type watched struct {
	wire.Socket
	closed func()
}

func (w watched) Close(code int, reason string) error {
	defer w.closed()
	return w.Socket.Close(code, reason)
}
