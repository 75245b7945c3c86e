package bridge

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
)

// sseSessionKey is the key of the query with which an agent on /sse names its session when it posts.
const sseSessionKey = "sessionId"

// routeSSE adds /sse and /sse/{name}. They are /mcp and /mcp/{name} for an agent that has only the
// HTTP+SSE transport of 2024-11-05.
func (b *Bridge) routeSSE(prefix string) {
	for _, path := range []string{"/sse", "/sse/", "/sse/:name"} {
		b.router.GET(prefix+path, b.guard.require(toCall, b.guard.recordingCuts(b.openSSE)))
		b.router.POST(prefix+path, b.guard.require(toCall, b.postSSE))
	}
}

func (b *Bridge) openSSE(c echo.Context, who *auth.Credential) error {
	r := c.Request()
	view, err := viewOf(r, who, strings.TrimSuffix(c.Param("name"), "/"))
	if err != nil {
		return refuse(c, http.StatusBadRequest, wire.ReasonBadQuery, err.Error())
	}
	if c.QueryParams().Has(sseSessionKey) {
		return refuse(c, http.StatusBadRequest, wire.ReasonBadQuery, "a stream cannot be resumed; open a new one with no "+sseSessionKey)
	}
	t, err := b.node.Visit(r.Context(), who.Tenant)
	if err != nil {
		return answer(c, nil, err)
	}
	defer t.Leave()
	t.Agents.ServeSSE(c.Response().Writer, r, view, b.guard.postURL(r))
	return nil
}

// postURL returns where the agent of a stream is to post, up to the ID of its session. That is the
// stream's own address, whose query also routes each message.
func (g *guard) postURL(r *http.Request) string {
	path := r.URL.EscapedPath()
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil { // An embedder may have stripped a prefix from r.URL.
		path = sent.EscapedPath()
	}
	if !strings.HasPrefix(path, g.prefix+"/") { // Or a proxy may have.
		path = g.prefix + path
	}
	if r.URL.RawQuery == "" {
		return path + "?" + sseSessionKey + "="
	}
	return path + "?" + r.URL.RawQuery + "&" + sseSessionKey + "="
}

// withoutSSESession undoes what [guard.postURL] adds to a query.
func withoutSSESession(query string) string {
	before, _, _ := strings.Cut("&"+query, "&"+sseSessionKey+"=")
	return strings.TrimPrefix(before, "&")
}

func (b *Bridge) postSSE(c echo.Context, who *auth.Credential) error {
	id := c.QueryParam(sseSessionKey)
	if id == "" { // On this status, an agent that tries Streamable HTTP first falls back to the stream.
		c.Response().Header().Set("Allow", http.MethodGet)
		return refuse(c, http.StatusMethodNotAllowed, wire.ReasonBadMethod,
			"this is the SSE transport of 2024-11-05, which begins with a GET; Streamable HTTP is on /mcp")
	}
	r := c.Request().Clone(c.Request().Context())
	r.Header.Set(mcphttp.SessionID, id)
	c.SetRequest(r)
	return b.mcp(c, who)
}
