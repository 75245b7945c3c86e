package bridge

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/issuer"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

// These handlers serve senders: scripts that post events with no socket. A credential that belongs to a user has types
// of its own, which only that user's agents see.

var (
	toSend       = right{"send", "", (*access.Scope).Sends}
	toCallOrSend = right{"call or send", issuer.ScopeCall, func(s *access.Scope) bool { return s.Call != nil || s.Sends() }}
)

var idempotencyKey = regexp.MustCompile(fmt.Sprintf(`^[!-~]{1,%d}$`, eventlog.MaxKey))

// routeEvents adds the routes for senders.
func (b *Bridge) routeEvents(prefix string) {
	r, g := b.router, b.guard
	r.GET(prefix+"/api/events", g.require(toCallOrSend, b.inTenant(listSentTypes)))
	r.POST(prefix+"/api/events/:id", g.require(toSend, b.inTenant(b.audited(auditSend, b.postEvent))))
	r.PUT(prefix+"/api/events/:id", g.require(toSend, b.inTenant(b.audited(auditDeclare, b.declareType))))
	r.DELETE(prefix+"/api/events/:id", g.require(toSend, b.inTenant(b.audited(auditRemove, b.removeType))))
}

// checkSender refuses a credential that may not speak for a name.
func (b *Bridge) checkSender(who *auth.Credential, t *node.Tenant, name string) error {
	if !who.Scope.SendsAs(name) {
		return access.Forbidden("name", name)
	}
	if err := t.Table.CheckName(name); err != nil {
		return wire.Errorf(wire.CodeForbidden, errOwned.Reason, "%v", err)
	}
	if b.guard.taken(who, name) {
		return wire.Errorf(wire.CodeForbidden, errOwned.Reason, "another token owns the name %s", wire.Quote(name))
	}
	return nil
}

// ownType returns the type that a request names, if its credential may send that.
func (b *Bridge) ownType(c echo.Context, who *auth.Credential, t *node.Tenant) (eventlog.TypeName, error) {
	name := eventlog.TypeName{User: who.User, Name: c.Param("id")}
	if err := name.Check(); err != nil {
		return name, err
	}
	return name, b.checkSender(who, t, name.Sender())
}

func (b *Bridge) postEvent(c echo.Context, who *auth.Credential, t *node.Tenant) (any, error) {
	name, err := b.ownType(c, who, t)
	if err != nil {
		return nil, err
	}
	r := c.Request()
	session, err := addressee(r, who)
	if err != nil {
		return nil, err
	}
	keys := r.Header.Values("Idempotency-Key")
	if len(keys) > 1 || len(keys) == 1 && !idempotencyKey.MatchString(keys[0]) {
		return nil, fmt.Errorf("an Idempotency-Key is 1 to %d characters of ASCII, with no spaces", eventlog.MaxKey)
	}
	data, err := readObject(r, eventlog.MaxSentData)
	if err != nil {
		return nil, err
	}
	return t.Events.Post(r.Context(), eventlog.Posting{Type: name, Data: data.Raw(), Key: r.Header.Get("Idempotency-Key"), Session: session})
}

// addressee returns the key of the session that an event is for, or the empty string for all. A query that may have been
// meant to name one is refused, since the event would otherwise go to everyone.
func addressee(r *http.Request, who *auth.Credential) (string, error) {
	query, err := parseQuery(r)
	if err != nil {
		return "", err
	}
	for key := range query {
		if !slices.Contains([]string{"session", "user", "tenant"}, key) {
			return "", fmt.Errorf("the query takes session, user and tenant, and not %s", wire.Quote(key))
		}
	}
	if !query.Has("session") && !query.Has("user") {
		return "", nil
	}
	user, session := who.User, query.Get("session")
	if session == "" {
		return "", errors.New("an event for one session needs that session's ID in ?session=")
	}
	if query.Has("user") {
		user = query.Get("user")
		if err := ident.CheckUser(user); err != nil {
			return "", err
		}
	}
	if who.User != "" && user != who.User {
		return "", access.Forbidden("sessions of the user", user)
	}
	return ident.SessionKey(user, session), ident.CheckSession(session)
}

func (b *Bridge) declareType(c echo.Context, who *auth.Credential, t *node.Tenant) (any, error) {
	name, err := b.ownType(c, who, t)
	if err != nil {
		return nil, err
	}
	definition, err := readObject(c.Request(), eventlog.MaxSentData)
	if err != nil {
		return nil, err
	}
	return t.Events.DeclareType(c.Request().Context(), eventlog.Declaration{Type: name, Definition: definition.Raw()})
}

// removeType lets an administrator remove any type: one under a name that a token owns, or with ?user= one of a user's.
func (b *Bridge) removeType(c echo.Context, who *auth.Credential, t *node.Tenant) (any, error) {
	name, err := b.ownType(c, who, t)
	if who.Scope.Administer {
		err = name.Check()
	}
	if err != nil {
		return nil, err
	}
	if query := c.QueryParams(); query.Has("user") {
		name.User = query.Get("user")
	}
	if name.User != who.User && !who.Scope.Administer {
		return nil, access.Forbidden("event types of the user", name.User)
	}
	return struct{}{}, t.Events.RemoveType(c.Request().Context(), name)
}

// listSentTypes lists the types that a credential may send or read.
func listSentTypes(c echo.Context, who *auth.Credential, t *node.Tenant) (any, error) {
	types, err := t.Events.SentTypes(c.Request().Context())
	visible := []eventlog.SentType{}
	for _, kind := range types {
		sends := kind.User == who.User && who.Scope.SendsAs(kind.Sender())
		reads := (kind.User == "" || kind.User == who.User) && who.Scope.Call != nil && who.Scope.Call.Events.Allow(kind.Name)
		if sends || reads || who.Scope.Administer {
			visible = append(visible, kind)
		}
	}
	return map[string]any{"types": visible}, err
}
