package bridge_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// refusals returns those that a token's console lists, newest first, each as "who: message".
func (w *team) refusals(token string) []string {
	w.t.Helper()
	pass := w.pass(token)
	for range 2 { // In a cluster, each node that serves consoles then follows the others.
		defer w.Open("/api/console", testkit.URL, pass).Cut()
	}
	time.Sleep(2 * time.Second)
	console := w.Open("/api/console", testkit.URL, pass)
	defer console.Cut()
	var lines []string
	for _, r := range console.Get("refusals").Items() {
		sender, _, _ := strings.Cut(r.Get("who").Text(), " from ")
		lines = append(lines, sender+": "+r.Get("message").Text())
	}
	return lines
}

func TestRefusalsOnCluster(t *testing.T) {
	testkit.RunOnCluster(t, TestCutAndRefusalOfAnEndedTokenAreItsTenants, TestEndedTokenOfAUserIsShownToNoOtherUser)
}

func TestCutAndRefusalOfAnEndedTokenAreItsTenants(t *testing.T) {
	for _, ending := range []string{"was revoked", "has expired"} {
		runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
			admin := w.admin("acme")
			token := w.order(admin, "", `{"label":"ci","ttl":"1m","scope":{"attach":{"names":["*"]},"call":{"tools":["*"]}}}`)
			time.Sleep(time.Second)
			h := w.Host("name=payroll&as="+token, "t")
			w.Agent("/mcp/payroll?as="+token, "{}").Get("").Status()
			if ending == "was revoked" {
				testkit.Equal(t, w.status(admin, "DELETE", "/api/tokens/"+idOf(token)), http.StatusOK)
			}
			testkit.Equal(t, int(h.Closed().Code), wire.CloseUnauthorized)
			time.Sleep(time.Second)

			testkit.Equal(t, w.closeCode("name=payroll", "", token), wire.CloseUnauthorized)
			status, body := w.api(token, "POST", "/mcp/payroll", "{}")
			testkit.Equal(t, status, http.StatusUnauthorized)
			testkit.Equal(t, body.Get("error", "message").Text(), auth.ErrUnknown.Message)
			because := `its token "ci" ` + ending
			testkit.Equal(t, slices.Sorted(slices.Values(w.refusals(admin))), []string{
				`A request for "/mcp/payroll": it was cut off: ` + because,
				`A request for "/mcp/payroll": ` + because,
				`Host "payroll": it was cut off: ` + because,
				`Host "payroll": ` + because,
			})
			testkit.Equal(t, w.refusals(testkit.Token), nil)

			time.Sleep(2 * auth.Linger) // The database has now dropped the token.
			w.closeCode("name=payroll", "", token)
			testkit.Contains(t, strings.Join(w.refusals(admin), "\n"), `Host "payroll": `+because)
			testkit.Equal(t, w.refusals(testkit.Token), nil)
		})
	}
}

func TestEndedTokenOfAUserIsShownToNoOtherUser(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		ada, old, bob := w.user("ada"), w.user("ada"), w.user("bob")
		w.revoke(old)
		time.Sleep(time.Second)
		w.closeCode("name=laptop", "", old)
		testkit.Equal(t, w.refusals(ada), []string{`Host "laptop": its credential was revoked`})
		testkit.Equal(t, w.refusals(bob), nil)
	})
}

func TestTokenThatCannotBeTracedNamesNoHost(t *testing.T) {
	settings := attach.Options{Data: t.TempDir()}
	synctest.Test(t, func(t *testing.T) {
		w := startTeam(t, settings, bridge.Options{})
		admin := w.admin("acme")
		token := w.mint(admin, `{"attach":{"names":["payroll"]}}`)
		testkit.Equal(t, w.status(admin, "DELETE", "/api/tokens/"+idOf(token)), http.StatusOK)
		restart := func() {
			w.Close()
			w = startTeam(t, settings, bridge.Options{})
		}
		restart()
		w.closeCode("name=payroll", "", token)
		testkit.Equal(t, w.refusals(admin), []string{`Host "payroll": its credential was revoked`})

		time.Sleep(2 * auth.Linger)
		restart()
		w.closeCode("name=payroll", site, token)
		w.status("wrong", "POST", "/mcp/payroll?tenant=acme")
		w.status(token[:len(token)-1], "POST", "/mcp/payroll")
		w.closeCode("name=payroll", "", admin[:len(admin)-4]+"0000") // Its ID is right, which proves nothing.
		testkit.Equal(t, w.refusals(admin), nil)
		testkit.Equal(t, w.refusals(testkit.Token), []string{
			"A host of an unknown tenant: " + auth.ErrUnknown.Message,
			"A request of an unknown tenant: the token is missing or wrong; send it as Authorization: Bearer",
		})
	})
}

func TestRefusalOfAnOriginGoesToTheTenantOfItsToken(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		admin := w.admin("acme")
		testkit.Equal(t, w.Request("POST", "/mcp/payroll?as="+admin, "{}", "Origin", site).Status(), http.StatusForbidden)
		testkit.Contains(t, strings.Join(w.refusals(admin), ""), "/mcp/payroll", "is not allowed")
		testkit.Equal(t, w.refusals(testkit.Token), nil)
	})
}

func TestRefusedJWTIsItsTenantsOnlyIfTheProviderSignedIt(t *testing.T) {
	withProvider(t, bridge.OIDC{Tenant: "{org}"}, func(t *testing.T, w *team, p *provider) {
		admin, good := w.admin("acme"), p.sign(`{"org":"acme"}`)
		testkit.Equal(t, w.status(good, "GET", "/api/hosts"), http.StatusOK)
		w.closeCode("name=expired", "", p.sign(`{"org":"acme","exp":1}`))
		w.status(p.sign(`{"org":"acme","aud":"other"}`), "POST", "/mcp/elsewhere")
		w.closeCode("name=forged", "", p.signWith(jose.SigningKey{Algorithm: jose.EdDSA, Key: newSigningKey("1")}, `{"org":"acme","exp":1}`))
		testkit.Equal(t, w.refusals(admin), []string{
			`A request for "/mcp/elsewhere": the JWT is refused: its audience is not this resource`,
			`Host "expired": the JWT is refused: it has expired, or has no exp`,
		})
		testkit.Equal(t, w.refusals(testkit.Token), []string{"A host of an unknown tenant: the JWT is refused: it has expired, or has no exp"})
	})
}

func TestEmbeddersIdentityIsCutAndRefusedInItsTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expires := time.Now().Add(time.Minute)
		authenticate := func(r *http.Request) (*bridge.Identity, error) {
			switch r.Header.Get("Authorization") {
			case "Bearer ada":
				return &bridge.Identity{Tenant: "acme", Subject: "ada", Expires: expires}, nil
			case "Bearer banned":
				return nil, errors.New("banned")
			}
			return nil, nil
		}
		w := startTeam(t, attach.Options{}, bridge.Options{Token: testkit.Token, Authenticate: authenticate})
		testkit.Equal(t, int(w.Host("name=payroll&as=ada", "t").Closed().Code), wire.CloseUnauthorized)
		synctest.Wait()
		w.closeCode("name=payroll", "", "ada")
		w.closeCode("name=payroll", "", "banned")
		testkit.Equal(t, w.refusals(w.admin("acme")), []string{
			`Host "payroll": its credential has expired`, `Host "payroll": it was cut off: its credential has expired`,
		})
		testkit.Equal(t, w.refusals(testkit.Token), []string{
			"A host of an unknown tenant: the token is missing or wrong; send it as Authorization: Bearer",
		})
	})
}
