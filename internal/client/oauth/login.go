package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// LoginTimeout is how long the person has, in the browser.
const LoginTimeout = 5 * time.Minute

// offlineAccess is the scope that asks an OpenID provider for a refresh token.
const offlineAccess = "offline_access"

// Login says how to log in. Only Show is required.
type Login struct {
	// ClientID and ClientSecret are those of a client that was registered beforehand.
	ClientID, ClientSecret string
	// ClientMetadataURL is the address of a client ID metadata document. It serves as the client ID
	// if there is no other and the provider takes such documents. Failing both, we register a client.
	ClientMetadataURL string
	// Scopes replace those that the server suggests.
	Scopes []string
	// Redirect is a loopback URL. The default has a free port.
	Redirect string
	// Header is sent to the server itself, and never to its authorisation server.
	Header http.Header
	// Show sends the person to an http or https URL.
	Show func(address string)
	// Pasted may yield the address on which a browser has ended that cannot reach this machine.
	// BadPaste, which must then be set, is told of each line that is something else.
	Pasted   <-chan string
	BadPaste func(error)
}

// Login runs the authorisation code flow, and stores the tokens.
func (a *Account) Login(ctx context.Context, l Login) error {
	ctx, cancel := context.WithTimeoutCause(ctx, LoginTimeout, fmt.Errorf("the login was not finished within %v", LoginTimeout))
	defer cancel()
	if err := checkClientMetadataURL(l.ClientMetadataURL); err != nil {
		return err
	}
	back, err := listen(ctx, l.Redirect)
	if err != nil {
		return err
	}
	defer func() { _ = back.listener.Close() }()
	challenge, err := a.askServer(ctx, l.Header)
	if err != nil {
		return fmt.Errorf("the server cannot be reached: %w", withoutSecrets(err))
	}
	if err := a.authorize(ctx, l, challenge, back); err != nil {
		return fmt.Errorf("the login failed: %w", withoutSecrets(err))
	}
	return nil
}

// authorize is the login from the server's challenge on.
func (a *Account) authorize(ctx context.Context, l Login, challenge challenge, back *callback) error {
	resource, err := a.findResource(ctx, challenge.metadataURL)
	if err != nil {
		return err
	}
	provider, err := a.findProvider(ctx, resource.AuthorizationServers[0])
	if err != nil {
		return err
	}
	last, _ := a.load() // A damaged file is cured by this login.
	if last != nil && !sameOrigin(last.TokenURL, provider.TokenEndpoint) {
		// The MCP server names the provider, and must not be able to send a client's secret elsewhere.
		if last.ClientID == l.ClientID {
			return errors.New("the server names another authorisation server than at this client's last login; " +
				"if that is right, log out first")
		}
		last = nil
	}
	scopes := chooseScopes(l, challenge, resource, provider, last)
	r := &record{TokenURL: provider.TokenEndpoint, Resource: resource.Resource, Scope: strings.Join(scopes, " ")}
	if err := a.chooseClient(ctx, l, provider, back.url.String(), r); err != nil {
		return err
	}

	config := &oauth2.Config{
		ClientID: r.ClientID, ClientSecret: r.ClientSecret, RedirectURL: back.url.String(), Scopes: scopes,
		Endpoint: oauth2.Endpoint{AuthURL: provider.AuthorizationEndpoint, TokenURL: r.TokenURL, AuthStyle: r.authStyle()},
	}
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	forResource := oauth2.SetAuthURLParam("resource", r.Resource)
	answer, err := back.await(ctx, l, config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), forResource), state)
	if err != nil {
		return err
	}
	if err := provider.checkAnswer(answer); err != nil {
		return err
	}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, a.client)
	token, err := config.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(verifier), forResource)
	if err != nil {
		return err
	}
	r.setToken(token)
	return a.withFileLock(func() error { return a.save(r) })
}

// chooseScopes returns the user's scopes or else the server's. If a call was refused for lack of a
// scope since the last login, which may be nil, it adds that scope and those of the last login.
func chooseScopes(l Login, challenge challenge, resource *resourceMetadata, provider *providerMetadata, last *record) []string {
	scopes := l.Scopes
	if len(scopes) == 0 {
		scopes = challenge.scopes
	}
	if len(scopes) == 0 {
		scopes = resource.Scopes
	}
	if last != nil && last.NeededScope != "" {
		scopes = slices.Concat(scopes, strings.Fields(last.Scope), strings.Fields(last.NeededScope))
	}
	if slices.Contains(provider.Scopes, offlineAccess) {
		scopes = append(slices.Clip(scopes), offlineAccess)
	}
	return distinct(scopes)
}

func distinct(scopes []string) []string {
	var kept []string
	for _, scope := range scopes {
		if !slices.Contains(kept, scope) {
			kept = append(kept, scope)
		}
	}
	return kept
}

// checkAnswer checks the query with which the browser came back. As RFC 9207 asks, the issuer in it
// must be the provider's, letter for letter.
func (p *providerMetadata) checkAnswer(answer url.Values) error {
	switch issuer := answer.Get("iss"); {
	case issuer != "" && issuer != p.Issuer:
		return fmt.Errorf("the answer is from the issuer %s, and not from %s", wire.Quote(issuer), wire.Quote(p.Issuer))
	case answer.Get("code") == "":
		return fmt.Errorf("the authorisation server refused: %s", errorCode.FindString(answer.Get("error")))
	case issuer == "" && p.SendsIssuer:
		return errors.New("the answer does not name its issuer, though the authorisation server says that its answers do")
	}
	return nil
}
