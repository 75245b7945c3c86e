package bridge_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestOnlyTheLibraryAndPairingAreOpenToAnyOrigin(t *testing.T) {
	testkit.RunWith(t, attach.Options{}, bridge.Options{PublicURL: "https://example.com/bridge"}, func(t *testing.T, b *testkit.Bridge) {
		for _, prefix := range []string{"", "/bridge"} {
			for _, path := range []string{"/mcpbridge.js", "/pair"} {
				s := b.Request("GET", prefix+path, "", "Origin", site, "Authorization", "")
				testkit.Equal(t, []any{s.Status(), s.Header().Get("Access-Control-Allow-Origin")}, []any{http.StatusOK, "*"})
				s.Body()
				testkit.Equal(t, b.Request("GET", prefix+path, "", "Host", "rebound.example").Status(), http.StatusForbidden)
			}
			for _, path := range []string{"/", "/console/main.js", "/api/console", "/api/console/agent", "/mcp/pair", "/pai%72"} {
				testkit.Equal(t, b.Request("GET", prefix+path, "", "Origin", site).Status(), http.StatusForbidden)
			}
			page := b.Request("GET", prefix+"/", "", "Authorization", "")
			testkit.Contains(t, page.Body(), `src="console/main.js"`)
			testkit.Contains(
				t,
				page.Header().Get("Content-Security-Policy"),
				"default-src 'none'",
				"frame-ancestors 'none'",
				"require-trusted-types-for",
			)
			testkit.Equal(t, b.Request("GET", prefix+"/", "", "If-None-Match", page.Header().Get("ETag")).Status(), http.StatusNotModified)
		}
		testkit.Contains(t, b.Request("GET", "/bridge", "").Body(), "<title>")
	})
}

func TestLoginLinkWorksOnceAndItsPassOnlyInTheConsoleForAWeek(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		redeem := func(code string) int {
			return b.Request("POST", "/api/login", fmt.Sprintf(`{"code":%q}`, code), "Authorization", "").Status()
		}
		code, stale := b.LoginCode(), b.LoginCode()
		testkit.Equal(t, []int{redeem(code), redeem(code), redeem(""), redeem(testkit.Token)}, []int{200, 401, 401, 401})

		pass, began := b.Pass(), time.Now()
		for _, path := range []string{"/mcp", "/api/login-link"} {
			testkit.Equal(t, b.Request("POST", path, "{}", "Authorization", "Bearer "+pass).Status(), http.StatusUnauthorized)
		}
		testkit.Equal(t, int(b.Dial("name=app", oneTool, testkit.From(testkit.URL, pass)).Closed().Code), wire.CloseUnauthorized)
		routes := []string{"/api/console", "/api/console/agent?name=app"}
		for _, route := range routes {
			testkit.Equal(t, int(b.Open(route, testkit.URL, "").Closed().Code), wire.CloseUnauthorized)
		}
		time.Sleep(auth.PassLife - time.Minute)
		testkit.Equal(t, redeem(stale), 401)
		for i, socket := range []*testkit.Socket{b.Open(routes[0], testkit.URL, pass), b.Open(routes[1], testkit.URL, pass)} {
			testkit.Equal(t, int(socket.Closed().Code), wire.CloseUnauthorized)
			testkit.Equal(t, time.Since(began), auth.PassLife)
			testkit.Equal(t, int(b.Open(routes[i], testkit.URL, pass).Closed().Code), wire.CloseUnauthorized)
		}
	})
}

func TestEmbeddersLoginLinkOpensOnlyItsTenantsConsole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := testkit.Start(t, attach.Options{}, bridge.Options{})
		handler, err := bridge.New(b.Registry, bridge.Options{Token: testkit.Token})
		testkit.Check(t, err)
		b.Host("name=app", "t")
		for tenant, hosts := range map[string]int{"": 1, "default": 1, "acme": 0} {
			link, err := handler.LoginLink(t.Context(), tenant, "https://bridge.example/")
			testkit.Check(t, err)
			code, _ := strings.CutPrefix(link, "https://bridge.example/#login=")
			pass := wire.Raw(b.Request("POST", "/api/login", fmt.Sprintf(`{"code":%q}`, code), "Authorization", "").Body()).Get("pass").Text()
			testkit.Equal(t, len(b.Open("/api/console", testkit.URL, pass).Get("hosts").Items()), hosts)
		}
		_, err = handler.LoginLink(t.Context(), "a\nb", testkit.URL)
		testkit.Contains(t, fmt.Sprint(err), "tenant")

		open, err := bridge.New(b.Registry, bridge.Options{NoAuth: true})
		testkit.Check(t, err)
		_, err = open.LoginLink(t.Context(), "acme", testkit.URL)
		testkit.Contains(t, fmt.Sprint(err), "no other tenants")
	})
}

func TestArgumentsAreKeptOnlyWhileAConsoleAsksAndShownOnlyToIt(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, agent := b.Host("name=app", "t"), b.Sessionless("/mcp?dispatch=1")
		send := func(word string) {
			h.Serve(agent.Start(call, `{"name":"bridge_call_tool","arguments":{"name":"app_t","arguments":{"w":%q}}}`, word))
		}
		// shown is what a console gets that switches arguments on now.
		shown := func() []string {
			console := b.Console()
			defer console.Cut()
			console.Write(`{"do":"arguments","on":true}`)
			return testkit.Texts(console.Next("answer").Get("calls"), "arguments")
		}
		send("before")
		asking := b.Console()
		asking.Command(`"do":"arguments","on":true`)
		send("during")
		send(strings.Repeat("é", activity.MaxArguments))
		calls := b.Console().Get("calls")
		testkit.Equal(t, testkit.Texts(calls, "arguments"), []string{"", "", ""})
		testkit.Equal(
			t,
			[]string{testkit.Texts(calls, "host")[0], testkit.Texts(calls, "tool")[0], testkit.Texts(calls, "outcome")[0]},
			[]string{"app", "t", "ok"},
		)
		testkit.Equal(t, shown(), []string{"", `{"w":"during"}`, `{"w":"` + strings.Repeat("é", activity.MaxArguments/2-3) + "…"})

		asking.Cut()
		synctest.Wait()
		testkit.Equal(t, shown(), []string{"", "", ""})
	})
}

func TestConsoleHasTheLatestCallsAndRefusalsAndNoCredential(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, agent := b.Host("name=app", "t"), b.Sessionless("/mcp")
		forgotten := agent.Call("app_t")
		first := h.Expect(call)
		for range activity.MaxCalls {
			agent.Call("gone_t").Next()
		}
		slow := agent.Call("app_t")
		second := h.Expect(call)
		time.Sleep(1500 * time.Millisecond)
		h.Reply(first, `{"content":[]}`)
		h.Reply(second, `{"content":[{"type":"text","text":"s3cret"}],"isError":true}`)
		forgotten.Next()
		slow.Next()

		for i := range activity.MaxRefusals {
			b.Request("GET", fmt.Sprintf("/mcp/%d", i), "", "Authorization", "").Status()
		}
		for range 3 {
			b.Request("GET", "/mcp?token=s3cret", "", "Authorization", "Bearer s3cret").Status()
		}
		testkit.Equal(t, int(b.Dial("name=bridge", oneTool, testkit.From("", testkit.Token)).Closed().Code), wire.CloseConflict)
		testkit.Equal(
			t,
			int(b.Dial("name=old", testkit.Script{Revision: "1999-01-01"}, testkit.From("", testkit.Token)).Closed().Code),
			wire.CloseForbidden,
		)
		synctest.Wait()

		update := b.Console().Next("calls")
		testkit.Equal(t, strings.Contains(string(update), "s3cret"), false)
		calls, refusals := update.Get("calls").Items(), update.Get("refusals").Items()
		testkit.Equal(t, []int{len(calls), len(refusals)}, []int{activity.MaxCalls, activity.MaxRefusals})
		last := calls[len(calls)-1]
		testkit.Equal(
			t,
			[]string{calls[0].Get("outcome").Text(), last.Get("outcome").Text(), string(last.Get("millis"))},
			[]string{"not_connected", "tool_error", "1500"},
		)
		testkit.Equal(t, testkit.Texts(update.Get("refusals"), "reason")[:3], []string{"no_revision", "reserved_name", "unauthorized"})
		testkit.Contains(t, refusals[1].Get("cure").Text(), "another name")
		testkit.JSON(t, refusals[2].Get("count"), "3")
	})
}

func TestConsoleCallsOneInstanceAndLeavesTheSessionsPinAlone(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		older, newer := b.Host("name=app&instance=1&session=s", "t"), b.Host("name=app&instance=2&session=s", "t")
		agent := b.Sessionless("/mcp?session=s")
		testkit.Check(t, agent.Do(call, `{"name":"bridge_use_host","arguments":{"name":"app","instance":"2"}}`).Err())
		b.Open("/api/console/agent?name=app&instance=1&session=s", testkit.URL, b.Pass()).
			Write(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"}}`)
		testkit.Equal(t, older.Expect(call).Meta.Get(wire.MetaCaller).Text(), "console")
		newer.Serve(agent.Call("app_t"))
	})
}
