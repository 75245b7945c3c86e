package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

const (
	// Timeout bounds one request to an authorisation server.
	Timeout = 30 * time.Second
	// maxNeededScope bounds the bytes of the scopes that are kept for the next login.
	maxNeededScope = 8 << 10
)

// Token returns the access token, or the empty string if there is no login. The token is refreshed
// first if it has expired, or is the one that the server has just rejected.
func (a *Account) Token(rejected string) (token string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r, err := a.load()
	if r == nil {
		return "", err
	}
	if !a.needsRefreshLocked(r, rejected) {
		return r.AccessToken, nil
	}
	err = a.withFileLock(func() error {
		latest, err := a.load()
		if latest == nil {
			return err
		}
		// Another process may have refreshed while we waited. A provider that rotates refresh tokens
		// would revoke the login if we spent the old one again.
		if latest.AccessToken == r.AccessToken {
			err = a.refreshLocked(latest)
		}
		token = latest.AccessToken
		return err
	})
	if err != nil {
		return "", fmt.Errorf("the login could not be refreshed: %w", withoutSecrets(err))
	}
	return token, nil
}

func (a *Account) needsRefreshLocked(r *record, rejected string) bool {
	usable := (&oauth2.Token{AccessToken: r.AccessToken, Expiry: r.Expiry}).Valid() && r.AccessToken != rejected
	return !usable && r.RefreshToken != "" && r.RefreshToken != a.revoked
}

// refreshLocked gives r a new token and stores it. If the provider refuses for good, r keeps the old
// token, whose rejection by the server then leads to the advice to log in.
func (a *Account) refreshLocked(r *record) error {
	fresh, err := a.redeem(r, url.Values{"resource": {r.Resource}})
	// Microsoft Entra ID refuses the resource here, which MCP requires, and wants the scopes instead.
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok &&
		refusal.Response.StatusCode == http.StatusBadRequest && refusal.ErrorCode != "invalid_grant" {
		params := url.Values{}
		if r.Scope != "" {
			params.Set("scope", r.Scope)
		}
		fresh, err = a.redeem(r, params)
	}
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && isFinal(refusal.Response.StatusCode) {
		a.revoked = r.RefreshToken
		return nil
	}
	if err != nil {
		return err
	}
	r.setToken(fresh)
	return a.save(r)
}

// redeem spends the refresh token. The library's own refresh takes no further parameters.
func (a *Account) redeem(r *record, params url.Values) (*oauth2.Token, error) {
	params.Set("grant_type", "refresh_token")
	params.Set("refresh_token", r.RefreshToken)
	config := clientcredentials.Config{
		ClientID: r.ClientID, ClientSecret: r.ClientSecret, TokenURL: r.TokenURL, AuthStyle: r.authStyle(), EndpointParams: params,
	}
	// No call's context may end this: the answer may hold the only good refresh token.
	return config.Token(context.WithValue(context.Background(), oauth2.HTTPClient, a.client))
}

// isFinal reports whether a refusal with this status is for good. GitHub refuses with 200.
func isFinal(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusUnauthorized || status == http.StatusOK
}

// NoteScope takes the WWW-Authenticate header of a refusal for lack of scope, and has the next login
// ask for the scopes that it names.
func (a *Account) NoteScope(header string) error {
	return a.withFileLock(func() error {
		r, err := a.load()
		if r == nil {
			return err
		}
		needed := strings.Join(distinct(append(strings.Fields(r.NeededScope), parseChallenge(header).scopes...)), " ")
		if len(needed) > maxNeededScope {
			return fmt.Errorf("the server asks for more scopes than the limit of %d KiB", maxNeededScope>>10)
		}
		if needed == r.NeededScope {
			return nil
		}
		r.NeededScope = needed
		return a.save(r)
	})
}

var errorCode = regexp.MustCompile(`^[a-z_]{0,40}$`)

// withoutSecrets drops a URL, and what an authorisation server said in its own words. Either may hold a credential.
func withoutSecrets(err error) error {
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return dial.WithoutURL(err)
	}
	return fmt.Errorf("the authorisation server answered HTTP %d %s", refusal.Response.StatusCode, errorCode.FindString(refusal.ErrorCode))
}
