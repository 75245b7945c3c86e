package auth

// An OAuth grant is an ordinary token of its approver's, and is listed and revoked like any other. Its own
// secret opens nothing. The agent holds an access token and a refresh token, which are the grant's children.

import (
	"context"
	"crypto/subtle"
	"errors"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on OAuth grants.
const (
	// CodeLife is how long an authorisation code can be exchanged.
	CodeLife = 2 * time.Minute
	// AccessLife is how long an access token works.
	AccessLife = time.Hour
	// RefreshLife is how long a refresh token works, and so how long a grant may go unused.
	RefreshLife = 30 * 24 * time.Hour
	// GrantLife is how long a grant lasts at most.
	GrantLife = 365 * 24 * time.Hour
	// MaxRefreshes is how often a grant may be refreshed within AccessLife. It bounds the grant's access tokens.
	MaxRefreshes = 60

	// grantPepper is hashed with a grant's secret, so that the secret is no bearer token.
	grantPepper = "grant"
)

// Authorization is what a person has approved. The OAuth server fills it in, and checks it again at the exchange.
type Authorization struct {
	// Client is a digest of the client's ID.
	Client   string `json:"client"`
	Resource string `json:"resource"`

	// These are kept with the code only. Redirect is a digest of the redirect URI.
	Redirect  string    `json:"redirect,omitempty"`
	Challenge string    `json:"challenge,omitempty"`
	GrantEnds time.Time `json:"grantEnds,omitzero"`

	// These are kept with a refresh token only. They count the refreshes since a time.
	Refreshes int       `json:"refreshes,omitempty"`
	Since     time.Time `json:"since,omitzero"`
}

// Tokens are what an agent gets for a code or a refresh token.
type Tokens struct {
	Access, Refresh string
	// Expires is when the access token ends.
	Expires time.Time
}

// Approve returns the authorisation code for a grant that a console's user has approved. The grant will be a
// child of the credential that they logged in with, so it outlasts their pass but not that credential.
func (k *Keeper) Approve(ctx context.Context, pass *Credential, label string, call access.Call, approved Authorization) (string, error) {
	scope, err := access.Scope{Call: &call}.Normal()
	if err != nil {
		return "", err
	}
	if excess := scope.Exceeds(pass.Scope); excess != "" {
		return "", wire.Errorf(wire.CodeForbidden, wire.ReasonForbidden, "the grant would have more than its approver has, in %s", excess)
	}
	approved.GrantEnds = until(k.behind(pass), GrantLife)
	code, row := newSecret(kindCode, pass.Tenant, pass.Principal, "", until(pass, CodeLife))
	row.Label, row.Scope = label, terms{Scope: scope, User: pass.User, OAuth: &approved}.encode()
	return code, k.addLogin(ctx, pass, row)
}

// behind returns the credential that asked for a pass, as far as it is known. A JWT or an embedder's
// identity is not stored, so the pass stands in for it.
func (k *Keeper) behind(pass *Credential) *Credential {
	if pass.Principal == Operator {
		return &Credential{}
	}
	if t := k.known(pass.Principal); t != nil {
		return &t.Credential
	}
	return pass
}

// Exchange turns a code into a grant, if matches accepts what was approved. A code works once: a failed
// attempt uses it up too, and a second use ends the grant that the first one made.
func (k *Keeper) Exchange(ctx context.Context, secret string, matches func(*Authorization) bool) (*Tokens, error) {
	// The grant's ID is derived from the code, so that a second use can find it when the code is gone.
	grantID := idFrom(secret)
	code, err := k.find(ctx, kindCode, secret, "")
	if errors.Is(err, ErrUnknown) {
		return nil, k.endGrant(ctx, grantID)
	}
	if err != nil {
		return nil, err
	}
	approved := code.token.oauth
	if !matches(approved) {
		return nil, errors.Join(ErrUnknown, k.commit(ctx, code, store.TokenChange{Revoke: code.row()}))
	}

	granted := terms{Scope: code.Scope, User: code.User, OAuth: &Authorization{Client: approved.Client, Resource: approved.Resource}}
	grantSecret, grant := newSecretWithID(grantID, kindToken, code.Tenant, code.Principal, grantPepper, approved.GrantEnds)
	grant.Label, grant.Scope = code.token.label, granted.encode()
	tokens, rows := newTokens(grant, grantSecret, granted, Authorization{Since: time.Now()})
	err = k.commit(ctx, code, store.TokenChange{
		Revoke: code.row(),
		Add:    append([]*store.Token{grant}, rows...),
		Check:  func() error { return k.checkRoomLocked(code, 2*len(grant.Scope)+len(grant.Label)) },
	})
	if errors.Is(err, ErrUnknown) {
		return nil, k.endGrant(ctx, grantID)
	}
	return tokens, err
}

// Refresh exchanges a refresh token for new tokens, if matches accepts its grant. One that was used
// before ends the grant, since either it or its successor is in the wrong hands.
func (k *Keeper) Refresh(ctx context.Context, refreshToken string, matches func(*Authorization) bool) (*Tokens, error) {
	// The first half is the grant's secret, which proves that an old token is this grant's and no forgery.
	grantSecret, secret, _ := strings.Cut(refreshToken, ".")
	grant, err := k.findGrant(ctx, grantSecret)
	if err != nil {
		return nil, err
	}
	if !matches(grant.oauth) {
		return nil, ErrUnknown
	}
	grantID := strings.TrimPrefix(grant.principal, tokenPrefix)
	old, err := k.find(ctx, kindRefresh, secret, "")
	if errors.Is(err, ErrUnknown) || err == nil && old.Principal != grant.principal {
		return nil, k.endGrant(ctx, grantID)
	}
	if err != nil {
		return nil, err
	}

	count := Authorization{Refreshes: old.token.oauth.Refreshes + 1, Since: old.token.oauth.Since}
	if time.Since(count.Since) >= AccessLife {
		count = Authorization{Refreshes: 1, Since: time.Now()}
	}
	if count.Refreshes > MaxRefreshes {
		return nil, wire.Errorf(wire.CodeBridge, wire.ReasonRateLimited, "a grant may be refreshed %d times in an hour", MaxRefreshes)
	}
	row := &store.Token{Principal: grant.principal, Tenant: grant.Tenant, Expires: grant.Expires}
	tokens, rows := newTokens(row, grantSecret, grant.terms(), count)
	err = k.commit(ctx, old, store.TokenChange{Revoke: old.row(), Add: rows})
	if errors.Is(err, ErrUnknown) { // Another request has just used it.
		return nil, k.endGrant(ctx, grantID)
	}
	return tokens, err
}

// newTokens returns a new access token and refresh token of a grant, with their rows.
func newTokens(grant *store.Token, grantSecret string, granted terms, count Authorization) (*Tokens, []*store.Token) {
	parent := &Credential{Expires: grant.Expires}
	accessToken, accessRow := newSecret(kindAccess, grant.Tenant, grant.Principal, "", until(parent, AccessLife))
	accessRow.Scope = granted.encode()
	refreshSecret, refreshRow := newSecret(kindRefresh, grant.Tenant, grant.Principal, "", until(parent, RefreshLife))
	refreshRow.Scope = terms{OAuth: &count}.encode()
	tokens := &Tokens{Access: accessToken, Refresh: grantSecret + "." + refreshSecret, Expires: accessRow.Expires}
	return tokens, []*store.Token{accessRow, refreshRow}
}

func (k *Keeper) findGrant(ctx context.Context, secret string) (*token, error) {
	id, ok := idOf(kindToken, secret)
	if !ok {
		return nil, ErrUnknown
	}
	t, err := k.lookUp(ctx, id)
	if err != nil {
		return nil, err
	}
	if t == nil || t.Expired() || subtle.ConstantTimeCompare([]byte(hash(secret, grantPepper)), []byte(t.sha256)) != 1 {
		return nil, ErrUnknown
	}
	return t, nil
}

// endGrant revokes a grant if it exists. It returns [ErrUnknown], unless the revocation fails.
func (k *Keeper) endGrant(ctx context.Context, id string) error {
	grant, err := k.lookUp(ctx, id)
	if err == nil && grant != nil {
		k.node.Log.Warn("an OAuth grant is revoked, since a code or refresh token that had ended was used", "id", id, "label", grant.label)
		err = k.commit(ctx, &grant.Credential, store.TokenChange{Revoke: grant.row()})
	}
	if err != nil {
		return err
	}
	return ErrUnknown
}

// IsAccessToken reports whether a secret has the form of an OAuth access token.
func IsAccessToken(secret string) bool {
	_, ok := idOf(kindAccess, secret)
	return ok
}

// FindAccess is [Keeper.Find] for an OAuth access token. The credential has the principal of its grant.
func (k *Keeper) FindAccess(ctx context.Context, secret string) (*Credential, error) {
	return k.find(ctx, kindAccess, secret, "")
}
