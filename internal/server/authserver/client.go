package authserver

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/events/webhook"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on clients.
const (
	// RegistrationLife is how long a registered client may ask for new grants. Its grants go on.
	RegistrationLife = 90 * 24 * time.Hour
	// MaxMetadata is the size of the largest registration or metadata document.
	MaxMetadata = 16 << 10
	// MaxRedirectBytes bounds a registration's redirect URIs together, since its ID holds them.
	MaxRedirectBytes = 1024
	// MaxName is how many characters of a client's name are kept.
	MaxName = 40
)

// client is what a client says of itself, in a registration or in a metadata document.
type client struct {
	Name         string   `json:"client_name,omitempty"`
	RedirectURIs []string `json:"redirect_uris"`
}

// clean shortens the name, and keeps only the redirect URIs that MCP allows.
func (c *client) clean() {
	name := []rune(strings.Join(strings.Fields(strings.Map(printable, c.Name)), " "))
	c.Name = string(name[:min(len(name), MaxName)])
	c.RedirectURIs = slices.DeleteFunc(c.RedirectURIs, func(text string) bool { return parseRedirect(text) == nil })
}

// printable turns a character that is invisible, or reorders others, into a space.
func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}

// registration is what the ID of a registered client holds. The ID is signed, so a stranger who registers
// makes the bridge store nothing.
type registration struct {
	client
	Expires int64  `json:"exp"`
	Nonce   string `json:"nonce"`
}

// ServeRegister registers a client, as RFC 7591 describes. Every client is public, whatever it asks for.
func (s *Server) ServeRegister(w http.ResponseWriter, r *http.Request) {
	made := registration{Expires: time.Now().Add(RegistrationLife).Unix(), Nonce: rand.Text()[:8]}
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, MaxMetadata)).Decode(&made.client); err != nil {
		writeError(w, refusal("invalid_client_metadata", "the body must be a JSON object of at most %d KiB", MaxMetadata>>10))
		return
	}
	made.clean()
	if len(made.RedirectURIs) == 0 || len(wire.Marshal(made.RedirectURIs)) > MaxRedirectBytes {
		writeError(w, refusal("invalid_redirect_uri",
			"redirect_uris needs a URL that is https, or http on loopback, and may have %d bytes in all", MaxRedirectBytes))
		return
	}
	payload := base64.RawURLEncoding.EncodeToString(wire.Marshal(made))
	writeJSON(w, http.StatusCreated, map[string]any{
		"client_id":                  payload + "." + s.sign(payload),
		"client_id_issued_at":        time.Now().Unix(),
		"client_name":                made.Name,
		"redirect_uris":              made.RedirectURIs,
		"grant_types":                grantTypes,
		"response_types":             []string{"code"},
		"token_endpoint_auth_method": "none",
	})
}

func (s *Server) sign(payload string) string {
	mac := hmac.New(sha256.New, []byte(s.Key))
	mac.Write([]byte("oauth client " + payload))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// isDocumentURL reports whether a client's ID is the address of its metadata document.
func isDocumentURL(id string) bool { return strings.HasPrefix(id, "https://") }

var errUnknownClient = &oauthError{
	"invalid_client", "the agent's registration is unknown or has expired; remove the server from the agent, and add it again",
	http.StatusUnauthorized,
}

// registered returns the client that an ID from [Server.ServeRegister] describes.
func (s *Server) registered(id string) (*client, error) {
	payload, signature, _ := strings.Cut(id, ".")
	if !hmac.Equal([]byte(signature), []byte(s.sign(payload))) {
		return nil, errUnknownClient
	}
	var found registration
	decoded := base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(payload))
	if json.NewDecoder(decoded).Decode(&found) != nil || time.Now().Unix() >= found.Expires {
		return nil, errUnknownClient
	}
	return &found.client, nil
}

// fetch reads a client ID metadata document under the rules for webhooks: from a public address, with no
// proxy and no redirect. Nothing that the other server says is put in an error.
func (s *Server) fetch(ctx context.Context, id string) (*client, error) {
	u, err := url.Parse(id)
	if err != nil || u.Hostname() == "" || u.User != nil || u.Fragment != "" || strings.Trim(u.Path, "/") == "" || len(id) > webhook.MaxURL {
		return nil, fmt.Errorf("a client ID that is a URL needs a path, has no credentials or fragment, and is at most %d bytes", webhook.MaxURL)
	}
	ctx, cancel := context.WithTimeout(ctx, webhook.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, id, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Close = true
	response, err := s.Network.Transport().RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("the agent's description at %s cannot be fetched; it must be on a public address, "+
			"with a valid certificate, and answer within %v", wire.Quote(u.Host), webhook.Timeout)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the agent's description at %s answers with status %d", wire.Quote(u.Host), response.StatusCode)
	}
	var document struct {
		client
		ID string `json:"client_id"`
	}
	if json.NewDecoder(io.LimitReader(response.Body, MaxMetadata)).Decode(&document) != nil {
		return nil, fmt.Errorf("the agent's description is not a JSON object of at most %d KiB", MaxMetadata>>10)
	}
	if document.ID != id {
		return nil, errors.New("the agent's description has a client_id that is not its own address")
	}
	document.clean()
	return &document.client, nil
}

// parseRedirect returns nil unless the text is an https URL, or an http one on loopback.
func parseRedirect(text string) *url.URL {
	u, err := url.Parse(text)
	// A browser reads a backslash as a slash, and so might go to another host than the one that is shown.
	unclear := strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' || r == '#' })
	if err != nil || unclear || u.Hostname() == "" || u.User != nil {
		return nil
	}
	if u.Scheme == "https" || u.Scheme == "http" && tokenfile.IsLoopback(u.Hostname()) {
		return u
	}
	return nil
}

// allows reports whether the client has named a redirect URI. On loopback any port will do (RFC 8252).
func (c *client) allows(redirect string) bool {
	return slices.ContainsFunc(c.RedirectURIs, func(named string) bool { return withoutLoopbackPort(named) == withoutLoopbackPort(redirect) })
}

func withoutLoopbackPort(redirect string) string {
	u := parseRedirect(redirect)
	if u == nil || u.Scheme != "http" || u.Port() == "" {
		return redirect
	}
	return strings.Replace(redirect, u.Host, strings.TrimSuffix(u.Host, ":"+u.Port()), 1)
}
