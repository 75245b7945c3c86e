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
	. "github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestEveryRouteButHealthNeedsTheToken(t *testing.T) {
	Run(t, func(t *testing.T, b *Bridge) {
		for _, path := range []string{"/mcp", "/mcp/app", "/api/hosts", "/attach?name=app", "/mcp?token=" + Token} {
			for _, header := range []string{"", "Bearer wrong", "Bearer ", "Basic " + Token, Token} {
				s := b.Request("GET", path, "", "Authorization", header, "Cookie", "token="+Token)
				Equal(t, s.Status(), http.StatusUnauthorized)
				Contains(t, s.Header().Get("WWW-Authenticate"), "Bearer")
				Failed(t, s.Next(), "unauthorized", "no")
			}
		}
		Equal(t, b.Request("GET", "/healthz", "", "Authorization", "").Status(), http.StatusOK)
		Equal(t, b.Request("GET", "/api/hosts", "", "Authorization", "bearer "+Token).Status(), http.StatusOK)
		Failed(t, b.Request("GET", "/nothing", "").Next(), "no_route", "no", "/mcp")
	})
}

func TestBrowserOffersItsTokenAsASubprotocolAndCanReadARefusal(t *testing.T) {
	var logs bytes.Buffer
	settings := attach.Options{Reserved: []string{"github"}, Logger: slog.New(slog.NewTextHandler(&logs, nil))}
	RunWith(t, settings, bridge.Options{}, func(t *testing.T, b *Bridge) {
		dial := func(query, token string) *Host {
			return b.Dial(query, Script{Lists: map[string][]string{"tools": {"t"}}}, &websocket.DialOptions{Subprotocols: []string{"bearer." + token}})
		}
		Equal(t, dial("name=app", Token).Conn.Subprotocol(), "mcp")
		synctest.Wait()
		Equal(t, b.Agent("/mcp", `{}`).Tools(), []string{"app_t"})
		Equal(t, dial("name=app", "wrong-secret").Closed().Code, 4401)
		for query, code := range map[string]websocket.StatusCode{
			"name=github": 4409, "name=bridge": 4409, "": 4403, "name=My_App": 4403, "name=" + strings.Repeat("a", 33): 4403,
			"name=a&name=b": 4403, "name=a&protocol=1999": 4403, "name=a&session=%0A": 4403, "name=a&location=a;b": 4403,
		} {
			closed := dial(query, Token).Closed()
			if closed.Code != code || closed.Reason == "" {
				t.Errorf("%q was closed with %v, want %d and a reason", query, closed, code)
			}
		}
	})
	if strings.Contains(logs.String(), Token) || strings.Contains(logs.String(), "wrong-secret") {
		t.Fatalf("a token is in the log: %s", &logs)
	}
}

func TestOnlyAllowedOriginsAndHostsGetIn(t *testing.T) {
	access := bridge.Options{AllowOrigins: []string{"https://App.example:443/"}, PublicURL: "https://tunnel.example/base/"}
	RunWith(t, attach.Options{}, access, func(t *testing.T, b *Bridge) {
		for origin, allowed := range map[string]bool{
			"https://app.example": true, URL: true, "https://tunnel.example": true,
			"https://other.example": false, "null": false, "http://app.example": false, "http://127.0.0.1:8080": false,
			"https://app.example.other.example": false,
		} {
			conn, response, err := websocket.Dial(t.Context(), URL+"/attach?name=app", &websocket.DialOptions{ //nolint:bodyclose // the library closes it
				HTTPClient: b.Client, HTTPHeader: http.Header{"Origin": {origin}, "Authorization": {"Bearer " + Token}},
			})
			if err == nil {
				_ = conn.CloseNow()
			}
			statuses := []int{response.StatusCode, b.Request("GET", "/api/hosts", "", "Origin", origin).Status()}
			Equal(t, statuses, map[bool][]int{true: {101, 200}, false: {403, 403}}[allowed])
		}
		preflight := b.Request("OPTIONS", "/mcp", "", "Origin", "https://app.example", "Authorization", "", "Access-Control-Request-Headers", "authorization")
		Equal(t, preflight.Header().Get("Access-Control-Allow-Origin"), "https://app.example")
		Equal(t, preflight.Status(), http.StatusNoContent)

		for host, status := range map[string]int{"localhost:7777": 200, "[::1]:7777": 200, "tunnel.example": 200, "rebound.example:7777": 403} {
			Equal(t, b.Request("GET", "/api/hosts", "", "Host", host).Status(), status)
		}
		Equal(t, b.Request("GET", "/api/hosts", "", "Host", "tunnel.example", "Origin", "http://tunnel.example").Status(), 403)
		b.Host("name=app", "t")
		Equal(t, b.Agent("/base/mcp/app", `{}`).Tools(), []string{"t"})
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	registry, err := attach.New(attach.Options{})
	Check(t, err)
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
		Contains(t, fmt.Sprint(err), want)
	}
}
