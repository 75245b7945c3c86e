package bridge_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const (
	agents   = "operator admin caller jwt"
	everyone = "*"
)

// routeTable says who gets past the door of each route. A method of * is all of them.
var routeTable = map[string]string{
	"* /mcp":         agents,
	"* /mcp/":        agents,
	"* /mcp/:name":   agents,
	"GET /api/hosts": agents, "GET /api/sessions": agents,
	"GET /sse": agents, "GET /sse/": agents, "GET /sse/:name": agents,
	"POST /sse": agents, "POST /sse/": agents, "POST /sse/:name": agents,
	"GET /attach":               "operator admin minter host paired",
	"GET /api/gaps/:id":         agents + " minter host sender",
	"POST /api/gaps/:id/repair": "operator admin minter host sender",
	"GET /api/events":           agents + " sender",
	"POST /api/events/:id":      "operator admin sender",
	"PUT /api/events/:id":       "operator admin sender",
	"DELETE /api/events/:id":    "operator admin sender",
	"GET /api/tokens":           "operator admin minter",
	"POST /api/tokens":          "operator admin minter",
	"DELETE /api/tokens/:id":    "operator admin minter",
	"GET /metrics":              "operator scraper",
	"POST /api/login-link":      "operator admin",

	"POST /api/login":                  "code",
	"DELETE /api/login":                "pass",
	"GET /api/console":                 "pass",
	"GET /api/console/agent":           "pass",
	"GET /api/console/tokens":          "pass",
	"POST /api/console/tokens":         "pass",
	"DELETE /api/console/tokens/:id":   "pass",
	"GET /api/console/status":          "operator's-pass",
	"GET /api/console/setup":           everyone,
	"DELETE /api/console/passes/:id":   everyone,
	"GET /api/console/conversations":   "pass",
	"GET /api/console/pins":            "pass",
	"POST /api/console/pins":           "pass",
	"DELETE /api/console/pins":         "pass",
	"GET /api/console/patterns":        "pass",
	"POST /api/console/patterns":       "pass",
	"GET /api/console/patterns/:id":    "pass",
	"DELETE /api/console/patterns/:id": "pass",

	"* /":                            everyone,
	"GET ":                           everyone,
	"* /console/main.js":             everyone,
	"* /console/style.css":           everyone,
	"* /console/icon.svg":            everyone,
	"* /console/consent.js":          everyone,
	"* /mcpbridge.js":                everyone,
	"GET /pair":                      everyone,
	"* /healthz":                     everyone,
	"* /readyz":                      everyone,
	"GET " + metadata:                everyone,
	"GET " + metadata + "/mcp":       everyone,
	"GET " + metadata + "/mcp/":      everyone,
	"GET " + metadata + "/mcp/:name": everyone,
	"GET " + metadata + "/sse":       everyone, "GET " + metadata + "/sse/": everyone, "GET " + metadata + "/sse/:name": everyone,
}

func TestEveryRouteLetsInOnlyThoseOfItsRow(t *testing.T) {
	withProvider(t, bridge.OIDC{Tenant: "acme"}, func(t *testing.T, w *team, p *provider) {
		admin := w.admin("acme")
		secrets := map[string]string{
			"nobody":            "",
			"wrong":             "wrong",
			"guess":             admin[:len(admin)-4] + "0000",
			"revoked":           w.admin("acme"),
			"expired":           w.order(admin, "", `{"ttl":"1s","scope":%s}`, administers),
			"paired":            w.Pair(site, "app"),
			"operator":          testkit.Token,
			"admin":             admin,
			"stranger":          w.admin("bolt"),
			"jwt":               p.sign(`{}`),
			"jwt-without-scope": p.sign(`{"scope":"openid"}`),
			"caller":            w.mint(admin, callsAll),
			"host":              w.mint(admin, `{"attach":{"names":["*"]}}`),
			"sender":            w.mint(admin, `{"send":{"names":["*"]}}`),
			"minter":            w.mint(admin, `{"mint":true,"attach":{"names":["*"]}}`),
			"scraper":           w.mint(testkit.Token, `{"metrics":true}`),
			"code":              w.code(admin),
			"pass":              w.pass(admin),
			"operator's-pass":   w.pass(testkit.Token),
		}
		known := strings.Fields("operator admin stranger jwt jwt-without-scope caller host sender minter scraper")
		w.revoke(secrets["revoked"])
		time.Sleep(time.Second)

		handler, err := bridge.New(w.Registry, p.options)
		testkit.Check(t, err)
		used := map[string]bool{}
		for _, route := range handler.Routes() {
			method, path := route[0], strings.Replace(route[1], "/base", "", 1)
			row := method + " " + path
			if routeTable[row] == "" {
				row = "* " + path
			}
			allowed := strings.Fields(routeTable[row])
			used[row] = true
			if len(allowed) == 0 {
				t.Errorf("the route %s %s has no row", method, route[1])
				continue
			}
			for who, secret := range secrets {
				url := strings.NewReplacer(":name", "app", ":id", "x").Replace(route[1]) + "?name=app"
				if who != "paired" && who != "scraper" { // which are the default tenant's
					url += "&tenant=acme"
				}
				want := http.StatusUnauthorized
				switch {
				case allowed[0] == everyone || slices.Contains(allowed, who) || who == "operator's-pass" && allowed[0] == "pass":
					want = http.StatusOK
				case slices.Contains(known, who) && !strings.HasSuffix(allowed[0], "pass") && allowed[0] != "code":
					want = http.StatusForbidden
				case who == "pass" && allowed[0] == "operator's-pass":
					want = http.StatusForbidden
				}
				if got := w.door(method, url, who, secret); got != want {
					t.Errorf("%s %s as %s: got %d, want %d", method, route[1], who, got, want)
				}
			}
			if strings.HasSuffix(path, "/login") { // it has used them up
				secrets["code"], secrets["pass"], secrets["operator's-pass"] = w.code(admin), w.pass(admin), w.pass(testkit.Token)
			}
		}
		testkit.Equal(t, slices.Sorted(maps.Keys(used)), slices.Sorted(maps.Keys(routeTable)))
	})
}

// door returns 401 or 403, or 200 for any answer from beyond the check of the credential.
func (w *team) door(method, url, who, secret string) int {
	status := 0
	switch path, _, _ := strings.Cut(strings.TrimPrefix(url, "/base"), "?"); path {
	case "/attach", "/api/console", "/api/console/agent":
		socket := w.Open(url, map[bool]string{true: site}[who == "paired" && path == "/attach"], secret)
		time.AfterFunc(time.Millisecond, socket.Cut)
		status = int(socket.Closed().Code) - 4000
	case "/sse", "/sse/", "/sse/app": // The body of a stream does not end.
		stream := w.Request(method, url, "", "Authorization", "Bearer "+secret)
		status = stream.Status()
		stream.Cut()
	case "/api/login":
		status, _ = w.api(secret, method, url, `{"code":%q}`, secret)
	default:
		status = w.status(secret, method, url)
	}
	if status != http.StatusUnauthorized && status != http.StatusForbidden {
		return http.StatusOK
	}
	return status
}

// scopeTable has the agents that each method is tried with. All name the session s.
var scopeTable = map[string]string{
	"all":       callsAll,
	"bound":     `{"call":{"tools":["*"],"events":["*"],"sessions":["s*"]}}`,
	"tool":      `{"call":{"tools":["app_t"]}}`,
	"host":      `{"call":{"tools":["app_*"]}}`,
	"event":     `{"call":{"events":["app.tick"]}}`,
	"patterns":  `{"call":{"events":["app.*","bridge.pattern"]}}`,
	"elsewhere": `{"call":{"tools":["other_*"],"events":["other.*","bridge.pattern"]}}`,
	"outsider":  `{"call":{"tools":["*"],"events":["*"],"sessions":["theirs"]}}`,
}

const (
	seeing   = "tool host event patterns"
	anyScope = seeing + " elsewhere"
	oneTick  = `{"name":"q","event":"app.tick"}`
)

// methodTable says which scopes besides all and bound get an answer that has a text in it.
var methodTable = []struct{ path, method, params, text, scopes string }{
	{"/mcp", "server/discover", `{}`, "supportedVersions", anyScope},
	{"/mcp/app", "server/discover", `{}`, "be brief", seeing},
	{"/mcp", "initialize", `{}`, "protocolVersion", anyScope},
	{"/mcp/app", "initialize", `{}`, "be brief", seeing},
	{"/mcp", "ping", `{}`, "result", anyScope},
	{"/mcp", "logging/setLevel", `{"level":"info"}`, "result", anyScope},
	{"/mcp", "tools/list", `{}`, "app_t", "tool host"},
	{"/mcp", "tools/list", `{}`, "only-acme", "host"},
	{"/mcp", "tools/list", `{}`, `"name":"bridge_wait_for_event"`, "event patterns elsewhere"},
	{"/mcp/app", "tools/list", `{}`, "only-acme", "host"},
	{"/mcp", "tools/call", `{"name":"app_t"}`, "acme", "tool host"},
	{"/mcp", "tools/call", `{"name":"app_only-acme"}`, "from", "host"},
	{"/mcp/app", "tools/call", `{"name":"t"}`, "acme", "tool host"},
	{"/mcp/app", "tools/call", `{"name":"only-acme"}`, "from", "host"},
	{"/mcp", "prompts/list", `{}`, "app_p", "host"},
	{"/mcp/app", "prompts/list", `{}`, `"p"`, "host"},
	{"/mcp", "prompts/get", `{"name":"app_p"}`, "acme", "host"},
	{"/mcp/app", "prompts/get", `{"name":"p"}`, "acme", "host"},
	{"/mcp", "completion/complete", `{"ref":{"type":"ref/prompt","name":"app_p"}}`, "acme", "host"},
	{"/mcp", "resources/list", `{}`, "a://r", "host"},
	{"/mcp/app", "resources/list", `{}`, "a://r", "host"},
	{"/mcp", "resources/templates/list", `{}`, "a://{x}", "host"},
	{"/mcp", "resources/read", `{"uri":"mcpbridge://app/a://r"}`, "acme", "host"},
	{"/mcp/app", "resources/read", `{"uri":"a://r"}`, "acme", "host"},
	{"/mcp", "resources/subscribe", `{"uri":"mcpbridge://app/a://r"}`, "result", "host"},
	{"/mcp", "resources/unsubscribe", `{"uri":"mcpbridge://app/a://r"}`, "result", anyScope},
	{"/mcp", "subscriptions/listen", `{"notifications":{"resourceSubscriptions":["mcpbridge://app/a://l"]}}`, "a://l", "host"},
	{"/mcp/app", "vendor/method", `{}`, "acme", "host"},
	{"/mcp", "tasks/get", `{"taskId":"app_1"}`, "acme", "tool host"},
	{"/mcp", "tasks/result", `{"taskId":"app_1"}`, "acme", "tool host"},
	{"/mcp", "tasks/update", `{"taskId":"app_1"}`, "acme", "tool host"},
	{"/mcp", "tasks/cancel", `{"taskId":"app_1"}`, "acme", "tool host"},
	{"/mcp", "tasks/list", `{}`, "tasks", anyScope},
	{"/mcp", "events/list", `{}`, "app.tick", "event patterns"},
	{"/mcp/app", "events/list", `{}`, "tock", "patterns"},
	{"/mcp", "events/poll", `{"name":"app.tick"}`, "cursor", "event patterns"},
	{"/mcp/app", "events/poll", `{"name":"tock"}`, "cursor", "patterns"},
	{"/mcp", "events/poll", `{"name":"bridge.pattern"}`, "cursor", "patterns elsewhere"},
	{"/mcp", "events/stream", `{"name":"app.tick"}`, "cursor", "event patterns"},
	{"/mcp", "events/subscribe", hookOfTick, "refreshBefore", "event patterns"},
	{"/mcp", "events/unsubscribe", hookOfTick, "result", "event patterns"},
	{"/mcp", "bridge_list_hosts", `{}`, "be brief", seeing},
	{"/mcp", "bridge_list_hosts", `{}`, "only-acme", "host"},
	{"/mcp", "bridge_use_host", `{"name":"app","instance":"i"}`, "structuredContent", seeing},
	{"/mcp", "bridge_list_tools", `{}`, "only-acme", "host"},
	{"/mcp", "bridge_call_tool", `{"name":"app_t"}`, "acme", "tool host"},
	{
		"/mcp",
		"bridge_call_tool",
		`{"name":"bridge_wait_for_event","arguments":{"name":"app.tick","timeoutMs":0}}`,
		"timedOut",
		"event patterns",
	},
	{
		"/mcp",
		"bridge_call_read_only_tool",
		`{"name":"bridge_wait_for_event","arguments":{"name":"app.tick","timeoutMs":0}}`,
		"timedOut",
		"event patterns",
	},
	{"/mcp", "bridge_list_events", `{}`, "app.tock", "patterns"},
	{"/mcp", "bridge_wait_for_event", `{"name":"app.tick","timeoutMs":0}`, "timedOut", "event patterns"},
	{"/mcp", "bridge_dry_run_pattern", `{"pattern":` + oneTick + `}`, "structuredContent", "patterns"},
	{"/mcp", "bridge_create_pattern", oneTick, "structuredContent", "patterns"},
	{"/mcp", "bridge_list_patterns", `{}`, "structuredContent", "patterns elsewhere"},
	{"/mcp", "bridge_inspect_pattern", `{"name":"q"}`, "structuredContent", "patterns"},
	{"/mcp", "bridge_delete_pattern", `{"name":"q"}`, "deleted", "patterns"},
}

func TestEveryMethodKeepsToItsTenantAndScope(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		w.receive()
		admin := w.admin("acme")
		ours := w.join("acme", "name=app&instance=i&as="+admin)
		// These are newer, so they would get the calls if they were in view.
		others := []*member{w.join("bolt", "name=app&instance=i&as="+w.admin("bolt")), w.join("bolt", "name=app&instance=i")}
		for _, tool := range testkit.Texts(w.Sessionless("/mcp?dispatch=1").Do("tools/list", `{}`).Body.Get("tools"), "name") {
			if strings.HasPrefix(tool, "bridge_") && !strings.Contains(fmt.Sprint(methodTable), " "+tool+" ") {
				t.Errorf("the tool %s has no row", tool)
			}
		}
		for name, scope := range scopeTable {
			query := "?dispatch=1&session=s&as=" + w.mint(admin, scope)
			for _, row := range methodTable {
				if strings.HasPrefix(row.method, "tasks/") {
					w.do(w.Sessionless("/mcp"+query), call, `{"name":"app_t","task":{}}`)
				}
				w.settle()
				ours.heard()
				answer := string(w.try(row.path+query, row.method, row.params).Encode())
				allowed := name == "all" || name == "bound" || slices.Contains(strings.Fields(row.scopes), name)
				got := strings.Contains(answer, row.text) && !strings.Contains(answer, `"error":`) && !strings.Contains(answer, `"isError"`)
				reached := slices.DeleteFunc(ours.heard(), func(method string) bool { return method == canceled })
				if got != allowed || !allowed && len(reached) > 0 || strings.Contains(answer, "bolt") {
					t.Errorf(
						"%s %s on %s as %s: allowed is %v, the host heard %v, and the answer is %.400s",
						row.method,
						row.params,
						row.path,
						name,
						allowed,
						reached,
						answer,
					)
				}
			}
			w.Sessionless("/mcp/app" + query).Send(`"method":"notifications/vendor"`)
			w.settle()
			testkit.Equal(t, slices.Contains(ours.heard(), "notifications/vendor"), name == "all" || name == "bound" || name == "host")
		}
		for _, h := range others {
			testkit.Equal(t, h.heard(), nil)
		}
	})
}

// try sends a request as an agent of the revision that has its method.
func (w *team) try(path, method, params string) *wire.Message {
	a := w.Sessionless(path)
	switch group, _, _ := strings.Cut(method, "/"); {
	case strings.HasPrefix(method, "bridge_"):
		method, params = call, fmt.Sprintf(`{"name":%q,"arguments":%s}`, method, params)
	case group == "events" || group == "server" || group == "subscriptions":
		a = w.Stateless(path, `{}`)
	case group == "logging" || strings.HasSuffix(method, "subscribe"):
		a.Session = a.Start("initialize", `{}`).Header().Get(mcphttp.SessionID)
	}
	return w.do(a, method, "%s", params)
}

// The operator tries each handle from another tenant, so that not even the principal differs.
func TestNoHandleOfOneTenantWorksInAnother(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		w.receive()
		const acme, bolt = "?session=s&tenant=acme", "?session=s&tenant=bolt"
		pinned := w.join("acme", "name=app&instance=old&tenant=acme")
		w.join("acme", "name=app&instance=new&tenant=acme")
		w.join("bolt-old", "name=app&instance=old&tenant=bolt")
		w.join("bolt-new", "name=app&instance=new&tenant=bolt")
		owner, other := w.Stateless("/mcp"+acme, testkit.Capable), w.Stateless("/mcp"+bolt, testkit.Capable)
		refused := func(m *wire.Message, part string) {
			t.Helper()
			text := string(m.Encode())
			testkit.Contains(t, text, part)
			if strings.Contains(text, "acme") {
				t.Fatalf("got %s", text)
			}
		}

		testkit.Contains(t, string(w.own(owner, "use_host", `{"name":"app","instance":"old"}`).Encode()), `"pinned":true`)
		refused(w.do(other, call, `{"name":"app_t"}`), "bolt-new")

		stateful, thief := w.Agent("/mcp"+acme, `{}`), w.Sessionless("/mcp"+bolt)
		thief.Session = stateful.Session
		refused(thief.Do("ping", `{}`), "unknown_session")
		for _, method := range []string{"GET", "DELETE"} {
			testkit.Equal(t, w.Request(method, "/mcp"+bolt, "", mcphttp.SessionID, stateful.Session).Status(), http.StatusNotFound)
		}
		w.do(stateful, call, `{"name":"app_t","task":{}}`)
		refused(w.do(w.Agent("/mcp"+bolt, `{}`), "tasks/get", `{"taskId":"app_1"}`), "unknown_task")
		testkit.Check(t, w.do(stateful, "tasks/get", `{"taskId":"app_1"}`).Err())

		round := w.do(owner, call, `{"name":"app_t","arguments":{"ask":1}}`)
		refused(testkit.Retry(other, round, `{"action":"accept"}`).Next(), "invalid_state")

		pattern, gap, revision := w.gapOf(pinned, owner)
		cursor := w.do(owner, "events/poll", `{"name":"app.tick"}`).Body.Get("cursor")
		testkit.Check(t, w.do(owner, "events/subscribe", "%s", hookOfTick).Err())
		refused(w.do(other, "events/unsubscribe", "%s", hookOfTick), "unknown_subscription")
		pinned.emit()
		testkit.Equal(t, w.posts.Load(), 1)
		refused(w.do(other, "events/poll", `{"name":"app.tick","cursor":%s}`, cursor), `"truncated":true`)
		testkit.Contains(t, string(w.do(owner, "events/poll", `{"name":"app.tick","cursor":%s}`, cursor).Encode()), `"from":"acme"`)
		refused(w.own(other, "list_patterns", `{}`), `"patterns":[]`)
		refused(w.own(other, "dry_run_pattern", `{"pattern":%s}`, oneTick), "structuredContent")

		pass, acmePass, acmeToken := w.pass(w.admin("bolt")), w.pass(w.admin("acme")), w.admin("acme")
		_, all := w.api(acmePass, "GET", "/api/console/patterns", "")
		pattern = cmp.Or(pattern, testkit.Texts(all, "id")[0])
		for _, name := range []string{"p", pattern} {
			for _, tool := range []string{"inspect_pattern", "delete_pattern"} {
				refused(w.own(other, tool, `{"name":%q}`, name), "has no pattern")
			}
		}
		repair := fmt.Sprintf(`{"expectedCompletenessRevision":%s,"events":[]}`, revision)
		for _, r := range []struct{ method, path, stranger, strangersQuery, owner, ownersQuery string }{
			{"GET", "/api/gaps/" + gap, testkit.Token, bolt, testkit.Token, acme},
			{"POST", "/api/gaps/" + gap + "/repair", testkit.Token, bolt, testkit.Token, acme},
			{"GET", "/api/console/patterns/" + pattern, pass, acme, acmePass, ""},
			{"DELETE", "/api/console/patterns/" + pattern, pass, acme, acmePass, ""},
			{"DELETE", "/api/tokens/" + idOf(acmeToken), w.admin("bolt"), "", w.admin("acme"), ""},
		} {
			theirs, _ := w.api(r.stranger, r.method, r.path+r.strangersQuery, "%s", repair)
			ours, _ := w.api(r.owner, r.method, r.path+r.ownersQuery, "%s", repair)
			testkit.Equal(t, []any{r.path, theirs, ours}, []any{r.path, http.StatusNotFound, http.StatusOK})
		}

		w.status(w.order(testkit.Token, "?tenant=acme", `{"scope":%s}`, callsAll), "GET", "/api/tokens")
		shown := w.Open("/api/console"+acme, testkit.URL, pass).Next("tenant")
		testkit.Equal(
			t,
			[]any{shown.Get("tenant").Text(), len(shown.Get("refusals").Items()), shown.Get("pairing").IsTrue()},
			[]any{"bolt", 0, true},
		)
		testkit.Equal(t, strings.Contains(string(shown), "acme"), false)
		testkit.Equal(t, testkit.Texts(w.Open("/api/console", testkit.URL, acmePass).Get("refusals"), "reason"), []string{"forbidden"})
		console := w.Open("/api/console/agent?name=app&instance=old&tenant=acme", testkit.URL, pass)
		console.Write(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"}}`)
		w.settle()
		testkit.Equal(t, console.Get("result").Get("from").Text(), "bolt-old")
	})
}

func TestGapInAnotherTenantLeavesAPatternConclusive(t *testing.T) {
	runTeam(t, attach.Options{}, bridge.Options{}, func(t *testing.T, w *team) {
		hosts, agents, cursors := map[string]*member{}, map[string]*testkit.Agent{}, map[string]wire.Raw{}
		for _, tenant := range []string{"acme", "bolt"} {
			hosts[tenant], agents[tenant] = w.join(tenant, "name=app&tenant="+tenant), w.Stateless("/mcp?session=s&tenant="+tenant, `{}`)
			made := w.own(
				agents[tenant],
				"create_pattern",
				`{"name":"p","notFollowedBy":{"first":{"event":"app.tick"},"then":{"event":"app.tick"},"within":"60s"}}`,
			)
			cursors[tenant] = made.Body.Get("structuredContent", "cursor")
		}
		for _, step := range []func(string, *member){
			func(_ string, h *member) { h.emit() },
			func(tenant string, h *member) {
				h.push("active", fmt.Sprintf(`"cursor":"c","heartbeatMs":86400000,"truncated":%v`, tenant == "bolt"))
			},
			func(_ string, h *member) { h.push("heartbeat", `"cursor":"c"`) },
			func(_ string, h *member) { h.push("heartbeat", `"cursor":"c"`) },
		} {
			time.Sleep(40 * time.Second)
			for tenant, h := range hosts {
				step(tenant, h)
			}
		}
		time.Sleep(time.Minute)
		for tenant, want := range map[string]string{"acme": "matched", "bolt": "inconclusive"} {
			m := w.do(
				agents[tenant],
				"events/poll",
				`{"name":"bridge.pattern","arguments":{"outcomes":["matched","inconclusive"]},"cursor":%s}`,
				cursors[tenant],
			)
			testkit.Equal(t, testkit.Texts(m.Body.Get("events"), "data", "outcome"), []string{want})
		}
	})
}
