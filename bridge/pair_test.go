package bridge_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/pairing"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const site = "https://app.example"

var oneTool = testkit.Script{Lists: map[string][]string{"tools": {"t"}}}

func TestPairedTokenIsGoodOnlyForAttachingItsOriginAndName(t *testing.T) {
	testkit.RunWith(
		t,
		attach.Options{},
		bridge.Options{AllowOrigins: []string{"https://allowed.example"}},
		func(t *testing.T, b *testkit.Bridge) {
			token := b.Pair(site, "app")
			b.Pair("https://second.example", "app")
			h := b.Dial("name=app", oneTool, testkit.From(site, token))
			synctest.Wait()
			h.Serve(b.Sessionless("/mcp").Call("app_t"))

			for _, c := range []struct {
				name, origin, token string
				code                int
			}{
				{"other", site, token, wire.CloseForbidden},
				{"app", "https://second.example", token, wire.CloseForbidden},
				{"app", "https://allowed.example", token, wire.CloseForbidden},
				{"app", "", token, wire.CloseForbidden},
				{"app", site, "", wire.CloseUnauthorized},
				{"app", site, testkit.Token, wire.CloseUnauthorized}, // pairing an origin does not allow it
			} {
				testkit.Equal(t, int(b.Dial("name="+c.name, oneTool, testkit.From(c.origin, c.token)).Closed().Code), c.code)
			}
			for _, route := range []string{"POST /mcp", "POST /mcp/app", "GET /api/hosts", "POST /api/login-link"} {
				method, path, _ := strings.Cut(route, " ")
				testkit.Equal(t, b.Request(method, path, "{}", "Authorization", "Bearer "+token).Status(), http.StatusUnauthorized)
				testkit.Equal(t, b.Request(method, path, "{}", "Origin", site).Status(), http.StatusForbidden)
			}
			testkit.Equal(t, int(b.Open("/api/console", testkit.URL, token).Closed().Code), wire.CloseUnauthorized)
			testkit.Equal(t, b.Request("GET", "/attach?name=app", "", "Origin", "https://third.example").Status(), http.StatusForbidden)
		},
	)
}

func TestRevokingClosesTheSocketsAtOnceAndLastsAcrossARestart(t *testing.T) {
	options := attach.Options{Data: t.TempDir()}
	var kept, revoked string
	testkit.RunWith(t, options, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		revoked, kept = b.Pair(site, "app"), b.Pair(site, "kept")
		tabs := []*testkit.ScriptedHost{
			b.Dial("name=app&instance=1", oneTool, testkit.From(site, revoked)),
			b.Dial("name=app&instance=2", oneTool, testkit.From(site, revoked)),
		}
		synctest.Wait()
		running, console, began := b.Sessionless("/mcp").Call("app_t"), b.Console(), time.Now()
		synctest.Wait()
		testkit.Equal(t, console.Command(`"do":"revoke","target":%s`, console.Get("pairings").Items()[0].Get("id")), "")
		for _, tab := range tabs {
			testkit.Equal(t, int(tab.Closed().Code), wire.CloseUnauthorized)
			testkit.Contains(t, tab.Closed().Reason, "revoked")
		}
		testkit.Failed(t, running.Next(), "connection_lost", "unknown")
		synctest.Wait()
		testkit.Equal(t, len(b.Hosts()), 0)
		testkit.Equal(t, time.Since(began), 0)
	})
	content, err := os.ReadFile(filepath.Join(options.Data, "pairings.json"))
	testkit.Check(t, err)
	testkit.Equal(t, strings.Contains(string(content), strings.TrimPrefix(kept, "paired.")), false)

	testkit.RunWith(t, options, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		b.Dial("name=kept", oneTool, testkit.From(site, kept))
		testkit.Equal(t, int(b.Dial("name=app", oneTool, testkit.From(site, revoked)).Closed().Code), wire.CloseUnauthorized)
		synctest.Wait()
		testkit.Equal(t, b.Sessionless("/mcp").Tools(), []string{"kept_t"})
		for token, known := range map[string]bool{kept: true, revoked: false} {
			s := b.Request("GET", "/pair", "", "Origin", site, "Authorization", "Bearer "+token)
			testkit.JSON(t, []byte(s.Body()), fmt.Sprintf(`{"originAllowed":false,"tokenKnown":%v}`, known))
		}
	})
}

func TestDesktopOriginsCanPairAndOpaqueOnesCannot(t *testing.T) {
	testkit.RunWith(t, attach.Options{Reserved: []string{"github"}}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		origins := []string{"file://", "app://.", "app://-", "tauri://localhost", "http://tauri.localhost", "chrome-extension://abc"}
		for _, origin := range origins {
			b.Dial("name=app", oneTool, testkit.From(origin, b.Pair(origin, "app")))
		}
		synctest.Wait()
		testkit.Equal(t, len(b.Hosts()), len(origins))

		for _, origin := range []string{"null", "https://a.example/path", "https://me@a.example", "https://" + strings.Repeat("a", 600)} {
			testkit.Contains(t, b.Open("/pair?name=app", origin, "").Closed().Reason, "cannot pair")
		}
		reasons := map[string]string{"name=github": "reserved", "name=bridge": "reserved", "name=A": "a-z", "name=a&title=%1b": "control"}
		for query, reason := range reasons {
			testkit.Contains(t, b.Open("/pair?"+query, site, "").Closed().Reason, reason)
		}
	})
}

func TestRequestNeedsItsOwnCodeAndEndsWithDenialExpiryOrItsPage(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		var pages []*testkit.Socket
		var codes []string
		for range 4 {
			page := b.Open("/pair?name=app", site, "")
			pages, codes = append(pages, page), append(codes, page.Get("code").Text())
		}
		console, began := b.Console(), time.Now()
		requests := console.Get("requests")
		testkit.Equal(t, strings.Contains(string(requests), codes[0]), false)
		ids := testkit.Texts(requests, "id")
		approve := func(i int, code string) string {
			return console.Command(`"do":"approve","target":%q,"code":%q`, ids[i], code)
		}
		testkit.Contains(t, approve(0, codes[1]), "not the code")
		testkit.Contains(t, approve(0, ""), "not the code")
		testkit.Equal(t, approve(0, " "+strings.ToLower(strings.ReplaceAll(codes[0], "-", " "))), "")
		testkit.Contains(t, pages[0].Get("token").Text(), "paired.")

		testkit.Equal(t, console.Command(`"do":"deny","target":%q`, ids[1]), "")
		testkit.Equal(t, int(pages[1].Closed().Code), wire.CloseDenied)
		pages[2].Cut()
		testkit.Equal(t, int(pages[3].Closed().Code), wire.CloseExpired)
		testkit.Equal(t, time.Since(began), pairing.RequestLife)
		for i, code := range codes {
			testkit.Contains(t, approve(i, code), "that request is over")
		}
	})
}

func TestRequestsToPairAreLimited(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		ask := func(origin int) *testkit.Socket {
			return b.Open("/pair?name=app", fmt.Sprintf("https://%d.example", origin), "")
		}
		refused := func(origin int, reason string) {
			t.Helper()
			closed := ask(origin).Closed()
			testkit.Equal(t, int(closed.Code), wire.CloseTooMany)
			testkit.Contains(t, closed.Reason, reason)
		}
		for i := range pairing.MaxPerMinute {
			page := ask(i / pairing.MaxPerOriginMinute)
			page.Get("code")
			page.Cut()
			synctest.Wait()
			if i == pairing.MaxPerOriginMinute-1 {
				refused(0, "20 a minute")
			}
		}
		refused(99, "120 in all")
		time.Sleep(time.Minute)
		for i := range pairing.MaxWaiting {
			ask(i / pairing.MaxWaitingPerOrigin).Get("code")
			if i == pairing.MaxWaitingPerOrigin-1 {
				refused(0, "8 may wait")
			}
		}
		refused(99, "32 in all")
	})
}

func TestWithNoAuthOnlyAnAllowedOriginSkipsPairing(t *testing.T) {
	testkit.RunWith(t, attach.Options{}, bridge.Options{NoAuth: true, AllowOrigins: []string{site}}, func(t *testing.T, b *testkit.Bridge) {
		for _, origin := range []string{site, ""} {
			testkit.JSON(t, b.Open("/pair?name=app", origin, "").Get("token"), `""`)
		}
		b.Pair("https://other.example", "app")
		testkit.Equal(t, int(b.Dial("name=any", oneTool, testkit.From("https://other.example", "")).Closed().Code), wire.CloseUnauthorized)
		testkit.Equal(t, b.Request("GET", "/api/console", "", "Origin", site).Status(), http.StatusForbidden)
	})
}
