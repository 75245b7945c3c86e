package authserver_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/events/webhook"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/authserver"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestChallengeLeadsToTheMetadataAlsoUnderAPrefix(t *testing.T) {
	const base = public + "/team"
	testkit.RunWith(t, attach.Options{}, bridge.Options{PublicURL: base, OAuth: true}, func(t *testing.T, b *testkit.Bridge) {
		get := func(path string) wire.Raw {
			s := b.Request("GET", path, "", "Authorization", "", "Origin", "https://agent.example")
			testkit.Equal(t, s.Header().Get("Access-Control-Allow-Origin"), "*")
			return wire.Raw(s.Body())
		}
		challenge := b.Request("POST", "/team/mcp", "{}", "Authorization", "").Header().Get("WWW-Authenticate")
		testkit.Contains(t, challenge, `resource_metadata="`+base+`/.well-known/oauth-protected-resource/mcp"`)
		testkit.JSON(t, get("/team/.well-known/oauth-protected-resource/mcp").Get("authorization_servers"), `["`+base+`"]`)
		for _, path := range []string{authserver.MetadataPath + "/team", "/team" + authserver.MetadataPath} {
			testkit.Equal(t, get(path).Get("issuer").Text(), base)
			testkit.Equal(t, get(path).Get("token_endpoint").Text(), base+"/token")
			testkit.JSON(t, get(path).Get("code_challenge_methods_supported"), `["S256"]`)
		}
	})
}

func TestOAuthIsOffUnlessAskedForAndNeedsASafeAddress(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		for _, path := range []string{authserver.MetadataPath, authserver.AuthorizePath} {
			testkit.Equal(t, b.Request("GET", path, "").Status(), http.StatusNotFound)
		}
		for want, bad := range map[string]bridge.Options{
			"public URL":     {Token: "t", OAuth: true},
			"https":          {Token: "t", OAuth: true, PublicURL: "http://bridge.example"},
			"authentication": {NoAuth: true, OAuth: true, PublicURL: public},
		} {
			_, err := bridge.New(b.Registry, bad)
			testkit.Contains(t, fmt.Sprint(err), want)
		}
	})
}

func TestBadRequestIsShownAndNeverRedirected(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		for _, c := range []struct{ name, value, want string }{
			{"response_type", "token", "response_type"},
			{"code_challenge_method", "plain", "S256"},
			{"code_challenge", "", "code_challenge"},
			{"resource", "https://bridge.example.org/mcp", "not this bridge"},
			{"resource", public + "/api/tokens", "not this bridge"},
			{"client_id", "x" + a.id, "unknown"},
			{"redirect_uri", callback + "/more", "not one that the agent has named"},
			{"redirect_uri", callback + "?next=1", "not one that the agent has named"},
			{"redirect_uri", "https://agent.example:8443/callback", "not one that the agent has named"},
			{"redirect_uri", "http://localhost:9/cb", "not one that the agent has named"},
			{"redirect_uri", "javascript:alert(1)", "must be an https URL"},
			{"state", strings.Repeat("x", authserver.MaxQuery), "limit"},
		} {
			answer := a.consent(url.Values{c.name: {c.value}}, allHosts)
			testkit.Contains(t, answer.Get("error", "message").Text(), c.want)
		}
		testkit.Contains(t, string(a.consent(url.Values{"state": {"1", "2"}}, "")), "more than once")
		testkit.Contains(t, string(a.consent(nil, `,"decision":"approve","hosts":[]`)), "at least one host")
		testkit.Contains(t, string(a.consent(nil, `,"decision":"approve","hosts":["*"]`)), "a host name")

		denied := a.consent(url.Values{"redirect_uri": {"http://127.0.0.1:53682/cb"}}, `,"decision":"deny"`)
		testkit.Equal(
			t,
			denied.Get("redirect").Text(),
			"http://127.0.0.1:53682/cb?error=access_denied&iss=https%3A%2F%2Fbridge.example&state=a%26b",
		)
	})
}

func TestConsentCannotBeFramedOrForged(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		page := a.Request("GET", authserver.AuthorizePath+"?"+a.query(nil), "", "Authorization", "")
		testkit.Contains(t, page.Header().Get("Content-Security-Policy"), "frame-ancestors 'none'")
		body := fmt.Sprintf(`{"query":%q%s}`, a.query(nil), allHosts)
		post := func(headers ...string) int {
			return a.Request("POST", "/api/console/consent", body, headers...).Status()
		}
		testkit.Equal(t, post("Authorization", "", "Cookie", "pass="+a.pass), http.StatusUnauthorized)
		testkit.Equal(t, post("Authorization", "Bearer "+a.logIn().access), http.StatusUnauthorized)
		testkit.Equal(t, post("Authorization", "Bearer "+a.pass, "Origin", "https://agent.example"), http.StatusForbidden)
		testkit.Equal(t, post("Authorization", "Bearer "+a.pass, "Origin", public), http.StatusOK)
	})
}

func TestRegistrationIsBoundedAndExpires(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		unsafeRedirects := `{"redirect_uris":["http://agent.example/cb","app://cb","https://a.example/#x","https://a.example\\@b.example/"]}`
		longRedirect := `{"redirect_uris":["https://a.example/` + strings.Repeat("x", authserver.MaxRedirectBytes) + `"]}`
		for body, want := range map[string]string{
			`[]`: "invalid_client_metadata",
			`{"client_name":"` + strings.Repeat("x", authserver.MaxMetadata) + `"}`: "invalid_client_metadata",
			`{}`:            "invalid_redirect_uri",
			unsafeRedirects: "invalid_redirect_uri",
			longRedirect:    "invalid_redirect_uri",
		} {
			testkit.Equal(t, a.register(body).Get("error").Text(), want)
		}
		made := a.register(`{"client_name":" Two\nlines\u202e","redirect_uris":["app://cb","` + callback + `"]}`)
		testkit.Equal(t, made.Get("client_name").Text(), "Two lines")
		testkit.JSON(t, made.Get("redirect_uris"), `["`+callback+`"]`)

		got := a.logIn()
		for range 4 { // A grant that is in use goes on after its client's registration.
			time.Sleep(authserver.RegistrationLife / 4)
			got = a.refresh(got)
		}
		testkit.Equal(t, a.works(got.access), true)
		a.pass = a.Pass()
		testkit.Contains(t, string(a.consent(nil, "")), "has expired")
		time.Sleep(authserver.RegistrationLife)
		testkit.Equal(t, a.refresh(got).failure, "invalid_client")
	})
}

func TestClientIDDocumentIsFetchedUnderTheRulesForWebhooks(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		var requests atomic.Int64
		listener, dial := testkit.Listen() // It is in memory, so no address below is really dialled.
		documents := &httptest.Server{
			Listener: listener,
			Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				switch r.URL.Path {
				case "/moved":
					http.Redirect(w, r, "/client.json", http.StatusFound)
				case "/large":
					fmt.Fprintf(w, `{"client_name":%q}`, strings.Repeat("x", authserver.MaxMetadata))
				default:
					fmt.Fprintf(w, `{"client_id":"https://example.com/client.json","client_name":"Hosted","redirect_uris":[%q]}`, callback)
				}
			})},
		}
		documents.StartTLS()
		defer documents.Close()
		address := "1.2.3.4"
		network := webhook.Network{RootCAs: x509.NewCertPool(), Dial: dial, Resolve: func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr(address)}, nil
		}}
		network.RootCAs.AddCert(documents.Certificate())
		node.Of(a.Registry).Events.Network = network

		a.id = "https://example.com/client.json"
		testkit.JSON(
			t,
			a.consent(nil, "").Get("agent"),
			`{"name":"Hosted","publisher":"example.com","destination":"agent.example","local":false}`,
		)
		testkit.Equal(t, a.works(a.refresh(a.logIn()).access), true)
		badDocuments := map[string]string{"/moved": "status 302", "/large": "at most 16 KiB", "/copy": "not its own address", "/": "needs a path"}
		for path, want := range badDocuments {
			testkit.Contains(t, string(a.consent(url.Values{"client_id": {"https://example.com" + path}}, "")), want)
		}

		before := requests.Load()
		address = "127.0.0.1"
		testkit.Contains(t, string(a.consent(nil, "")), "public address")
		address, a.pass = "1.2.3.4", "none" // Someone who is not logged in causes no fetch.
		testkit.Contains(t, string(a.consent(nil, "")), "log in first")
		testkit.Equal(t, requests.Load(), before)
	})
}
