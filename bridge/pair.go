package bridge

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/pairing"
)

// pair serves GET /pair, where a page asks for a token. The page asks on a WebSocket, so that its Origin
// is the one that /attach will see and the request ends when the page closes. A plain GET tells a page why
// its socket did not open.
func (b *Bridge) pair(c echo.Context) error {
	r := c.Request()
	if r.Header.Get("Upgrade") == "" {
		_, granted := b.guard.pairs.Find(bearer(r))
		c.Response().Header().Set("Cache-Control", "no-store")
		// An origin that a token names counts as allowed. Otherwise a page with such a token would give up.
		allowed := b.guard.allowsOrigin(r) || b.guard.keeper.HasOrigin(originHeader(r))
		return c.JSON(http.StatusOK, map[string]bool{"originAllowed": allowed, "tokenKnown": granted != nil || b.guard.mayKnow(r)})
	}
	socket := b.accept(c, 1<<10, nil)
	if socket == nil {
		return nil
	}
	ctx, leave := context.WithCancel(b.node.Context())
	var reading sync.WaitGroup
	defer reading.Wait()
	reading.Go(func() {
		defer leave()
		_, _, _ = socket.Read() // a page has nothing to say, so whatever comes ends its request
	})
	token, code, err := b.askUser(ctx, r, socket)
	if err == nil {
		err = socket.Write(wire.Object{}.With("token", wire.String(token)).Raw())
	}
	if err == nil {
		_ = socket.Close(wire.CloseNormal, "")
		return nil
	}
	_ = socket.Close(code, err.Error())
	return nil
}

// mayKnow reports whether a request has a stored token, or one that cannot be checked just now. A page forgets a
// token that it is told is not known.
func (g *guard) mayKnow(r *http.Request) bool {
	_, err := g.keeper.Find(r.Context(), bearer(r))
	return !g.noAuth && !errors.Is(err, auth.ErrUnknown)
}

// canPair is false for a cluster without authentication, which has no tokens to keep its pairings as.
func (b *Bridge) canPair() bool { return !b.node.Clustered || !b.guard.noAuth }

// askUser returns the page's token, or why it gets none and the close code for that.
func (b *Bridge) askUser(ctx context.Context, r *http.Request, socket wire.Socket) (string, int, error) {
	if b.guard.noAuth && b.guard.allowsOrigin(r) {
		return "", wire.CloseGoingAway, nil // The page needs no token.
	}
	origin, query := originHeader(r), r.URL.Query()
	who := ident.Labels{Name: query.Get("name"), Title: query.Get("title")}
	refuse := func(code int, reason string, err error, cure string) (string, int, error) {
		b.node.Default.Activity.Refuse(activity.Refusal{Reason: reason, Who: describeHost(who.Name, origin), Message: err.Error(), Cure: cure})
		return "", code, err
	}
	if origin == "" {
		return refuse(wire.CloseUnauthorized, wire.ReasonUnauthorized, errors.New("only a web page can pair; any other host needs the token"),
			"Give the host the bridge's token.")
	}
	if !b.hasConsole {
		err := errors.New("this bridge has no console in which to approve a page; connect with a token, or with pair: false")
		return refuse(wire.CloseForbidden, wire.ReasonNoPairing, err, "Give the page a token, or let Authenticate read its cookie.")
	}
	if !b.canPair() {
		err := errors.New("pages cannot pair with a cluster that has no authentication")
		const cure = "Start the nodes with --allow-origin and the page's origin, or without --no-auth."
		return refuse(wire.CloseForbidden, wire.ReasonNoPairing, err, cure)
	}
	if !isPairable(origin) {
		err := errors.New("a page with no origin of its own, such as a file or a sandboxed frame, cannot pair")
		return refuse(wire.CloseForbidden, wire.ReasonBadOrigin, err, "Serve the page over HTTP. A server on localhost will do.")
	}
	if err := b.node.Default.Table.CheckName(who.Name); err != nil {
		return refuse(wire.CloseConflict, wire.ReasonBadName, err, "Give the host another name.")
	}
	// The page's tenant is known only when it is approved, and the name is checked again then.
	if b.guard.taken(paired, who.Name) && !b.guard.keeper.HasOtherTenants() {
		return refuse(wire.CloseConflict, errOwned.Reason, errOwned, cures[errOwned.Reason])
	}
	if err := who.Check(); err != nil {
		return refuse(wire.CloseForbidden, wire.ReasonBadHost, err, "Correct the host's title.")
	}
	request, err := b.guard.pairs.Ask(pairing.Page{Origin: origin, Name: who.Name, Title: who.Title, Browser: pairing.Browser(r.UserAgent())})
	if err != nil {
		const cure = "Deny the requests that wait, or close their pages, and try again in a minute."
		return refuse(wire.CloseTooMany, wire.ReasonRateLimited, err, cure)
	}
	b.guard.log.Info("a page asks to pair; approve it in the console", "origin", origin, "host", who.Name)
	_ = socket.Write(wire.Object{}.WithText("code", request.Code).Raw()) // A failure ends ctx.
	token, err := request.Wait(ctx)
	switch {
	case err == nil:
		b.guard.log.Info("a page was paired", "origin", origin, "host", who.Name)
	case errors.Is(err, pairing.ErrDenied):
		return "", wire.CloseDenied, err
	case errors.Is(err, pairing.ErrExpired):
		return refuse(wire.CloseExpired, wire.ReasonPairingExpired, err, "Reload the page, and enter the code that it shows.")
	default:
		err = errors.New("the request to pair was cut short")
	}
	return token, wire.CloseGoingAway, err
}

// isPairable reports whether a page of this origin may pair. Any scheme may, since Electron and Tauri apps
// have their own, and so may the file:// that Electron sends. The origin "null" may not, since any site
// can have it.
func isPairable(origin string) bool {
	u, ok := parseOrigin(origin)
	plain := !strings.ContainsFunc(origin, func(r rune) bool { return r <= ' ' || r > '~' })
	return origin == "file://" || ok && plain && len(origin) <= access.MaxOrigin && origin == u.Scheme+"://"+u.Host
}

func describeHost(name, origin string) string {
	if origin == "" {
		return "Host " + wire.Quote(name)
	}
	return "Host " + wire.Quote(name) + " at " + wire.Quote(origin)
}
