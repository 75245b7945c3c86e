// Package auth makes, checks and revokes the bridge's tokens and console logins.
//
// Begin with [Keeper], which holds a node's copy of all tokens in memory. [Keeper.Find] turns a token into
// a [Credential], [Keeper.Mint] makes one, and [Keeper.Bind] ends a request or socket when its credential
// expires or is revoked. [Logins] lets a browser into the console.
package auth

import (
	"context"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Operator is the principal of the bridge's own token.
const Operator = "default"

// The answers to a credential that is not let in.
var (
	ErrUnknown     = wire.Errorf(wire.CodeInvalidRequest, wire.ReasonUnauthorized, "the token is wrong, has expired or was revoked")
	ErrUnavailable = wire.Errorf(wire.CodeBridge, wire.ReasonUnavailable, "the credential cannot be checked just now; try again")
)

// Credential says who sent a request, and what they may do. It is never changed once it is shared.
type Credential struct {
	Tenant string
	// Principal names it to hosts and in records.
	Principal string
	// User is the person whom it belongs to, or empty. It is literal text, and never a pattern.
	User string
	// Resource is set for an OAuth access token. It is the URL that the token was granted for.
	Resource string
	// Scope is in its normal form.
	Scope access.Scope
	// Expires is zero for a credential that never expires.
	Expires time.Time
	// Revocable is set for a [Subject]. It is the value of [Keeper.Revocations] from before the subject was
	// authenticated, so that any later revocation ends this credential.
	Revocable *int64

	// token is nil unless the credential is a stored token.
	token *token
}

// Subject returns the principal of someone whom another party has authenticated.
func Subject(kind, tenant, subject string) string {
	return kind + ":" + url.QueryEscape(tenant) + ":" + subject
}

// IsOperator reports whether it is the bridge's own token, and not a console that was opened with that.
func (c *Credential) IsOperator() bool { return c.Principal == Operator && c.token == nil }

// IsUsersOwn reports whether a user holds it, and so may log in to the console with it and manage what descends from
// it. The OAuth access token of a user's agent is not one, and nor is a token that can only attach.
func (c *Credential) IsUsersOwn() bool {
	return c.User != "" && c.Scope.Call != nil && (c.token == nil || c.token.oauth == nil)
}

// Ends reports whether it can expire or be revoked.
func (c *Credential) Ends() bool { return c.token != nil || c.Revocable != nil || !c.Expires.IsZero() }

// Expired reports whether its time is up.
func (c *Credential) Expired() bool { return past(c.Expires) }

// key returns the principal whose revocation ends this credential. A console's pass acts under its
// parent's principal, but is revoked under its own.
func (c *Credential) key() string {
	if c.token != nil {
		return c.token.principal
	}
	return c.Principal
}

// row names the credential's row in the database, for a revocation.
func (c *Credential) row() *store.Token { return &store.Token{Principal: c.key(), Tenant: c.Tenant} }

func (c *Credential) owns(name string) bool {
	return c.token != nil && slices.Contains(c.token.names, name)
}

// Bind returns a context that is cancelled, with the given cause, when the credential expires or is
// revoked. Call release when done.
func (k *Keeper) Bind(ctx context.Context, c *Credential, cause error) (_ context.Context, release func()) {
	if !c.Ends() {
		return ctx, func() {}
	}
	stop := func() {}
	if !c.Expires.IsZero() {
		ctx, stop = context.WithDeadlineCause(ctx, c.Expires, cause)
	}
	ctx, h := k.holds.add(ctx, holdKey{principal: c.key()}, cause)
	// This check comes after the hold is added, so that no revocation can fall between the two.
	if !k.alive(c) {
		h.cancel(cause)
	}
	return ctx, func() { k.holds.remove(h); stop() }
}

func (k *Keeper) alive(c *Credential) bool {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return !past(c.Expires) && (c.token == nil || k.tokens[c.token.principal] == c.token) &&
		(c.Revocable == nil || k.revoked[c.Principal] <= *c.Revocable)
}

func past(expires time.Time) bool { return !expires.IsZero() && !time.Now().Before(expires) }

// holds keeps the open sockets and requests, indexed by the change that would end them.
type holds struct {
	mu    sync.Mutex
	byKey map[holdKey]map[*hold]struct{}
}

// holdKey is either a principal that may be revoked, or a host name that a token may come to own.
type holdKey struct{ principal, tenant, name string }

type hold struct {
	key    holdKey
	cancel context.CancelCauseFunc
	cause  error
}

func (all *holds) add(ctx context.Context, key holdKey, cause error) (context.Context, *hold) {
	h := &hold{key: key, cause: cause}
	ctx, h.cancel = context.WithCancelCause(ctx)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey[key] == nil {
		all.byKey[key] = map[*hold]struct{}{}
	}
	all.byKey[key][h] = struct{}{}
	return ctx, h
}

func (all *holds) remove(h *hold) {
	h.cancel(nil)
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byKey[h.key], h)
	if len(all.byKey[h.key]) == 0 {
		delete(all.byKey, h.key)
	}
}

func (all *holds) end(key holdKey) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for h := range all.byKey[key] {
		h.cancel(h.cause)
	}
}
