package auth

// A pairing that is made for a user, in a tenant other than the default, or in a cluster is an ordinary stored
// token. It is bound to one origin and one host name, and owns no name.

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// MaxPairings is how many pages one user may have paired. Those of no user count as one user's.
const MaxPairings = 1000

// pairedLabel is the label of a pairing's token. A comma and the page's browser follow it, if that is known.
const pairedLabel = "Paired page"

// Pairing describes the token of a paired page.
type Pairing struct {
	ID, Origin, Name, User, Browser string
	Created                         time.Time
}

// Pair returns the token for a page that a console's user has approved, and its ID. Like an OAuth grant, it is a
// child of the credential that they logged in with.
func (k *Keeper) Pair(ctx context.Context, pass *Credential, origin, name, browser string) (secret, id string, err error) {
	page := &access.Attach{Names: access.Patterns{name}, Origins: access.Patterns{origin}}
	if own := pass.Scope.Attach; own != nil {
		page.Locations, page.Sessions = own.Locations, own.Sessions
	}
	granted := terms{Scope: access.Scope{Attach: page}, User: pass.User, Paired: true}
	if excess := granted.Exceeds(pass.Scope); excess != "" {
		return "", "", wire.Errorf(wire.CodeForbidden, wire.ReasonForbidden, "the page would have more than its approver has, in %s", excess)
	}
	secret, row := newSecret(kindToken, pass.Tenant, pass.Principal, "", k.behind(pass).Expires)
	row.Label, row.Scope = pairedLabel, granted.encode()
	if browser != "" {
		row.Label += ", " + browser
	}
	err = k.commit(ctx, pass, store.TokenChange{Add: []*store.Token{row}, Check: func() error {
		if len(k.pairingsLocked(pass.Tenant, func(t *token) bool { return t.User == pass.User })) >= MaxPairings {
			return full("the limit of %d pairings is reached; revoke one first", MaxPairings)
		}
		return k.checkRoomLocked(pass, len(row.Scope)+len(row.Label))
	}})
	return secret, strings.TrimPrefix(row.Principal, tokenPrefix), err
}

// Pairings returns the pairings that a console's user may see and revoke, oldest first.
func (k *Keeper) Pairings(pass *Credential) []Pairing {
	k.mu.RLock()
	all := k.pairingsLocked(pass.Tenant, func(t *token) bool { return k.managesLocked(pass, t) })
	k.mu.RUnlock()
	slices.SortFunc(all, func(a, b Pairing) int {
		if a.Created.Equal(b.Created) {
			return strings.Compare(a.ID, b.ID)
		}
		return a.Created.Compare(b.Created)
	})
	return all
}

func (k *Keeper) pairingsLocked(tenant string, wanted func(*token) bool) (all []Pairing) {
	in := k.tenants[tenant]
	if in == nil {
		return nil
	}
	for _, t := range in.paired {
		if page := t.Scope.Attach; wanted(t) {
			_, browser, _ := strings.Cut(t.label, ", ")
			all = append(all, Pairing{strings.TrimPrefix(t.principal, tokenPrefix), page.Origins[0], page.Names[0], t.User, browser, t.created})
		}
	}
	return all
}

// HasOtherTenants reports whether any tenant but the default has a token or a console login.
func (k *Keeper) HasOtherTenants() bool {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return len(k.tenants) > 1 || len(k.tenants) == 1 && k.tenants[access.DefaultTenant] == nil
}
