package oauth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// network answers for every host, in memory.
type network http.HandlerFunc

func (n network) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	n(w, r)
	return w.Result(), nil
}

func fixture(t *testing.T, format int) string {
	content, err := os.ReadFile(fmt.Sprintf("testdata/format-%d.json", format))
	testkit.Check(t, err)
	return string(content)
}

// stored returns an account whose file has this content.
func stored(t *testing.T, content string, n network) *Account {
	a, err := Open(&url.URL{Scheme: "https", Host: "tracker.example", Path: "/mcp"}, t.TempDir(), n)
	testkit.Check(t, err)
	testkit.Equal(t, filepath.Base(a.path), "d2c7c461ce5a5dbb362179f73be23178.json")
	testkit.Check(t, os.MkdirAll(filepath.Dir(a.path), 0o700))
	testkit.Check(t, os.WriteFile(a.path, []byte(content), 0o600))
	return a
}

func TestFileOfEachFormatIsRefreshedIntoThePresentOne(t *testing.T) {
	for each := range format + 1 {
		a := stored(t, fixture(t, each), func(w http.ResponseWriter, r *http.Request) {
			id, secret, _ := r.BasicAuth()
			testkit.Equal(t, []string{r.URL.Host, id, secret, r.FormValue("refresh_token"), r.FormValue("resource")},
				[]string{"login.example", "client", "secret", "refresh", "https://tracker.example/mcp"})
			fmt.Fprint(w, `{"access_token":"fresh"}`) // so the old refresh token stays good
		})
		token, err := a.Token("access")
		testkit.Check(t, err)
		testkit.Equal(t, token, "fresh")
		saved, err := os.ReadFile(a.path)
		testkit.Check(t, err)
		testkit.JSON(t, saved, strings.NewReplacer(`"access"`, `"fresh"`, `"expiry":"2026-01-02T03:04:05Z",`, "").Replace(fixture(t, format)))
	}
}

func TestFileThatCannotBeReadIsNamedAndKept(t *testing.T) {
	badFiles := map[string]string{`{"format":2,"access_token":{}}`: "newer bridge-client", `{"format":1}`: "damaged", "{": "damaged"}
	for content, want := range badFiles {
		a := stored(t, content, nil)
		_, err := a.Token("")
		testkit.Contains(t, fmt.Sprint(err), a.path, want)
		kept, _ := os.ReadFile(a.path)
		testkit.Equal(t, string(kept), content)
	}
}

func TestRegisteredClientsSecretStaysWithItsAuthorisationServer(t *testing.T) {
	var authority string
	var posted []string
	a := stored(t, fixture(t, format), func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.Contains(r.URL.Path, "oauth-protected-resource"):
			fmt.Fprintf(w, `{"resource":"https://tracker.example/mcp","authorization_servers":[%q]}`, authority)
		case strings.Contains(r.URL.Path, "oauth-authorization-server"):
			fmt.Fprintf(
				w,
				`{"issuer":"%s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token","code_challenge_methods_supported":["S256"]}`,
				authority,
			)
		case r.URL.Path == "/token":
			posted = append(posted, r.URL.Host)
			fmt.Fprint(w, `{"access_token":"fresh"}`)
		}
	})
	login := func(at string) error {
		var browser sync.WaitGroup
		defer browser.Wait()
		authority = at
		return a.Login(t.Context(), Login{ClientID: "client", ClientSecret: "secret", Show: func(address string) {
			u, _ := url.Parse(address)
			back, _ := http.NewRequestWithContext(
				t.Context(),
				http.MethodGet,
				u.Query().Get("redirect_uri")+"?code=c&state="+u.Query().Get("state"),
				nil,
			)
			browser.Go(func() {
				if page, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(back); err == nil {
					_ = page.Body.Close()
				}
			})
		}})
	}
	testkit.Check(t, login("https://login.example"))
	testkit.Contains(t, fmt.Sprint(login("https://other.example")), "another authorisation server", "log out first")
	testkit.Equal(t, posted, []string{"login.example"})
	_, err := a.Logout()
	testkit.Check(t, err)
	testkit.Check(t, login("https://other.example"))
}

func TestRedirectTakesARefreshTokenToNoOtherHost(t *testing.T) {
	redirects := map[string]bool{
		"https://login.example/moved": true,
		"https://other.example/moved": false,
		"http://login.example/moved":  false,
	}
	for to, follows := range redirects {
		token, err := stored(t, fixture(t, format), func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/moved" {
				testkit.Equal(t, []any{to, follows}, []any{to, true})
				fmt.Fprint(w, `{"access_token":"fresh"}`)
			} else {
				http.Redirect(w, r, to, http.StatusTemporaryRedirect)
			}
		}).Token("access")
		testkit.Equal(t, []bool{token == "fresh", err == nil}, []bool{follows, follows})
	}
}
