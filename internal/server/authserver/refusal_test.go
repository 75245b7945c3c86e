package authserver_test

import (
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestRefusedAccessTokenIsShownOnlyToItsTenant(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		link := wire.Raw(a.Request("POST", "/api/login-link?tenant=acme", "").Body()).Get("path").Text()
		login := fmt.Sprintf(`{"code":%q}`, link[len("/#login="):])
		a.pass = wire.Raw(a.Request("POST", "/api/login", login, "Authorization", "").Body()).Get("pass").Text()
		got := a.exchange(a.code(url.Values{"resource": {public + "/mcp/notes"}}, allHosts), nil)
		testkit.Equal(t, a.works(got.access), false)
		shown := func(pass string) []string {
			return testkit.Texts(a.Open("/api/console", testkit.URL, pass).Get("refusals"), "message")
		}
		testkit.Equal(t, shown(a.pass), []string{"the access token was granted for another URL"})

		time.Sleep(auth.AccessLife + time.Second)
		testkit.Equal(t, a.works(got.access), false)
		testkit.Equal(t, shown(a.pass)[0], "its credential has expired")
		testkit.Equal(t, len(shown(a.Pass())), 0)
	})
}
