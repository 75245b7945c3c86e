package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// LoginTimeout is how long the person has, in the browser.
const LoginTimeout = 5 * time.Minute

// Login says how to log in. Only Show is required.
type Login struct {
	// ClientID is that of a registered client. Without one, we register.
	ClientID, ClientSecret string
	// Scopes replace those that the server suggests.
	Scopes []string
	// Redirect is a loopback URL. The default has a free port.
	Redirect string
	// Header is sent to the server itself, and never to its authorisation server.
	Header http.Header
	// Show sends the person to an http or https URL.
	Show func(address string)
}

// Login runs the authorisation code flow, and stores the tokens.
func (a *Account) Login(ctx context.Context, l Login) error {
	ctx, cancel := context.WithTimeoutCause(ctx, LoginTimeout, fmt.Errorf("the login was not finished within %v", LoginTimeout))
	defer cancel()
	back, err := listen(ctx, l.Redirect)
	if err != nil {
		return err
	}
	defer func() { _ = back.listener.Close() }()
	settings := &auth.AuthorizationCodeHandlerConfig{
		RedirectURL: back.url.String(), Client: a.clientFor(l), RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			return back.fetch(ctx, args.URL, l.Show)
		},
		NewTokenSource: func(_ context.Context, c *oauth2.Config, t *oauth2.Token) (oauth2.TokenSource, error) {
			return oauth2.StaticTokenSource(t), a.save(&record{
				TokenURL: c.Endpoint.TokenURL, AuthMethod: authMethods[c.Endpoint.AuthStyle], ClientID: c.ClientID, ClientSecret: c.ClientSecret, Resource: back.resource,
			}, t)
		},
	}
	l.describe(settings)
	handler, err := auth.NewAuthorizationCodeHandler(settings)
	if err != nil {
		return err
	}
	request, response, err := a.challenge(ctx, l.Header) //nolint:bodyclose // Authorize closes it
	if err != nil {
		return fmt.Errorf("the server cannot be reached: %w", plain(err))
	}
	if err := handler.Authorize(ctx, request, response); err != nil {
		return fmt.Errorf("the login failed: %w", plain(err))
	}
	return nil
}

// clientFor keeps a registered client's credentials with the authorisation server of its last login.
// The MCP server names that, and go-sdk would send them to whichever it names next.
func (a *Account) clientFor(l Login) *http.Client {
	last, _ := a.load() // a damaged file is cured by this login
	if last == nil || last.ClientID != l.ClientID {
		return a.client
	}
	client := *a.client
	client.Transport = pinned{cmp.Or(client.Transport, http.DefaultTransport), last.TokenURL}
	return &client
}

// pinned posts only to the origin of one token endpoint.
type pinned struct {
	http.RoundTripper
	tokenURL string
}

func (p pinned) RoundTrip(r *http.Request) (*http.Response, error) {
	if u, err := url.Parse(p.tokenURL); r.Method == http.MethodGet || err == nil && u.Scheme == r.URL.Scheme && u.Host == r.URL.Host {
		return p.RoundTripper.RoundTrip(r)
	}
	if r.Body != nil {
		_ = r.Body.Close()
	}
	return nil, errors.New("the server names another authorisation server than at this client's last login; if that is right, log out first")
}

func (l Login) describe(settings *auth.AuthorizationCodeHandlerConfig) {
	if len(l.Scopes) > 0 {
		settings.ScopeFilter = func([]string) []string { return l.Scopes }
	}
	if l.ClientID == "" {
		settings.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "mcpbridge", RedirectURIs: []string{settings.RedirectURL}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}}
		return
	}
	if settings.PreregisteredClient = (&oauthex.ClientCredentials{ClientID: l.ClientID}); l.ClientSecret != "" {
		settings.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: l.ClientSecret}
	}
}

// challenge asks the server, with no token, where to log in. The request that it returns has no
// credentials in its URL, which go-sdk sends on to the authorisation server.
func (a *Account) challenge(ctx context.Context, header http.Header) (*http.Request, *http.Response, error) {
	hello := wire.New(wire.MethodInitialize, rpc.Hello(wire.Stateful, nil)).WithID(wire.Int(1)).Encode()
	var request *http.Request
	var response *http.Response
	for _, method := range []string{http.MethodPost, http.MethodGet} { // an SSE server takes only a GET
		var err error
		if request, err = http.NewRequestWithContext(ctx, method, a.server.String(), strings.NewReader(string(hello))); err != nil {
			return nil, nil, err
		}
		maps.Copy(request.Header, header)
		request.Header.Set("Content-Type", mcphttp.JSON)
		request.Header.Set("Accept", mcphttp.JSON+", "+mcphttp.EventStream)
		direct := *a.client
		direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		if response, err = direct.Do(request); err != nil {
			return nil, nil, err
		}
		_ = response.Body.Close()
		if hello = nil; response.StatusCode != http.StatusNotFound && response.StatusCode != http.StatusMethodNotAllowed {
			break
		}
	}
	// Some servers ask for a login only at a call, so it is tried whatever the status was.
	response.StatusCode, response.Body = http.StatusUnauthorized, http.NoBody
	request = request.Clone(ctx)
	request.URL.User, request.URL.RawQuery, request.URL.Fragment = nil, "", ""
	return request, response, nil
}

// callback is where the browser comes back to.
type callback struct {
	url      *url.URL
	listener net.Listener
	resource string // that the login is for
}

func listen(ctx context.Context, redirect string) (*callback, error) {
	u, err := url.Parse(cmp.Or(redirect, "http://127.0.0.1:0/callback"))
	if err != nil || u.Scheme != "http" || !tokenfile.IsLoopback(u.Hostname()) {
		return nil, errors.New("the redirect URI must be on this machine, such as http://127.0.0.1:8123/callback")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80")))
	if err != nil {
		return nil, fmt.Errorf("the browser would have nowhere to come back to: %w", err)
	}
	if _, port, _ := net.SplitHostPort(listener.Addr().String()); u.Port() == "0" {
		u.Host = net.JoinHostPort(u.Hostname(), port)
	}
	return &callback{url: u, listener: listener}, nil
}

// fetch shows the address and waits. A request with another state is not ours, and ends nothing.
func (c *callback) fetch(ctx context.Context, address string, show func(string)) (*auth.AuthorizationResult, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("the authorisation server's address is not an http or https URL")
	}
	c.resource = u.Query().Get("resource")
	answers := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: Timeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != u.Query().Get("state") {
			http.Error(w, "This is not the login that bridge-client is waiting for.", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, "bridge-client has the answer, and shows the outcome. You can close this tab.\n")
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(c.listener) }) // it ends with the server
	defer serving.Wait()
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _ = server.Shutdown(ctx), server.Close() // the page may still be on its way
	}()
	show(address)
	select {
	case answer := <-answers:
		if answer.Get("code") == "" {
			return nil, fmt.Errorf("the authorisation server refused: %s", errorCode.FindString(answer.Get("error")))
		}
		return &auth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
