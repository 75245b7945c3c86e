package bridge

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

// repeatableOnMCP are the keys that the query of /mcp may give more than once.
var repeatableOnMCP = []string{"tools", "keep", "project"}

// mcp serves /mcp and /mcp/{name}. Every call of an agent over HTTP begins here.
func (b *Bridge) mcp(c echo.Context, who *auth.Credential) error {
	view, err := viewOf(c.Request(), who, strings.TrimSuffix(c.Param("name"), "/"))
	if err != nil {
		return refuse(c, http.StatusBadRequest, wire.ReasonBadQuery, err.Error())
	}
	if who.IsOperator() {
		view.OperatorKey = hex.EncodeToString(b.guard.token[:8]) // a part of its hash
	}
	t, err := b.node.Visit(c.Request().Context(), who.Tenant)
	if err != nil {
		return answer(c, nil, err)
	}
	defer t.Leave()
	t.Agents.Serve(c.Response().Writer, c.Request(), view)
	return nil
}

// viewOf returns what a request asks to see, and what its credential allows of that.
func viewOf(r *http.Request, who *auth.Credential, host string) (*relay.View, error) {
	query, err := parseQuery(r, repeatableOnMCP...)
	if err != nil {
		return nil, err
	}
	view := &relay.View{
		Host: host, Instance: query.Get("instance"), Location: query.Get("location"),
		Principal: who.Principal, User: who.User, Expires: who.Expires,
		Session:      cmp.Or(r.Header.Get(mcphttp.AgentSession), query.Get("session")),
		Conversation: r.Header.Get(mcphttp.AgentConversation), Project: query["project"], Directory: query.Get("directory"),
		Scope: access.Call{Tools: access.Patterns{}, Events: access.Patterns{}},
	}
	if may := who.Scope.Call; may != nil {
		view.Scope = access.Call{Tools: may.Tools.Bound(), Events: may.Events.Bound(), Sessions: may.Sessions}
	}
	for _, globs := range query["tools"] {
		for glob := range strings.SplitSeq(globs, ",") {
			view.Tools = append(view.Tools, strings.TrimSpace(glob))
		}
	}
	if query.Has("dispatch") {
		view.Dispatch, err = strconv.ParseBool(query.Get("dispatch"))
		if err != nil {
			return nil, errors.New("dispatch must be 1 or 0")
		}
	}
	if err := view.ReadShown(query); err != nil {
		return nil, err
	}
	return view, view.Check()
}

// parseQuery parses a request's query strictly. URL.Query would drop a badly encoded value and pick one of
// a repeated key, and a lost session or filter would send calls to the wrong place.
func parseQuery(r *http.Request, repeatable ...string) (url.Values, error) {
	if r.URL.RawQuery == "" {
		return nil, nil
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, errors.New("the query is not validly encoded; escape % and ; in its values")
	}
	for key, values := range query {
		if len(values) > 1 && !slices.Contains(repeatable, key) {
			return nil, fmt.Errorf("the query gives %s more than once", wire.Quote(key))
		}
	}
	return query, nil
}
