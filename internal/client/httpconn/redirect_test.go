package httpconn

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestRedirectIsFollowedOnlyWithTheSameMethodAndRecipient(t *testing.T) {
	for _, c := range []struct {
		status   int
		to       string
		requests int
		answered bool
	}{
		{http.StatusTemporaryRedirect, "/mcp/", 2, true},
		{http.StatusPermanentRedirect, "http://server.example/mcp/", 2, true},
		{http.StatusFound, "/mcp/", 1, false},
		{http.StatusTemporaryRedirect, "http://other.example/mcp/", 1, false},
		{http.StatusTemporaryRedirect, "http://server.example:81/mcp/", 1, false},
		{http.StatusTemporaryRedirect, "https://server.example:8443/mcp/", 1, false},
		{http.StatusTemporaryRedirect, "http://SERVER.example:80/mcp/", 2, true},
		{http.StatusTemporaryRedirect, "/again", 6, false},
	} {
		answer, asked := exchangeWith(t, statelessCall, func(w http.ResponseWriter, r *http.Request, _ *wire.Message) {
			if r.URL.Path != "/mcp/" {
				http.Redirect(w, r, c.to, c.status)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"jsonrpc":"2.0","id":1,"result":{}}`)
		})
		testkit.Equal(t, []any{c.to, len(asked), answer.Error == nil}, []any{c.to, c.requests, c.answered})
		if !c.answered {
			testkit.Failed(t, answer, "http_error", "no", fmt.Sprint(c.status))
		}
	}
}

func TestRedirectMayGoUpToHTTPSButNeverDown(t *testing.T) {
	for _, c := range []struct {
		from, to string
		follows  bool
	}{
		{"http://server.example/mcp", "https://server.example/mcp", true},
		{"https://server.example/mcp", "http://server.example/mcp", false},
		{"http://server.example/mcp", "https://other.example/mcp", false},
		{"http://server.example:81/mcp", "https://server.example:81/mcp", false},
	} {
		from := httptest.NewRequestWithContext(t.Context(), http.MethodPost, c.from, nil)
		to := httptest.NewRequestWithContext(t.Context(), http.MethodPost, c.to, nil)
		testkit.Equal(t, []any{c.to, checkRedirect(to, []*http.Request{from}) == nil}, []any{c.to, c.follows})
	}
}
