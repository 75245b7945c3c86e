package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on tokens that have not ended.
const (
	MaxTokens      = 100_000 // of a tenant
	MaxTenantBytes = 32 << 20
	MaxAllTokens   = 1_000_000
	MintRate       = 500 // a second, for a tenant on a node; twice as many may come at once
	MaxLabel       = 256
	// MaxDepth is the longest chain of tokens that made each other.
	MaxDepth = 8
	// PageSize is how many are listed at once.
	PageSize = 1000
	// PageLife is the life of a page's token that is given none.
	PageLife = time.Hour
)

var (
	errStorage = wire.Errorf(wire.CodeBridge, wire.ReasonStorage,
		"the database has failed, so the change may not have been made; the bridge's log has the cause")
	errNoToken = wire.Errorf(wire.CodeNotFound, wire.ReasonUnknownToken, "this credential can see no token with that ID; it may have expired")
)

// Order is a request for a token.
type Order struct {
	Label string
	// Scope need not be in its normal form.
	Scope access.Scope
	// Life is zero for a token that lasts as long as its maker.
	Life time.Duration
	// Share lets the token own host names that other tokens own already.
	Share bool
	// User is whom the token belongs to. The default is its maker's user. With a user, a scope that names nothing
	// to use allows any attaching and calling.
	User string
}

// terms checks the order, and returns what the token will have.
func (o Order) terms(by *Credential) (terms, error) {
	granted := terms{User: cmp.Or(o.User, by.User)}
	if o.User != "" {
		if err := ident.CheckUser(o.User); err != nil {
			return granted, err
		}
		if o.User != by.User && !by.Scope.Administer {
			return granted, wire.Errorf(wire.CodeForbidden, wire.ReasonForbidden, "only an administrator can make a token for another user")
		}
		if o.Scope.Metrics {
			return granted, errors.New("the metrics are of everyone, so a token for them has no user")
		}
		if o.Scope.Attach == nil && o.Scope.Call == nil && !o.Scope.Sends() {
			o.Scope.Attach, o.Scope.Call = access.Administrator.Attach, access.Administrator.Call
		}
	}
	// A user's page can get only that user's calls, so it need not be bound to sessions.
	if page := o.Scope.Attach; granted.User != "" && page != nil && page.Origins != nil && page.Sessions == nil {
		o.Scope.Attach = &access.Attach{Names: page.Names, Locations: page.Locations, Sessions: access.Any, Origins: page.Origins}
	}
	var err error
	granted.Scope, err = o.Scope.Normal()
	return granted, err
}

// Listed describes a token to whoever manages it.
type Listed struct {
	ID     string       `json:"id"`
	Tenant string       `json:"tenant"`
	Label  string       `json:"label"`
	Scope  access.Scope `json:"scope"`
	Parent string       `json:"parent"`
	// User is empty for a token that belongs to no user.
	User string `json:"user,omitempty"`
	// OAuth is true for the grant of an agent that logged in with OAuth.
	OAuth   bool      `json:"oauth,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	// Token is the secret. It is set only when the token is made.
	Token string `json:"token,omitempty"`
}

func listed(row *store.Token, granted terms) Listed {
	if granted.Administer {
		granted.Scope = access.Scope{Administer: true}
	}
	return Listed{
		ID: strings.TrimPrefix(row.Principal, tokenPrefix), Tenant: row.Tenant, Label: row.Label, Scope: granted.Scope,
		Parent: row.Parent, User: granted.User, OAuth: granted.OAuth != nil, Created: row.Created, Expires: row.Expires,
	}
}

// Mint makes a token in the tenant of a credential that may mint. It ends when that does, at the latest.
func (k *Keeper) Mint(ctx context.Context, by *Credential, o Order) (*Listed, error) {
	granted, err := o.terms(by)
	scope := granted.Scope
	switch {
	case err != nil:
		return nil, err
	case len(o.Label) > MaxLabel || !utf8.ValidString(o.Label) || strings.ContainsFunc(o.Label, unicode.IsControl):
		return nil, fmt.Errorf("a label is at most %d bytes of text with no control characters", MaxLabel)
	case scope.Exceeds(by.Scope) != "":
		const format = "the token would have more than its maker has, in %s"
		return nil, wire.Errorf(wire.CodeForbidden, wire.ReasonForbidden, format, scope.Exceeds(by.Scope))
	case scope.Metrics && by.Tenant != access.DefaultTenant:
		return nil, errors.New("the metrics are of all tenants, so a token for them is in none")
	case scope.Attach != nil && scope.Attach.Origins != nil && !scope.Mint:
		o.Life = cmp.Or(o.Life, PageLife)
	}
	secret, row := newSecret(kindToken, by.Tenant, by.Principal, "", until(by, o.Life))
	row.Label, row.Scope = o.Label, granted.encode()
	err = k.commit(ctx, by, store.TokenChange{Add: []*store.Token{row}, Check: func() error {
		err := k.checkRoomLocked(by, len(row.Scope)+len(row.Label))
		if granted.ownsNames() {
			for _, name := range scope.ExactNames() {
				err = cmp.Or(err, k.checkOwnerLocked(by, name, o.Share))
			}
		}
		return err
	}})
	if err != nil {
		return nil, err
	}
	made := listed(row, granted)
	made.Token = secret
	return &made, nil
}

// until returns the time at which a new token ends: after life, or when its maker does if that is sooner.
func until(by *Credential, life time.Duration) time.Time {
	if end := time.Now().Add(life); life != 0 && (by.Expires.IsZero() || end.Before(by.Expires)) {
		return end
	}
	return by.Expires
}

func full(format string, args ...any) error {
	return wire.Errorf(wire.CodeBridge, wire.ReasonBusy, format, args...)
}

// checkRoomLocked refuses a new token that would pass a limit.
func (k *Keeper) checkRoomLocked(by *Credential, size int) error {
	depth := 0
	for t := k.tokens[by.Principal]; t != nil && depth < MaxDepth; t = k.tokens[t.parent] {
		depth++
	}
	switch in := k.tenants[by.Tenant]; {
	case depth >= MaxDepth:
		return fmt.Errorf("a chain of tokens that made each other is at most %d long", MaxDepth)
	case len(k.tokens) >= MaxAllTokens:
		return full("the bridge has reached the limit of %d tokens", MaxAllTokens)
	case in == nil:
	case len(in.tokens)-in.consoles >= MaxTokens || in.size+size > MaxTenantBytes:
		return full("this tenant has reached the limit of %d tokens, or of %d MiB in their scopes and labels", MaxTokens, MaxTenantBytes>>20)
	case !in.minting.Allow():
		return wire.Errorf(wire.CodeBridge, wire.ReasonRateLimited, "this tenant makes more tokens than the limit of %d a second", MintRate)
	}
	return nil
}

// commit stores a change, unless the credential that asks for it has ended. The change's Check, if any,
// runs with Keeper.mu held, and after every earlier change from any node has been applied.
func (k *Keeper) commit(ctx context.Context, by *Credential, c store.TokenChange) error {
	if k.changing.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer k.changing.Release(1)
	var refusal error
	check := c.Check
	c.Check = func() error {
		if err := k.read(); err != nil {
			return err
		}
		if !k.alive(by) {
			refusal = ErrUnknown
		} else if check != nil {
			k.mu.RLock()
			defer k.mu.RUnlock()
			refusal = check()
		}
		return refusal
	}
	err := k.use(func() error {
		err := k.node.DB.ChangeTokens(c)
		if err == nil {
			err = k.read()
		}
		return err
	})
	if err == nil || refusal != nil {
		return refusal
	}
	k.node.Log.Error("a change of tokens has failed", "error", err)
	k.node.Metrics.StorageErrors.Inc()
	return errStorage
}

// managesLocked reports whether a credential can see and revoke a token.
func (k *Keeper) managesLocked(by *Credential, t *token) bool {
	switch {
	case t.kind != kindToken:
		return false
	case by.IsOperator():
		return true
	case t.Tenant != by.Tenant || t.Scope.Metrics, t.User != by.User && !by.Scope.Administer:
		return false
	}
	for range MaxDepth {
		if by.Scope.Administer || t.principal == by.Principal || t.parent == by.Principal {
			return true
		}
		t = k.tokens[t.parent]
		if t == nil {
			break
		}
	}
	return false
}

// List returns a page of the tokens that by manages, in its own tenant or in all. They are ordered by ID,
// and begin after the given one.
func (k *Keeper) List(ctx context.Context, by *Credential, allTenants bool, after string) (page []Listed, more bool, err error) {
	if err := k.fresh(ctx); err != nil {
		return nil, false, err
	}
	var found []*token
	after = tokenPrefix + after
	k.mu.RLock()
	var tokens map[string]*token
	if allTenants {
		tokens = k.tokens
	} else if in := k.tenants[by.Tenant]; in != nil {
		tokens = in.tokens
	}
	for _, t := range tokens {
		if t.principal > after && k.managesLocked(by, t) {
			found = append(found, t)
		}
	}
	k.mu.RUnlock()
	slices.SortFunc(found, func(a, b *token) int { return strings.Compare(a.principal, b.principal) })
	page = []Listed{}
	for _, t := range found[:min(len(found), PageSize)] {
		row := &store.Token{Principal: t.principal, Tenant: t.Tenant, Label: t.label, Parent: t.parent, Created: t.created, Expires: t.Expires}
		page = append(page, listed(row, t.terms()))
	}
	return page, len(found) > PageSize, nil
}

// Revoke ends a token that by manages, and all that it has made. It returns the token's tenant.
func (k *Keeper) Revoke(ctx context.Context, by *Credential, id string) (tenant string, err error) {
	row := &store.Token{Principal: tokenPrefix + id}
	err = k.commit(ctx, by, store.TokenChange{Revoke: row, Check: func() error {
		t := k.tokens[row.Principal]
		if t == nil || !k.managesLocked(by, t) {
			return errNoToken
		}
		row.Tenant = t.Tenant
		return nil
	}})
	return row.Tenant, err
}

// RevokeSubject ends what a [Subject] has open and has made. It does not keep the subject out.
func (k *Keeper) RevokeSubject(ctx context.Context, tenant, principal string) error {
	return k.commit(ctx, &Credential{}, store.TokenChange{Revoke: &store.Token{Principal: principal, Tenant: tenant}})
}
