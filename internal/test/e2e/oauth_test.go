//go:build unix

package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// authority is an authorisation server that checks PKCE and the resource, and takes each refresh token once.
type authority struct {
	url, resource string

	mu                         sync.Mutex
	challenge, access, refresh string
	issued, lifetime           int
}

func (a *authority) change(edit func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	edit()
}

func (a *authority) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	verifier := sha256.Sum256([]byte(r.FormValue("code_verifier")))
	switch ours := r.FormValue("resource") == a.resource && r.FormValue("client_id") == "registered"; {
	case r.Header.Get("X-Team") != "":
		w.WriteHeader(http.StatusTeapot) // that header is for the server alone
	case r.URL.Path == "/.well-known/oauth-authorization-server":
		fmt.Fprintf(
			w,
			`{"issuer":"%s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token","registration_endpoint":"%[1]s/register",
			"code_challenge_methods_supported":["S256"],"token_endpoint_auth_methods_supported":["client_secret_post"]}`,
			a.url,
		)
	case r.URL.Path == "/register":
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, `{"client_id":"registered","token_endpoint_auth_method":"none"}`)
	case r.URL.Path == "/authorize" && ours:
		a.challenge = r.FormValue("code_challenge")
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?code=granted&state="+url.QueryEscape(r.FormValue("state")), http.StatusFound)
	case ours && r.FormValue("code") == "granted" && base64.RawURLEncoding.EncodeToString(verifier[:]) == a.challenge,
		ours && r.FormValue("grant_type") == "refresh_token" && r.FormValue("refresh_token") == a.refresh:
		a.issued++
		a.access, a.refresh = fmt.Sprint("access-hunter", a.issued), fmt.Sprint("refresh-hunter", a.issued)
		fmt.Fprintf(w, `{"token_type":"Bearer","access_token":%q,"refresh_token":%q,"expires_in":%d}`, a.access, a.refresh, a.lifetime)
	default:
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":"invalid_grant","error_description":"no %s"}`, r.FormValue("refresh_token"))
	}
}

func TestLoginRefreshAndANewLoginWhileTheClientRuns(t *testing.T) {
	t.Parallel()
	s, g, a := startServer(t), newGateway(t), &authority{lifetime: 1} // the first token has expired by its first use
	a.url = serveHTTP(t, a.ServeHTTP)
	var foreign atomic.Value // a session that belongs to an earlier login
	a.resource = serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		var good bool
		a.change(func() { good = r.Header.Get("Authorization") == "Bearer "+a.access })
		switch {
		case r.URL.Path == "/about":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%q]}`, a.resource, a.url)
		case good && r.Header.Get("Mcp-Session-Id") == foreign.Load():
			w.WriteHeader(http.StatusForbidden)
		case good:
			g.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="http://`+r.Host+`/about"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}) + "/mcp"
	// With no stream, only a new token can explain a new list.
	path := saveConfig(
		t,
		t.TempDir(),
		`{"mcpServers": {"h": {"url": "%s?key=url-hunter", "headers": {"X-Team": "blue"}, "standalone_sse": false}}}`,
		a.resource,
	)
	said := ""
	login := func(args ...string) {
		p := start(t, s.env, built("bridge-client"), append([]string{"login", "--no-browser"}, args...)...)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, p.await(`  (http\S+)\n`), nil)
		testkit.Check(t, err)
		page, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
		testkit.Check(t, err)
		testkit.Check(t, page.Body.Close())
		testkit.Equal(t, p.wait(), 0)
		said += p.text()
	}
	testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), "--name", "h", "--url", a.resource), "HTTP 401", "bridge-client login")
	login("h", "--config", path)
	files, _ := filepath.Glob(strings.TrimPrefix(s.env[0], "MCPBRIDGE_DATA=") + "/oauth/*")
	info, err := os.Stat(files[0])
	testkit.Check(t, err)
	testkit.Equal(t, []any{len(files), info.Mode()}, []any{1, os.FileMode(0o600)})
	a.change(func() { a.lifetime = 3600 })
	host := s.publish(t, "--config", path)
	testkit.Equal(t, s.client(t, "call", "h_count"), "1\n")

	a.change(func() { a.access = "withdrawn" })
	agent, calls := goAgent(t, s, "/mcp", "2025-11-25"), sync.WaitGroup{}
	for range 5 {
		calls.Go(func() { agent.start("callTool", []byte(`{"name":"h_count","arguments":{}}`)) })
	}
	calls.Wait()
	for range 5 {
		testkit.Contains(t, agent.outcome(), "result")
	}
	a.change(func() { testkit.Equal(t, []int64{int64(a.issued), g.calls.Load()}, []int64{3, 6}) })

	s.client(t, "list")
	a.change(func() { a.access, a.refresh = "withdrawn", "withdrawn" })
	said += run(t, 1, s.env, built("bridge-client"), "call", "h_count")
	testkit.Contains(t, said, "HTTP 401", "bridge-client login")
	g.AddTool(&mcp.Tool{Name: "admin", InputSchema: map[string]any{"type": "object"}}, nil)
	login(
		"h",
		"--config",
		saveConfig(t, t.TempDir(), `{"mcpServers": {"h": {"url": "%s?key=url-hunter", "oauth": {"clientId": "registered"}}}}`, a.resource),
	)
	testkit.Equal(t, s.client(t, "call", "h_count"), "7\n")
	testkit.Contains(t, s.client(t, "list"), "h_admin")
	for session := range g.Sessions() {
		foreign.Store(session.ID())
	}
	login("h", "--config", path)
	testkit.Equal(t, s.client(t, "call", "h_count"), "8\n")
	testkit.Equal(t, strings.Contains(said+host.text()+s.client(t, "status"), "hunter"), false)

	testkit.Equal(t, s.client(t, "logout", "h", "--config", path), "Logged out.\n")
	testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), "call", "h_count"), "HTTP 401")
}
