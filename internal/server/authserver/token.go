package authserver

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/issuer"
)

// minVerifier is the length of the shortest PKCE verifier.
const minVerifier = 43

// ServeToken exchanges a code or a refresh token for new tokens.
func (s *Server) ServeToken(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, MaxQuery)
	tokens, err := s.exchange(r)
	if err != nil {
		writeError(w, tokenError(err))
		return
	}
	writeJSON(w, http.StatusOK, map[string]any{
		"access_token":  tokens.Access,
		"token_type":    "Bearer",
		"expires_in":    int(time.Until(tokens.Expires).Round(time.Second).Seconds()),
		"refresh_token": tokens.Refresh,
		"scope":         issuer.ScopeCall,
	})
}

func (s *Server) exchange(r *http.Request) (*auth.Tokens, error) {
	if err := r.ParseForm(); err != nil || len(r.PostForm) == 0 {
		return nil, refusal("invalid_request", "the body must be a URL-encoded form of at most %d KiB", MaxQuery>>10)
	}
	form := r.PostForm
	if err := checkOnce(form); err != nil {
		return nil, err
	}
	clientID := clientIDOf(r)
	if clientID == "" {
		return nil, refusal("invalid_request", "client_id is missing")
	}
	sameClient := func(approved *auth.Authorization) bool {
		// Clients differ in whether they repeat a final slash.
		sameResource := !form.Has("resource") || strings.TrimSuffix(form.Get("resource"), "/") == strings.TrimSuffix(approved.Resource, "/")
		return sameResource && approved.Client == digest(clientID)
	}
	switch form.Get("grant_type") {
	case "authorization_code":
		verifier := form.Get("code_verifier")
		return s.Keeper.Exchange(r.Context(), form.Get("code"), func(approved *auth.Authorization) bool {
			sameRedirect := !form.Has("redirect_uri") || approved.Redirect == digest(form.Get("redirect_uri"))
			return sameClient(approved) && sameRedirect && len(verifier) >= minVerifier && approved.Challenge == digest(verifier)
		})
	case "refresh_token":
		tokens, err := s.Keeper.Refresh(r.Context(), form.Get("refresh_token"), sameClient)
		if errors.Is(err, auth.ErrUnknown) && !isDocumentURL(clientID) {
			// A client whose registration has expired too must learn of that, or it would ask with it again.
			if _, expired := s.registered(clientID); expired != nil {
				return nil, expired
			}
		}
		return tokens, err
	}
	return nil, refusal("unsupported_grant_type", "grant_type must be authorization_code or refresh_token")
}

// clientIDOf returns the client's ID from the form. Some libraries send it as the user of Basic authentication.
func clientIDOf(r *http.Request) string {
	if r.PostForm.Has("client_id") {
		return r.PostForm.Get("client_id")
	}
	user, _, _ := r.BasicAuth()
	id, _ := url.QueryUnescape(user) // A bad encoding leaves it empty.
	return id
}

// tokenError gives an error of package auth the code that tells a client what to do next.
func tokenError(err error) error {
	if errors.Is(err, auth.ErrUnknown) {
		return refusal("invalid_grant", "the code or refresh token is wrong, was used before, has expired or was revoked")
	}
	if limit, ok := errors.AsType[*wire.Error](err); ok && (limit.Reason == wire.ReasonBusy || limit.Reason == wire.ReasonRateLimited) {
		return &oauthError{"temporarily_unavailable", limit.Message, http.StatusTooManyRequests}
	}
	return err
}
