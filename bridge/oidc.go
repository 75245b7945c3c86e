package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/server/issuer"
)

// OIDC says whose JWTs are let in, and as whom.
//
// Tenant, Sessions, Tools, Events and Names are templates. Each may have one claim in braces, such
// as "{sub}/*" or "{org.id}", and stands once for every value of that claim.
type OIDC struct {
	// Issuer is the provider's URL, exactly as its JWTs give it.
	Issuer string
	// Audience is what a JWT must be for. The default is [Options.PublicURL], that with /mcp, or the
	// URL of the very request; there must then be a public URL.
	Audience string
	// Tenant is required. A claim cannot make it "default".
	Tenant string
	// Sessions, if any, are the only ones that a user's agents may name and hosts may serve.
	Sessions []string
	// Tools and Events are what the OAuth scope mcpbridge:call allows. With neither it allows all.
	Tools, Events []string
	// Names are those under which the scope mcpbridge:attach may attach. The default is none.
	Names []string
	// Administrators is a claim and a value, such as "groups=bridge-admins". For them alone, the scope
	// mcpbridge:administer administers their tenant. The default is nobody.
	Administrators string
	// Client reaches the provider. The default is [http.DefaultClient].
	Client *http.Client
	// User is the claim that names a JWT's user, such as "sub". A JWT without it is refused. The default is
	// that JWTs belong to no user.
	User string
}

const (
	wellKnown = "/.well-known/oauth-protected-resource"
	// maxResource keeps a challenge within what proxies take for a header.
	maxResource = 2048
)

// trust sets up an OIDC provider, if there is one, and keeps its keys current in the background.
func (g *guard) trust(provider *OIDC) (err error) {
	if provider == nil {
		return nil
	}
	if provider.Audience == "" && g.publicOrigin == "" {
		return errors.New("OIDC needs the bridge's public URL, or an audience, to tell which JWTs are meant for it")
	}
	g.issuer, err = issuer.New(g.node.Context(), issuer.Config(*provider))
	if err != nil {
		return err
	}
	g.issuerURL = provider.Issuer
	g.node.Go(func() { g.issuer.Run(g.node.Context(), g.log) })
	return nil
}

// offersLogin reports whether an agent can get a token from an authorisation server.
func (g *guard) offersLogin() bool { return g.oauth != nil || g.issuer != nil }

// authorizationServers lists those servers. Most clients use only the first.
func (g *guard) authorizationServers() []string {
	var urls []string
	if g.oauth != nil {
		urls = append(urls, g.oauth.URL)
	}
	if g.issuer != nil {
		urls = append(urls, g.issuerURL)
	}
	return urls
}

// isMetadata reports whether a path is that of the OAuth metadata. Any origin may read it, since an agent
// in a page needs it before it has a credential.
func (g *guard) isMetadata(path string) bool {
	return g.offersLogin() && (strings.HasPrefix(path, wellKnown) || strings.HasPrefix(path, g.prefix+wellKnown))
}

// routeMetadata serves the metadata where RFC 9728 puts it, before the prefix. It is behind the prefix
// too, where challenges point, since a proxy may pass nothing else.
func (b *Bridge) routeMetadata() {
	g := b.guard
	if !g.offersLogin() {
		return
	}
	for _, root := range []string{wellKnown, wellKnown + g.prefix, g.prefix + wellKnown} {
		for _, path := range []string{"", "/mcp", "/mcp/", "/mcp/:name", "/sse", "/sse/", "/sse/:name"} {
			b.router.GET(root+path, func(c echo.Context) error {
				resource := g.base(c.Request())
				if path != "" {
					resource += endpoint(c.Request(), strings.TrimPrefix(c.Request().URL.Path, root))
				}
				return c.JSON(http.StatusOK, map[string]any{
					"resource": resource, "resource_name": "mcpbridge", "authorization_servers": g.authorizationServers(),
					"scopes_supported": []string{issuer.ScopeCall}, "bearer_methods_supported": []string{"header"},
				})
			})
		}
	}
}

// base returns the bridge's URL, with no final slash.
func (g *guard) base(r *http.Request) string {
	return cmp.Or(g.publicOrigin, access.OriginOf(ownURL(r))) + g.prefix
}

// endpoint returns the path with the request's query if they name an MCP endpoint, and /mcp otherwise. A
// client accepts only metadata that names the very URL that it uses.
func endpoint(r *http.Request, path string) string {
	transport, name, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if transport != "mcp" && transport != "sse" || name != "" && ident.CheckName(strings.TrimSuffix(name, "/")) != nil {
		return "/mcp"
	}
	query := r.URL.RawQuery
	if transport == "sse" {
		query = withoutSSESession(query)
	}
	if query == "" || len(query) > maxResource ||
		strings.ContainsFunc(query, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
		return path
	}
	return path + "?" + query
}

func (g *guard) endpointOf(r *http.Request) string {
	for _, transport := range []string{"/mcp", "/sse"} {
		if path, ok := strings.CutPrefix(r.URL.Path, g.prefix+transport); ok {
			return endpoint(r, transport+path)
		}
	}
	return endpoint(r, r.URL.Path)
}

// isResource reports whether a JWT for this resource is good for a request. Without a public URL
// none is, since the request could name any Host.
func (g *guard) isResource(r *http.Request, resource string) bool {
	path, ours := strings.CutPrefix(resource, g.publicOrigin+g.prefix)
	return ours && g.publicOrigin != "" && (path == "" || path == "/" || path == "/mcp" || path == g.endpointOf(r))
}

// challenge sets WWW-Authenticate. The problem is a code of RFC 6750, or empty if no credential came.
func (g *guard) challenge(c echo.Context, problem, scope string) {
	text := `Bearer realm="mcpbridge"`
	if problem != "" {
		text += fmt.Sprintf(`, error="%s"`, problem)
	}
	if g.offersLogin() && scope != "" {
		text += fmt.Sprintf(`, scope="%s", resource_metadata=%q`, scope, g.base(c.Request())+wellKnown+g.endpointOf(c.Request()))
	}
	c.Response().Header().Set("WWW-Authenticate", text)
}
