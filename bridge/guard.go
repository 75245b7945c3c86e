package bridge

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/activity"
	"github.com/mcpbridge/mcpbridge/internal/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/node"
	"github.com/mcpbridge/mcpbridge/internal/pair"
	"github.com/mcpbridge/mcpbridge/internal/relay"
	"github.com/mcpbridge/mcpbridge/internal/token"
	"github.com/mcpbridge/mcpbridge/internal/wire"
)

const (
	badToken  = "the token is missing or wrong; send it as Authorization: Bearer"
	tokenCure = "Give it the bridge's token: MCPBRIDGE_TOKEN, or the file that the server names when it starts. " +
		"A web page should have none, and pair instead."
)

// guard decides who may use the bridge.
type guard struct {
	token        *[sha256.Size]byte // nil lets everyone in
	origins      map[string]bool
	publicHost   string
	publicOrigin string
	prefix       string
	pairs        *pair.Store
	activity     *activity.Log
	log          *slog.Logger
	authenticate func(*http.Request) (*Identity, error)
}

func newGuard(options Options, n *node.Node) (*guard, error) {
	g := &guard{origins: map[string]bool{}, log: n.Log, activity: n.Default.Activity, authenticate: options.Authenticate}
	if options.NoAuth == (options.Token != "") {
		return nil, errors.New("a bridge needs either a token or no auth, and not both")
	}
	if !options.NoAuth {
		if err := token.Check(options.Token); err != nil {
			return nil, err
		}
		g.token = new(sha256.Sum256([]byte(options.Token)))
	}
	for _, allowed := range options.AllowOrigins {
		u, ok := parseOrigin(allowed)
		if !ok || strings.Trim(u.Path, "/") != "" {
			return nil, errors.New("an allowed origin is a scheme and a host, such as https://app.example.com, with no path or wildcard")
		}
		g.origins[originOf(u)] = true
	}
	if options.PublicURL != "" {
		u, ok := parseOrigin(options.PublicURL)
		if !ok || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(u.Path, ":*") {
			return nil, errors.New("the public URL must be an http or https URL with no credentials or query")
		}
		g.publicOrigin, g.publicHost, g.prefix = originOf(u), u.Hostname(), strings.TrimRight(u.Path, "/")
	}
	var err error
	g.pairs, err = pair.Open(n.Data)
	return g, err
}

func parseOrigin(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && u.Scheme != "" && u.Host != "" && !strings.Contains(u.Host, "*") && u.User == nil && u.RawQuery == ""
}

// originOf writes an origin as a browser does.
func originOf(u *url.URL) string {
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}

// checkOrigin keeps web pages out, unless they are allowed. A page can give its own name the
// loopback address, so there the Host is checked too.
func (g *guard) checkOrigin(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r, header := c.Request(), c.Response().Header()
		header.Set("X-Content-Type-Options", "nosniff")
		at := func(route string) bool { return echo.GetPath(r) == route || echo.GetPath(r) == g.prefix+route }
		open := at("/mcpbridge.js") || at("/pair")
		if open {
			header.Set("Access-Control-Allow-Origin", "*")
		}
		if own := ownURL(r); onLoopback(r) && !g.isPublic(own) && !token.IsLoopback(own.Hostname()) {
			return g.forbid(c, "bad_host", fmt.Sprintf("the Host %s is not allowed; behind a proxy, set --public-url", wire.Quote(r.Host)),
				"Use 127.0.0.1 or localhost. If this is the bridge's address behind a proxy or tunnel, start it with --public-url.")
		}
		switch origin := r.Header.Get("Origin"); {
		case origin == "":
			return next(c)
		case open:
		case g.allowsOrigin(r):
			header.Add("Vary", "Origin")
			header.Set("Access-Control-Allow-Origin", origin)
			header.Set("Access-Control-Expose-Headers", mcphttp.SessionID+", WWW-Authenticate")
		case !at("/attach") || !g.pairs.HasOrigin(originHeader(r)):
			return g.forbid(c, "bad_origin", fmt.Sprintf("the origin %s is not allowed; add it with --allow-origin", wire.Quote(origin)),
				"If the page is yours and hosts tools, have it connect with no token, and approve its code here. "+
					"To let it use the bridge's token, start the bridge with --allow-origin and that origin.")
		}
		if r.Method != http.MethodOptions {
			return next(c)
		}
		header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
		header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		header.Set("Access-Control-Max-Age", "600")
		return c.NoContent(http.StatusNoContent)
	}
}

// checkOwnOrigin keeps even the allowed origins out of the console, where pairings are approved.
func (g *guard) checkOwnOrigin(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if !g.isOwnOrigin(c.Request()) {
			return g.forbid(c, "bad_origin", "only the console's own page may use this route", "Open the console at the bridge's own address.")
		}
		return next(c)
	}
}

// allowsOrigin leaves pairings out of account.
func (g *guard) allowsOrigin(r *http.Request) bool {
	return g.origins[originHeader(r)] || g.isOwnOrigin(r)
}

// isOwnOrigin is true too for a request that comes from no page.
func (g *guard) isOwnOrigin(r *http.Request) bool {
	origin, own := originHeader(r), ownURL(r)
	return origin == "" || origin == g.publicOrigin || !g.isPublic(own) && origin == originOf(own)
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
	g.log.Warn("a request was refused", "reason", message)
	g.activity.Refuse(activity.Refusal{Reason: reason, Who: describeRequest(c.Request()), Message: message, Cure: cure})
	return refuse(c, http.StatusForbidden, reason, message)
}

// describeRequest leaves out the query, in which someone may have put a token.
func describeRequest(r *http.Request) string {
	if name := r.URL.Query().Get("name"); strings.HasSuffix(r.URL.Path, "/attach") {
		return describeHost(name, originHeader(r))
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	return fmt.Sprintf("A request for %s from %s", wire.Quote(r.URL.Path), wire.Quote(cmp.Or(originHeader(r), address)))
}

func (g *guard) checkToken(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if !g.admits(bearer(c.Request())) {
			return g.unauthorized(c)
		}
		return next(c)
	}
}

func (g *guard) unauthorized(c echo.Context) error {
	g.activity.Refuse(activity.Refusal{Reason: "unauthorized", Who: describeRequest(c.Request()), Message: badToken, Cure: tokenCure})
	c.Response().Header().Set("WWW-Authenticate", `Bearer realm="mcpbridge"`)
	return refuse(c, http.StatusUnauthorized, "unauthorized", badToken)
}

func bearer(r *http.Request) string {
	if scheme, credential, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(credential)
	}
	return ""
}

func (g *guard) admits(credential string) bool {
	sum := sha256.Sum256([]byte(credential))
	return g.token == nil || subtle.ConstantTimeCompare(sum[:], g.token[:]) == 1
}

// principal is what hosts are told of an admitted agent's credential.
func (g *guard) principal() string {
	if g.token == nil {
		return relay.Anonymous
	}
	return "default"
}
