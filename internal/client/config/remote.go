package config

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

// readRemote reads a remote server's keys, which are in the entry or in its block "remote".
func (e *entry) readRemote(block, address *node) {
	v := &e.v
	v.remote = true
	take := func(keys ...string) *node { return v.first(block.take(keys...), e.node.take(keys...)) }
	e.URL, e.written.url = v.outbound(address), address.text
	if _, err := httpconn.ParseURL(e.URL); err != nil {
		v.fail(address, "%q must start with http:// or https:// and name a host", address.key)
	}
	e.Headers = map[string]string{}
	set := func(n *node, name, value string) {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			v.fail(n, `a header has a character that HTTP does not allow; write {"Name": "value"} on one line`)
		}
		e.Headers[http.CanonicalHeaderKey(name)] = value
	}
	for _, header := range v.object(take("headers", "http_headers")).members() {
		set(header, strings.TrimSpace(header.key), v.outbound(header))
	}
	for _, header := range v.object(take("env_http_headers")).members() {
		set(header, header.key, v.environment(header, v.text(header)))
	}
	if name := take("bearer_token_env_var"); name != nil {
		set(name, "Authorization", "Bearer "+v.environment(name, v.text(name)))
	}
	e.HeadersHelper, e.CAFile = v.text(take("headersHelper")), v.filePath(take("ca_file"))
	if e.HeadersHelper != "" && v.local {
		e.Dir = v.workspace
	}
	if standalone := take("standalone_sse"); standalone != nil && fold(standalone.text) != "auto" {
		if e.StandaloneSSE = new(v.flag(standalone)); e.Transport == "sse" {
			v.warn(standalone, "%q has no effect: the SSE transport always has its stream open", standalone.key)
		}
	}
	e.readOAuth(take("oauth", "auth"))
	e.OAuth.Scopes = append(e.OAuth.Scopes, v.texts(take("scopes"))...)
}

func (e *entry) readOAuth(n *node) {
	v := &e.v
	if !n.is(object) {
		e.OAuth.Off = n != nil && fold(n.text) != "oauth" && !v.flag(n)
		return
	}
	e.OAuth = OAuth{
		Off:      n.get("enabled") != nil && !v.flag(n.take("enabled")),
		ClientID: v.expand(n.take("client_id")), ClientSecret: v.expand(n.take("client_secret")),
		Scopes: strings.Fields(strings.Join(v.texts(n.take("scopes", "scope")), " ")), Redirect: v.expand(n.take("redirect_uri")),
	}
	if port := n.take("callback_port"); e.OAuth.Redirect != "" {
		v.first(n.get("redirect_uri"), port)
	} else if port != nil {
		if _, err := strconv.ParseUint(port.text, 10, 16); err != nil {
			v.fail(port, "%q must be a port, from 0 to 65535", port.key)
		}
		e.OAuth.Redirect = "http://localhost:" + port.text + "/callback"
	}
	e.leftovers(n)
}

// pointsAt reports whether the server is the bridge itself: by its URL, through a proxy such as
// mcp-remote, or through bridge-client. Publishing it would list the bridge's tools without end.
func (s *Server) pointsAt(bridge *url.URL) bool {
	endpoint := bridge.JoinPath("/", "mcp").Path
	if slices.ContainsFunc(append([]string{s.URL}, s.Command...), func(address string) bool {
		u, err := url.Parse(address)
		return err == nil && sameServer(u, bridge) && strings.HasPrefix(strings.Trim(u.Path, "/")+"/", strings.Trim(endpoint, "/")+"/")
	}) {
		return true
	}
	at := slices.IndexFunc(s.Command, func(word string) bool {
		return strings.TrimSuffix(path.Base(strings.ReplaceAll(word, `\`, "/")), ".exe") == "bridge-client"
	})
	if at < 0 || !slices.Contains(s.Command[at:], "stdio") {
		return false
	}
	target := s.Env["MCPBRIDGE_BRIDGE"]
	for i, word := range s.Command {
		if value, ok := strings.CutPrefix(word, "--bridge="); ok {
			target = value
		} else if i > 0 && s.Command[i-1] == "--bridge" {
			target = word
		}
	}
	u, err := dial.ParseBridge(target)
	return target == "" || err == nil && sameServer(u, bridge) && strings.Trim(u.Path, "/") == strings.Trim(bridge.Path, "/")
}

func sameServer(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	local := func(u *url.URL) bool { return tokenfile.IsLoopback(u.Hostname()) || u.Hostname() == "0.0.0.0" }
	return port(a) == port(b) && (strings.EqualFold(a.Hostname(), b.Hostname()) || local(a) && local(b))
}
