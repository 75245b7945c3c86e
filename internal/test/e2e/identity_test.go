//go:build unix

package e2e

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func (s *server) as(token string) []string {
	return append(slices.Clone(s.env), "MCPBRIDGE_TOKEN="+token)
}

func (s *server) createToken(t *testing.T, env []string, flags ...string) string {
	t.Helper()
	return strings.TrimSpace(run(t, 0, env, built("bridge-server"), append([]string{"token", "create"}, flags...)...))
}

func TestTokensAreMadeListedAndRevokedByCommand(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	admin := s.as(s.createToken(t, s.env, "--tenant", "acme", "--administer", "--label", "Acme's own"))
	hostToken := s.createToken(t, append(admin, "MCPBRIDGE_LOCATION=/elsewhere"), "--attach", "hello")
	agent := s.as(s.createToken(t, admin, "--tool", "hello_*", "--session", "ada", "--ttl", "1h"))
	host := start(t, s.as(hostToken), built("host"))
	host.await("attached")
	testkit.Equal(t, run(t, 0, agent, built("bridge-client"), "call", "hello_greet", `{"name": "Ada"}`), "Hello, Ada, from session ada\n")
	testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), "call", "hello_greet"), "not connected")
	testkit.Contains(t, run(t, 1, agent, built("bridge-server"), "token", "list"), "mint or administer")
	testkit.Contains(t, run(t, 1, admin, built("bridge-server"), "login", "--tenant", "default"), "may not use the tenant")
	testkit.Contains(t, run(t, 1, admin, built("bridge-server"), "token", "create", "--tool", "*", "--session", ""), "empty entry")

	list := run(t, 0, s.env, built("bridge-server"), "token", "list")
	testkit.Contains(t, list, "Acme's own", `{"attach":{"names":["hello"]}}`, "never")
	testkit.Equal(t, strings.Count(list, " acme "), 3)
	testkit.Contains(t, run(t, 0, admin, built("bridge-server"), "token", "revoke", hostToken), "Revoked")
	host.await("4401")
	testkit.Equal(t, strings.Contains(list+s.text(), hostToken), false)
}

// The commands of the manual's section on tabs, as they stand there.
func TestManualMintsATabsTokenWithCurl(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/security.md")
	testkit.Check(t, err)
	s := startServer(t)
	script := strings.Join(regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllString(string(manual), -1), "")
	script = strings.NewReplacer("```sh", "", "```", "", "http://127.0.0.1:7777", s.url).Replace(script)
	made := run(t, 0, append(s.env, "PATH="+bin+":"+os.Getenv("PATH")), "sh", "-ec", script)
	testkit.Contains(t, made, `"tenant":"acme"`, `"sessions":["ada"]`, `"token":"mcpb_`)
}

// identityProvider signs JWTs for ada of acme, for the resource and the scope that a client asks for.
type identityProvider struct {
	url    string
	key    jose.JSONWebKey
	grants sync.Map // the query of the authorization, by its code
}

func (p *identityProvider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path {
	case "/.well-known/openid-configuration":
		const configuration = `{"issuer":"%s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token",
			"registration_endpoint":"%[1]s/register","jwks_uri":"%[1]s/keys","response_types_supported":["code"],
			"subject_types_supported":["public"],"id_token_signing_alg_values_supported":["RS256"],
			"code_challenge_methods_supported":["S256"],"token_endpoint_auth_methods_supported":["none"]}`
		fmt.Fprintf(w, configuration, p.url)
	case "/keys":
		fmt.Fprintf(w, `{"keys":[%s]}`, wire.Marshal(p.key.Public()))
	case "/register":
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, `{"client_id":"registered","token_endpoint_auth_method":"none","redirect_uris":["http://127.0.0.1/callback"]}`)
	case "/authorize":
		code := rand.Text()
		p.grants.Store(code, r.URL.Query())
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?code="+code+"&state="+url.QueryEscape(r.FormValue("state")), http.StatusFound)
	case "/token":
		found, _ := p.grants.LoadAndDelete(r.FormValue("code"))
		asked, _ := found.(url.Values)
		sum := sha256.Sum256([]byte(r.FormValue("code_verifier")))
		if base64.RawURLEncoding.EncodeToString(sum[:]) != asked.Get("code_challenge") {
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
			return
		}
		signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: p.key}, nil)
		signed, _ := signer.Sign(wire.Marshal(map[string]any{
			"iss":   p.url,
			"sub":   "ada",
			"org":   "acme",
			"aud":   asked.Get("resource"),
			"scope": asked.Get("scope"),
			"exp":   time.Now().Add(time.Hour).Unix(),
		}))
		jwt, _ := signed.CompactSerialize()
		fmt.Fprintf(w, `{"token_type":"Bearer","access_token":%q,"expires_in":3600}`, jwt)
	default:
		http.NotFound(w, r)
	}
}

func TestSDKAgentsLogInByThemselves(t *testing.T) {
	t.Parallel()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testkit.Check(t, err)
	p := &identityProvider{url: "http://" + servers.FreeAddress(t), key: jose.JSONWebKey{Key: key, KeyID: "1"}}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", strings.TrimPrefix(p.url, "http://"))
	testkit.Check(t, err)
	provider := &httptest.Server{Listener: listener, Config: &http.Server{Handler: p}}
	provider.Start()
	defer provider.Close()

	address := servers.FreeAddress(t)
	base := "http://" + address + "/bridge"
	s := &server{env: []string{"MCPBRIDGE_DATA=" + t.TempDir(), "MCPBRIDGE_BRIDGE=" + base}}
	s.launch(t, address, "--public-url", base, "--oidc-issuer", p.url, "--oidc-tenant", "{org}", "--oidc-session", "{sub}")
	start(t, s.as(s.createToken(t, s.env, "--tenant", "acme", "--attach", "hello")), built("host")).await("attached")

	for _, major := range []string{"1", "2"} {
		testkit.Contains(t, run(t, 0, nil, "node", "peers/login-agent.mjs", major, base+"/mcp"), "Hello, TypeScript, from session ada")
	}
	client := &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	for path, tool := range map[string]string{"/mcp": "hello_greet", "/mcp/hello?session=ada": "greet"} {
		login, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
			DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
				Metadata: &oauthex.ClientRegistrationMetadata{RedirectURIs: []string{"http://127.0.0.1/callback"}},
			},
			Client: client,
			AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
				request, _ := http.NewRequestWithContext(ctx, http.MethodGet, args.URL, nil)
				response, err := client.Do(request)
				if err != nil {
					return nil, err
				}
				defer response.Body.Close()
				back, err := response.Location()
				if err != nil {
					return nil, err
				}
				return &auth.AuthorizationResult{Code: back.Query().Get("code"), State: back.Query().Get("state")}, nil
			},
		})
		testkit.Check(t, err)
		transport := &mcp.StreamableClientTransport{Endpoint: base + path, HTTPClient: client, OAuthHandler: login}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil).Connect(t.Context(), transport, nil)
		testkit.Check(t, err)
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: map[string]any{"name": "Go"}})
		testkit.Check(t, errors.Join(err, session.Close()))
		testkit.Contains(t, string(wire.Marshal(result)), "Hello, Go, from session ada")
	}
}
