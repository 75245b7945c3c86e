package bridge

// A refusal belongs to the tenant of the credential that was refused, and so does the cut of a host or an agent whose
// credential has ended. The default tenant gets only those whose tenant cannot be known.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/issuer"
)

const (
	tokenCure = "Give it the bridge's token (MCPBRIDGE_TOKEN, or the file that the server names when it starts), " +
		"or one from bridge-server token create. A web page should pair, or get a token of its own."
	endedCure = "If it should still have access, give it a new token, or have it log in or pair again. Otherwise stop it."
)

// cures holds the advice that the console shows for each reason of a refusal.
var cures = map[string]string{
	wire.ReasonUnauthorized:    tokenCure,
	wire.ReasonCredentialEnded: endedCure,
	wire.ReasonForbidden:       "Give it a token whose scope allows this: bridge-server token create.",
	wire.ReasonUnavailable:     "Look at the bridge's log: its database or the identity provider cannot be reached.",
	wire.ReasonBadQuery:        "Correct the URL.",
	wire.ReasonBadOrigin:       "Give the page a token that has its origin, and dial from that page.",
	wire.ReasonNameOwned:       "Give the host the token that owns this name, or another name.",
	wire.ReasonWrongPairing:    "Pair once for each origin and name.",
	wire.ReasonBusy:            "It will try again.",
}

// recordRefusal records why a request is not let in, and returns the reason. Who is nil if the sender was not recognised.
func (g *guard) recordRefusal(r *http.Request, who *auth.Credential, err error) (reason string) {
	reason = wire.ReasonUnavailable
	if own, ok := errors.AsType[*wire.Error](err); ok {
		reason = own.Reason
	}
	g.record(r, who, activity.Refusal{Reason: reason, Message: err.Error(), Cure: cures[reason]})
	return reason
}

// record counts a refusal, and shows it in the console of the sender's tenant.
func (g *guard) record(r *http.Request, who *auth.Credential, refusal activity.Refusal) {
	g.keeper.Refusals.WithLabelValues(refusal.Reason).Inc()
	owner, known := g.ownerOf(r, who)
	refusal.Who = describeRequest(r)
	if !known && g.mayBeOfATenant(r) {
		refusal.Who = describeStranger(r)
	}
	if refusal.Reason == wire.ReasonUnauthorized && known {
		refusal.Message, refusal.Cure = cmp.Or(owner.Ending, refusal.Message), endedCure
	}
	g.show(owner, refusal)
}

// show puts a refusal in the console of its owner, or of the default tenant if it has none.
func (g *guard) show(owner auth.Owner, refusal activity.Refusal) {
	t, err := g.node.Enter(cmp.Or(owner.Tenant, access.DefaultTenant))
	if err != nil {
		return // The node is closing, or has no room for the tenant.
	}
	defer t.Leave()
	refusal.User = owner.User
	t.Activity.Refuse(refusal)
}

// ownerOf returns whose credential a refused request has, if that can be proved.
func (g *guard) ownerOf(r *http.Request, who *auth.Credential) (owner auth.Owner, known bool) {
	switch secret := secretOf(r); {
	case who != nil:
		return who.Owner(), true
	case g.issuer != nil && issuer.IsJWT(secret):
		return g.issuer.OwnerOf(r.Context(), secret)
	default:
		return g.keeper.OwnerOf(secret)
	}
}

// mayBeOfATenant reports whether a request names a tenant other than the default, or has the kind of credential that such
// tenants have. If an embedder authenticates, any request may be of one.
func (g *guard) mayBeOfATenant(r *http.Request) bool {
	secret, named := secretOf(r), cmp.Or(r.URL.Query().Get("tenant"), access.DefaultTenant)
	return !g.noAuth && (named != access.DefaultTenant || g.authenticate != nil || auth.IsMinted(secret) || issuer.IsJWT(secret))
}

func secretOf(r *http.Request) string { return cmp.Or(bearer(r), offeredToken(r)) }

// recordCutOfHost tells a host's tenant if the bridge has closed the host's socket, which it does by ending ctx.
func (g *guard) recordCutOfHost(ctx context.Context, who *auth.Credential, name string) {
	why, cut := errors.AsType[*closing](context.Cause(ctx))
	if !cut {
		return
	}
	reason, because := wire.ReasonCredentialEnded, why.reason
	switch why {
	case closeEnded:
		because = who.Ending()
	case closeOwned:
		reason = wire.ReasonNameOwned
	}
	g.showCut(who, describeHost(name, ""), reason, because)
}

// recordingCuts returns a handler for agents that tells their tenant of each request that ends because its credential has.
func (g *guard) recordingCuts(serve handler) handler {
	return func(c echo.Context, who *auth.Credential) error {
		err := serve(c, who)
		if ctx := c.Request().Context(); who.Expired() || ctx.Err() != nil && errors.Is(context.Cause(ctx), errEnded) {
			g.showCut(who, describeRequest(c.Request()), wire.ReasonCredentialEnded, who.Ending())
		}
		return err
	}
}

func (g *guard) showCut(who *auth.Credential, sender, reason, because string) {
	g.show(who.Owner(), activity.Refusal{Reason: reason, Who: sender, Message: "it was cut off: " + because, Cure: cures[reason]})
}

// describeRequest names a request for the console. It leaves out the query, in which someone may have put
// a token.
func describeRequest(r *http.Request) string {
	if isHost(r) {
		return describeHost(r.URL.Query().Get("name"), originHeader(r))
	}
	return fmt.Sprintf("A request for %s from %s", wire.Quote(r.URL.Path), wire.Quote(cmp.Or(originHeader(r), addressOf(r))))
}

// describeStranger is describeRequest without the host's name, the path and the origin, which may be another tenant's.
func describeStranger(r *http.Request) string {
	if isHost(r) {
		return "A host of an unknown tenant from " + wire.Quote(addressOf(r))
	}
	return "A request of an unknown tenant from " + wire.Quote(addressOf(r))
}

func isHost(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/attach") }

func addressOf(r *http.Request) string {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	return address
}
