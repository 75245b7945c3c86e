package bridge_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func onTeam(t *testing.T, test func(*testing.T, *team)) {
	t.Helper()
	runTeam(t, attach.Options{}, bridge.Options{}, test)
}

func (w *team) refusedOrder(by, body string, status int, part string) {
	w.t.Helper()
	if got, answer := w.api(by, "POST", "/api/tokens", "%s", body); got != status || !strings.Contains(string(answer), part) {
		w.t.Errorf("%.200s: got %d %.300s, want %d and %q", body, got, answer, status, part)
	}
}

// listed returns whether each token is in a list, and how long that is.
func (w *team) listed(by, query string, tokens ...string) string {
	w.t.Helper()
	_, list := w.api(by, "GET", "/api/tokens"+query, "")
	ids, text := testkit.Texts(list.Get("tokens"), "id"), ""
	for _, token := range tokens {
		text += map[bool]string{true: "y", false: "n"}[slices.Contains(ids, idOf(token))]
	}
	return fmt.Sprint(text, len(ids))
}

func TestTokenIsShownOnceStoredHashedAndOutlivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logs bytes.Buffer
		settings := attach.Options{Data: t.TempDir(), Logger: slog.New(slog.NewTextHandler(&logs, nil))}
		w := startTeam(t, settings, bridge.Options{})
		_, made := w.api(
			testkit.Token,
			"POST",
			"/api/tokens?tenant=acme",
			"\ufeff"+`{"label":"CI <é>","ttl":"2h","scope":{"call":{"tools":["app_*"],"sessions":["*"]}}}`+"\r\n",
		)
		token, revoked := made.Get("token").Text(), w.admin("acme")
		_, list := w.api(testkit.Token, "GET", "/api/tokens", "")
		testkit.Contains(t, string(list), `"scope":{"administer":true}`)
		w.revoke(revoked)
		_, list = w.api(testkit.Token, "GET", "/api/tokens", "")
		testkit.JSON(t, list, fmt.Sprintf(`{"tokens":[{"id":%q,"tenant":"acme","label":"CI <é>","scope":{"call":{"tools":["app_*"],"events":[]}},
			"parent":"default","created":"2000-01-01T00:00:00Z","expires":"2000-01-01T02:00:00Z"}]}`, idOf(token)))
		operators, tenants, code := w.pass(testkit.Token), w.pass(w.admin("acme")), w.code(testkit.Token)
		w.Close()

		written := logs.String()
		files, _ := filepath.Glob(settings.Data + "/*")
		for _, file := range files {
			content, err := os.ReadFile(file)
			testkit.Check(t, err)
			written += string(content)
		}
		for _, secret := range []string{token, revoked, operators, code} {
			testkit.Equal(
				t,
				[]bool{strings.Contains(written, idOf(secret)), strings.Contains(written, strings.Split(secret, "_")[2])},
				[]bool{true, false},
			)
		}
		for operator, want := range map[string]int{testkit.Token: 200, "changed": 401} {
			w = startTeam(t, settings, bridge.Options{Token: operator})
			testkit.Equal(t, []int{w.status(token, "GET", "/api/hosts"), w.status(revoked, "GET", "/api/hosts")}, []int{200, 401})
			testkit.Equal(
				t,
				[]int{w.status(operators, "GET", "/api/console/patterns"), w.status(tenants, "GET", "/api/console/patterns")},
				[]int{want, 200},
			)
			w.Close()
		}
	})
}

func TestBadOrderNamesItsMistakeAndMakesNothing(t *testing.T) {
	onTeam(t, func(t *testing.T, w *team) {
		many := func(n, size int) wire.Raw { return wire.Marshal(slices.Repeat([]string{strings.Repeat("a", size)}, n)) }
		for scope, part := range map[string]string{
			`{}`: "allows nothing", `{"mint":true}`: "allows nothing", `{"attach":{}}`: "needs names", `{"call":{"sessions":["s"]}}`: "needs tools",
			`{"attach":{"names":["App"]}}`:                                   "a host name is",
			`{"attach":{"names":"app"}}`:                                     "scope.attach.names cannot be a JSON string",
			`{"attach":{"names":["app"],"session":["s"]}}`:                   "unknown field",
			`{"attach":{"names":["app"],"sessions":null}}`:                   "is null",
			`{"attach":{"names":["app"],"sessions":[null]}}`:                 "empty entry",
			`{"attach":{"names":["app"],"sessions":["s"],"Sessions":["*"]}}`: "once",
			`{"attach":{"names":["app"],"origins":["https://a.example"]}}`:   "needs sessions",
			`{"attach":{"names":["app"],"sessions":["s"],"origins":["*"]}}`:  "an origin is",
			`{"call":{"tools":["github"]}}`:                                  "is not a name such as",
			`{"administer":true,"call":{"tools":["a_b"]}}`:                   "no bounds",
			`{"metrics":true,"call":{"tools":["*"]}}`:                        "nothing else",

			fmt.Sprintf(`{"attach":{"names":%s}}`, many(access.MaxPatterns+1, 1)):                  "limit of 256",
			fmt.Sprintf(`{"attach":{"names":["a"],"sessions":%s}}`, many(access.MaxPatterns, 200)): "limit of 32 KiB",
		} {
			w.refusedOrder(testkit.Token, `{"scope":`+scope+`}`, http.StatusBadRequest, part)
		}
		for field, part := range map[string]string{
			`"ttl":"30d"`: "ttl is", `"ttl":"0s"`: "ttl is", `"ttl":""`: "ttl is", `"ttl":60`: "ttl cannot", `"tenant":"acme"`: "in the query",
			`"label":"a\nb"`: "a label is", `"label":` + string(many(1, auth.MaxLabel+1).Items()[0]): "a label is", `"label":`: "JSON object",
		} {
			w.refusedOrder(testkit.Token, `{"scope":`+callsAll+`,`+field+`}`, http.StatusBadRequest, part)
		}
		for _, query := range []string{"?tenant=", "?tenant=a&tenant=b", "?tenant=a;b", "?tenant=%0A"} {
			status, _ := w.api(testkit.Token, "POST", "/api/tokens"+query, `{"scope":%s}`, administers)
			testkit.Equal(t, status, http.StatusBadRequest)
		}
		testkit.Equal(t, w.listed(testkit.Token, ""), "0")
		w.order(testkit.Token, "", `{"label":%s,"scope":{"attach":{"names":%s}}}`, many(1, auth.MaxLabel).Items()[0], many(access.MaxPatterns, 1))
	})
	runTeam(t, attach.Options{}, bridge.Options{NoAuth: true}, func(t *testing.T, w *team) {
		w.refusedOrder("", `{"scope":`+administers+`}`, http.StatusForbidden, "has no tokens")
		testkit.Equal(t, w.status("", "GET", "/api/hosts?tenant=acme"), http.StatusForbidden)
	})
}

func TestNobodyMintsMoreThanTheyHoldOrBeyondTheirLife(t *testing.T) {
	onTeam(t, func(t *testing.T, w *team) {
		const bounds = `"locations":["/w/*"],"sessions":["u/*"],"origins":["https://a.example"]`
		minter := w.order(
			w.admin("acme"),
			"",
			`{"ttl":"1h","scope":{"mint":true,"attach":{"names":["app-*"],%s},"call":{"tools":["app_*"],"sessions":["u/*"]}}}`,
			bounds,
		)
		attaches := func(from, to string) string {
			return strings.Replace(`{"attach":{"names":["app-x*"],`+bounds+`}}`, from, to, 1)
		}
		for scope, part := range map[string]string{
			administers: "administer", `{"metrics":true}`: "metrics",
			attaches("app-x*", "app*"): "attach.names", attaches(`"locations":["/w/*"],`, ""): "attach.locations",
			attaches("u/*", "*"): "attach.sessions", attaches("a.example", "b.example"): "attach.origins",
			attaches(`,"origins":["https://a.example"]`, ""):      "attach.origins",
			`{"call":{"tools":["*_t"],"sessions":["u/1"]}}`:       "call.tools",
			`{"call":{"events":["app.a"],"sessions":["u/1"]}}`:    "call.events",
			`{"call":{"tools":["app_t"]}}`:                        "call.sessions",
			`{"call":{"tools":["app_t"],"sessions":["u/1","v"]}}`: "call.sessions",
		} {
			w.refusedOrder(minter, `{"scope":`+scope+`}`, http.StatusForbidden, part)
		}
		w.refusedOrder(w.admin("default"), `{"scope":{"metrics":true}}`, http.StatusForbidden, "metrics")
		for _, ttl := range []string{``, `"ttl":"100h",`} {
			_, made := w.api(minter, "POST", "/api/tokens", `{%s"scope":{"call":{"tools":["app_t"],"sessions":[]}}}`, ttl)
			testkit.Equal(t, []string{made.Get("expires").Text(), made.Get("tenant").Text()}, []string{"2000-01-01T01:00:00Z", "acme"})
		}
		w.mint(minter, attaches("u/*", "u/1/*"))
	})
}

func TestRevokingATokenRevokesAllThatItMadeAndNoOther(t *testing.T) {
	onTeam(t, func(t *testing.T, w *team) {
		const mints = `{"mint":true,"call":{"tools":["*"]}}`
		admin, scraper, stranger := w.admin("default"), w.mint(testkit.Token, `{"metrics":true}`), w.admin("bolt")
		chain, sibling := []string{admin}, w.mint(admin, mints)
		for len(chain) < auth.MaxDepth {
			chain = append(chain, w.mint(chain[len(chain)-1], mints))
		}
		last := chain[len(chain)-1]
		w.refusedOrder(last, `{"scope":`+mints+`}`, http.StatusBadRequest, "chain")
		for by, want := range map[string]string{testkit.Token: "yyyyy11", admin: "yyynn9", chain[1]: "nynnn7", stranger: "nnnny1"} {
			testkit.Equal(t, w.listed(by, "", admin, last, sibling, scraper, stranger), want)
		}
		testkit.Equal(t, w.listed(testkit.Token, "?tenant=bolt", stranger), "y1")
		outOfReach := map[string]string{chain[2]: chain[1], sibling: last, admin: scraper, stranger: admin, testkit.Token: w.pass(testkit.Token)}
		for by, target := range outOfReach {
			testkit.Equal(t, w.status(by, "DELETE", "/api/tokens/"+idOf(target)), http.StatusNotFound)
		}
		testkit.Equal(t, w.status(chain[1], "DELETE", "/api/tokens/"+idOf(chain[2])), http.StatusOK)
		testkit.Equal(t, []any{w.listed(admin, "", admin, chain[1], sibling), w.status(last, "GET", "/api/hosts")}, []any{"yyy3", 401})
	})
}

func TestHostKeepsToItsNamesLocationsSessionsAndOrigins(t *testing.T) {
	onTeam(t, func(t *testing.T, w *team) {
		desk := w.mint(testkit.Token, `{"attach":{"names":["app-*"],"locations":["/w/*"]}}`)
		tab := func(user string) string {
			return w.order(
				testkit.Token,
				"",
				`{"share":true,"scope":{"attach":{"names":["tab"],"sessions":[%q,"%[1]s/*"],"origins":[%q]}}}`,
				user,
				strings.ToUpper(site)+"/",
			)
		}
		ada, bob := tab("ada"), tab("bob")
		for _, r := range [][3]string{
			{"name=other&location=/w/a", "", desk}, {"name=app-1", "", desk}, {"name=app-1&location=/x", "", desk},
			{"name=app-1&location=/w/a", site, desk}, {"name=app-1&location=/w/a&tenant=acme", "", desk},
			{"name=tab", "", ada}, {"name=tab", "https://other.example", ada}, {"name=tab", testkit.URL, ada}, {"name=tab&session=bob", site, ada},
		} {
			testkit.Equal(t, []any{r[:2], w.closeCode(r[0], r[1], r[2])}, []any{r[:2], wire.CloseForbidden})
		}
		w.Host("name=app-1&location=/w/a&as="+desk, "t")
		adas, bobs := w.Dial(
			"name=tab&instance=a",
			oneTool,
			testkit.From(site, ada),
		), w.Dial(
			"name=tab&instance=b",
			oneTool,
			testkit.From(site, bob),
		)
		synctest.Wait()
		testkit.Equal(t, int(w.Dial("name=tab&instance=a", oneTool, testkit.From(site, bob)).Closed().Code), wire.CloseConflict)
		bobs.Send(`"method":%q,"params":{"sessions":["ada"],"focused":true}`, wire.MethodClaim)
		synctest.Wait()
		agent := w.mint(testkit.Token, `{"call":{"tools":["tab_t"],"sessions":["ada"]}}`)
		adas.Serve(w.Sessionless("/mcp?as=" + agent).Call("tab_t"))
		testkit.Failed(t, w.Sessionless("/mcp?as="+agent).Do(call, `{"name":"tab_t","_meta":{%q:"bob"}}`, wire.MetaSession), "forbidden", "no")
		testkit.Failed(t, w.Sessionless("/mcp?session=eve").Call("tab_t").Next(), "not_connected", "no")

		_, list := w.api(agent, "GET", "/api/hosts", "")
		testkit.Equal(t, testkit.Texts(list.Get("hosts"), "instance"), []string{"a"})
		_, list = w.api(w.mint(testkit.Token, `{"call":{"tools":["app-1_other"]}}`), "GET", "/api/hosts", "")
		testkit.Equal(
			t,
			[]any{testkit.Texts(list.Get("hosts"), "name"), testkit.Texts(list.Get("hosts").Items()[0].Get("tools"))},
			[]any{[]string{"app-1"}, []string{}},
		)
		testkit.Equal(t, w.Request("GET", "/api/hosts", "", "Origin", site, "Authorization", "Bearer "+ada).Status(), http.StatusForbidden)
		testkit.Contains(t, w.Request("GET", "/pair", "", "Origin", site).Body(), `"originAllowed":true`)

		began := time.Now()
		testkit.Equal(t, []any{int(adas.Closed().Code), time.Since(began), w.closeCode("name=tab", site, ada)}, []any{4401, auth.PageLife, 4401})
	})
}

func TestOwnedNameIsItsOwnersAlone(t *testing.T) {
	onTeam(t, func(t *testing.T, w *team) {
		const owns = `{"attach":{"names":["github"]}}`
		wildcard, pairing := w.mint(testkit.Token, `{"mint":true,"attach":{"names":["git*"]}}`), w.Pair(site, "github")
		squatters := []*testkit.ScriptedHost{
			w.Host("name=github&instance=1", "t"),
			w.Host("name=github&instance=2&as="+wildcard, "t"),
			w.Dial("name=github", oneTool, testkit.From(site, pairing)),
		}
		elsewhere := w.Host("name=github&tenant=acme", "t")
		old := w.mint(testkit.Token, owns)
		for _, h := range squatters {
			testkit.Equal(t, int(h.Closed().Code), wire.CloseConflict)
		}
		testkit.Equal(t, len(w.Hosts()), 0)
		testkit.Equal(
			t,
			[]int{
				w.closeCode("name=github", "", testkit.Token),
				w.closeCode("name=github", "", wildcard),
				w.closeCode("name=github", site, pairing),
			},
			[]int{4409, 4409, 4409},
		)
		testkit.Equal(t, int(w.Open("/pair?name=github", site, "").Closed().Code), wire.CloseConflict)
		w.refusedOrder(testkit.Token, `{"scope":`+owns+`}`, http.StatusConflict, "ask to share")
		w.refusedOrder(wildcard, `{"share":true,"scope":`+owns+`}`, http.StatusConflict, "did not make")
		elsewhere.Serve(w.Sessionless("/mcp?tenant=acme").Call("github_t"))

		first, next := w.Host("name=github&as="+old, "t"), w.order(testkit.Token, "", `{"share":true,"ttl":"1m","scope":%s}`, owns)
		second := w.Host("name=github&as="+next, "t")
		w.revoke(old)
		testkit.Equal(t, []int{int(first.Closed().Code), w.closeCode("name=github", "", wildcard)}, []int{4401, 4409})
		second.Serve(w.Sessionless("/mcp").Call("github_t"))
		time.Sleep(time.Minute + time.Millisecond)
		w.Host("name=github&as="+wildcard, "t")
		w.mint(wildcard, owns)
		w.order(wildcard, "", `{"share":true,"scope":%s}`, owns)
	})
}

func TestTabTokensShareTheirBackendsNameAndAreCleanedUp(t *testing.T) {
	onTeam(t, func(t *testing.T, w *team) {
		backend := w.mint(w.admin("acme"), `{"mint":true,"attach":{"names":["app"]}}`)
		tab := fmt.Sprintf(`{"ttl":"1m","scope":{"attach":{"names":["app"],"sessions":["u"],"origins":[%q]}}}`, site)
		for range 20 {
			w.order(backend, "", "%s", tab)
		}
		testkit.Equal(t, w.listed(backend, ""), "21")
		time.Sleep(time.Minute + time.Millisecond)
		testkit.Equal(t, []any{w.listed(backend, ""), w.closeCode("name=app&tenant=acme", "", testkit.Token)}, []any{"1", 4409})
		time.Sleep(2 * auth.Linger)
		stored, err := w.node().DB.Tokens(-1)
		testkit.Check(t, err)
		testkit.Equal(t, len(stored.Tokens), 2)
	})
}

func TestGapIsReadWithinScopeAndRepairedOnlyForItsSource(t *testing.T) {
	for _, claims := range []string{"", "&session=s"} {
		onTeam(t, func(t *testing.T, w *team) {
			h := w.join("acme", "name=app&location=/w"+claims)
			_, gap, _ := w.gapOf(h, w.Sessionless("/mcp?session=s"))
			ifClaimed := func(a, b string) string { return map[bool]string{true: a, false: b}[claims != ""] }
			try := func(token string) string {
				read, _ := w.api(token, "GET", "/api/gaps/"+gap+"?session=s", "")
				repair, _ := w.api(token, "POST", "/api/gaps/"+gap+"/repair?session=s", `{"expectedCompletenessRevision":99,"events":[]}`)
				return fmt.Sprint(read, repair) // a stale revision, 409, is past all checks of the credential
			}
			for scope, want := range map[string]string{
				administers: "200 409", callsAll: "200 403", `{"call":{"tools":["*"],"events":["app.tock"]}}`: "404 403",
				`{"call":{"events":["*"],"sessions":["other"]}}`:      ifClaimed("404 403", "200 403"),
				`{"call":{"events":["*"]},"attach":{"names":["b*"]}}`: "200 403",
				`{"attach":{"names":["a*"]}}`:                         "200 409",
				`{"attach":{"names":["b*"]}}`:                         "404 404",
				`{"attach":{"names":["a*"],"locations":["/x"]}}`:      "404 404",
				`{"attach":{"names":["a*"],"sessions":["s"]}}`:        ifClaimed("200 409", "404 404"),
				`{"attach":{"names":["a*"],"sessions":["other"]}}`:    "404 404",
			} {
				testkit.Equal(t, scope+try(w.mint(testkit.Token, scope)), scope+want)
			}
			testkit.Equal(
				t,
				[]string{try(w.mint(testkit.Token, `{"attach":{"names":["app"]}}`)), try(w.mint(testkit.Token, `{"attach":{"names":["*"]}}`))},
				[]string{"200 409", "404 404"},
			)
		})
	}
}

func TestFloodOfWrongTokensIsCountedAndHardlyLogged(t *testing.T) {
	var logs bytes.Buffer
	runTeam(t, attach.Options{Logger: slog.New(slog.NewTextHandler(&logs, nil))}, bridge.Options{}, func(t *testing.T, w *team) {
		for i := range 60 {
			testkit.Equal(t, w.closeCode(fmt.Sprint("name=a", i), "", fmt.Sprintf("mcpb_%016d_%026d", i, i)), wire.CloseUnauthorized)
		}
		testkit.Contains(t, w.Request("GET", "/metrics", "").Body(), `mcpbridge_access_refusals_total{reason="unauthorized"} 60`)
	})
	testkit.Equal(t, strings.Count(logs.String(), "refused"), 20)
}

func TestListOfTokensGoesOnAfterItsThousandth(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		var made []string
		for range 1001 {
			made = append(made, idOf(w.mint(testkit.Token, callsAll)))
			time.Sleep(2 * time.Millisecond)
		}
		_, first := w.api(testkit.Token, "GET", "/api/tokens", "")
		_, rest := w.api(testkit.Token, "GET", "/api/tokens?after="+first.Get("next").Text(), "")
		testkit.Equal(t, []any{len(first.Get("tokens").Items()), rest.Get("next").Exists()}, []any{1000, false})
		listed := append(testkit.Texts(first.Get("tokens"), "id"), testkit.Texts(rest.Get("tokens"), "id")...)
		testkit.Equal(t, slices.Sorted(slices.Values(listed)), slices.Sorted(slices.Values(made)))
	})
}
