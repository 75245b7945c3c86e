package bridge

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/issuer"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

var (
	errBadToken = wire.Errorf(wire.CodeInvalidRequest, wire.ReasonUnauthorized,
		"the token is missing or wrong; send it as Authorization: Bearer")
	errEnded = wire.Lostf(wire.ReasonCredentialEnded, "the credential has expired or was revoked")

	operator  = unbounded(auth.Operator)
	anonymous = unbounded(relay.Anonymous)
)

// unbounded returns a credential that may do everything in the default tenant.
func unbounded(principal string) *auth.Credential {
	who := &auth.Credential{Tenant: access.DefaultTenant, Principal: principal, Scope: access.Administrator}
	who.Scope.Metrics = true
	return who
}

// right is the part of a scope that a route needs.
type right struct {
	name string
	// oauth is the OAuth scope that a JWT needs for it. It is empty if no JWT has this right.
	oauth string
	in    func(*access.Scope) bool
}

var (
	toCall       = right{"call", issuer.ScopeCall, func(s *access.Scope) bool { return s.Call != nil }}
	toAttach     = right{"attach", issuer.ScopeAttach, func(s *access.Scope) bool { return s.Attach != nil }}
	toMint       = right{"mint or administer", issuer.ScopeAdminister, func(s *access.Scope) bool { return s.Mint }}
	toAdminister = right{"administer", issuer.ScopeAdminister, func(s *access.Scope) bool { return s.Administer }}
	toScrape     = right{"metrics", "", func(s *access.Scope) bool { return s.Metrics }}
)

func (need right) check(who *auth.Credential) error {
	if need.in(&who.Scope) {
		return nil
	}
	return wire.Errorf(wire.CodeForbidden, wire.ReasonForbidden, "this needs a credential with the scope %s", need.name)
}

// bearer returns the token in a request's Authorization header or else in X-API-Key, which is all that some
// agents can send. It is empty if there is none.
func bearer(r *http.Request) string {
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(secret)
	}
	return r.Header.Get("X-API-Key")
}

// identify returns who sent a request, in the tenant that it is for. Its errors are [*wire.Error]. With an error it may
// still say who was refused.
func (g *guard) identify(r *http.Request) (*auth.Credential, error) {
	who, err := g.recognize(r)
	if err != nil || r.URL.RawQuery == "" {
		return who, err
	}
	query, err := parseQuery(r, append([]string{"session"}, repeatableOnMCP...)...)
	if err != nil {
		return who, nil //nolint:nilerr // The route itself refuses a bad query.
	}
	// This keeps a user's command from falling back to another token that it finds, such as the operator's.
	if user := query.Get("as-user"); query.Has("as-user") && user != who.User {
		return who, wire.Errorf(wire.CodeForbidden, wire.ReasonForbidden, "this needs a credential of the user %s", wire.Quote(user))
	}
	switch tenant := query.Get("tenant"); {
	case !query.Has("tenant"), tenant == who.Tenant:
	case !who.IsOperator():
		return who, access.Forbidden("tenant", tenant)
	case ident.CheckTenant(tenant) != nil:
		return who, wire.Errorf(wire.CodeInvalidRequest, wire.ReasonBadQuery, "%v", ident.CheckTenant(tenant))
	default:
		who = new(*who)
		who.Tenant = tenant
	}
	return who, nil
}

// recognize tries each way of authenticating in turn: the embedder's hook, the operator's token, a minted
// token, an OAuth access token, and a JWT.
func (g *guard) recognize(r *http.Request) (*auth.Credential, error) {
	if g.noAuth {
		return anonymous, nil
	}
	if g.authenticate != nil {
		if who, err := g.askEmbedder(r); who != nil || err != nil {
			return who, err
		}
	}
	secret := bearer(r)
	switch sum := sha256.Sum256([]byte(secret)); {
	case secret == "":
	case subtle.ConstantTimeCompare(sum[:], g.token[:]) == 1:
		return operator, nil
	case auth.IsToken(secret):
		return g.keeper.Find(r.Context(), secret)
	case g.oauth != nil && auth.IsAccessToken(secret):
		return g.findAccess(r, secret)
	case g.issuer != nil && issuer.IsJWT(secret):
		return g.issuer.Verify(r.Context(), secret, func(resource string) bool { return g.isResource(r, resource) })
	}
	return nil, errBadToken
}

// askEmbedder calls [Options.Authenticate]. It returns nil twice if the hook leaves the request to the
// bridge.
func (g *guard) askEmbedder(r *http.Request) (*auth.Credential, error) {
	revocations := g.keeper.Revocations()
	id, err := g.authenticate(r)
	switch {
	case errors.Is(err, ErrUnavailable):
		return nil, auth.ErrUnavailable
	case err != nil:
		return nil, errBadToken
	case id == nil:
		return nil, nil
	}
	who, err := id.credential(revocations)
	if err != nil {
		g.warn("Authenticate returned a bad identity", "error", err)
		return nil, auth.ErrUnavailable
	}
	if who.Expired() {
		return who, auth.ErrUnknown
	}
	return who, nil
}

// require returns a handler that serves only senders who have a right.
func (g *guard) require(need right, serve handler) echo.HandlerFunc {
	return func(c echo.Context) error {
		who, err := g.identify(c.Request())
		if err == nil {
			err = need.check(who)
		}
		if err != nil {
			return g.deny(c, need, who, err)
		}
		if _, err := parseQuery(c.Request(), repeatableOnMCP...); err != nil { // it may have named a tenant
			return refuse(c, http.StatusBadRequest, wire.ReasonBadQuery, err.Error())
		}
		return g.serveAs(c, who, serve)
	}
}

// serveAs calls serve with a request that is cancelled when the credential expires or is revoked.
func (g *guard) serveAs(c echo.Context, who *auth.Credential, serve handler) error {
	if who.Ends() {
		ctx, release := g.keeper.Bind(c.Request().Context(), who, errEnded)
		defer release()
		c.SetRequest(c.Request().WithContext(ctx))
	}
	return serve(c, who)
}

// deny answers a request that is not let in. Who is nil if the sender is unknown.
func (g *guard) deny(c echo.Context, need right, who *auth.Credential, err error) error {
	switch reason := g.recordRefusal(c.Request(), who, err); {
	case reason == wire.ReasonUnauthorized && bearer(c.Request()) == "":
		g.challenge(c, "", need.oauth)
	case reason == wire.ReasonUnauthorized:
		g.challenge(c, "invalid_token", need.oauth)
	case who != nil && !need.in(&who.Scope):
		g.challenge(c, "insufficient_scope", need.oauth)
	}
	return answer(c, nil, err)
}

// needsAuth refuses the routes for tokens on a bridge that has no authentication. Otherwise anyone could
// make a token now that still works after authentication is turned on.
func (g *guard) needsAuth(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if g.noAuth {
			return refuse(c, http.StatusForbidden, wire.ReasonForbidden, "this bridge asks for no credential, so it has no tokens")
		}
		return next(c)
	}
}

// passOf returns the credential of a console's pass.
func (g *guard) passOf(ctx context.Context, pass string) (*auth.Credential, error) {
	if g.noAuth {
		return anonymous, nil
	}
	return g.logins.Check(ctx, pass)
}

// requireAnyPass is [guard.require] for the console's routes that keep users apart by themselves.
func (g *guard) requireAnyPass(serve handler) echo.HandlerFunc {
	return func(c echo.Context) error {
		who, err := g.passOf(c.Request().Context(), bearer(c.Request()))
		if errors.Is(err, auth.ErrUnknown) {
			return refuse(c, http.StatusUnauthorized, wire.ReasonUnauthorized, "log in first")
		}
		if err != nil {
			return answer(c, nil, err)
		}
		return g.serveAs(c, who, serve)
	}
}

// taken reports whether another token owns a host name. Without authentication no name is owned.
func (g *guard) taken(who *auth.Credential, name string) bool {
	return !g.noAuth && g.keeper.Taken(who, name)
}
