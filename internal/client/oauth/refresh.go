package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

// Timeout bounds one request to an authorisation server.
const Timeout = 30 * time.Second

// Token returns the access token, or nothing if there is no login that still works. It is refreshed
// first if it has expired, or is the one that the server has just rejected.
func (a *Account) Token(rejected string) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r, err := a.load()
	if r == nil {
		return "", err
	}
	old := &oauth2.Token{AccessToken: r.AccessToken, RefreshToken: r.RefreshToken, Expiry: r.Expiry}
	if old.Valid() && old.AccessToken != rejected || old.RefreshToken == "" || old.RefreshToken == a.revoked {
		return old.AccessToken, nil
	}
	// No call's context may end this: the answer may hold the only good refresh token.
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, a.client)
	// The library's own refresh cannot name the resource, which MCP requires.
	fresh, err := (&clientcredentials.Config{
		ClientID: r.ClientID, ClientSecret: r.ClientSecret, TokenURL: r.TokenURL, AuthStyle: r.authStyle(),
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {old.RefreshToken}, "resource": {r.Resource}},
	}).Token(ctx)
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && isFinal(refused.Response.StatusCode) {
		a.revoked = old.RefreshToken
		return old.AccessToken, nil // the server's refusal of it leads to the advice to log in
	} else if err != nil {
		return "", fmt.Errorf("the login could not be refreshed: %w", plain(err))
	}
	return fresh.AccessToken, a.save(r, fresh)
}

func isFinal(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusUnauthorized || status == http.StatusOK
}

var errorCode = regexp.MustCompile(`^[a-z_]{0,40}$`)

// plain drops what an authorisation server said in its own words, which may repeat a credential.
func plain(err error) error {
	refused, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return dial.WithoutURL(err)
	}
	return fmt.Errorf("the authorisation server answered HTTP %d %s", refused.Response.StatusCode, errorCode.FindString(refused.ErrorCode))
}
