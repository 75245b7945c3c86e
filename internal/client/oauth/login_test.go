package oauth

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestLoginAsksForItsScopesAndEndsOnlyWithItsOwnAnswer(t *testing.T) {
	a := stored(t, fixture(t, format), func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "oauth-protected-resource") {
			fmt.Fprint(w, `{"resource":"https://tracker.example/mcp","authorization_servers":["https://login.example"],"scopes_supported":["all"]}`)
		} else {
			fmt.Fprintf(
				w,
				`{"issuer":"%s","authorization_endpoint":"%[1]s/a","token_endpoint":"%[1]s/t","code_challenge_methods_supported":["S256"]}`,
				"https://login.example",
			)
		}
	})
	var browser sync.WaitGroup
	var asked url.Values
	var statuses []int
	err := a.Login(t.Context(), Login{ClientID: "client", Scopes: []string{"read"}, Show: func(address string) {
		u, _ := url.Parse(address)
		asked = u.Query()
		browser.Go(func() {
			for _, query := range []string{"?code=c&state=earlier", "?error=access_denied&state=" + asked.Get("state")} {
				back, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, asked.Get("redirect_uri")+query, nil)
				if page, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(back); err == nil {
					statuses = append(statuses, page.StatusCode)
					_ = page.Body.Close()
				}
			}
		})
	}})
	browser.Wait()
	testkit.Contains(t, fmt.Sprint(err), "refused: access_denied")
	testkit.Equal(t, []any{asked.Get("scope"), statuses}, []any{"read", []int{http.StatusBadRequest, http.StatusOK}})
}
