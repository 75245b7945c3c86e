package config

import (
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
)

// readRemote reads a remote server's keys. They are in the entry, or in block if it has one named "remote".
func (e *entry) readRemote(block, address *node) {
	take := func(keys ...string) *node { return e.first(block.take(keys...), e.node.take(keys...)) }
	e.remote = true
	if e.dialect == goose { // Goose fills a URL and headers from the entry's variables.
		e.readEnv(e.node.take("envs"))
	}
	e.URL, e.written.url = e.outbound(address), address.text
	if _, err := httpconn.ParseURL(e.URL); err != nil {
		e.fail(address, "%q must start with http:// or https:// and name a host", address.key)
	}

	e.Headers = map[string]string{}
	for _, header := range e.object(take("headers", "http_headers")).members() {
		e.setHeader(header, strings.TrimSpace(header.key), e.outbound(header))
	}
	for _, header := range e.object(take("env_http_headers")).members() {
		e.setHeaderFromVariable(header)
	}
	if name := take("bearer_token_env_var"); name != nil {
		e.setHeader(name, "Authorization", "Bearer "+e.environment(name, e.text(name)))
	}
	e.HeadersHelper = e.text(take("headersHelper", "http_headers_helper"))
	if e.HeadersHelper != "" {
		e.readDir()
	}

	e.CAFile = e.filePath(take("ca_file"))
	if standalone := take("standalone_sse"); standalone != nil && fold(standalone.text) != "auto" {
		e.StandaloneSSE = new(e.flag(standalone))
		if e.Transport == "sse" {
			e.warn(standalone, "%q has no effect: the SSE transport always has its stream open", standalone.key)
		}
	}
	e.readOAuth(take("oauth", "auth"))
	e.OAuth.Scopes = append(e.OAuth.Scopes, e.texts(take("scopes"))...)
}

func (e *entry) setHeader(n *node, name, value string) {
	if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
		e.fail(n, `a header has a character that HTTP does not allow; write {"Name": "value"} on one line`)
	}
	e.Headers[http.CanonicalHeaderKey(name)] = value
}

// setHeaderFromVariable reads a member of "env_http_headers". As in Codex, a variable that is empty or
// not set means no header.
func (e *entry) setHeaderFromVariable(header *node) {
	name := e.text(header)
	if value, _ := e.lookup(name); strings.TrimSpace(value) == "" {
		e.warn(header, "the header %q is left out, since the variable %s has no value", header.key, redact.Hide(name))
		return
	}
	e.setHeader(header, header.key, e.environment(header, name))
}

func (e *entry) readOAuth(n *node) {
	if !n.is(object) {
		e.OAuth.Off = n != nil && fold(n.text) != "oauth" && !e.flag(n)
		return
	}
	e.OAuth = OAuth{
		Off:               n.get("enabled") != nil && !e.flag(n.take("enabled")),
		ClientID:          e.expand(n.take("client_id")),
		ClientSecret:      e.expand(n.take("client_secret")),
		ClientMetadataURL: e.expand(n.take("client_metadata_url")),
		Scopes:            strings.Fields(strings.Join(e.texts(n.take("scopes", "scope")), " ")),
		Redirect:          e.expand(n.take("redirect_uri", "callback_url")),
	}
	port := n.take("callback_port")
	if e.OAuth.Redirect != "" {
		e.first(n.get("redirect_uri", "callback_url"), port) // This is for its warning.
	} else if port != nil {
		if _, err := strconv.ParseUint(port.text, 10, 16); err != nil {
			e.fail(port, "%q must be a port, from 0 to 65535", port.key)
		}
		e.OAuth.Redirect = "http://localhost:" + port.text + "/callback"
	}
	e.reportLeftovers(n)
}
