package oauth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// go-sdk compares the URLs in metadata letter for letter, and passes over a document that differs
// without saying so. Real providers add or drop a slash, a path or a port, so discovery is done here.
// What must agree is the origin, since that decides who gets a token.

// maxDocument bounds what is read of a provider's answer.
const maxDocument = 1 << 20

// resourceMetadata is what an MCP server says about logging in to it (RFC 9728).
type resourceMetadata struct {
	Resource             string   `json:"resource"`
	AuthorizationServers []string `json:"authorization_servers"`
	Scopes               []string `json:"scopes_supported"`
}

// providerMetadata is what an authorisation server says about itself (RFC 8414).
type providerMetadata struct {
	Issuer                string   `json:"issuer"`
	AuthorizationEndpoint string   `json:"authorization_endpoint"`
	TokenEndpoint         string   `json:"token_endpoint"`
	RegistrationEndpoint  string   `json:"registration_endpoint"`
	Scopes                []string `json:"scopes_supported"`
	AuthMethods           []string `json:"token_endpoint_auth_methods_supported"`
	ChallengeMethods      []string `json:"code_challenge_methods_supported"`
	TakesClientDocuments  bool     `json:"client_id_metadata_document_supported"`
	SendsIssuer           bool     `json:"authorization_response_iss_parameter_supported"`
}

// findResource reads the server's metadata, first at the address that it has named, if any. The
// result has at least one authorisation server: by default, the server's own origin.
func (a *Account) findResource(ctx context.Context, named string) (*resourceMetadata, error) {
	origin := mcphttp.Origin(a.server)
	wellKnown, path := origin+"/.well-known/oauth-protected-resource", a.server.EscapedPath()
	var mismatch error
	for _, address := range distinct([]string{named, wellKnown + strings.TrimSuffix(path, "/"), wellKnown + path, wellKnown}) {
		var m resourceMetadata
		if a.getJSON(ctx, address, &m) != nil || m.Resource == "" {
			continue
		}
		if !covers(m.Resource, a.server) {
			mismatch = cmp.Or(mismatch, fmt.Errorf("the server's metadata is for the resource %s, which is not %s or a part of its path",
				wire.Quote(m.Resource), origin+path))
			continue
		}
		if len(m.AuthorizationServers) == 0 {
			m.AuthorizationServers = []string{origin}
		}
		return &m, nil
	}
	if mismatch != nil {
		return nil, mismatch
	}
	// The URL's query is left out: it may hold a key that is for the server alone.
	return &resourceMetadata{Resource: origin + path, AuthorizationServers: []string{origin}}, nil
}

// covers reports whether a token for the resource is one for the server: the origin is the same, and
// the server's path is the resource's or lies under it.
func covers(resource string, server *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && mcphttp.Origin(u) == mcphttp.Origin(server) &&
		strings.HasPrefix(server.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}

// findProvider reads an authorisation server's metadata. One that has none is taken to have the
// endpoints that the revision 2025-03-26 prescribes.
func (a *Account) findProvider(ctx context.Context, issuer string) (*providerMetadata, error) {
	u, err := a.checkAddress(issuer)
	if err != nil {
		return nil, err
	}
	origin, path := mcphttp.Origin(u), strings.TrimSuffix(u.EscapedPath(), "/")
	var failure error
	for _, address := range distinct([]string{
		origin + "/.well-known/oauth-authorization-server" + path,
		origin + "/.well-known/openid-configuration" + path,
		origin + path + "/.well-known/openid-configuration",
	}) {
		var p providerMetadata
		err := a.getJSON(ctx, address, &p)
		if err == nil && p.TokenEndpoint != "" {
			return &p, a.checkProvider(&p, issuer)
		}
		if !errors.Is(err, errNoDocument) {
			failure = cmp.Or(failure, err)
		}
	}
	if failure != nil {
		return nil, fmt.Errorf("the metadata of %s cannot be read: %w", origin, withoutSecrets(failure))
	}
	return &providerMetadata{
		Issuer:                issuer,
		AuthorizationEndpoint: origin + path + "/authorize",
		TokenEndpoint:         origin + path + "/token",
		RegistrationEndpoint:  origin + path + "/register",
	}, nil
}

func (a *Account) checkProvider(p *providerMetadata, issuer string) error {
	if !sameOrigin(p.Issuer, issuer) {
		return fmt.Errorf("the metadata of %s names another issuer, %s", wire.Quote(issuer), wire.Quote(p.Issuer))
	}
	// We always use PKCE. Some providers that support it, such as Microsoft Entra ID, list no methods.
	if len(p.ChallengeMethods) > 0 && !slices.Contains(p.ChallengeMethods, "S256") {
		return fmt.Errorf("%s does not offer PKCE with S256", wire.Quote(issuer))
	}
	_, badAuthorization := a.checkAddress(p.AuthorizationEndpoint)
	_, badToken := a.checkAddress(p.TokenEndpoint)
	return cmp.Or(badAuthorization, badToken)
}

// checkAddress parses an address that a server has named. Unless it is on the server's own origin or on
// loopback, it must be https, and not a private IP address other than the server's.
func (a *Account) checkAddress(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, fmt.Errorf("the address %s is not an http or https URL", wire.Quote(address))
	}
	ip, notIP := netip.ParseAddr(u.Hostname())
	ip = ip.Unmap()
	switch {
	case mcphttp.Origin(u) == mcphttp.Origin(a.server), tokenfile.IsLoopback(u.Hostname()):
	case u.Scheme != "https":
		return nil, fmt.Errorf("the address %s is neither https nor on this machine", wire.Quote(address))
	case notIP == nil && u.Hostname() != a.server.Hostname() && (!ip.IsGlobalUnicast() || ip.IsPrivate() || sharedSpace.Contains(ip)):
		return nil, fmt.Errorf("the address %s is in a private network", wire.Quote(address))
	}
	return u, nil
}

// sharedSpace is private to a carrier or a VPN (RFC 6598).
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

func sameOrigin(a, b string) bool {
	first, badFirst := url.Parse(a)
	second, badSecond := url.Parse(b)
	return badFirst == nil && badSecond == nil && mcphttp.Origin(first) == mcphttp.Origin(second)
}

// errNoDocument means that an address has nothing for us, so the next one is tried.
var errNoDocument = errors.New("there is no document")

func (a *Account) getJSON(ctx context.Context, address string, document any) error {
	status, body, err := a.fetch(ctx, http.MethodGet, address, nil)
	switch {
	case err != nil:
		return err
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("it answered HTTP %d", status)
	case status != http.StatusOK || !json.Valid(body): // Many sites answer any path with their home page.
		return errNoDocument
	}
	return json.Unmarshal(body, document)
}

// fetch makes a request that carries no credential, with a body of JSON or none.
func (a *Account) fetch(ctx context.Context, method, address string, body []byte) (status int, answer []byte, err error) {
	if _, err := a.checkAddress(address); err != nil {
		return 0, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Accept", mcphttp.JSON)
	if body != nil {
		request.Header.Set("Content-Type", mcphttp.JSON)
	}
	response, err := a.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(response.Body, maxDocument))
	return response.StatusCode, bytes.TrimPrefix(answer, []byte("\ufeff")), err
}
