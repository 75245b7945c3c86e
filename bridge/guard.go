package bridge

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"
	"golang.org/x/time/rate"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/authserver"
	"github.com/mcpbridge/mcpbridge/internal/server/issuer"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/server/pairing"
)

// guard decides who may use the bridge.
type guard struct {
	// noAuth is true for a bridge without authentication.
	noAuth       bool
	token        [sha256.Size]byte
	authenticate func(*http.Request) (*Identity, error)
	// issuer is nil unless OIDC is set up.
	issuer    *issuer.Issuer
	issuerURL string
	// oauth is nil unless the bridge is an authorisation server.
	oauth  *authserver.Server
	keeper *auth.Keeper
	logins *auth.Logins
	pairs  *pairing.Store

	origins      map[string]bool
	publicHost   string
	publicOrigin string
	prefix       string

	node     *node.Node
	log      *slog.Logger
	warnings *rate.Limiter
	redials  redials
}

func newGuard(options Options, n *node.Node) (*guard, error) {
	g := &guard{
		noAuth: options.NoAuth, token: sha256.Sum256([]byte(options.Token)), authenticate: options.Authenticate,
		origins: map[string]bool{}, node: n, log: n.Log, warnings: rate.NewLimiter(1, 20),
	}
	if options.NoAuth == (options.Token != "" || options.Authenticate != nil || options.OIDC != nil) {
		return nil, errors.New("a bridge needs either a token or other authentication, or no auth, and not both")
	}
	if err := tokenfile.Check(options.Token); err != nil && options.Token != "" {
		return nil, err
	}
	for _, allowed := range options.AllowOrigins {
		origin, err := access.Origin(allowed)
		if err != nil {
			return nil, errors.New("an allowed origin is a scheme and a host, such as https://app.example.com, with no path or wildcard")
		}
		g.origins[origin] = true
	}
	if options.PublicURL != "" {
		u, ok := parseOrigin(options.PublicURL)
		if !ok || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(u.Path, ":*") {
			return nil, errors.New("the public URL must be an http or https URL with no credentials or query")
		}
		g.publicOrigin, g.publicHost, g.prefix = access.OriginOf(u), u.Hostname(), strings.TrimRight(u.Path, "/")
	}
	pairings := n.Data
	// A cluster keeps its pairings as tokens, since only one node would have the file.
	if n.Clustered {
		pairings = ""
	}
	var err error
	g.pairs, err = pairing.Open(pairings)
	if err != nil {
		return nil, err
	}
	n.SharePairing(g.pairs)
	g.keeper, err = n.Keeper()
	if err != nil {
		return nil, err
	}
	g.logins = g.keeper.Logins(options.Token)
	if options.OAuth {
		if err := g.startOAuth(); err != nil {
			return nil, err
		}
	}
	return g, g.trust(options.OIDC)
}

// warn logs a problem that a stranger can cause. It is rate limited, so that a flood of bad requests
// cannot fill the log. The console and the metrics still count every one.
func (g *guard) warn(message string, args ...any) {
	if g.warnings.Allow() {
		g.log.Warn(message, args...)
	}
}

func parseOrigin(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && u.Scheme != "" && u.Host != "" && !strings.Contains(u.Host, "*") && u.User == nil && u.RawQuery == ""
}

// checkOrigin refuses requests from web pages whose origin is not allowed, and answers CORS for the
// others. On loopback it checks the Host header too, because a page can point its own domain name at
// 127.0.0.1 (DNS rebinding).
func (g *guard) checkOrigin(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r, header := c.Request(), c.Response().Header()
		header.Set("X-Content-Type-Options", "nosniff")
		at := func(route string) bool { return echo.GetPath(r) == route || echo.GetPath(r) == g.prefix+route }
		open := at("/mcpbridge.js") || at("/pair") || g.isMetadata(echo.GetPath(r)) || g.isOAuthEndpoint(echo.GetPath(r))
		if open {
			header.Set("Access-Control-Allow-Origin", "*")
		}
		if own := ownURL(r); onLoopback(r) && !g.isPublic(own) && !tokenfile.IsLoopback(own.Hostname()) {
			return g.forbid(c, wire.ReasonBadHost, fmt.Sprintf("the Host %s is not allowed; behind a proxy, set --public-url", wire.Quote(r.Host)),
				"Use 127.0.0.1 or localhost. If this is the bridge's address behind a proxy or tunnel, start it with --public-url.")
		}
		switch origin := r.Header.Get("Origin"); {
		case origin == "":
			return next(c)
		case open:
		case g.allowsOrigin(r):
			header.Add("Vary", "Origin")
			header.Set("Access-Control-Allow-Origin", origin)
			header.Set("Access-Control-Expose-Headers", mcphttp.SessionID+", WWW-Authenticate, Retry-After")
		case !at("/attach") || !g.pairs.HasOrigin(originHeader(r)) && (g.noAuth || !auth.IsToken(cmp.Or(bearer(r), offeredToken(r)))):
			return g.forbid(c, wire.ReasonBadOrigin, fmt.Sprintf("the origin %s is not allowed; add it with --allow-origin", wire.Quote(origin)),
				"If the page is yours and hosts tools, have it connect with no token, and approve its code here; or mint it a token with its origin. "+
					"To let it use the bridge's token, start the bridge with --allow-origin and that origin.")
		}
		if r.Method != http.MethodOptions {
			return next(c)
		}
		header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE")
		header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		header.Set("Access-Control-Max-Age", "600")
		return c.NoContent(http.StatusNoContent)
	}
}

// checkOwnOrigin keeps even the allowed origins out of the console, where pairings are approved.
func (g *guard) checkOwnOrigin(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if !g.isOwnOrigin(c.Request()) {
			const cure = "Open the console at the bridge's own address."
			return g.forbid(c, wire.ReasonBadOrigin, "only the console's own page may use this route", cure)
		}
		return next(c)
	}
}

// allowsOrigin reports whether the request's origin is the bridge's own or an allowed one. It does not
// look at pairings.
func (g *guard) allowsOrigin(r *http.Request) bool {
	return g.origins[originHeader(r)] || g.isOwnOrigin(r)
}

// isOwnOrigin reports whether the request comes from the bridge's own pages, or from no page at all.
func (g *guard) isOwnOrigin(r *http.Request) bool {
	origin, own := originHeader(r), ownURL(r)
	return origin == "" || origin == g.publicOrigin || !g.isPublic(own) && origin == access.OriginOf(own)
}

func (g *guard) isPublic(own *url.URL) bool {
	return g.publicHost != "" && strings.EqualFold(own.Hostname(), g.publicHost)
}

func originHeader(r *http.Request) string { return strings.ToLower(r.Header.Get("Origin")) }

func ownURL(r *http.Request) *url.URL {
	if r.TLS != nil {
		return &url.URL{Scheme: "https", Host: r.Host}
	}
	return &url.URL{Scheme: "http", Host: r.Host}
}

func onLoopback(r *http.Request) bool {
	addr, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ok && addr.IP.IsLoopback()
}

func (g *guard) forbid(c echo.Context, reason, message, cure string) error {
	g.warn("a request was refused", "reason", message)
	g.record(c.Request(), nil, activity.Refusal{Reason: reason, Message: message, Cure: cure})
	return refuse(c, http.StatusForbidden, reason, message)
}
