package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// The ways in which a client proves itself at the token endpoint.
const (
	authNone  = "none"
	authPost  = "client_secret_post"
	authBasic = "client_secret_basic"
)

func checkClientMetadataURL(address string) error {
	u, err := url.Parse(address)
	if address != "" && (err != nil || u.Scheme != "https" || u.Host == "" || len(u.Path) < 2 || u.User != nil || u.Fragment != "") {
		return errors.New("the address of a client ID metadata document must be an https URL with a path")
	}
	return nil
}

// chooseClient fills in the client of r: the user's own, their metadata document, or a new one.
func (a *Account) chooseClient(ctx context.Context, l Login, p *providerMetadata, redirect string, r *record) error {
	switch {
	case l.ClientID != "":
		r.ClientID, r.ClientSecret, r.AuthMethod = l.ClientID, l.ClientSecret, p.firstMethod(authPost, authBasic)
	case l.ClientMetadataURL != "" && p.TakesClientDocuments:
		r.ClientID = l.ClientMetadataURL
	case p.RegistrationEndpoint != "":
		if err := a.register(ctx, p, redirect, r); err != nil {
			return err
		}
	case p.TakesClientDocuments:
		return errors.New("the authorisation server registers no clients; give --client-metadata-url, or oauth.clientId in the entry")
	default:
		return errors.New("the authorisation server registers no clients; register one with it, and give oauth.clientId in the entry")
	}
	if r.ClientSecret == "" || r.AuthMethod == authNone { // The ID then goes in the form.
		r.AuthMethod = authPost
	}
	return nil
}

// firstMethod returns the first of these that the provider lists, or the empty string.
func (p *providerMetadata) firstMethod(methods ...string) string {
	for _, method := range methods {
		if slices.Contains(p.AuthMethods, method) {
			return method
		}
	}
	return ""
}

// register makes a new client for r's scopes (RFC 7591).
func (a *Account) register(ctx context.Context, p *providerMetadata, redirect string, r *record) error {
	method := cmp.Or(p.firstMethod(authNone, authPost, authBasic), authNone)
	request := wire.Object{}.
		WithText("client_name", "mcpbridge").
		WithText("application_type", "native").
		WithText("token_endpoint_auth_method", method).
		WithText("scope", r.Scope). // Some providers grant a client only the scopes that it was registered with.
		With("redirect_uris", wire.Marshal([]string{redirect})).
		With("grant_types", wire.Raw(`["authorization_code","refresh_token"]`)).
		With("response_types", wire.Raw(`["code"]`))
	status, body, err := a.fetch(ctx, http.MethodPost, p.RegistrationEndpoint, request.Raw())
	if err != nil {
		return fmt.Errorf("no client could be registered: %w", withoutSecrets(err))
	}
	var answer struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
		Method string `json:"token_endpoint_auth_method"`
		Error  string `json:"error"`
	}
	_ = json.Unmarshal(body, &answer) // What is unreadable has no ID.
	if status/100 != 2 || answer.ID == "" {
		return fmt.Errorf("%s registered no client: it answered HTTP %d %s; if you have a client there, give oauth.clientId in the entry",
			wire.Quote(p.Issuer), status, errorCode.FindString(answer.Error))
	}
	r.ClientID, r.ClientSecret = answer.ID, answer.Secret
	r.AuthMethod = cmp.Or(answer.Method, p.firstMethod(authPost, authBasic))
	return nil
}
