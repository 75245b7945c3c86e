package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
)

// validate checks each setting that was given. Each line of its error begins with the flag, the variable
// or the place in the file that the setting came from.
func (s *settings) validate(flags *pflag.FlagSet) error {
	var faults []error
	check := func(name string, test func() error) {
		if f := flags.Lookup(name); f.Changed {
			if err := test(); err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", cli.Source(f), err))
			}
		}
	}
	require := func(name string, holds bool, otherwise string) {
		if !holds {
			check(name, func() error { return errors.New(otherwise) })
		}
	}
	r := &s.registry
	for _, name := range []string{"call-timeout", "keepalive", "retain", "poll-floor"} {
		require(name, duration(flags, name) > 0, "it must be positive")
	}
	for _, name := range []string{"drain-timeout", "drain-delay"} {
		require(name, duration(flags, name) >= 0, "it must not be negative")
	}
	for _, name := range []string{"config", "audit", "tls-cert", "tls-key"} { // An unset shell variable must not turn these off.
		require(name, flags.Lookup(name).Value.String() != "", "it is empty")
	}
	hostname, port, err := net.SplitHostPort(s.listen)
	if err == nil {
		_, err = netip.ParseAddrPort("0.0.0.0:" + port)
	}
	require("listen", err == nil, "it takes an address and a port, such as 127.0.0.1:7777, or :7777 for every address")
	require("no-auth", !s.bridge.NoAuth || tokenfile.IsLoopback(hostname) && s.bridge.PublicURL == "",
		"--no-auth is refused unless --listen is a loopback address and there is no --public-url")
	require("tls-cert", s.tlsKey != "", "it needs --tls-key")
	require("tls-key", s.tlsCert != "", "it needs --tls-cert")
	require("nats", r.Database != "", "it needs --database, in which the nodes share their state")
	require("nats", s.bridge.NoAuth || givenToken() != "", "it needs "+tokenfile.Variable+", with the same token on every node")
	check("database", func() error { return checkURLs([]string{r.Database}, "postgres", "postgresql") })
	check("nats", func() error { return checkURLs(strings.Split(r.NATS, ","), "nats", "tls", "ws", "wss") })
	check("publish", s.readPublished)
	check("allow-webhook", s.readWebhookRanges)
	check("reserve", func() error { return tryOptions(attach.Options{Reserved: r.Reserved}, bridge.Options{}) })
	check("name-length", func() error { return tryOptions(attach.Options{NameLength: r.NameLength}, bridge.Options{}) })
	check("max-memory", func() error { return membudget.Check(r.MaxMemory, r.MaxMessage) })
	check("allow-origin", func() error { return tryOptions(attach.Options{}, bridge.Options{AllowOrigins: s.bridge.AllowOrigins}) })
	check("public-url", func() error { return tryOptions(attach.Options{}, bridge.Options{PublicURL: s.bridge.PublicURL}) })
	check("oauth", func() error {
		return tryOptions(attach.Options{}, bridge.Options{PublicURL: s.bridge.PublicURL, OAuth: s.bridge.OAuth})
	})
	check("oidc-issuer", s.readOIDC)
	flags.VisitAll(func(f *pflag.Flag) {
		if strings.HasPrefix(f.Name, "oidc-") && f.Value.String() != f.DefValue {
			require(f.Name, s.oidc.Issuer != "", "it needs --oidc-issuer")
		}
	})
	return errors.Join(faults...)
}

func duration(flags *pflag.FlagSet, name string) time.Duration {
	d, _ := flags.GetDuration(name)
	return d
}

func givenToken() string { return strings.TrimSpace(os.Getenv(tokenfile.Variable)) }

// tryOptions validates options by making a bridge in memory with them, so that their rules are not repeated here.
func tryOptions(settings attach.Options, access bridge.Options) error {
	registry, err := attach.New(settings)
	if err != nil {
		return err
	}
	defer registry.Close()
	access.Token = "never-served"
	_, err = bridge.New(registry, access)
	return err
}

// checkURLs refuses any URL in which a part of the password would pass for something else, since a
// driver would then name it in an error, or look it up as a host.
func checkURLs(urls []string, schemes ...string) error {
	for _, text := range urls {
		text = strings.TrimSpace(text)
		u, err := url.Parse(text)
		if err != nil || !slices.Contains(schemes, u.Scheme) || !strings.HasPrefix(text, u.Scheme+"://") ||
			strings.Contains(text, "#") || strings.Contains(u.RawQuery+u.EscapedPath(), "@") {
			return fmt.Errorf("it takes a URL that begins with %s://, "+
				"in whose user, password and query each of @ / ? # %% , and space is escaped, as %%40 for @", schemes[0])
		}
	}
	return nil
}

// readWebhookRanges parses each --allow-webhook. A single address is a range of one.
func (s *settings) readWebhookRanges() error {
	for _, text := range s.allowWebhooks {
		prefix, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return fmt.Errorf("it takes an address or a range such as 10.1.0.0/16, which %q is not", text)
		}
		s.registry.Events.AllowWebhooks = append(s.registry.Events.AllowWebhooks, prefix)
	}
	return nil
}
