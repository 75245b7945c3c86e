package authserver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
)

// MaxQuery is the size of the largest authorisation request.
const MaxQuery = 8 << 10

var (
	challengeForm = regexp.MustCompile(`^[A-Za-z0-9_-]{43}$`)
	// resourcePath matches what may follow the bridge's URL in a resource: nothing, or an MCP endpoint.
	resourcePath = regexp.MustCompile(`^(/?|/(mcp|sse)(/[a-z0-9-]*)?/?(\?[^#]*)?)$`)
)

// Request is a valid authorisation request. Its exported fields are what the consent page shows.
type Request struct {
	// Name is what the agent calls itself. Anyone can give any name.
	Name string `json:"name"`
	// Publisher is the host that serves the agent's metadata document. It is empty for a registered client.
	Publisher string `json:"publisher"`
	// Destination is the host that gets the answer, and Local is true if that is the user's own machine.
	Destination string `json:"destination"`
	Local       bool   `json:"local"`

	query    url.Values
	redirect *url.URL
	resource string
}

// ReadRequest checks the query of an authorisation request. The consent page shows an error, and does not
// redirect with it: anyone can register a redirect URI, so that would send people wherever a link chose.
func (s *Server) ReadRequest(ctx context.Context, rawQuery string) (*Request, error) {
	if len(rawQuery) > MaxQuery {
		return nil, fmt.Errorf("the request is larger than the limit of %d KiB", MaxQuery>>10)
	}
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, errors.New("the request is not validly encoded")
	}
	if err := checkOnce(query); err != nil {
		return nil, err
	}
	r := &Request{query: query, redirect: parseRedirect(query.Get("redirect_uri")), resource: cmp.Or(query.Get("resource"), s.URL+"/mcp")}
	path, ours := strings.CutPrefix(r.resource, s.URL)
	switch {
	case query.Get("response_type") != "code":
		return nil, errors.New("response_type must be code")
	case query.Get("code_challenge_method") != "S256" || !challengeForm.MatchString(query.Get("code_challenge")):
		return nil, errors.New("the request needs a PKCE code_challenge, with the method S256")
	case !ours || !resourcePath.MatchString(path):
		return nil, fmt.Errorf("the resource %s is not this bridge; give the agent the URL %s/mcp", wire.Quote(r.resource), s.URL)
	case r.redirect == nil:
		return nil, errors.New("redirect_uri must be an https URL, or an http one on loopback")
	}

	var c *client
	id := query.Get("client_id")
	if isDocumentURL(id) {
		c, err = s.fetch(ctx, id)
	} else {
		c, err = s.registered(id)
	}
	if err != nil {
		return nil, err
	}
	if !c.allows(query.Get("redirect_uri")) {
		return nil, errors.New("redirect_uri is not one that the agent has named")
	}
	if isDocumentURL(id) {
		document, _ := url.Parse(id) // It has just been fetched.
		r.Publisher = document.Host
	}
	r.Name = cmp.Or(c.Name, "An unnamed agent")
	r.Destination, r.Local = r.redirect.Host, tokenfile.IsLoopback(r.redirect.Hostname())
	return r, nil
}

// checkOnce refuses a parameter that is given twice, since two readers might choose differently.
func checkOnce(values url.Values) error {
	for name, all := range values {
		if len(all) > 1 {
			return refusal("invalid_request", "%s is given more than once", wire.Quote(name))
		}
	}
	return nil
}

// Approve grants a request within a scope, and returns the address that takes the code to the agent.
func (s *Server) Approve(ctx context.Context, r *Request, pass *auth.Credential, scope access.Call) (string, error) {
	approved := auth.Authorization{
		Client:    digest(r.query.Get("client_id")),
		Resource:  r.resource,
		Redirect:  digest(r.query.Get("redirect_uri")),
		Challenge: r.query.Get("code_challenge"),
	}
	label := fmt.Sprintf("%s (%.80s)", r.Name, r.redirect.Hostname())
	code, err := s.Keeper.Approve(ctx, pass, label, scope, approved)
	if err != nil {
		return "", err
	}
	return s.answer(r, url.Values{"code": {code}}), nil
}

// Deny returns the address that tells the agent of a refusal.
func (s *Server) Deny(r *Request) string { return s.answer(r, url.Values{"error": {"access_denied"}}) }

// answer adds parameters to the redirect URI, and leaves its own query as it is.
func (s *Server) answer(r *Request, parameters url.Values) string {
	parameters.Set("iss", s.URL)
	if r.query.Has("state") {
		parameters.Set("state", r.query.Get("state"))
	}
	address := *r.redirect
	address.RawQuery = strings.TrimPrefix(address.RawQuery+"&"+parameters.Encode(), "&")
	return address.String()
}

// digest returns the SHA-256 of a text, encoded as PKCE encodes a challenge.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}
