package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/bridge"
)

// addIdentity adds the flags and commands that decide who gets in.
func (s *settings) addIdentity(root *cobra.Command) {
	f, oidc := root.Flags(), &bridge.OIDC{}
	f.BoolVar(&s.bridge.NoAuth, "no-auth", false, "ask for no token; only on loopback")
	f.StringVar(&oidc.Issuer, "oidc-issuer", "", "the `URL` of an OIDC provider whose JWTs are let in")
	f.StringVar(&oidc.Audience, "oidc-audience", "", "the `audience` that they must have (default: --public-url, with or without /mcp)")
	f.StringVar(&oidc.Tenant, "oidc-tenant", "", "their tenant: a `template` such as acme or {org}; required with --oidc-issuer")
	f.StringArrayVar(&oidc.Sessions, "oidc-session", nil, "a `template`, such as {sub}/*, of the sessions that they are held to; repeatable")
	f.StringArrayVar(&oidc.Tools, "oidc-tool", nil, "a `template` of the tools that they may call; repeatable (default: all, unless --oidc-event is given)")
	f.StringArrayVar(&oidc.Events, "oidc-event", nil, "a `template` of the events that they may get; repeatable (default: all, unless --oidc-tool is given)")
	f.StringArrayVar(&oidc.Names, "oidc-name", nil, "a `template` of the names that they may attach under; repeatable")
	f.StringVar(&oidc.Administrators, "oidc-administrators", "", "the `claim=value` of those who may administer their tenant")
	serve := root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) (err error) {
		f.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed && strings.HasPrefix(flag.Name, "oidc-") && oidc.Issuer == "" && flag.Value.String() != flag.DefValue {
				err = errors.New("--" + flag.Name + " needs --oidc-issuer")
			}
		})
		if err != nil {
			return err
		} else if oidc.Issuer != "" {
			s.bridge.OIDC = oidc
		}
		return serve(cmd, args)
	}
	root.AddCommand(loginCommand(), tokenCommand())
}
