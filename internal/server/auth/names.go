package auth

import (
	"context"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Taken reports whether a name is owned, and not by this credential. A token owns each name that its
// scope spells out, for as long as it lasts.
func (k *Keeper) Taken(c *Credential, name string) bool {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return !c.owns(name) && k.ownersLocked(c.Tenant, name) != nil
}

// ownersLocked counts the tokens that own a name, by the principal that made them.
func (k *Keeper) ownersLocked(tenant, name string) map[string]int {
	if in := k.tenants[tenant]; in != nil {
		return in.owners[name]
	}
	return nil
}

// Occupy returns a context for a host's socket that ends with this cause when its name is taken, which
// may be at once. Call release when done.
func (k *Keeper) Occupy(ctx context.Context, c *Credential, name string, cause error) (_ context.Context, release func()) {
	if c.owns(name) {
		return ctx, func() {}
	}
	ctx, h := k.holds.add(ctx, holdKey{tenant: c.Tenant, name: name}, cause)
	if k.Taken(c, name) {
		h.cancel(cause)
	}
	return ctx, func() { k.holds.remove(h) }
}

// checkOwnerLocked says whether by may make one more token that owns a name. An owner of the name may. So may
// anyone who could revoke all its owners, if they ask to share it.
func (k *Keeper) checkOwnerLocked(by *Credential, name string, share bool) error {
	owners := k.ownersLocked(by.Tenant, name)
	switch {
	case owners == nil || by.owns(name):
		return nil
	case !by.Scope.Administer && (len(owners) > 1 || owners[by.Principal] == 0):
		const format = "the name %s is owned by a token that this credential did not make"
		return wire.Errorf(wire.CodeForbidden, wire.ReasonNameOwned, format, wire.Quote(name))
	case !share:
		const format = "the name %s is owned by another token; revoke that, or ask to share the name"
		return wire.Errorf(wire.CodeForbidden, wire.ReasonNameOwned, format, wire.Quote(name))
	}
	return nil
}
