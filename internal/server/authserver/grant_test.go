package authserver_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestGrantIsAnOrdinaryTokenForThePickedHosts(t *testing.T) {
	testkit.OnCluster(t) // Each request goes to another node than the one before.
	run(t, func(t *testing.T, a *agent) {
		notes := a.Host("name=notes", "read")
		a.Host("name=shell", "run")
		shown := a.consent(nil, "")
		testkit.JSON(t, shown.Get("agent"), `{"name":"Notes AI","publisher":"","destination":"agent.example","local":false}`)
		testkit.Equal(t, testkit.Texts(shown.Get("hosts"), "name"), []string{"notes", "shell"})

		got := a.exchange(a.code(nil, `,"decision":"approve","hosts":["notes"]`), nil)
		grants := a.grants()
		testkit.Equal(t, len(grants), 1)
		testkit.Equal(t, grants[0].Get("label").Text(), "Notes AI (agent.example)")
		testkit.JSON(t, grants[0].Get("scope"), `{"call":{"tools":["notes_*"],"events":["notes.*"]}}`)
		id := grants[0].Get("id").Text()
		for range 2 { // The principal is the grant's, before a refresh and after it.
			testkit.Equal(t, notes.Serve(a.call("/mcp", got.access, "notes_read")).Meta.Get(wire.MetaCaller).Text(), "token:"+id)
			got = a.refresh(got)
		}
		testkit.Failed(t, a.call("/mcp", got.access, "shell_run").Next(), "forbidden", "no")
		testkit.Equal(t, a.Request("GET", "/api/tokens", "", "Authorization", "Bearer "+got.access).Status(), http.StatusForbidden)

		running := a.call("/mcp", got.access, "notes_read")
		notes.Expect(wire.MethodCallTool)
		testkit.Equal(t, a.Request("DELETE", "/api/tokens/"+id, "").Status(), http.StatusOK)
		testkit.Failed(t, running.Next(), "credential_ended", "unknown")
		time.Sleep(time.Second)
		testkit.Equal(t, a.works(got.access), false)
		testkit.Equal(t, a.refresh(got).failure, "invalid_grant")
	})
}

func TestCodeWorksOnceAndOnlyAsItWasApproved(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		other := a.register(`{"redirect_uris":["` + callback + `"]}`).Get("client_id").Text()
		for _, wrong := range []url.Values{
			{"code_verifier": {strings.Repeat("x", 43)}}, {"code_verifier": {""}}, {"client_id": {other}},
			{"redirect_uri": {"http://127.0.0.1/cb"}}, {"resource": {"https://other.example/mcp"}},
		} {
			code := a.code(nil, allHosts)
			testkit.Equal(t, a.exchange(code, wrong).failure, "invalid_grant")
			testkit.Equal(t, a.exchange(code, nil).failure, "invalid_grant")
		}

		late := a.code(nil, allHosts)
		time.Sleep(auth.CodeLife)
		testkit.Equal(t, a.exchange(late, nil).failure, "invalid_grant")

		code := a.code(nil, allHosts)
		testkit.Equal(t, a.works(code), false)
		got := a.exchange(code, nil)
		testkit.Equal(t, a.works(got.access), true)
		testkit.Equal(t, a.exchange(code, nil).failure, "invalid_grant")
		testkit.Equal(t, a.works(got.access), false)
		testkit.Equal(t, len(a.grants()), 0)
	})
}

func TestRefreshTokenRotatesAndItsReuseEndsTheGrant(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		first, bystander := a.logIn(), a.logIn()
		grantSecret, ownSecret, _ := strings.Cut(first.refresh, ".")
		for _, secret := range []string{first.refresh, grantSecret, ownSecret} {
			testkit.Equal(t, a.works(secret), false)
		}
		// Hosts are told a grant's ID, so that alone must not end it.
		forged := grantSecret[:len(grantSecret)-26] + strings.Repeat("A", 26) + "." + ownSecret
		testkit.Equal(t, a.refresh(tokens{refresh: forged}).failure, "invalid_grant")

		time.Sleep(auth.AccessLife)
		testkit.Equal(t, a.works(first.access), false)
		second := a.refresh(first)
		time.Sleep(auth.Linger + 5*time.Minute) // The used token is swept out of the database.
		testkit.Equal(t, a.works(second.access), true)

		testkit.Equal(t, a.refresh(first).failure, "invalid_grant")
		testkit.Equal(t, a.works(second.access), false)
		testkit.Equal(t, a.refresh(second).failure, "invalid_grant")
		testkit.Equal(t, a.works(a.refresh(bystander).access), true)
	})
}

func TestRefreshesAreLimitedWithoutEndingTheGrant(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		got := a.logIn()
		for range auth.MaxRefreshes {
			got = a.refresh(got)
		}
		testkit.Equal(t, a.refresh(got).failure, "temporarily_unavailable")
		time.Sleep(auth.AccessLife)
		testkit.Equal(t, a.works(a.refresh(got).access), true)
	})
}

func TestAccessTokenWorksOnlyAtItsResource(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		notes := a.Host("name=notes", "read")
		got := a.exchange(a.code(url.Values{"resource": {public + "/mcp/notes"}}, allHosts), nil)
		notes.Serve(a.call("/mcp/notes", got.access, "read"))
		testkit.Equal(t, a.works(got.access), false)

		elsewhere := options
		elsewhere.PublicURL = "https://other.example"
		other := &agent{Bridge: testkit.StartOn(t, a.Registry, elsewhere)}
		testkit.Equal(t, other.works(a.logIn().access), false)
	})
}

func TestGrantOutlastsTheLoginButNotItsApproversToken(t *testing.T) {
	run(t, func(t *testing.T, a *agent) {
		admin := wire.Raw(a.Request("POST", "/api/tokens?tenant=acme", `{"scope":{"administer":true}}`).Body())
		link := wire.Raw(a.Request("POST", "/api/login-link", "", "Authorization", "Bearer "+admin.Get("token").Text()).Body())
		code := strings.TrimPrefix(link.Get("path").Text(), "/#login=")
		a.pass = wire.Raw(a.Request("POST", "/api/login", `{"code":"`+code+`"}`).Body()).Get("pass").Text()
		a.Host("name=notes", "read") // This host is in another tenant.
		got := a.logIn()
		testkit.Failed(t, a.call("/mcp", got.access, "notes_read").Next(), "not_connected", "no")

		a.Request("DELETE", "/api/login", "", "Authorization", "Bearer "+a.pass).Body()
		got = a.refresh(got)
		testkit.Equal(t, a.works(got.access), true)
		a.Request("DELETE", "/api/tokens/"+admin.Get("id").Text(), "").Body()
		testkit.Equal(t, a.works(got.access), false)
	})
}

func TestRegistrationCodeAndGrantOutliveARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := attach.Options{Data: t.TempDir()}
		a := newAgent(t, testkit.Start(t, settings, options))
		got, code := a.logIn(), a.code(nil, allHosts)
		a.Close()

		a.Bridge = testkit.Start(t, settings, options)
		for _, token := range []string{got.access, a.refresh(got).access, a.exchange(code, nil).access, a.logIn().access} {
			testkit.Equal(t, a.works(token), true)
		}
	})
}
