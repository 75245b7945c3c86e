package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// publicName is in no DNS. A visitor reaches it on loopback.
const publicName = "bridge.test"

// visitor reaches a server by its public URL, as a browser or an agent on another machine would.
type visitor struct {
	t      *testing.T
	url    string
	client *http.Client
}

func visit(t *testing.T, url string, certificate *servers.Certificate) visitor {
	transport := &http.Transport{ForceAttemptHTTP2: true, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(address)
		return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
	}}
	if certificate != nil {
		transport.TLSClientConfig = certificate.Trust()
	}
	t.Cleanup(transport.CloseIdleConnections)
	return visitor{t, url, &http.Client{Transport: transport}}
}

type fetched struct {
	status, major int
	body          string
}

// fetch sends a request with these header names and values.
func (v visitor) fetch(method, path, body string, headers ...string) fetched {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.url+path, strings.NewReader(body))
	testkit.Check(v.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := v.client.Do(request)
	testkit.Check(v.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	testkit.Check(v.t, err)
	return fetched{response.StatusCode, response.ProtoMajor, string(content)}
}

type bearing struct {
	token string
	http.RoundTripper
}

func (b bearing) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.token)
	return b.RoundTripper.RoundTrip(r)
}

func (v visitor) agent(token, revision string) cell {
	client := &http.Client{Transport: bearing{token, v.client.Transport}}
	return cell{sdkAgent: goAgentOn(v.t, &mcp.StreamableClientTransport{Endpoint: v.url + "/mcp", HTTPClient: client}, revision)}
}

func TestAllWorksWithTLSAndBehindNginx(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct {
		nginx, tls, strip bool
		prefix            string
	}{
		"its own TLS":                    {tls: true},
		"nginx":                          {nginx: true},
		"nginx with TLS, keeping a path": {nginx: true, tls: true, prefix: "/team/bridge"},
		"nginx, stripping a path":        {nginx: true, strip: true, prefix: "/bridge"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, address, scheme := &server{env: []string{"MCPBRIDGE_DATA=" + t.TempDir()}}, servers.FreeAddress(t), "http://"
			var certificate *servers.Certificate
			if way.tls {
				certificate, scheme = servers.NewCertificate(t, publicName), "https://"
				s.env = append(s.env, "SSL_CERT_FILE="+certificate.CertFile)
			}
			origin := scheme + strings.Replace(address, "127.0.0.1", publicName, 1)
			if public := "--public-url=" + origin + way.prefix; way.nginx {
				s.launch(t, "127.0.0.1:0", public)
				servers.StartNginx(
					t,
					servers.Proxy{Upstreams: []string{s.url}, Address: address, Prefix: way.prefix, Strip: way.strip, TLS: certificate},
				)
			} else {
				s.launch(t, address, public, "--tls-cert", certificate.CertFile, "--tls-key", certificate.KeyFile)
				testkit.Equal(t, s.url, scheme+address)
			}
			s.env = append(s.env, "MCPBRIDGE_BRIDGE="+scheme+address+way.prefix)
			v := visit(t, origin+way.prefix, certificate)
			testkit.Equal(t, v.fetch("GET", "/readyz", ""), fetched{200, map[bool]int{false: 1, true: 2}[way.tls], "ok\n"})
			testkit.Contains(t, v.fetch("GET", "/healthz", "", "Host", "rebound.test").body, "bad_host")
			useAsAgents(t, s, v)
			useAsABrowser(t, s, v, origin)
		})
	}
}

func useAsAgents(t *testing.T, s *server, v visitor) {
	s.publish(t, append([]string{"--name", "h"}, featuresCommand()...)...)
	testkit.Contains(t, s.client(t, "call", "h_echo", `{"word":"größe"}`), "größe")
	agents := []cell{v.agent(s.token(), wire.Stateless), v.agent(s.token(), wire.Stateful)}
	for _, a := range agents {
		a.says("trigger-elicitation-request", `{}`, "elicited-word")
	}
	for _, a := range agents { // each cancels on hearing of progress, which therefore was not held back in a buffer
		testkit.JSON(t, a.do("callAndCancel", `{"name":"h_trigger-long-running-operation","arguments":{"for":"forever"}}`), `{"cancelled":true}`)
	}
	large := fmt.Sprintf(`{"x":%q}`, strings.Repeat("x", 1<<20+1)) // past nginx's own limit
	testkit.Equal(t, testkit.Texts(agents[0].call("echo", large).Get("content"), "text")[0] == large, true)

	start(t, s.env, built("ticker"), "-interval", "50ms").await("attached")
	testkit.Contains(t, s.client(t, "watch", "ticker.tick", "--count", "2"), `"ticker.tick"`)
}

func useAsABrowser(t *testing.T, s *server, v visitor, origin string) {
	parts := map[string]string{"": `src="console/main.js"`, "/": "<title>", "/console/main.js": "api/console", "/mcpbridge.js": "mcpbridgeURL"}
	for path, part := range parts {
		testkit.Contains(t, v.fetch("GET", path, "").body, part)
	}
	_, code, _ := strings.Cut(strings.TrimSpace(run(t, 0, s.env, built("bridge-server"), "login")), "/#login=")
	testkit.Equal(t, v.fetch("POST", "/api/login", `{}`, "Origin", "https://other.test").status, http.StatusForbidden)
	pass := wire.Raw(v.fetch("POST", "/api/login", fmt.Sprintf(`{"code":%q}`, code), "Origin", origin).body).Get("pass").Text()
	options := testkit.From(origin, pass)
	options.HTTPClient = v.client
	console, _, err := websocket.Dial(t.Context(), v.url+"/api/console", options) //nolint:bodyclose // the library closes it
	testkit.Check(t, err)
	defer func() { _ = console.CloseNow() }()
	console.SetReadLimit(-1)
	for frame := []byte(nil); !strings.Contains(string(frame), `"ticker"`); {
		_, frame, err = console.Read(t.Context())
		testkit.Check(t, err)
	}
}
