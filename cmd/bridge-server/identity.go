package main

import (
	"errors"
	"log/slog"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
)

// addIdentity adds the flags and commands that decide who gets in.
func (s *settings) addIdentity(root *cobra.Command) {
	f, oidc := root.Flags(), &s.oidc
	f.BoolVar(&s.bridge.NoAuth, "no-auth", false, "ask for no token; only on loopback")
	f.BoolVar(&s.bridge.OAuth, "oauth", false, "let agents log in with OAuth, approved in the console; needs --public-url")
	f.StringVar(&oidc.Issuer, "oidc-issuer", "", "the `URL` of an OIDC provider whose JWTs are let in")
	f.StringVar(&oidc.Audience, "oidc-audience", "", "the `audience` that they must have (default: --public-url, with or without /mcp)")
	f.StringVar(&oidc.Tenant, "oidc-tenant", "", "their tenant: a `template` such as acme or {org}; required with --oidc-issuer")
	f.StringVar(&oidc.User, "oidc-user", "", "the `claim`, such as sub, that names their user; it makes their hosts and sessions personal")
	f.StringArrayVar(&oidc.Sessions, "oidc-session", nil,
		"a `template`, such as {sub}/*, of the sessions that they are held to; repeatable")
	f.StringArrayVar(&oidc.Tools, "oidc-tool", nil,
		"a `template` of the tools that they may call; repeatable (default: all, unless --oidc-event is given)")
	f.StringArrayVar(&oidc.Events, "oidc-event", nil,
		"a `template` of the events that they may get; repeatable (default: all, unless --oidc-tool is given)")
	f.StringArrayVar(&oidc.Names, "oidc-name", nil, "a `template` of the names that they may attach under; repeatable")
	f.StringVar(&oidc.Administrators, "oidc-administrators", "", "the `claim=value` of those who may administer their tenant")
	root.AddCommand(loginCommand(), tokenCommand())
}

// readOIDC validates the OIDC settings and passes them to the bridge. It does not contact the provider.
func (s *settings) readOIDC() error {
	if s.oidc.Issuer == "" {
		return nil
	}
	if s.bridge.NoAuth {
		return errors.New("it does not go with --no-auth")
	}
	s.bridge.OIDC = &s.oidc
	trial := s.oidc
	trial.Client = &http.Client{Transport: offline{}}
	return tryOptions(attach.Options{Logger: slog.New(slog.DiscardHandler)}, bridge.Options{PublicURL: s.bridge.PublicURL, OIDC: &trial})
}

// offline is an HTTP transport that fails every request.
type offline struct{}

func (offline) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.ErrUnsupported }
