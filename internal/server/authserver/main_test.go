package authserver_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/oauth2"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	public   = "https://bridge.example"
	callback = "https://agent.example/callback"
	verifier = "a-verifier-of-forty-three-characters-or-more-0123456789"
)

var options = bridge.Options{PublicURL: public, OAuth: true}

// agent is a registered client, with a person who is logged in to the console.
type agent struct {
	*testkit.Bridge
	t        *testing.T
	id, pass string
}

func run(t *testing.T, test func(*testing.T, *agent)) {
	testkit.RunWith(t, attach.Options{}, options, func(t *testing.T, b *testkit.Bridge) { test(t, newAgent(t, b)) })
}

func newAgent(t *testing.T, b *testkit.Bridge) *agent {
	a := &agent{Bridge: b, t: t, pass: b.Pass()}
	a.id = a.register(fmt.Sprintf(`{"client_name":"Notes AI","redirect_uris":[%q,"http://127.0.0.1/cb"]}`, callback)).Get("client_id").Text()
	return a
}

func (a *agent) register(body string) wire.Raw {
	return wire.Raw(a.Request("POST", "/register", body, "Authorization", "").Body())
}

// query returns a valid authorisation request, with some parameters changed.
func (a *agent) query(changes url.Values) string {
	query := url.Values{
		"response_type": {"code"}, "client_id": {a.id}, "redirect_uri": {callback}, "state": {"a&b"}, "resource": {public + "/mcp"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}
	maps.Copy(query, changes)
	return query.Encode()
}

// consent does what the consent page does. The decision is further members of its JSON.
func (a *agent) consent(changes url.Values, decision string) wire.Raw {
	body := fmt.Sprintf(`{"query":%s%s}`, wire.String(a.query(changes)), decision)
	return wire.Raw(a.Request("POST", "/api/console/consent", body, "Authorization", "Bearer "+a.pass).Body())
}

const allHosts = `,"decision":"approve","allHosts":true`

// code has the person approve, and returns the code.
func (a *agent) code(changes url.Values, decision string) string {
	a.t.Helper()
	answer := a.consent(changes, decision)
	redirect, err := url.Parse(answer.Get("redirect").Text())
	testkit.Check(a.t, err)
	if !redirect.Query().Has("code") {
		a.t.Fatalf("no code in %s", answer)
	}
	return redirect.Query().Get("code")
}

// tokens is an answer of the token endpoint.
type tokens struct{ access, refresh, failure string }

func (a *agent) token(form url.Values) tokens {
	if !form.Has("client_id") {
		form.Set("client_id", a.id)
	}
	s := a.Request("POST", "/token", form.Encode(), "Authorization", "", "Content-Type", "application/x-www-form-urlencoded")
	body := wire.Raw(s.Body())
	return tokens{body.Get("access_token").Text(), body.Get("refresh_token").Text(), body.Get("error").Text()}
}

func (a *agent) exchange(code string, changes url.Values) tokens {
	form := url.Values{"grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {verifier}, "redirect_uri": {callback}}
	maps.Copy(form, changes)
	return a.token(form)
}

func (a *agent) refresh(old tokens) tokens {
	return a.token(url.Values{"grant_type": {"refresh_token"}, "refresh_token": {old.refresh}})
}

func (a *agent) logIn() tokens {
	a.t.Helper()
	got := a.exchange(a.code(nil, allHosts), nil)
	testkit.Equal(a.t, got.failure, "")
	return got
}

// call sends a tools/call with a token.
func (a *agent) call(path, token, tool string) *testkit.Stream {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q}}`, tool)
	return a.Request("POST", path, body, "Authorization", "Bearer "+cmp.Or(token, "none"))
}

// works reports whether /mcp lets a token in.
func (a *agent) works(token string) bool {
	return a.call("/mcp", token, "bridge_list_hosts").Status() == http.StatusOK
}

// grants returns the tokens that the operator can list.
func (a *agent) grants() []wire.Raw {
	return wire.Raw(a.Request("GET", "/api/tokens", "").Body()).Get("tokens").Items()
}
