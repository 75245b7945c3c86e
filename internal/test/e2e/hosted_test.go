package e2e

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestGoSDKLogsInWithOnlyTheURLAndAPersonsApproval(t *testing.T) {
	t.Parallel()
	s := startServer(t) // The first start only finds a free port, which the public URL must name.
	s.stop()
	s.launch(t, strings.TrimPrefix(s.url, "http://"), "--public-url", s.url, "--oauth")
	start(t, s.env, built("host")).await("attached")
	callback := httptest.NewServer(http.NotFoundHandler())
	defer callback.Close()
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()

	metadata := &oauthex.ClientRegistrationMetadata{ClientName: "Go agent", RedirectURIs: []string{callback.URL}}
	login, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{Metadata: metadata},
		Client:                          client,
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			link := strings.TrimSpace(run(t, 0, s.env, built("bridge-server"), "login"))
			person := start(t, nil, "node", "../../../web/test/approve.ts", link, args.URL, "hello")
			back, err := url.ParseQuery(person.await(`\?(code=\S+)\n`))
			return &auth.AuthorizationResult{Code: back.Get("code"), State: back.Get("state"), Iss: back.Get("iss")}, err
		},
	})
	testkit.Check(t, err)
	transport := &mcp.StreamableClientTransport{Endpoint: s.url + "/mcp?session=ada", HTTPClient: client, OAuthHandler: login}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil).Connect(t.Context(), transport, nil)
	testkit.Check(t, err)
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "hello_greet", Arguments: map[string]any{"name": "Go"}})
	testkit.Check(t, errors.Join(err, session.Close()))
	testkit.Contains(t, string(wire.Marshal(result)), "Hello, Go, from session ada")
	testkit.Contains(t, run(t, 0, s.env, built("bridge-server"), "token", "list"), "Go agent (127.0.0.1)", `"tools":["hello_*"]`)
}
