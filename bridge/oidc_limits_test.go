package bridge_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestLimitsOfAJWTAndItsSubject(t *testing.T) {
	withProvider(t, bridge.OIDC{Tenant: "acme"}, func(t *testing.T, w *team, p *provider) {
		padded := func(n int) string { return p.sign(`{"pad":%q}`, strings.Repeat("x", n)) }
		for over, want := range []int{http.StatusOK, http.StatusUnauthorized} {
			size := 16<<10 + over
			pad := (size-len(padded(0)))*3/4 - 2
			for len(padded(pad)) < size {
				pad++
			}
			testkit.Equal(t, []int{len(padded(pad)), w.status(padded(pad), "GET", "/api/hosts")}, []int{size, want})
			testkit.Equal(t, w.status(p.sign(`{"sub":%q}`, strings.Repeat("x", 256+over)), "GET", "/api/hosts"), want)
		}
	})
}

// padding makes one of a provider's documents as long as size.
type padding struct {
	*provider
	path string
	size int
}

func (p padding) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := p.provider.RoundTrip(r)
	if err == nil && r.URL.Path == p.path {
		document, _ := io.ReadAll(response.Body)
		response.Body = io.NopCloser(bytes.NewReader(append(document, strings.Repeat(" ", p.size-len(document))...)))
	}
	return response, err
}

func TestLimitOfAProvidersDocuments(t *testing.T) {
	for _, path := range []string{"/.well-known/openid-configuration", "/keys"} {
		for over, want := range []int{http.StatusOK, http.StatusServiceUnavailable} {
			synctest.Test(t, func(t *testing.T) {
				p := newProvider(t, bridge.OIDC{Tenant: "acme"})
				p.options.OIDC.Client.Transport = padding{p, path, 1<<20 + over}
				testkit.Equal(t, []any{path, startTeam(t, attach.Options{}, p.options).status(p.sign(`{}`), "GET", "/api/hosts")}, []any{path, want})
			})
		}
	}
}
