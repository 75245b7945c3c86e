//go:build unix

package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// gateway is a go-sdk server that a test can put rules in front of.
type gateway struct {
	*mcp.Server
	http.Handler
	calls atomic.Int64
}

func newGateway(t *testing.T) *gateway {
	g := &gateway{Server: mcp.NewServer(&mcp.Implementation{Name: "gateway"}, nil)}
	g.offer("count")
	g.Handler = mcp.NewStreamableHTTPHandler(g.pick, &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true})
	t.Cleanup(g.dropSessions)
	return g
}

func (g *gateway) pick(*http.Request) *mcp.Server { return g.Server }

func (g *gateway) offer(tool string) {
	mcp.AddTool(g.Server, &mcp.Tool{Name: tool}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(g.calls.Add(1))}}}, nil, nil
	})
}

func (g *gateway) dropSessions() {
	for session := range g.Sessions() {
		_ = session.Close()
	}
}

// keepalive pings each session, drops those that do not answer, and returns how many did.
func (g *gateway) keepalive(wait time.Duration) (answered int) {
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	for session := range g.Sessions() {
		if session.Ping(ctx, nil) == nil {
			answered++
		} else {
			_ = session.Close()
		}
	}
	return answered
}

func serveHTTP(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// flushed tells when a stream's headers have gone out.
type flushed struct {
	http.ResponseWriter
	tell func()
}

func (f flushed) Flush() {
	f.ResponseWriter.(http.Flusher).Flush()
	f.tell()
}

func TestGatewaysPingsAreAnsweredAndItsListChangesArrive(t *testing.T) {
	t.Parallel()
	s, g, streams := startServer(t), newGateway(t), make(chan struct{}, 10)
	address := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w = flushed{w, sync.OnceFunc(func() { streams <- struct{}{} })}
		}
		g.ServeHTTP(w, r)
	})
	host := s.publish(t, "--name", "h", "--url", address)
	a := typescriptAgent(t, s, "/mcp", "1", wire.Stateful)
	a.do("listTools", `{}`)
	<-streams
	testkit.Equal(t, g.keepalive(patience), 1)
	g.offer("later")
	a.hear("tools/list_changed")
	testkit.Contains(t, string(a.do("listTools", `{}`)), "h_later")
	testkit.Equal(t, strings.Contains(host.text(), "a new one was opened"), false)
	host.stop()

	// With no stream the gateway drops the session. The call then runs once, in a new one.
	host = s.publish(t, "--config", saveConfig(t, t.TempDir(), `{"mcpServers": {"h": {"url": %q, "standalone_sse": false}}}`, address))
	s.client(t, "list")
	g.offer("unheard")
	testkit.Equal(t, g.keepalive(100*time.Millisecond), 0)
	a.heard = nil
	testkit.Equal(t, s.client(t, "call", "h_count"), "1\n")
	host.await("a new one was opened")
	testkit.Contains(t, s.client(t, "list"), "h_unheard")
	testkit.Equal(t, len(streams), 0)
}

func TestGETThatHangsOrIsRefusedDelaysNothingAndTrueInsists(t *testing.T) {
	t.Parallel()
	s, g := startServer(t), newGateway(t)
	gets := map[string]chan struct{}{
		"/hang":   make(chan struct{}, 100),
		"/refuse": make(chan struct{}, 100),
		"/insist": make(chan struct{}, 100),
	}
	address := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			g.ServeHTTP(w, r)
			return
		}
		gets[r.URL.Path] <- struct{}{}
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
		w.WriteHeader(http.StatusMethodNotAllowed)
	})
	const entries = `{"mcpServers": {"hang": {"url": "%s/hang"}, "refuse": {"url": "%[1]s/refuse"},
		"insist": {"url": "%[1]s/insist", "standalone_sse": true}}}`
	host := start(t, s.env, built("bridge-client"), "--config", saveConfig(t, t.TempDir(), entries, address))
	host.awaitAll("attached name=hang", "attached name=refuse", "attached name=insist")
	for i, name := range []string{"hang", "refuse", "insist", "insist", "insist"} {
		<-gets["/"+name]
		testkit.Equal(t, s.client(t, "call", name+"_count"), fmt.Sprintln(i+1))
	}
	testkit.Equal(t, len(gets["/hang"])+len(gets["/refuse"]), 0)
	testkit.Equal(t, host.stop(), 0)
}

func TestCallThatMayHaveRunIsNotRepeatedAndErrorsHoldNoCredential(t *testing.T) {
	t.Parallel()
	s, g := startServer(t), newGateway(t)
	var failures atomic.Int64
	address := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		switch {
		case r.URL.Path == "/refuse", strings.Contains(string(body), "tools/call") && failures.Add(1) == 1:
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(
				w,
				`{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"bad %s or %s"}}`,
				r.URL.Query().Get("key"),
				r.Header.Get("X-Key"),
			)
		case strings.Contains(string(body), "tools/call"):
			g.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			g.ServeHTTP(w, r)
		}
	})
	host := start(t, s.env, built("bridge-client"), "--config", saveConfig(t, t.TempDir(), `{"mcpServers": {
		"h": {"url": "%s/?key=url-hunter22", "headers": {"X-Key": "header-hunter22"}},
		"refused": {"url": "%[1]s/refuse?key=url-hunter22", "headers": {"X-Key": "header-hunter22"}}}}`, address))
	host.awaitAll("attached name=h", "name=refused .*bad")
	said := run(t, 1, s.env, built("bridge-client"), "call", "h_count") + run(t, 1, s.env, built("bridge-client"), "call", "h_count")
	testkit.Contains(t, said, "bad *** or ***", "outcome is unknown")
	testkit.Equal(t, g.calls.Load(), 1)
	testkit.Equal(t, strings.Contains(said+s.client(t, "status")+host.text(), "hunter22"), false)
}

func TestServerThatAnswers400ForALostSessionIsNoticedByPing(t *testing.T) {
	t.Parallel()
	s, g := startServer(t), newGateway(t)
	var lost atomic.Value
	address := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if id := r.Header.Get("Mcp-Session-Id"); id != "" && id == lost.Load() {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`)
			return
		}
		g.ServeHTTP(w, r)
	})
	host := s.publish(t, "--name", "h", "--keepalive", "500ms", "--url", address)
	for session := range g.Sessions() {
		lost.Store(session.ID())
	}
	host.await("a new one was opened")
	testkit.Equal(t, s.client(t, "call", "h_count"), "1\n")
}

func TestSSEServerIsFoundOrNamedAndComesBack(t *testing.T) {
	t.Parallel()
	s, g, other := startServer(
		t,
	), newGateway(
		t,
	), serveHTTP(
		t,
		func(http.ResponseWriter, *http.Request) { t.Error("another origin got our headers") },
	)
	legacy := mcp.NewSSEHandler(g.pick, nil)
	address := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("X-Team") != "blue":
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Path == "/elsewhere":
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(w, "event: endpoint\ndata: %s/post\n\n", other)
		default:
			legacy.ServeHTTP(w, r)
		}
	})
	host := start(t, s.env, built("bridge-client"), "--config", saveConfig(t, t.TempDir(), `{"mcpServers": {
		"found": {"url": "%s/sse", %s}, "named": {"type": "sse", "url": "%[1]s/sse", %[2]s},
		"stray": {"type": "sse", "url": "%[1]s/elsewhere", %[2]s}}}`,
		address, `"headers": {"X-Team": "blue"}`))
	host.awaitAll("attached name=found", "attached name=named", "name=stray .*on its own origin")
	testkit.Equal(t, s.client(t, "call", "found_count")+s.client(t, "call", "named_count"), "1\n2\n")
	testkit.Equal(t, g.keepalive(patience), 2)
	g.dropSessions()
	host.awaitAll("name=found .*closed its event stream", "attached name=found", "attached name=named")
	testkit.Equal(t, s.client(t, "call", "found_count"), "3\n")
}

// privateCA returns a certificate for *.bridge.test, and its file.
func privateCA(t *testing.T) (tls.Certificate, string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Check(t, err)
	template := &x509.Certificate{
		DNSNames:              []string{"*.bridge.test"},
		NotAfter:              time.Now().Add(time.Hour),
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	testkit.Check(t, err)
	path := t.TempDir() + "/ca.pem"
	testkit.Check(t, os.WriteFile(path, append([]byte("\ufeff"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...), 0o600))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, path
}

// Only the proxy knows the names, so nothing works without it.
func TestRemoteServerAndSocketGoThroughAProxyAndTrustAPrivateCA(t *testing.T) {
	t.Parallel()
	s, g := startServer(t), newGateway(t)
	certificate, caFile := privateCA(t)
	bridge, _ := url.Parse(s.url)
	transport, routes := &http.Transport{}, http.NewServeMux()
	t.Cleanup(transport.CloseIdleConnections)
	routes.Handle("server.bridge.test/", g)
	routes.Handle(
		"www.bridge.test/",
		&httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(bridge) }},
	)
	front := httptest.NewUnstartedServer(routes)
	front.TLS, front.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}, true
	front.StartTLS()
	t.Cleanup(front.Close)
	proxy := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		far, err := new(net.Dialer).DialContext(r.Context(), "tcp", front.Listener.Addr().String())
		if err != nil {
			return
		}
		near, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
		_, _ = io.Copy(near, far)
		_ = near.Close()
	})
	env := []string{
		s.env[0],
		"HTTPS_PROXY=" + proxy,
		"NO_PROXY=",
		"no_proxy=",
		"MCPBRIDGE_BRIDGE=https://www.bridge.test",
		"MCPBRIDGE_TOKEN=" + s.token(),
	}
	args := []string{"--name", "h", "--url", "https://server.bridge.test/mcp"}
	testkit.Contains(t, run(t, 1, env, built("bridge-client"), args...), "unknown authority", "--ca-file")
	start(t, env, built("bridge-client"), append(args, "--ca-file", caFile)...).await("msg=attached")
	testkit.Equal(t, run(t, 0, env, built("bridge-client"), "call", "--ca-file", caFile, "h_count"), "1\n")
}
