// Package bridge joins hosts and agents in one [http.Handler]. It never listens by itself.
//
// Hosts dial /attach. Agents reach all of them on /mcp, and one on /mcp/{name}. People
// open the console on /, and web pages get their library from /mcpbridge.js and a token from /pair.
// Further tokens, each of one tenant and with a scope, are made on /api/tokens.
package bridge

import (
	"errors"
	"net/http"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

// Options configure a [Bridge]. Token, Authenticate or OIDC must be set, or else NoAuth.
type Options struct {
	// Token is the operator's. It attaches, calls and administers in every tenant.
	// Like any token, it is sent as "Authorization: Bearer".
	Token string
	// Authenticate, if set, is asked first who sent a request, but for the console's and those of
	// paired pages. With neither an identity nor an error it leaves the request to the bridge's own
	// checks. An error refuses it; its text is not shown. See also [ErrUnavailable].
	// A token that a browser offers on a WebSocket is given to it as an Authorization header.
	// It is called for every request, from many goroutines, and must not read the body.
	Authenticate func(*http.Request) (*Identity, error)
	// OIDC, if set, lets in the JWTs of a provider, and tells agents to log in there.
	OIDC *OIDC
	// OAuth makes the bridge its own authorisation server, so that an agent needs only its URL. A person
	// who is logged in to the console approves each agent. It needs PublicURL.
	OAuth bool
	// NoAuth lets whoever can reach the handler administer the default tenant. There are then no
	// tokens and no other tenants. The checks of Origin and Host still hold.
	NoAuth bool

	// AllowOrigins are the web origins, besides the bridge's own, whose pages may use it.
	AllowOrigins []string
	// PublicURL is the bridge's address behind a proxy or tunnel. It allows that Host, is the
	// bridge's own origin, and its path is a prefix under which the routes are served too.
	PublicURL string
	// NoConsole leaves out the console and its API, for an app whose users are not to see the bridge.
	// Pages then cannot pair, since nobody could approve them. The browser library is still served.
	NoConsole bool
}

// Bridge is an [http.Handler]. Its event streams are long-lived, so shut the registry down before
// the server that runs it. It needs no closing of its own.
type Bridge struct {
	router   *echo.Echo
	registry *attach.Registry
	node     *node.Node
	guard    *guard

	hasConsole bool
}

// New returns the HTTP face of registry and of all its tenants. It fails for bad options, and for
// tokens or pairings that cannot be read. It does not wait for an OIDC provider.
func New(registry *attach.Registry, options Options) (*Bridge, error) {
	if node.TenantOf(registry) != access.DefaultTenant {
		return nil, errors.New("a bridge serves all tenants, so it needs the registry that attach.New returned")
	}
	guard, err := newGuard(options, node.Of(registry))
	if err != nil {
		return nil, err
	}
	b := &Bridge{router: echo.New(), registry: registry, node: node.Of(registry), guard: guard, hasConsole: !options.NoConsole}
	b.router.HTTPErrorHandler = noRoute
	b.router.Pre(guard.checkOrigin)
	for _, prefix := range slices.Compact([]string{"", guard.prefix}) {
		b.route(prefix)
		b.routeOAuth(prefix)
		if b.hasConsole {
			b.routeConsole(prefix)
		}
		if err := b.serveFiles(prefix); err != nil {
			return nil, err
		}
	}
	b.routeMetadata()
	return b, nil
}

// route adds every route of the API under a path prefix, which may be empty.
func (b *Bridge) route(prefix string) {
	r, g, read := b.router, b.guard, []string{http.MethodGet, http.MethodHead}
	r.GET(prefix+"/attach", b.attach)
	r.GET(prefix+"/pair", b.pair)
	for _, path := range []string{"/mcp", "/mcp/", "/mcp/:name"} {
		r.Any(prefix+path, g.require(toCall, g.recordingCuts(b.mcp)))
	}
	b.routeSSE(prefix)
	b.routeEvents(prefix)
	r.GET(prefix+"/api/hosts", g.require(toCall, b.hosts))
	r.GET(prefix+"/api/sessions", g.require(toCall, b.inTenant(listSessions)))
	r.GET(prefix+"/api/gaps/:id", g.require(toSeeGaps, b.inTenant(b.gap)))
	r.POST(prefix+"/api/gaps/:id/repair", g.require(toRepair, b.inTenant(b.repair)))
	r.GET(prefix+"/api/tokens", g.requireUserOr(toMint, b.listTokens), g.needsAuth)
	r.POST(prefix+"/api/tokens", g.require(toMint, b.createToken), g.needsAuth)
	r.DELETE(prefix+"/api/tokens/:id", g.requireUserOr(toMint, b.revokeToken), g.needsAuth)

	r.Match(read, prefix+"/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	r.Match(read, prefix+"/readyz", b.ready)
	r.GET(prefix+"/metrics", g.require(toScrape, b.metrics))
}

// routeConsole adds the routes that only the console uses.
func (b *Bridge) routeConsole(prefix string) {
	r, g := b.router, b.guard
	b.routeManagement(prefix)
	b.routeConversations(prefix)
	r.POST(prefix+"/api/login-link", g.requireUserOr(toAdminister, b.newLogin), g.checkOwnOrigin)
	r.POST(prefix+"/api/login", b.login, g.checkOwnOrigin)
	r.DELETE(prefix+"/api/login", g.requireAnyPass(b.logout), g.checkOwnOrigin)
	r.GET(prefix+"/api/console", b.consoleFeed, g.checkOwnOrigin)
	r.GET(prefix+"/api/console/agent", b.consoleAgent, g.checkOwnOrigin)
	r.GET(prefix+"/api/console/patterns", g.requireAnyPass(b.inTenant(listPatterns)), g.checkOwnOrigin)
	r.POST(prefix+"/api/console/patterns", g.requireAnyPass(b.inTenant(b.submitPattern)), g.checkOwnOrigin)
	r.GET(prefix+"/api/console/patterns/:id", g.requireAnyPass(b.inTenant(inspectPattern)), g.checkOwnOrigin)
	r.DELETE(prefix+"/api/console/patterns/:id", g.requireAnyPass(b.inTenant(deletePattern)), g.checkOwnOrigin)
}

func (b *Bridge) ServeHTTP(w http.ResponseWriter, r *http.Request) { b.router.ServeHTTP(w, r) }

// ready answers a load balancer's check of whether this node takes new work.
func (b *Bridge) ready(c echo.Context) error {
	status, body := http.StatusOK, "ok\n"
	if err := b.node.Healthy(); err != nil {
		status, body = http.StatusServiceUnavailable, err.Error()+"\n"
	}
	for _, warning := range b.node.Warnings() {
		body += warning.Code + ": " + warning.Message + "\n"
	}
	return c.String(status, body)
}

func (b *Bridge) metrics(c echo.Context, _ *auth.Credential) error {
	b.node.Metrics.Handler().ServeHTTP(c.Response(), c.Request())
	return nil
}

// noRoute answers a request that matches no route with a list of the main ones.
func noRoute(err error, c echo.Context) {
	if failed, ok := errors.AsType[*echo.HTTPError](err); ok && !c.Response().Committed {
		const routes = "the routes are /mcp, /mcp/{name}, GET /sse, GET /attach, GET /api/hosts, GET /api/sessions, " +
			"/api/tokens, /api/gaps/{id}, GET /healthz, and the console on /"
		_ = refuse(c, failed.Code, wire.ReasonNoRoute, routes)
	}
}
