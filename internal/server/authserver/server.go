// Package authserver makes the bridge its own OAuth authorisation server, so that an agent which is given
// only a URL can log in.
//
// An agent reads [Server.ServeMetadata], and identifies itself by registering or by the URL of a metadata
// document (client.go). It then sends its user to the consent page, which calls [Server.ReadRequest] and
// [Server.Approve] (authorize.go). It exchanges the code at [Server.ServeToken] (token.go). Codes, grants and
// tokens are kept by package auth, and nothing else is stored, so any node can take any step.
package authserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/mcpbridge/mcpbridge/internal/events/webhook"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/issuer"
)

// These are the paths of the endpoints. They are also where a client of 2025-03-26 looks by default.
const (
	MetadataPath  = "/.well-known/oauth-authorization-server"
	AuthorizePath = "/authorize"
	TokenPath     = "/token"
	RegisterPath  = "/register"
)

// Server is the authorisation server. It is safe for concurrent use.
type Server struct {
	// URL is the bridge's public URL with no final slash, and the server's issuer identifier.
	URL    string
	Keeper *auth.Keeper
	// Key signs the IDs of registered clients. All nodes have the same one.
	Key string
	// Network is how client ID metadata documents are fetched.
	Network *webhook.Network
}

// ServeMetadata answers with the metadata of RFC 8414.
func (s *Server) ServeMetadata(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, map[string]any{
		"issuer":                                         s.URL,
		"authorization_endpoint":                         s.URL + AuthorizePath,
		"token_endpoint":                                 s.URL + TokenPath,
		"registration_endpoint":                          s.URL + RegisterPath,
		"scopes_supported":                               []string{issuer.ScopeCall},
		"response_types_supported":                       []string{"code"},
		"grant_types_supported":                          grantTypes,
		"code_challenge_methods_supported":               []string{"S256"},
		"token_endpoint_auth_methods_supported":          []string{"none"},
		"client_id_metadata_document_supported":          true,
		"authorization_response_iss_parameter_supported": true,
	})
}

var grantTypes = []string{"authorization_code", "refresh_token"}

// oauthError is an error in the form of RFC 6749.
type oauthError struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
	status      int
}

func (e *oauthError) Error() string { return e.Description }

func refusal(code, format string, args ...any) *oauthError {
	return &oauthError{code, fmt.Sprintf(format, args...), http.StatusBadRequest}
}

// writeError answers with an [oauthError]. Any other error is a failure that may pass.
func writeError(w http.ResponseWriter, err error) {
	refused, ok := errors.AsType[*oauthError](err)
	if !ok {
		w.Header().Set("Retry-After", "1")
		refused = &oauthError{"temporarily_unavailable", err.Error(), http.StatusServiceUnavailable}
	}
	writeJSON(w, refused.status, refused)
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // It fails only if the client has left.
}
