package bridge

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/issuer"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

// errNoGap is also the answer for a gap outside the sender's scope, so that nobody learns that it exists.
var errNoGap = wire.Errorf(wire.CodeNotFound, wire.ReasonUnknownGap,
	"there is no such gap for this credential and session; it may have left the log")

var (
	toRepair  = right{"attach or send", issuer.ScopeAttach, func(s *access.Scope) bool { return s.Attach != nil || s.Sends() }}
	toSeeGaps = right{"call, attach or send", issuer.ScopeCall, func(s *access.Scope) bool { return s.Call != nil || toRepair.in(s) }}
)

// foundGap is a gap that a credential may know of.
type foundGap struct {
	*eventlog.GapDetail
	// session is the key of the session of the gap's source. It is empty if the source serves every session.
	session string
	// owned is true if the credential could attach or send as the gap's source.
	owned bool
}

// findGap finds a gap for whoever may read its events, or could have sent them.
func (b *Bridge) findGap(r *http.Request, id string, who *auth.Credential, t *node.Tenant) (gap foundGap, err error) {
	view, err := viewOf(r, who, "")
	if err != nil {
		return gap, err
	}
	// Look for a gap of a source that serves everyone, then of one that serves the sender's user, and then of its session.
	allSessions := ident.SessionKey(who.User, "")
	for _, gap.session = range slices.Compact([]string{"", allSessions, sessionOf(view, who)}) {
		gap.GapDetail, err = t.Events.FindGap(r.Context(), id, gap.session)
		if own, _ := errors.AsType[*wire.Error](err); own == nil || own.Reason != errNoGap.Reason {
			break
		}
		err = errNoGap
	}
	if err != nil {
		return gap, err
	}
	name, _, _ := strings.Cut(gap.Event, ".")
	host := who.Scope.Attach
	user, id := ident.SplitSession(gap.session)
	gap.owned = who.Scope.Administer || host != nil && user == who.User && host.Check(name, gap.Location) == nil &&
		(host.Sessions == nil || id != "" && host.Sessions.Allow(id)) &&
		t.Table.CheckName(name) == nil && !b.guard.taken(who, name)
	if gap.Sent {
		gap.owned = who.Scope.Administer || user == who.User && b.checkSender(who, t, name) == nil
	}
	if !gap.owned && (who.Scope.Call == nil || view.CheckEvent(gap.Event) != nil || id != "" && view.CheckScope() != nil) {
		return gap, errNoGap
	}
	return gap, nil
}

// sessionOf returns the session that a request is about. A host's token that is bound to one session need
// not name it.
func sessionOf(view *relay.View, who *auth.Credential) string {
	if host := who.Scope.Attach; view.Session == "" && who.Scope.Call == nil && host != nil &&
		len(host.Sessions) == 1 && len(host.Sessions.Exact()) == 1 {
		return ident.SessionKey(who.User, host.Sessions[0])
	}
	return view.Query().Session
}

func (b *Bridge) gap(c echo.Context, who *auth.Credential, t *node.Tenant) (any, error) {
	gap, err := b.findGap(c.Request(), c.Param("id"), who, t)
	return gap.GapDetail, err
}

func (b *Bridge) repair(c echo.Context, who *auth.Credential, t *node.Tenant) (_ any, err error) {
	began := time.Now()
	body, err := readObject(c.Request(), b.node.Host.MaxMessage)
	if err != nil {
		return nil, err
	}
	revision, ok := body.Get("expectedCompletenessRevision").Int()
	if !ok || !body.Get("events").IsArray() {
		return nil, errors.New("a repair needs expectedCompletenessRevision, an integer, and events, a list that is empty if none were missed")
	}
	gap, err := b.findGap(c.Request(), c.Param("id"), who, t)
	if err != nil {
		return nil, err
	}
	if gap.Sent { // a repair is another way to send events
		defer func() { b.auditSender(c.Request(), who, auditRepair, gap.Event, began, err) }()
	}
	if !gap.owned {
		const message = "a repair speaks for the source, so it needs a credential that could attach as that host, " +
			"or send under that name, or administers"
		return nil, wire.Errorf(wire.CodeForbidden, wire.ReasonForbidden, message)
	}
	repair := service.Repair{Gap: c.Param("id"), Session: gap.session, Revision: revision, Events: body.Get("events").Items()}
	return t.Events.Repair(c.Request().Context(), repair)
}
