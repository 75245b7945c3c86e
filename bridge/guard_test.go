package bridge_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestEveryRouteButHealthNeedsTheToken(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		for _, path := range []string{"/mcp", "/mcp/app", "/api/hosts", "/attach?name=app", "/mcp?token=" + testkit.Token} {
			for _, header := range []string{"", "Bearer wrong", "Bearer ", "Basic " + testkit.Token, testkit.Token} {
				s := b.Request("GET", path, "", "Authorization", header, "Cookie", "token="+testkit.Token)
				testkit.Equal(t, s.Status(), http.StatusUnauthorized)
				testkit.Contains(t, s.Header().Get("WWW-Authenticate"), "Bearer")
				testkit.Failed(t, s.Next(), "unauthorized", "no")
			}
		}
		testkit.Equal(t, b.Request("GET", "/healthz", "", "Authorization", "").Status(), http.StatusOK)
		testkit.Equal(t, b.Request("GET", "/api/hosts", "", "Authorization", "bearer "+testkit.Token).Status(), http.StatusOK)
		testkit.Failed(t, b.Request("GET", "/nothing", "").Next(), "no_route", "no", "/mcp")
	})
}

func TestBrowserOffersItsTokenAsASubprotocolAndCanReadARefusal(t *testing.T) {
	var logs bytes.Buffer
	settings := attach.Options{Reserved: []string{"github"}, Logger: slog.New(slog.NewTextHandler(&logs, nil))}
	testkit.RunWith(t, settings, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		dial := func(query, token string) *testkit.ScriptedHost {
			return b.Dial(
				query,
				testkit.Script{Lists: map[string][]string{"tools": {"t"}}},
				&websocket.DialOptions{Subprotocols: []string{"bearer." + token}},
			)
		}
		testkit.Equal(t, dial("name=app", testkit.Token).Conn.Subprotocol(), "mcp")
		synctest.Wait()
		testkit.Equal(t, b.Agent("/mcp", `{}`).Tools(), []string{"app_t"})
		testkit.Equal(t, dial("name=app", "wrong-secret").Closed().Code, 4401)
		for query, code := range map[string]websocket.StatusCode{
			"name=github": 4409, "name=bridge": 4409, "": 4403, "name=My_App": 4403, "name=" + strings.Repeat("a", 33): 4403,
			"name=a&name=b": 4403, "name=a&protocol=1999": 4403, "name=a&session=%0A": 4403, "name=a&location=a;b": 4403,
		} {
			closed := dial(query, testkit.Token).Closed()
			if closed.Code != code || closed.Reason == "" {
				t.Errorf("%q was closed with %v, want %d and a reason", query, closed, code)
			}
		}
	})
	if strings.Contains(logs.String(), testkit.Token) || strings.Contains(logs.String(), "wrong-secret") {
		t.Fatalf("a token is in the log: %s", &logs)
	}
}

func TestOnlyAllowedOriginsAndHostsGetIn(t *testing.T) {
	access := bridge.Options{AllowOrigins: []string{"https://App.example:443/"}, PublicURL: "https://tunnel.example/base/"}
	testkit.RunWith(t, attach.Options{}, access, func(t *testing.T, b *testkit.Bridge) {
		for origin, allowed := range map[string]bool{
			"https://app.example": true, testkit.URL: true, "https://tunnel.example": true,
			"https://other.example": false, "null": false, "http://app.example": false, "http://127.0.0.1:8080": false,
			"https://app.example.other.example": false,
		} {
			conn, response, err := websocket.Dial( //nolint:bodyclose // the library closes it
				t.Context(),
				testkit.URL+"/attach?name=app",
				&websocket.DialOptions{
					HTTPClient: b.Client, HTTPHeader: http.Header{"Origin": {origin}, "Authorization": {"Bearer " + testkit.Token}},
				},
			)
			if err == nil {
				_ = conn.CloseNow()
			}
			statuses := []int{response.StatusCode, b.Request("GET", "/api/hosts", "", "Origin", origin).Status()}
			testkit.Equal(t, statuses, map[bool][]int{true: {101, 200}, false: {403, 403}}[allowed])
		}
		preflight := b.Request(
			"OPTIONS",
			"/mcp",
			"",
			"Origin",
			"https://app.example",
			"Authorization",
			"",
			"Access-Control-Request-Headers",
			"authorization",
		)
		testkit.Equal(t, preflight.Header().Get("Access-Control-Allow-Origin"), "https://app.example")
		testkit.Equal(t, preflight.Status(), http.StatusNoContent)

		for host, status := range map[string]int{"localhost:7777": 200, "[::1]:7777": 200, "tunnel.example": 200, "rebound.example:7777": 403} {
			testkit.Equal(t, b.Request("GET", "/api/hosts", "", "Host", host).Status(), status)
		}
		testkit.Equal(t, b.Request("GET", "/api/hosts", "", "Host", "tunnel.example", "Origin", "http://tunnel.example").Status(), 403)
		b.Host("name=app", "t")
		testkit.Equal(t, b.Agent("/base/mcp/app", `{}`).Tools(), []string{"t"})
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	registry, err := attach.New(attach.Options{})
	testkit.Check(t, err)
	defer registry.Close()
	for want, options := range map[string]bridge.Options{
		"needs either":  {},
		"not both":      {Token: "t", NoAuth: true},
		"no spaces":     {Token: "two words"},
		"wildcard":      {Token: "t", AllowOrigins: []string{"https://*.example"}},
		"scheme":        {Token: "t", AllowOrigins: []string{"null"}},
		"http or https": {Token: "t", PublicURL: "tunnel.example"},
	} {
		_, err := bridge.New(registry, options)
		testkit.Contains(t, fmt.Sprint(err), want)
	}
}
