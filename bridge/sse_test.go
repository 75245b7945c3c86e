package bridge_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// sseAgent is an agent on the HTTP+SSE transport.
type sseAgent struct {
	*testkit.Stream
	t        *testing.T
	b        *testkit.Bridge
	endpoint string
	headers  []string
}

func openSSE(t *testing.T, b *testkit.Bridge, path string, headers ...string) *sseAgent {
	t.Helper()
	a := &sseAgent{Stream: b.Request(http.MethodGet, path, "", headers...), t: t, b: b, headers: headers}
	testkit.Equal(t, a.Status(), http.StatusOK)
	synctest.Wait()
	a.endpoint = regexp.MustCompile(`^event: endpoint\ndata: (\S+)\n\n`).FindStringSubmatch(a.Text())[1]
	a.send(`"id":0,"method":"initialize","params":{"protocolVersion":"2024-11-05","capabilities":%s}`, testkit.Capable)
	testkit.Equal(t, a.Next().Body.Get("protocolVersion").Text(), "2024-11-05")
	a.send(`"method":"notifications/initialized"`)
	return a
}

func (a *sseAgent) post(members string, headers ...string) int {
	return a.b.Request(http.MethodPost, a.endpoint, `{"jsonrpc":"2.0",`+members+`}`, append(a.headers, headers...)...).Status()
}

func (a *sseAgent) send(format string, args ...any) {
	a.t.Helper()
	testkit.Equal(a.t, a.post(fmt.Sprintf(format, args...)), http.StatusAccepted)
}

func (a *sseAgent) call(id int, tool string) {
	a.t.Helper()
	a.send(`"id":%d,"method":"tools/call","params":{"name":%q}`, id, tool)
}

func TestSSEAgentIsRoutedByItsQueryAndGetsAllOnOneStream(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t", "hidden")
		a := openSSE(t, b, "/sse?session=one&tools=app_t")
		a.send(`"id":1,"method":"tools/list"`)
		tools := testkit.Texts(a.Next().Body.Get("tools"), "name")
		testkit.Equal(t, []bool{slices.Contains(tools, "app_t"), slices.Contains(tools, "app_hidden")}, []bool{true, false})

		a.call(2, "app_t")
		slow := h.Expect(wire.MethodCallTool)
		testkit.Equal(t, slow.Meta.Get(wire.MetaSession).Text(), "one")
		h.Send(`"id":"q","method":"roots/list"`)
		a.send(`"id":%s,"result":{"roots":[]}`, a.Expect(wire.MethodListRoots).ID)
		testkit.JSON(t, h.Next().Body.Raw(), `{"roots":[]}`)

		a.call(3, "app_t")
		large := strings.Repeat("x", 1<<20)
		h.Reply(h.Expect(wire.MethodCallTool), `{"text":%q}`, large)
		h.Reply(slow, `{"text":%q}`, large)
		testkit.Equal(t, a.Next().Body.Get("text").Text()+a.Next().Body.Get("text").Text(), large+large)

		b.Host("name=later", "t")
		a.Expect("notifications/tools/list_changed")
	})
}

func TestSSESessionEndsWithItsStream(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		a := openSSE(t, b, "/sse/app")
		a.call(1, "t")
		h.Expect(wire.MethodCallTool)
		a.Cut()
		h.Expect(wire.MethodCancelled)
		testkit.Equal(t, a.post(`"id":2,"method":"ping"`), http.StatusNotFound)
	})
}

func TestSSEHasTheCredentialsAndLimitsOfMCP(t *testing.T) {
	embedder := func(r *http.Request) (*bridge.Identity, error) {
		if r.Header.Get("X-User") == "" {
			return nil, nil
		}
		return &bridge.Identity{Tenant: "default", Subject: "other", Scope: &bridge.Scope{Call: &bridge.CallScope{Tools: []string{"*"}}}}, nil
	}
	access := bridge.Options{Token: testkit.Token, Authenticate: embedder}
	testkit.RunWith(t, attach.Options{MaxMessage: 1 << 12}, access, func(t *testing.T, b *testkit.Bridge) {
		testkit.Equal(t, b.Request(http.MethodGet, "/sse", "", "Authorization", "").Status(), http.StatusUnauthorized)
		testkit.Equal(t, b.Request(http.MethodGet, "/sse", "", "Origin", "https://other.example").Status(), http.StatusForbidden)
		testkit.Equal(t, b.Request(http.MethodPost, "/sse", "{}").Status(), http.StatusMethodNotAllowed)
		a := openSSE(t, b, "/sse")
		const ping = `"id":1,"method":"ping"`
		testkit.Equal(t, a.post(ping, "Authorization", ""), http.StatusUnauthorized)
		testkit.Equal(t, a.post(ping, "X-User", "other"), http.StatusNotFound)
		testkit.Equal(t, a.post(ping, "Content-Type", "text/plain"), http.StatusUnsupportedMediaType)
		testkit.Equal(t, a.post("broken"), http.StatusBadRequest)
		a.call(2, strings.Repeat("x", 1<<12))
		testkit.Failed(t, a.Next(), "too_large", "no")
		a.Quiet()
	})
}

func TestJWTForTheSSEEndpointIsGoodForItsPostsToo(t *testing.T) {
	withProvider(t, bridge.OIDC{Tenant: "default"}, func(t *testing.T, w *team, p *provider) {
		described := w.Request(http.MethodGet, "/base"+metadata+"/sse?session=one", "").Body()
		resource := wire.Raw(described).Get("resource").Text()
		testkit.Equal(t, resource, publicURL+"/sse?session=one")
		a := openSSE(t, w.Bridge, "/sse?session=one", "Authorization", "Bearer "+p.sign(`{"aud":%q}`, resource))
		testkit.Contains(t, a.endpoint, "/base/sse?session=one&sessionId=")
	})
}

func TestAPIKeyIsTakenAsTheTokenUnlessThereIsABearer(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		for headers, want := range map[[2]string]int{
			{"", testkit.Token}:                   http.StatusOK,
			{"Basic cHJveHk6eA==", testkit.Token}: http.StatusOK,
			{"Bearer " + testkit.Token, "wrong"}:  http.StatusOK,
			{"", "wrong"}:                         http.StatusUnauthorized,
			{"Bearer wrong", testkit.Token}:       http.StatusUnauthorized,
		} {
			ping := b.Request(
				http.MethodPost,
				"/mcp",
				`{"jsonrpc":"2.0","id":1,"method":"ping"}`,
				"Authorization",
				headers[0],
				"X-API-Key",
				headers[1],
			)
			testkit.Equal(t, []any{headers, ping.Status()}, []any{headers, want})
		}
	})
}

func TestHostThatKeepsDiallingWithAWrongTokenIsStoppedOrSlowed(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		// dial returns the close code, or the status if no socket opened.
		dial := func(options websocket.DialOptions) int {
			options.HTTPClient = b.Client
			conn, response, err := websocket.Dial(t.Context(), testkit.URL+"/attach?name=app", &options) //nolint:bodyclose // the library closes it
			if err != nil {
				return response.StatusCode
			}
			_, _, err = conn.Read(t.Context())
			return int(websocket.CloseStatus(err))
		}
		program := websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer wrong"}}}
		browser := websocket.DialOptions{Subprotocols: []string{"mcp", "bearer.other"}}
		for range 5 {
			testkit.Equal(t, []int{dial(program), dial(browser)}, []int{wire.CloseUnauthorized, wire.CloseUnauthorized})
		}
		began := time.Now()
		testkit.Equal(t, []int{dial(program), dial(browser)}, []int{http.StatusUnauthorized, wire.CloseUnauthorized})
		testkit.Equal(t, time.Since(began), time.Second)
		b.Host("name=app", "t") // The right token is not held up.
		time.Sleep(10 * time.Second)
		testkit.Equal(t, dial(program), wire.CloseUnauthorized)
	})
}

func TestHostThatKeepsDiallingWithAReservedNameIsSlowed(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		began := time.Now()
		for range 8 {
			options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + testkit.Token}}}
			testkit.Equal(t, b.Dial("name=bridge", testkit.Script{}, options).Closed().Code/100, 44)
			synctest.Wait()
		}
		testkit.Equal(t, time.Since(began), 3*time.Second)
	})
}

// onlyRFC8414 is a provider with no OpenID configuration.
type onlyRFC8414 struct{ *provider }

func (p onlyRFC8414) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path != "/keys" && r.URL.Path != "/.well-known/oauth-authorization-server" {
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	}
	return p.provider.RoundTrip(r)
}

func TestProviderWithOnlyOAuthMetadataIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProvider(t, bridge.OIDC{Tenant: "default"})
		p.options.OIDC.Client = &http.Client{Transport: onlyRFC8414{p}}
		w := startTeam(t, attach.Options{}, p.options)
		testkit.Equal(t, w.Request(http.MethodGet, "/api/hosts", "", "Authorization", "Bearer "+p.sign(`{}`)).Status(), http.StatusOK)
	})
}
