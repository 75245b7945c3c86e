package bridge

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/authserver"
)

var errOtherResource = wire.Errorf(wire.CodeInvalidRequest, wire.ReasonUnauthorized, "the access token was granted for another URL")

// startOAuth makes the bridge an authorisation server.
func (g *guard) startOAuth() error {
	switch {
	case g.noAuth:
		return errors.New("OAuth needs authentication, since someone must log in to approve an agent")
	case g.publicOrigin == "":
		return errors.New("OAuth needs the bridge's public URL")
	case !strings.HasPrefix(g.publicOrigin, "https://") && !tokenfile.IsLoopback(g.publicHost):
		return errors.New("OAuth needs a public URL that is https, or on loopback")
	}
	g.oauth = &authserver.Server{URL: g.publicOrigin + g.prefix, Keeper: g.keeper, Key: g.node.DB.Secret, Network: &g.node.Events.Network}
	return nil
}

// routeOAuth adds the routes of the authorisation server, if there is one. Its consent page is among the files.
func (b *Bridge) routeOAuth(prefix string) {
	g := b.guard
	if g.oauth == nil {
		return
	}
	// RFC 8414 puts the metadata before the prefix. It is behind it too, since a proxy may pass nothing else.
	for _, path := range []string{authserver.MetadataPath + prefix, prefix + authserver.MetadataPath} {
		b.router.GET(path, echo.WrapHandler(http.HandlerFunc(g.oauth.ServeMetadata)))
	}
	b.router.POST(prefix+authserver.RegisterPath, echo.WrapHandler(http.HandlerFunc(g.oauth.ServeRegister)))
	b.router.POST(prefix+authserver.TokenPath, echo.WrapHandler(http.HandlerFunc(g.oauth.ServeToken)))
	b.router.POST(prefix+"/api/console/consent", g.requireAnyPass(b.consent), g.checkOwnOrigin)
}

// isOAuthEndpoint reports whether a path is one that an agent in a page of any origin may use.
func (g *guard) isOAuthEndpoint(path string) bool {
	open := []string{authserver.MetadataPath, authserver.MetadataPath + g.prefix, authserver.RegisterPath, authserver.TokenPath}
	return g.oauth != nil && (slices.Contains(open, path) || slices.Contains(open, strings.TrimPrefix(path, g.prefix)))
}

// findAccess returns the credential of an access token that was granted for this request's URL.
func (g *guard) findAccess(r *http.Request, secret string) (*auth.Credential, error) {
	who, err := g.keeper.FindAccess(r.Context(), secret)
	if err == nil && !g.isResource(r, who.Resource) {
		return nil, errOtherResource
	}
	return who, err
}

// consent serves the consent page. With no decision it describes the request, and with one it returns the
// address to go to. The pass comes in a header and never in a cookie, so no other site can forge a decision.
func (b *Bridge) consent(c echo.Context, pass *auth.Credential) error {
	ctx, server := c.Request().Context(), b.guard.oauth
	body, err := readObject(c.Request(), 4*authserver.MaxQuery)
	if err != nil {
		return answer(c, nil, err)
	}
	request, err := server.ReadRequest(ctx, body.Get("query").Text())
	if err != nil {
		return answer(c, nil, err)
	}
	switch body.Get("decision").Text() {
	case "":
		shown := map[string]any{"agent": request, "hosts": b.hostsFor(pass), "tenant": pass.Tenant, "user": pass.User}
		return answer(c, shown, nil)
	case "deny":
		return answer(c, map[string]string{"redirect": server.Deny(request)}, nil)
	case "approve":
		scope, err := grantedScope(body, *pass.Scope.Call)
		if err != nil {
			return answer(c, nil, err)
		}
		redirect, err := server.Approve(ctx, request, pass, scope)
		if err == nil {
			b.guard.log.Info("an agent was approved", "agent", request.Name, "destination", request.Destination, "by", pass.Principal)
		}
		return answer(c, map[string]string{"redirect": redirect}, err)
	}
	return answer(c, nil, errors.New("the decision must be approve or deny"))
}

// grantedScope narrows the approver's own scope to the hosts that they have picked.
func grantedScope(decision wire.Object, own access.Call) (access.Call, error) {
	if decision.Get("allHosts").IsTrue() {
		return own, nil
	}
	scope := access.Call{Sessions: own.Sessions}
	for _, picked := range decision.Get("hosts").Items() {
		name := picked.Text()
		if err := ident.CheckName(name); err != nil {
			return scope, err
		}
		scope.Tools = append(scope.Tools, name+"_*")
		scope.Events = append(scope.Events, name+".*")
	}
	if scope.Tools == nil {
		return scope, errors.New("pick at least one host")
	}
	return scope, nil
}
