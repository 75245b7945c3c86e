package issuer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// metadata is what we need to know of a provider.
type metadata struct {
	Issuer string `json:"issuer"`
	Keys   string `json:"jwks_uri"`
}

var errNoMetadata = errors.New("it has neither an OpenID configuration nor the metadata of RFC 8414")

// readMetadata reads the provider's OpenID configuration or, if it has none, its metadata of RFC 8414.
// The first is behind the issuer's path, and the second before it.
func (i *Issuer) readMetadata(ctx context.Context) (metadata, error) {
	issuer, err := url.Parse(strings.TrimSuffix(i.config.Issuer, "/"))
	if err != nil {
		return metadata{}, err
	}
	m, err := i.readMetadataAt(ctx, issuer.String()+"/.well-known/openid-configuration")
	if errors.Is(err, errNoMetadata) {
		m, err = i.readMetadataAt(ctx, issuer.Scheme+"://"+issuer.Host+"/.well-known/oauth-authorization-server"+issuer.EscapedPath())
	}
	if err == nil && m.Issuer != i.config.Issuer {
		err = fmt.Errorf("its metadata is for the issuer %q, and not %q", m.Issuer, i.config.Issuer)
	}
	return m, err
}

func (i *Issuer) readMetadataAt(ctx context.Context, address string) (m metadata, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return m, err
	}
	response, err := i.client.Do(request)
	if err != nil {
		return m, err
	}
	defer response.Body.Close()
	document, err := io.ReadAll(response.Body) // The client bounds its size.
	switch {
	case err != nil:
		return m, err
	case response.StatusCode >= http.StatusInternalServerError:
		return m, fmt.Errorf("its metadata answered HTTP %d", response.StatusCode)
	case response.StatusCode != http.StatusOK || json.Unmarshal(document, &m) != nil: // It may be the site's home page.
		return m, fmt.Errorf("%w (HTTP %d)", errNoMetadata, response.StatusCode)
	}
	return m, nil
}
