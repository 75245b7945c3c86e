package issuer

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
)

// metadata is what we need to know of a provider.
type metadata struct {
	Issuer string `json:"issuer"`
	Keys   string `json:"jwks_uri"`
}

// readMetadata reads the provider's OpenID configuration or, failing that, its metadata of RFC 8414.
func (i *Issuer) readMetadata(ctx context.Context) (m metadata, err error) {
	provider, err := oidc.NewProvider(ctx, i.config.Issuer)
	if err == nil {
		err = provider.Claims(&m)
		return m, err
	}
	m, oauthErr := i.readOAuthMetadata(ctx)
	if oauthErr != nil {
		return m, fmt.Errorf("%w; and its metadata of RFC 8414: %w", err, oauthErr)
	}
	return m, nil
}

func (i *Issuer) readOAuthMetadata(ctx context.Context) (m metadata, err error) {
	address, err := url.Parse(i.config.Issuer)
	if err != nil {
		return m, err
	}
	address.Path = "/.well-known/oauth-authorization-server" + strings.TrimSuffix(address.Path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return m, err
	}
	response, err := i.client.Do(request)
	if err != nil {
		return m, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return m, fmt.Errorf("HTTP %d", response.StatusCode)
	}
	if err := json.NewDecoder(response.Body).Decode(&m); err != nil { // The client bounds the size.
		return m, err
	}
	if m.Issuer != i.config.Issuer {
		return m, fmt.Errorf("it is for the issuer %q", m.Issuer)
	}
	return m, nil
}
