// Package bridge joins hosts and agents in one [http.Handler]. It never listens by itself.
//
// Hosts dial /attach. Agents reach all of them on /mcp, and one on /mcp/{name}. People
// open the console on /, and web pages get their library from /mcpbridge.js and a token from /pair.
package bridge

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/access"
	"github.com/mcpbridge/mcpbridge/internal/login"
	"github.com/mcpbridge/mcpbridge/internal/node"
	"github.com/mcpbridge/mcpbridge/internal/streamable"
	"github.com/mcpbridge/mcpbridge/internal/wire"
)

// Options configure a [Bridge]. Token or NoAuth must be set.
type Options struct {
	// Token is what hosts and agents must present, as "Authorization: Bearer".
	Token string
	// NoAuth lets in whoever can reach the handler. The checks of Origin and Host still hold.
	NoAuth bool
	// AllowOrigins are the web origins, besides the bridge's own, whose pages may use it.
	AllowOrigins []string
	// PublicURL is the bridge's address behind a proxy or tunnel. It allows that Host, is the
	// bridge's own origin, and its path is a prefix under which the routes are served too.
	PublicURL string
	// Authenticate, if set, is asked who sent a request.
	Authenticate func(*http.Request) (*Identity, error)
}

// Bridge is an [http.Handler]. Its event streams are long-lived, so shut the registry down before
// the server that runs it.
type Bridge struct {
	router   *echo.Echo
	registry *attach.Registry
	node     *node.Node
	guard    *guard
	logins   *login.Desk
}

// New returns the HTTP face of registry. It fails only for bad options, or pairings that cannot be read.
func New(registry *attach.Registry, options Options) (*Bridge, error) {
	n := (*node.Ref)(registry).Node()
	guard, err := newGuard(options, n)
	if err != nil {
		return nil, err
	}
	b := &Bridge{router: echo.New(), registry: registry, node: n, guard: guard, logins: login.New(options.Token)}
	b.router.HTTPErrorHandler = noRoute
	b.router.Pre(guard.checkOrigin)
	for _, prefix := range slices.Compact([]string{"", guard.prefix}) {
		b.router.GET(prefix+"/attach", b.attach)
		b.router.Any(prefix+"/mcp", b.mcp, guard.checkToken)
		b.router.Any(prefix+"/mcp/", b.mcp, guard.checkToken)
		b.router.Any(prefix+"/mcp/:name", b.mcp, guard.checkToken)
		b.router.GET(prefix+"/api/hosts", b.hosts, guard.checkToken)
		b.router.GET(prefix+"/api/gaps/:id", b.gap, guard.checkToken)
		b.router.POST(prefix+"/api/gaps/:id/repair", b.repair, guard.checkToken)
		b.routeConsolePatterns(prefix + "/api/console/patterns")
		b.router.Match([]string{http.MethodGet, http.MethodHead}, prefix+"/healthz", func(c echo.Context) error {
			return c.String(http.StatusOK, "ok\n")
		})
		b.router.Match([]string{http.MethodGet, http.MethodHead}, prefix+"/readyz", b.ready)
		b.router.GET(prefix+"/metrics", echo.WrapHandler(n.Metrics.Handler()), guard.checkToken)
		b.router.GET(prefix+"/pair", b.pair)
		b.router.POST(prefix+"/api/login-link", b.newLogin, guard.checkToken, guard.checkOwnOrigin)
		b.router.POST(prefix+"/api/login", b.login, guard.checkOwnOrigin)
		b.router.GET(prefix+"/api/console", b.consoleFeed, guard.checkOwnOrigin)
		b.router.GET(prefix+"/api/console/agent", b.consoleAgent, guard.checkOwnOrigin)
		if err := b.serveFiles(prefix); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (b *Bridge) ServeHTTP(w http.ResponseWriter, r *http.Request) { b.router.ServeHTTP(w, r) }

func (b *Bridge) hosts(c echo.Context) error {
	c.Response().Header().Set("Cache-Control", "no-store")
	return c.JSON(http.StatusOK, map[string]any{"hosts": b.registry.Hosts()})
}

func (b *Bridge) ready(c echo.Context) error {
	if err := b.node.Ready(); err != nil {
		return c.String(http.StatusServiceUnavailable, err.Error()+"\n")
	}
	return c.String(http.StatusOK, "ok\n")
}

func noRoute(err error, c echo.Context) {
	if failed, ok := errors.AsType[*echo.HTTPError](err); ok && !c.Response().Committed {
		_ = refuse(c, failed.Code, "no_route", "the routes are /mcp, /mcp/{name}, GET /attach, GET /api/hosts, /api/gaps/{id}, GET /healthz, and the console on /")
	}
}

// refuse answers with a JSON-RPC error, which any client of the bridge can show. It returns nil.
func refuse(c echo.Context, status int, reason, message string) error {
	streamable.Refuse(c.Response(), status, wire.Errorf(wire.CodeInvalidRequest, reason, "%s", message))
	return nil
}

// Identity is who sent a request.
type Identity struct {
	// Tenant is "default" if it is empty.
	Tenant string
}

func (b *Bridge) tenantOf(r *http.Request) string {
	if b.guard.authenticate != nil {
		if who, err := b.guard.authenticate(r); err == nil && who != nil {
			return cmp.Or(who.Tenant, access.DefaultTenant)
		}
	}
	return access.DefaultTenant
}
