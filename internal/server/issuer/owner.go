package issuer

import (
	"context"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/mcpbridge/mcpbridge/internal/server/auth"
)

// OwnerOf returns whose a JWT is, if the provider has signed it, even if it has expired or is for another audience. It uses
// only the keys that are known, and never asks the provider.
func (i *Issuer) OwnerOf(ctx context.Context, jwt string) (owner auth.Owner, known bool) {
	if len(jwt) > MaxJWT {
		return auth.Owner{}, false
	}
	config := oidc.Config{SupportedSigningAlgs: algorithms, SkipClientIDCheck: true, SkipExpiryCheck: true}
	checked, err := oidc.NewVerifier(i.config.Issuer, i.current(), &config).Verify(ctx, jwt)
	var all claims
	if err != nil || checked.Claims(&all) != nil {
		return auth.Owner{}, false
	}
	who, err := i.config.credential(checked.Subject, all)
	if err != nil {
		return auth.Owner{}, false
	}
	return who.Owner(), true
}
