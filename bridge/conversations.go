package bridge

// These handlers serve the console's view Conversations. An administrator sees and pins every conversation of the tenant, and
// a user their own, as far as the credential that they logged in with could name them.

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/conversation"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/console"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

var errNoConversation = wire.Errorf(wire.CodeNotFound, wire.ReasonBadRequest, "there is no such conversation; it may have ended")

// routeConversations adds the routes of the view. Those of pins name a conversation in their query, by its session, user
// and principal.
func (b *Bridge) routeConversations(prefix string) {
	r, g := b.router, b.guard
	r.GET(prefix+"/api/console/conversations", g.requireAnyPass(b.inTenant(listConversations)), g.checkOwnOrigin)
	r.GET(prefix+"/api/console/pins", g.requireAnyPass(b.inTenant(listPinChoices)), g.checkOwnOrigin)
	r.POST(prefix+"/api/console/pins", g.requireAnyPass(b.inTenant(pin)), g.checkOwnOrigin)
	r.DELETE(prefix+"/api/console/pins", g.requireAnyPass(b.inTenant(unpin)), g.checkOwnOrigin)
}

// seesConversation reports whether the console of a pass shows a session.
func seesConversation(pass *auth.Credential, session string) bool {
	user, id := ident.SplitSession(session)
	return pass.Scope.Administer || user == pass.User && pass.Scope.Call.Sessions.Allow(id)
}

// listConversations returns the latest conversations that have the query's search text, and how many have it.
func listConversations(c echo.Context, pass *auth.Credential, t *node.Tenant) (any, error) {
	search := strings.ToLower(c.QueryParam("search"))
	list := sessionsOf(c.Request().Context(), pass, t, func(r conversation.Record) bool {
		user, id := ident.SplitSession(r.Session)
		text := strings.Join([]string{id, user, r.Agent, r.Directory}, "\n")
		return seesConversation(pass, r.Session) && strings.Contains(strings.ToLower(text), search)
	})
	total := len(list.Sessions)
	list.Sessions = list.Sessions[:min(total, console.MaxConversations)]
	for i, row := range list.Sessions {
		if !pass.Scope.Call.Tools.Allow(row.LastTool) {
			list.Sessions[i].LastTool = ""
		}
	}
	return struct {
		sessionList
		Total int `json:"total"`
	}{list, total}, nil
}

// conversationIn returns the routing query of the live conversation that a request names.
func conversationIn(c echo.Context, pass *auth.Credential, t *node.Tenant) (routing.Query, error) {
	key := conversation.Key{Principal: c.QueryParam("principal"), Session: ident.SessionKey(c.QueryParam("user"), c.QueryParam("session"))}
	if !seesConversation(pass, key.Session) {
		return routing.Query{}, errNoConversation
	}
	live, _ := t.Conversations(c.Request().Context())
	i := slices.IndexFunc(live, func(r conversation.Record) bool { return r.Key == key })
	if i < 0 {
		return routing.Query{}, errNoConversation
	}
	return routing.Query{Session: key.Session, Named: true, Location: live[i].Location, Project: live[i].Project}, nil
}

// pinChoice is an instance to which a conversation could be pinned.
type pinChoice struct {
	pinRow
	Title string    `json:"title,omitempty"`
	Since time.Time `json:"since"`
	// Serves is set if it gets the conversation's calls now.
	Serves bool `json:"serves"`
	Pinned bool `json:"pinned"`
}

// listPinChoices returns the instances that a conversation can use: those in view of its agent that claim it, or claim nothing.
func listPinChoices(c echo.Context, pass *auth.Credential, t *node.Tenant) (any, error) {
	query, err := conversationIn(c, pass, t)
	if err != nil {
		return nil, err
	}
	choices := []pinChoice{}
	for _, s := range t.Table.Usable("", query) {
		if h := s.Host; pass.Scope.Call.Sees(h.Name) && len(choices) < console.MaxHosts {
			choices = append(choices, pinChoice{pinRow{h.Name, h.Instance, h.Location}, h.Title, s.Since, s.Serves, s.Pinned})
		}
	}
	return choices, nil
}

// pinIn returns the conversation and the host whose pin a request is about.
func pinIn(c echo.Context, pass *auth.Credential, t *node.Tenant) (query routing.Query, host string, err error) {
	host = c.QueryParam("host")
	if !pass.Scope.Call.Sees(host) {
		return query, host, access.Forbidden("host", host)
	}
	query, err = conversationIn(c, pass, t)
	return query, host, cmp.Or(err, ident.CheckName(host))
}

// pin sends a conversation's calls for one host to the query's instance, at the query's location.
func pin(c echo.Context, pass *auth.Credential, t *node.Tenant) (any, error) {
	query, host, err := pinIn(c, pass, t)
	if err != nil {
		return nil, err
	}
	instance, location := c.QueryParam("instance"), c.QueryParam("location")
	if instance == "" || !query.SeesLocation(location) {
		return nil, wire.Errorf(wire.CodeInvalidParams, wire.ReasonUnknownHost,
			"host %s has no instance %s that this conversation can use", wire.Quote(host), wire.Quote(instance))
	}
	exact := routing.Query{Session: query.Session, Instance: instance, Location: location} // Two locations may have one instance ID.
	return struct{}{}, t.Table.Pin(c.Request().Context(), host, instance, exact)
}

func unpin(c echo.Context, pass *auth.Credential, t *node.Tenant) (any, error) {
	query, host, err := pinIn(c, pass, t)
	if err != nil {
		return nil, err
	}
	return struct{}{}, t.Table.Pin(c.Request().Context(), host, "", query)
}
