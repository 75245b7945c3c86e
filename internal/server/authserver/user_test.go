package authserver_test

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestGrantOfAUserIsThatUsers(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		as := func(token, method, path, body string) *testkit.Stream {
			return a.Request(method, path, body, "Authorization", "Bearer "+token)
		}
		tokens, hosts := map[string]string{}, map[string]*testkit.ScriptedHost{}
		for _, user := range []string{"ada", "bob"} {
			tokens[user] = wire.Raw(a.Request("POST", "/api/tokens", fmt.Sprintf(`{"user":%q}`, user)).Body()).Get("token").Text()
			script := testkit.Script{Lists: map[string][]string{"tools": {"t"}}}
			hosts[user] = a.Dial("name=laptop&title="+user, script, testkit.From("", tokens[user]))
		}
		a.Host("name=wiki&title=shared", "t")
		synctest.Wait()
		link := wire.Raw(as(tokens["ada"], "POST", "/api/login-link", "").Body()).Get("path").Text()
		a.pass = wire.Raw(as("", "POST", "/api/login", fmt.Sprintf(`{"code":%q}`, link[len("/#login="):])).Body()).Get("pass").Text()
		testkit.Equal(t, testkit.Texts(a.consent(nil, "").Get("hosts"), "title"), []string{"ada", "shared"})

		access := a.logIn().access
		testkit.Equal(t, hosts["ada"].Serve(a.call("/mcp", access, "laptop_t")).Meta.Get(wire.MetaUser).Text(), "ada")
		hosts["bob"].Quiet()
		testkit.Equal(t, as(access, "POST", "/api/login-link", "").Status(), http.StatusForbidden)
		testkit.Equal(t, as(access, "GET", "/api/tokens", "").Status(), http.StatusForbidden)

		var grant string
		for _, token := range wire.Raw(as(tokens["ada"], "GET", "/api/tokens", "").Body()).Get("tokens").Items() {
			if token.Get("oauth").IsTrue() {
				grant = "/api/tokens/" + token.Get("id").Text()
			}
		}
		testkit.Equal(t, as(tokens["bob"], "DELETE", grant, "").Status(), http.StatusNotFound)
		testkit.Equal(t, as(tokens["ada"], "DELETE", grant, "").Status(), http.StatusOK)
		testkit.Equal(t, a.works(access), false)
	})
}
