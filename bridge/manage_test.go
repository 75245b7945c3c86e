package bridge_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const consoleTokens, consoleStatus = "/api/console/tokens", "/api/console/status"

func TestTokenFromTheConsoleOutlastsThePassButNotTheCredentialBehindIt(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		admin := w.admin("acme")
		status, made := w.api(w.pass(admin), http.MethodPost, consoleTokens, `{"scope":%s}`, callsAll)
		testkit.Equal(t, []any{status, made.Get("tenant").Text(), made.Get("expires").Exists()}, []any{http.StatusOK, "acme", false})
		time.Sleep(auth.PassLife + time.Hour)
		testkit.Equal(t, w.status(made.Get("token").Text(), http.MethodGet, "/api/hosts"), http.StatusOK)
		w.revoke(admin)
		testkit.Equal(t, w.status(made.Get("token").Text(), http.MethodGet, "/api/hosts"), http.StatusUnauthorized)
	})
}

func TestConsoleManagesOnlyTheTokensOfItsTenantAndUser(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		_, theirs := w.api(testkit.Token, http.MethodPost, "/api/tokens?tenant=acme", `{"scope":%s}`, callsAll)
		_, bobs := w.api(testkit.Token, http.MethodPost, "/api/tokens", `{"user":"bob","label":"bob's"}`)
		operator, ada := w.pass(testkit.Token), w.pass(w.order(testkit.Token, "", `{"user":"ada","label":"ada's"}`))
		labels := func(pass string) []string {
			_, list := w.api(pass, http.MethodGet, consoleTokens+"?tenant=acme", "")
			return slices.Sorted(slices.Values(testkit.Texts(list.Get("tokens"), "label")))
		}
		testkit.Equal(t, labels(operator), []string{"ada's", "bob's"})
		testkit.Equal(t, labels(ada), []string{"ada's"})
		testkit.Equal(t, w.status(operator, http.MethodDelete, consoleTokens+"/"+theirs.Get("id").Text()), http.StatusNotFound)
		testkit.Equal(t, w.status(ada, http.MethodDelete, consoleTokens+"/"+bobs.Get("id").Text()), http.StatusNotFound)
		for pass, order := range map[string]string{operator: `{"scope":{"metrics":true}}`, ada: `{"user":"ada"}`} {
			status, _ := w.api(pass, http.MethodPost, consoleTokens, "%s", order)
			testkit.Equal(t, status, http.StatusForbidden)
		}
	})
}

func TestOnlyTheOperatorSeesEachNodeAndWhatTenantsUse(t *testing.T) {
	limits := map[string]attach.Limits{"acme": {Sockets: 7, StoredBytes: 1 << 20}}
	runTeam(t, attach.Options{TenantLimits: limits}, bridge.Options{}, func(t *testing.T, w *team) {
		admin := w.admin("acme")
		w.Host("name=app&as="+admin, "t")
		_, link := w.api(testkit.Token, http.MethodPost, "/api/login-link?tenant=acme", "")
		handedOn := w.redeem(link.Get("path").Text()[len("/#login="):])
		for _, pass := range []string{w.pass(admin), w.pass(w.admin("default")), handedOn} {
			testkit.Equal(t, w.status(pass, http.MethodGet, consoleStatus), http.StatusForbidden)
		}

		_, status := w.api(w.pass(testkit.Token), http.MethodGet, consoleStatus, "")
		var attached []wire.Raw
		for _, node := range status.Get("nodes").Items() {
			testkit.Equal(t, node.Get("problem").Text(), "")
			for _, tenant := range node.Get("tenants").Items() {
				if used, _ := tenant.Get("sockets", "used").Int(); used > 0 {
					testkit.Equal(t, tenant.Get("name").Text(), "acme")
					attached = append(attached, tenant.Get("sockets"))
				}
			}
		}
		testkit.JSON(t, wire.Array(attached), `[{"used":1,"limit":7}]`)
		testkit.JSON(t, status.Get("stored"), `[]`)
	})
}

func TestAnIDEndsAPassAndNothingElse(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		admin := w.admin("acme")
		ended, kept, code := w.pass(admin), w.pass(admin), w.code(admin)
		for _, secret := range []string{ended, ended, admin, code} {
			testkit.Equal(t, w.status("", http.MethodDelete, "/api/console/passes/"+idOf(secret)), http.StatusOK)
		}
		w.settle()
		for pass, want := range map[string]int{ended: http.StatusUnauthorized, kept: http.StatusOK, w.redeem(code): http.StatusOK} {
			testkit.Equal(t, w.status(pass, http.MethodGet, consoleTokens), want)
		}
	})
}
