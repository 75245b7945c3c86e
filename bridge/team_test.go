package bridge_test

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/events/webhook"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const (
	administers = `{"administer":true}`
	callsAll    = `{"call":{"tools":["*"],"events":["*"]}}`
)

// team is a bridge whose tests use many credentials. In any URL, as=TOKEN stands for the header.
type team struct {
	*testkit.Bridge
	t     *testing.T
	hosts []*member
	posts atomic.Int64 // events that webhooks have delivered
}

func runTeam(t *testing.T, settings attach.Options, options bridge.Options, test func(*testing.T, *team)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, startTeam(t, settings, options)) })
}

func startTeam(t *testing.T, settings attach.Options, options bridge.Options) *team {
	w := &team{Bridge: testkit.Start(t, settings, options), t: t}
	w.Client.Transport = actingAs{w.Client.Transport}
	return w
}

type actingAs struct{ http.RoundTripper }

func (a actingAs) RoundTrip(r *http.Request) (*http.Response, error) {
	if query := r.URL.Query(); query.Has("as") {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+query.Get("as"))
		query.Del("as")
		r.URL.RawQuery = query.Encode()
	}
	return a.RoundTripper.RoundTrip(r)
}

// api returns the status and the body of a request.
func (w *team) api(token, method, path, body string, args ...any) (int, wire.Raw) {
	w.t.Helper()
	s := w.Request(method, path, fmt.Sprintf(body, args...), "Authorization", "Bearer "+token)
	return s.Status(), wire.Raw(strings.TrimSpace(s.Body()))
}

func (w *team) status(token, method, path string) int {
	w.t.Helper()
	status, _ := w.api(token, method, path, "")
	return status
}

// order makes a token from a whole body.
func (w *team) order(by, query, body string, args ...any) string {
	w.t.Helper()
	status, made := w.api(by, "POST", "/api/tokens"+query, body, args...)
	if status != http.StatusOK {
		w.t.Fatalf("got %d %s", status, made)
	}
	return made.Get("token").Text()
}

func (w *team) mint(by, scope string) string {
	w.t.Helper()
	return w.order(by, "", `{"scope":%s}`, scope)
}

// admin makes a tenant's administrator.
func (w *team) admin(tenant string) string {
	w.t.Helper()
	return w.order(testkit.Token, "?tenant="+tenant, `{"scope":%s}`, administers)
}

func idOf(token string) string { return strings.Split(token, "_")[1] }

func (w *team) revoke(token string) {
	w.t.Helper()
	testkit.Equal(w.t, w.status(testkit.Token, "DELETE", "/api/tokens/"+idOf(token)), http.StatusOK)
}

func (w *team) code(token string) string {
	w.t.Helper()
	_, link := w.api(token, "POST", "/api/login-link", "")
	return strings.TrimPrefix(link.Get("path").Text(), "/#login=")
}

func (w *team) redeem(code string) string {
	w.t.Helper()
	_, answer := w.api("", "POST", "/api/login", `{"code":%q}`, code)
	return answer.Get("pass").Text()
}

func (w *team) pass(token string) string { return w.redeem(w.code(token)) }

// closeCode dials a host that is to be refused.
func (w *team) closeCode(query, origin, token string) int {
	w.t.Helper()
	return int(w.Dial(query, testkit.Script{}, testkit.From(origin, token)).Closed().Code)
}

// member is a host with some of everything, all of it marked. It answers when the team settles.
type member struct {
	*testkit.ScriptedHost
	mark   string
	got    []*wire.Message
	stream wire.Raw // the ID of the bridge's latest stream
	events int
}

func (w *team) join(mark, query string) *member {
	w.t.Helper()
	m := &member{mark: mark, ScriptedHost: w.Scripted(query+"&title="+mark, testkit.Script{
		Capabilities: strings.TrimSuffix(testkit.Offers, "}") + `,"tasks":{"list":{}},"extensions":{"io.modelcontextprotocol/events":{}}}`,
		Lists: map[string][]string{
			"tools": {"t", "only-" + mark}, "prompts": {`{"name":"p"}`}, "resources": {`{"name":"r","uri":"a://r"}`},
			"resourceTemplates": {`{"name":"rt","uriTemplate":"a://{x}"}`},
			"events":            {`{"name":"tick","delivery":["push"]}`, `{"name":"tock","delivery":["push"]}`},
		},
	})}
	w.hosts = append(w.hosts, m)
	return m
}

// settle has the members answer until nothing more happens.
func (w *team) settle() {
	for busy := true; busy; {
		busy = false
		for _, h := range w.hosts {
			for _, m := range h.Drain() {
				busy, h.got = true, append(h.got, m)
				h.answer(m)
			}
		}
	}
}

func (h *member) answer(m *wire.Message) {
	switch {
	case !m.IsRequest():
	case m.Method == wire.MethodStreamEvents:
		h.stream = m.ID
		h.push("active", `"cursor":"c","heartbeatMs":86400000`)
	case m.Body.Get("task") != nil:
		h.Reply(m, `{"task":{"taskId":"1","status":"working"}}`)
	case m.Body.Get("arguments", "ask") != nil:
		h.Send(`"id":1,"method":%q,"params":{"message":%q,"requestedSchema":{}}`, elicit, h.mark)
	default:
		h.Reply(m, `{"content":[],"tasks":[],"from":%q}`, h.mark)
	}
}

func (h *member) push(kind, params string) {
	h.Send(`"method":"notifications/events/%s","params":{%s,"_meta":{%q:%s}}`, kind, params, wire.MetaSubscription, h.stream)
}

func (h *member) emit() {
	h.events++
	h.push(
		"event",
		fmt.Sprintf(
			`"eventId":"e%d","name":"tick","timestamp":%q,"data":{"from":%q},"cursor":"c%[1]d"`,
			h.events,
			time.Now().Format(time.RFC3339),
			h.mark,
		),
	)
	synctest.Wait()
}

// heard returns the methods that have come since it was last called.
func (h *member) heard() (methods []string) {
	for _, m := range h.got {
		methods = append(methods, m.Method)
	}
	h.got = nil
	return methods
}

func (w *team) do(a *testkit.Agent, method, params string, args ...any) *wire.Message {
	w.t.Helper()
	s := a.Start(method, params, args...)
	w.settle()
	defer s.Cut()
	return s.Next()
}

// own calls one of the bridge's tools.
func (w *team) own(a *testkit.Agent, tool, arguments string, args ...any) *wire.Message {
	w.t.Helper()
	return w.do(a, call, `{"name":"bridge_%s","arguments":%s}`, tool, fmt.Sprintf(arguments, args...))
}

var hookOfTick = fmt.Sprintf(
	`{"name":"app.tick","delivery":{"mode":"webhook","url":"https://example.com/hook","secret":"whsec_%s"},"ttlMs":null}`,
	base64.StdEncoding.EncodeToString(make([]byte, 24)),
)

// receive sends the webhooks of all tenants but the default to a server in memory.
func (w *team) receive() {
	listener, dial := testkit.Listen()
	server := &httptest.Server{
		Listener: listener,
		Config: &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = out.Write(body)
			if wire.Raw(body).Get("eventId") != nil {
				w.posts.Add(1)
			}
		})},
	}
	server.StartTLS()
	w.t.Cleanup(server.Close)
	network := webhook.Network{RootCAs: x509.NewCertPool(), Dial: dial, Resolve: func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("1.2.3.4")}, nil
	}}
	network.RootCAs.AddCert(server.Certificate())
	for _, registry := range w.Nodes {
		node.Of(registry).Events.Network = network
	}
}

func (w *team) node() *node.Node { return node.Of(w.Registry) }

// gapOf has a host lose some ticks, and returns a pattern's ID, the gap's, and the revision that a repair needs.
func (w *team) gapOf(h *member, a *testkit.Agent) (pattern, gap string, revision wire.Raw) {
	w.t.Helper()
	pattern = w.own(a, "create_pattern", `{"name":"p","absence":{"of":{"event":"app.tick"},"within":"1h"}}`).
		Body.Get("structuredContent", "id").
		Text()
	time.Sleep(10 * time.Second)
	h.push("active", `"cursor":"c","heartbeatMs":86400000,"truncated":true`)
	synctest.Wait()
	m := w.own(a, "inspect_pattern", `{"name":"p"}`)
	sources := m.Body.Get("structuredContent", "sources").Items()
	if len(sources) == 0 {
		w.t.Fatalf("got %s", m.Encode())
	}
	return pattern, sources[0].Get("gaps").Items()[0].Get("id").Text(), sources[0].Get("completenessRevision")
}
