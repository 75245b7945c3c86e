package oauth

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const (
	resourceDocument = "tracker.example/.well-known/oauth-protected-resource/mcp"
	providerDocument = "login.example/.well-known/oauth-authorization-server"
	endpoints        = `"authorization_endpoint":"https://login.example/authorize","token_endpoint":"https://login.example/token",` +
		`"registration_endpoint":"https://login.example/register"`
)

// site is a server and its provider, in memory. It answers each host and path with a fixed text.
type site struct {
	pages      map[string]string
	challenge  string
	registered map[string]any
	asked      url.Values // The query of the address that the browser was sent to.
}

// newSite takes pairs of an address and its text, which replace those of a provider that keeps to the rules.
func newSite(pairs ...string) *site {
	s := &site{pages: map[string]string{
		resourceDocument:         resourceAt("https://tracker.example/mcp", "https://login.example"),
		providerDocument:         providerNamed("https://login.example", `,"code_challenge_methods_supported":["S256"]`),
		"login.example/register": `{"client_id":"new"}`,
		"login.example/token":    `{"access_token":"fresh"}`,
	}}
	for i := 0; i < len(pairs); i += 2 {
		s.pages[pairs[i]] = pairs[i+1]
	}
	return s
}

func resourceAt(resource, provider string) string {
	return fmt.Sprintf(`{"resource":%q,"authorization_servers":[%q],"scopes_supported":["read"]}`, resource, provider)
}

func providerNamed(issuer, more string) string {
	return fmt.Sprintf(`{"issuer":%q,%s%s}`, issuer, endpoints, more)
}

func (s *site) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/register" {
		_ = json.NewDecoder(r.Body).Decode(&s.registered)
	}
	switch page := s.pages[r.URL.Host+r.URL.Path]; {
	case r.URL.Path == "/mcp":
		w.Header().Set("WWW-Authenticate", s.challenge)
		w.WriteHeader(http.StatusUnauthorized)
	case page == "":
		w.WriteHeader(http.StatusNotFound)
	default:
		fmt.Fprint(w, page)
	}
}

// login logs in as a person does whose browser is on another machine.
func (s *site) login(t *testing.T, a *Account, l Login) error {
	pasted := make(chan string, 1)
	l.Pasted, l.BadPaste = pasted, func(err error) { t.Error(err) }
	l.Show = func(address string) {
		u, _ := url.Parse(address)
		s.asked = u.Query()
		pasted <- s.asked.Get("redirect_uri") + "?code=c&state=" + s.asked.Get("state")
	}
	return a.Login(t.Context(), l)
}

func (s *site) account(t *testing.T) *Account {
	a := stored(t, "", s.serve)
	testkit.Check(t, os.Remove(a.path))
	return a
}

func TestResourceMayBeSpelledAnotherWayButNotLieElsewhere(t *testing.T) {
	for resource, works := range map[string]bool{
		"https://tracker.example":          true,
		"https://tracker.example/":         true,
		"https://tracker.example/mcp/":     true,
		"https://TRACKER.example:443/mcp":  true,
		"https://tracker.example/m":        false,
		"https://tracker.example/other":    false,
		"https://tracker.example:8443/mcp": false,
		"http://tracker.example/mcp":       false,
		"https://other.example/mcp":        false,
	} {
		s := newSite(resourceDocument, resourceAt(resource, "https://login.example"))
		err := s.login(t, s.account(t), Login{})
		if works {
			testkit.Check(t, err)
			testkit.Equal(t, s.asked.Get("resource"), resource)
		} else {
			testkit.Contains(t, fmt.Sprint(err), resource, "is not https://tracker.example/mcp")
			testkit.Equal(t, len(s.asked)+len(s.registered), 0)
		}
	}
}

func TestProvidersThatBendTheRules(t *testing.T) {
	tenant := resourceAt("https://tracker.example/mcp", "https://login.example/common/v2.0")
	for name, s := range map[string]*site{
		"a slash after the issuer": newSite(providerDocument, providerNamed("https://login.example/", "")),
		"a slash in the server's":  newSite(resourceDocument, resourceAt("https://tracker.example/mcp", "https://login.example/")),
		"no list of PKCE methods":  newSite(providerDocument, providerNamed("https://login.example", "")),
		"a byte order mark":        newSite(providerDocument, "\ufeff"+providerNamed("https://login.example", "")),
		"other types at /register": newSite("login.example/register", `{"client_id":"new","scope":["read"],"jwks":{},"client_secret":null}`),
		"a lifetime in a string":   newSite("login.example/token", `{"access_token":"fresh","expires_in":"3600"}`),
		"a home page for each path": newSite(providerDocument, "<html>",
			"login.example/.well-known/openid-configuration", providerNamed("https://login.example", "")),
		"a template for an issuer": newSite(resourceDocument, tenant,
			"login.example/common/v2.0/.well-known/openid-configuration", providerNamed("https://login.example/{tenantid}/v2.0", "")),
	} {
		t.Run(name, func(t *testing.T) {
			a := s.account(t)
			testkit.Check(t, s.login(t, a, Login{}))
			token, err := a.Token("")
			testkit.Equal(t, []any{token, err, s.registered["scope"]}, []any{"fresh", nil, "read"})
		})
	}
}

func TestProviderThatCannotBeTrustedIsRefusedByName(t *testing.T) {
	elsewhere := func(provider string) *site {
		return newSite(resourceDocument, resourceAt("https://tracker.example/mcp", provider))
	}
	providerWith := func(fields string) *site {
		return newSite(providerDocument, providerNamed("https://login.example", fields))
	}
	for want, s := range map[string]*site{
		`another issuer, "https://other.example"`: newSite(providerDocument, providerNamed("https://other.example", "")),
		"does not offer PKCE":                     providerWith(`,"code_challenge_methods_supported":["plain"]`),
		"neither https nor on this machine":       elsewhere("http://login.example"),
		"in a private network":                    elsewhere("https://10.1.2.3"),
		"not an http or https URL":                providerWith(`,"authorization_endpoint":"file:///x"`),
	} {
		testkit.Contains(t, fmt.Sprint(s.login(t, s.account(t), Login{})), want)
		testkit.Equal(t, len(s.asked), 0)
	}
}

func TestClientMetadataDocumentIsTheClientIDWhereTheProviderTakesOne(t *testing.T) {
	const document = "https://app.example/client.json"
	for takes, want := range map[bool]string{true: document, false: "new"} {
		s := newSite(providerDocument, providerNamed("https://login.example", fmt.Sprint(`,"client_id_metadata_document_supported":`, takes)))
		testkit.Check(t, s.login(t, s.account(t), Login{ClientMetadataURL: document}))
		testkit.Equal(t, []any{s.asked.Get("client_id"), s.registered == nil}, []any{want, takes})
	}
	s := newSite()
	testkit.Contains(t, fmt.Sprint(s.login(t, s.account(t), Login{ClientMetadataURL: "https://app.example/"})), "with a path")
}

func TestNextLoginAddsTheScopeThatACallLacked(t *testing.T) {
	s := newSite()
	s.challenge = `Bearer error_description="" scope="basic"`
	a := s.account(t)
	testkit.Check(t, s.login(t, a, Login{Scopes: []string{"mine"}}))
	testkit.Check(t, a.NoteScope(`Bearer error="insufficient_scope", error_description="no scope=all", scope="write admin"`))
	testkit.Check(t, s.login(t, a, Login{}))
	testkit.Equal(t, s.asked.Get("scope"), "basic mine write admin")
	testkit.Contains(t, fmt.Sprint(a.NoteScope("Bearer scope="+strings.Repeat("x", maxNeededScope+1))), "limit of 8 KiB")
}

func TestPastedLineMustBeThisLoginsAddress(t *testing.T) {
	for line, want := range map[string]string{
		"http://127.0.0.1:1/callback?code=c&state=s\r\n": "<nil>",
		` "127.0.0.1:1/callback?state=s&code=c#_=_" `:    "<nil>", //nolint:gocritic // People paste it with spaces.
		"http://127.0.0.1:1/callback?code=c&state=other": "another login",
		"https://login.example/authorize?state=s":        "not the address",
		"c": "not the address",
	} {
		_, err := parsePasted(line, "s")
		testkit.Contains(t, fmt.Sprint(err), want)
	}
}

func TestClientsThatShareAFileSpendARefreshTokenOnce(t *testing.T) {
	var spent atomic.Int64
	first := stored(t, fixture(t, format), func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token":"fresh","refresh_token":"refresh-%d","expires_in":3600}`, spent.Add(1))
	})
	var clients sync.WaitGroup
	for range 8 {
		a := &Account{server: first.server, path: first.path, lockPath: first.lockPath, client: first.client}
		clients.Go(func() {
			if token, err := a.Token(""); token != "fresh" || err != nil {
				t.Errorf("got %q, %v", token, err)
			}
		})
	}
	clients.Wait()
	testkit.Equal(t, spent.Load(), 1)
}

func TestRefreshNamesTheScopesToAProviderThatRefusesTheResource(t *testing.T) {
	for refusal, want := range map[string][]any{"invalid_target": {"fresh", 2}, "invalid_grant": {"access", 1}} {
		requests := 0
		content := strings.Replace(fixture(t, format), "{", `{"scope":"read",`, 1)
		token, err := stored(t, content, func(w http.ResponseWriter, r *http.Request) {
			requests++
			if r.FormValue("resource") != "" || r.FormValue("scope") != "read" {
				w.WriteHeader(http.StatusBadRequest)
				fmt.Fprintf(w, `{"error":%q}`, refusal)
				return
			}
			fmt.Fprint(w, `{"access_token":"fresh"}`)
		}).Token("")
		testkit.Check(t, err)
		testkit.Equal(t, []any{token, requests}, want)
	}
}

func FuzzChallengeYieldsOnlyWholeScopes(f *testing.F) {
	f.Add(`Bearer realm="a, b", scope="read write", resource_metadata=https://x/y`)
	f.Fuzz(func(t *testing.T, header string) {
		for _, scope := range parseChallenge(header).scopes {
			if scope == "" || strings.ContainsAny(scope, " \r\n") {
				t.Fatalf("%q has the scope %q", header, scope)
			}
		}
	})
}
