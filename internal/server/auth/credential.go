// Package auth makes and knows the bridge's tokens, and ends what a credential holds open when that
// expires or is revoked. Each node has all tokens in memory.
package auth

import (
	"context"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Operator is the principal of the bridge's own token.
const Operator = "default"

// The answers to a credential that is not let in.
var (
	ErrUnknown     = wire.Errorf(wire.CodeInvalidRequest, "unauthorized", "the token is wrong, has expired or was revoked")
	ErrUnavailable = wire.Errorf(wire.CodeBridge, "unavailable", "the credential cannot be checked just now; try again")
)

// Credential is who sent a request. It is never changed once it is shared.
type Credential struct {
	Tenant string
	// Principal names it to hosts and in records.
	Principal string
	Scope     access.Scope // normal
	Expires   time.Time    // zero for never
	// Revocable is for a subject, and is [Keeper.Revocations] from before it was authenticated.
	Revocable *int64

	token *token // nil unless it is stored
}

// Subject returns the principal of someone whom another party has authenticated.
func Subject(kind, tenant, subject string) string {
	return kind + ":" + url.QueryEscape(tenant) + ":" + subject
}

// IsOperator reports whether it is the bridge's own token, and not a console that was opened with that.
func (c *Credential) IsOperator() bool { return c.Principal == Operator && c.token == nil }

// Ends reports whether it can expire or be revoked.
func (c *Credential) Ends() bool { return c.token != nil || c.Revocable != nil || !c.Expires.IsZero() }

// Expired reports whether its time is up.
func (c *Credential) Expired() bool { return past(c.Expires) }

// key is the principal whose revocation ends it. A pass acts as its parent, and has one of its own.
func (c *Credential) key() string {
	if c.token != nil {
		return c.token.principal
	}
	return c.Principal
}

func (c *Credential) owns(name string) bool {
	return c.token != nil && slices.Contains(c.token.names, name)
}

// Bind returns a context that ends with this cause when the credential does. Call release when done.
func (k *Keeper) Bind(ctx context.Context, c *Credential, cause error) (_ context.Context, release func()) {
	if !c.Ends() {
		return ctx, func() {}
	}
	stop := func() {}
	if !c.Expires.IsZero() {
		ctx, stop = context.WithDeadlineCause(ctx, c.Expires, cause)
	}
	ctx, h := k.holds.add(ctx, holdKey{principal: c.key()}, cause)
	if !k.alive(c) { // after the hold is added, so that no revocation falls between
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

// holds are the sockets and requests that are open, by what would end them.
type holds struct {
	mu    sync.Mutex
	byKey map[holdKey]map[*hold]struct{}
}

// holdKey is a principal, or a name that no token of its tenant owns.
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
	if delete(all.byKey[h.key], h); len(all.byKey[h.key]) == 0 {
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
