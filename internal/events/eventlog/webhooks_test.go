package eventlog_test

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/quota"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/webhook"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

var (
	secret      = "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("a", 24)))
	otherSecret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("b", 64)))
)

// receiver is a TLS server in memory, at whatever address its name resolves to.
type receiver struct {
	t        *testing.T
	network  webhook.Network
	address  atomic.Value // netip.Addr
	status   atomic.Int64
	posts    chan post
	verified atomic.Int64
}

type post struct {
	header http.Header
	body   wire.Raw
}

func startReceiver(t *testing.T) *receiver {
	r := &receiver{t: t, posts: make(chan post, 100)}
	r.address.Store(netip.MustParseAddr("1.2.3.4"))
	r.status.Store(http.StatusNoContent)
	listener, dial := testkit.Listen()
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: r, ErrorLog: log.New(io.Discard, "", 0)}}
	server.StartTLS()
	t.Cleanup(server.Close)
	r.network = webhook.Network{
		RootCAs: x509.NewCertPool(), Dial: dial,
		Resolve: func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{r.address.Load().(netip.Addr)}, nil
		},
	}
	r.network.RootCAs.AddCert(server.Certificate())
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	switch {
	case request.URL.Path == "/moved":
		http.Redirect(w, request, "/hook", http.StatusTemporaryRedirect)
	case request.URL.Path == "/deaf":
		fmt.Fprint(w, `{"challenge":"receiver text"}`)
	case wire.Raw(body).Get("type").Text() == "verification":
		r.verified.Add(1)
		_, _ = w.Write(body)
	default:
		w.WriteHeader(int(r.status.Load()))
		r.posts <- post{request.Header, body}
	}
}

// next returns the next delivery, which must be signed with these secrets.
func (r *receiver) next(secrets ...string) post {
	r.t.Helper()
	var p post
	select {
	case p = <-r.posts:
	case <-time.After(time.Hour):
		r.t.Fatal("nothing was delivered")
	}
	for _, secret := range secrets {
		verifier, _ := standardwebhooks.NewWebhook(secret)
		testkit.Check(r.t, verifier.Verify(p.body, p.header))
	}
	return p
}

func (r *receiver) story() string {
	synctest.Wait()
	var words []string
	for len(r.posts) > 0 {
		p := <-r.posts
		words = append(words, string(p.body.Get("data", "n"))+p.body.Get("type").Text())
	}
	return strings.Join(words, " ")
}

func (r *receiver) bridge(dir string) *testkit.Bridge {
	s, err := store.Open(r.t.Context(), dir)
	testkit.Check(r.t, err)
	config := hostconn.Config{
		MaxMessage:  1 << 20,
		NameLength:  64,
		CallTimeout: time.Minute,
		Keepalive:   time.Minute,
		Log:         slog.New(slog.DiscardHandler),
	}
	n, err := node.New(node.Config{Host: config, DB: s, Events: eventlog.Config{Network: r.network}, Limits: quota.Defaults})
	testkit.Check(r.t, err)
	return testkit.StartOn(r.t, testkit.RegistryOf(n), bridge.Options{})
}

const hookURL = "https://example.com/hook"

func subscribe(b *testkit.Bridge, url, secret, more string) *wire.Message {
	return b.Stateless("/mcp", `{}`).
		Do(wire.MethodSubscribeHook, `{"name":"app.tick","delivery":{"mode":"webhook","url":%q,"secret":%q}%s}`, url, secret, more)
}

func hooked(t *testing.T, test func(*testing.T, *receiver, *testkit.Bridge, *source)) {
	synctest.Test(t, func(t *testing.T) {
		r := startReceiver(t)
		b := r.bridge("")
		h, _ := subscribed(t, b, "")
		h.push("active", `"cursor":"c0","heartbeatMs":86400000`)
		test(t, r, b, h)
	})
}

func TestWebhookIsVerifiedSignedRefreshedAndEnded(t *testing.T) {
	hooked(t, func(t *testing.T, r *receiver, b *testkit.Bridge, h *source) {
		grant := subscribe(b, hookURL, secret, `,"ttlMs":600000`).Body
		testkit.Equal(t, grant.Get("refreshBefore").Text(), "2000-01-01T00:10:00Z")
		h.emit(1)
		p := r.next(secret)
		testkit.Equal(t, []string{p.body.Get("name").Text(), p.header.Get("X-Mcp-Subscription-Id")}, []string{"app.tick", grant.Get("id").Text()})
		synctest.Wait()

		again := subscribe(b, hookURL, otherSecret, `,"ttlMs":null`).Body
		testkit.Equal(t, []string{again.Get("id").Text(), again.Get("cursor").Text(), again.Get("refreshBefore").Text()},
			[]string{grant.Get("id").Text(), p.body.Get("cursor").Text(), "2000-01-08T00:00:00Z"})
		h.push("active", `"cursor":"c5","truncated":true,"heartbeatMs":86400000`)
		testkit.Contains(t, r.next(secret, otherSecret).header.Get("Webhook-Id"), "msg_gap_")
		testkit.Equal(t, r.verified.Load(), 1)

		leave := func(path string) *wire.Message {
			return b.Stateless(path, `{}`).Do(wire.MethodUnsubscribeHook, `{"name":"app.tick","delivery":{"url":%q}}`, hookURL)
		}
		testkit.Equal(t, leave("/mcp?session=other").Error.Get("data", "kind").Text(), "subscription")
		testkit.Check(t, leave("/mcp").Err())
		h.emit(6)
		testkit.Equal(t, r.story(), "")

		subscribe(b, hookURL, secret, `,"ttlMs":1,"cursor":`+string(again.Get("cursor")))
		testkit.Equal(t, r.story(), "6")
		time.Sleep(eventlog.MinTTL + time.Second)
		h.emit(7)
		testkit.Equal(t, r.story(), "")

		subscribe(b, hookURL, secret, "")
		h.Change(catalog.Events)
		testkit.JSON(t, r.next(secret).body.Get("error", "code"), `-32023`)
	})
}

func TestWebhookThatCannotBeTrustedIsRefused(t *testing.T) {
	testkit.RunWith(t, attach.Options{}, bridge.Options{NoAuth: true}, func(t *testing.T, b *testkit.Bridge) {
		testkit.Equal(t, subscribe(b, "not a URL", secret, "").ErrorCode(), wire.CodeForbidden)
	})
	hooked(t, func(t *testing.T, r *receiver, b *testkit.Bridge, h *source) {
		for _, bad := range [][2]string{{"http://example.com/hook", secret}, {"https://u:p@example.com", secret}, {hookURL, "whsec_c2hvcnQ="}, {hookURL, secret[6:]}} {
			m := subscribe(b, bad[0], bad[1], "")
			testkit.Equal(t, []any{m.ErrorCode(), strings.Contains(string(m.Error), bad[1])}, []any{int64(wire.CodeInvalidParams), false})
		}
		for url, reason := range map[string]string{
			"https://example.com/deaf": "challenge_failed", "https://example.com/moved": "http_4xx", "https://other.example/hook": "tls_error",
		} {
			m := subscribe(b, url, secret, "")
			testkit.Failed(t, m, reason, "no")
			testkit.Equal(t, []any{m.ErrorCode(), strings.Contains(string(m.Error), "receiver text")}, []any{int64(wire.CodeCallback), false})
		}
		testkit.Check(t, subscribe(b, hookURL, secret, "").Err())

		time.Sleep(time.Minute)
		r.address.Store(netip.MustParseAddr("10.0.0.1")) // the name now points inside
		h.emit(1)
		testkit.Equal(t, r.story(), "")
		for range eventlog.MaxChallenges {
			testkit.Failed(t, subscribe(b, hookURL+"2", secret, ""), "connection_refused", "no", "--allow-webhook")
		}
		testkit.Equal(t, subscribe(b, hookURL+"2", secret, "").ErrorCode(), wire.CodeExhausted)
		testkit.Equal(t, r.verified.Load(), 1)
	})
}

func TestFailedDeliveryIsRetriedThenReportedOrKeptForTheNextRefresh(t *testing.T) {
	hooked(t, func(t *testing.T, r *receiver, b *testkit.Bridge, h *source) {
		subscribe(b, hookURL, secret, "")
		r.status.Store(http.StatusRequestEntityTooLarge)
		h.emit(1)
		testkit.Equal(t, r.story(), "1 gap")

		r.status.Store(http.StatusBadGateway)
		h.emit(2, 3)
		id := r.next().header.Get("Webhook-Id")
		for range eventlog.Retries {
			testkit.Equal(t, r.next(secret).header.Get("Webhook-Id"), id)
		}
		time.Sleep(30 * time.Minute)
		testkit.Equal(t, r.story(), "gap gap gap gap gap")

		r.status.Store(http.StatusOK)
		testkit.Equal(t, subscribe(b, hookURL, secret, "").Body.Get("deliveryStatus", "lastError").Text(), "http_5xx")
		testkit.Equal(t, r.story(), "2 3")
	})
}

func TestOutboxSurvivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, dir := startReceiver(t), t.TempDir()
		b := r.bridge(dir)
		h, _ := subscribed(t, b, "")
		subscribe(b, hookURL, secret, "")
		h.emit(1)
		testkit.Equal(t, r.story(), "1")
		r.status.Store(http.StatusServiceUnavailable)
		h.emit(2, 3)
		id := r.next().header.Get("Webhook-Id")
		b.Close()
		r.status.Store(http.StatusOK)
		r.bridge(dir)
		testkit.Equal(t, r.next(secret).header.Get("Webhook-Id"), id)
		testkit.Equal(t, r.story(), "3")
	})
}

func TestWebhookThatExpiredWhileTheBridgeWasDownGetsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, dir := startReceiver(t), t.TempDir()
		b := r.bridge(dir)
		h, _ := subscribed(t, b, "")
		subscribe(b, hookURL, secret, `,"ttlMs":60000`)
		r.status.Store(http.StatusServiceUnavailable)
		h.emit(1)
		testkit.Equal(t, r.story(), "1")
		b.Close()
		time.Sleep(time.Minute)
		r.bridge(dir)
		testkit.Equal(t, r.story(), "")
	})
}
