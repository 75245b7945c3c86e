package auth

import "context"

// MintInConsole is [Keeper.Mint] for a console's pass. The token is a child of the credential that the person
// logged in with, so it may outlast the pass but not that credential. It cannot be one for the metrics, which
// are of all tenants.
func (k *Keeper) MintInConsole(ctx context.Context, pass *Credential, o Order) (*Listed, error) {
	maker := *pass
	maker.Expires = k.behind(pass).Expires
	maker.Scope.Metrics = false
	return k.Mint(ctx, &maker, o)
}
