package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
	"github.com/mcpbridge/mcpbridge/internal/base/nowait"
	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/cli/logging"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

// serve runs the bridge until ctx ends, and then shuts it down.
func (s *settings) serve(ctx context.Context) error {
	cli.RaiseHeapFloor()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go cli.ReturnGarbage(ctx)
	cli.LimitHeap(cmp.Or(s.registry.MaxMemory, membudget.Default(s.registry.MaxMessage)))
	log, flush := s.logger()
	defer flush()
	s.registry.Logger = log
	secure, err := s.tlsConfig(log)
	if err != nil {
		return err
	}
	source, err := s.findToken()
	if err != nil {
		return err
	}
	release, err := s.keepRestoresOut()
	if err != nil {
		return err
	}
	defer release()
	records, err := s.openAudit(log)
	if err != nil {
		return err
	}
	if records != nil {
		defer records.Close()
	}
	// Try the address first, so that a server that is started twice reports the address in use and not a locked database.
	if err := tryAddress(ctx, s.listen); err != nil {
		return err
	}
	registry, err := s.openRegistry()
	if err != nil {
		return err
	}
	defer registry.Close()
	countLostRecords(registry, records)
	handler, err := bridge.New(registry, s.bridge)
	if err != nil {
		return err
	}
	listener, err := listen(ctx, s.listen)
	if err != nil {
		return err
	}
	published, err := s.startPublisher(ctx, node.Of(registry), listener.Addr().String())
	if err != nil {
		return err
	}
	defer published.close()
	front := &front{Handler: handler, listener: listener, prefix: s.prefix(), started: published.started}
	front.server = &http.Server{
		Handler: front, TLSConfig: secure, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 10 * time.Minute,
		ErrorLog: logging.ForHTTP(log),
	}
	failed := make(chan error, 1)
	go func() {
		if secure != nil {
			failed <- front.server.ServeTLS(nowait.Listener{Listener: listener}, "", "")
		} else {
			failed <- front.server.Serve(nowait.Listener{Listener: listener})
		}
	}()
	s.announce(ctx, listener.Addr(), source, handler)

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return s.shutdown(context.WithoutCancel(ctx), front, func(ctx context.Context) error {
			defer registry.Close()
			return published.drain(ctx)
		})
	}
}

func (s *settings) logger() (log *slog.Logger, flush func()) {
	var level slog.Level
	_ = level.UnmarshalText([]byte(s.logLevel.Value)) // The flag accepts only the names that slog knows.
	return logging.New(cmp.Or[io.Writer](s.logFile, os.Stderr), s.logFormat.Value == "json", level)
}

// tlsConfig loads the certificate. It returns nil if the bridge serves plain HTTP.
func (s *settings) tlsConfig(log *slog.Logger) (*tls.Config, error) {
	if s.tlsCert == "" {
		return nil, nil
	}
	return reloadingTLS(s.tlsCert, s.tlsKey, log)
}

// announce prints the banner. It keeps it out of the streams that a program reads: a JSON log and an audit on standard output.
func (s *settings) announce(ctx context.Context, addr net.Addr, source string, handler *bridge.Bridge) {
	out := os.Stdout
	if s.audit == "-" {
		out = os.Stderr
	}
	if s.logFormat.Value == "json" || s.logFile != nil {
		version := wire.Implementation.Get("version").Text()
		s.registry.Logger.Info("listening", "url", s.scheme()+addr.String(), "version", version, "token_in", source)
		return
	}
	loginLink := func(base string) (string, error) { return handler.LoginLink(ctx, "", base) }
	_, _ = out.WriteString(s.banner(addr, source, cli.IsTerminal(out), loginLink))
}

// openRegistry opens the registry and its database. If SQLite cannot be opened, it falls back to
// memory so that tools keep working: cursors into the stored log then get a gap, and the file is left
// for the next start. There is no fallback for a --database, or for a bridge that others can reach.
func (s *settings) openRegistry() (*attach.Registry, error) {
	if dir, err := datadir.Path(s.data, ""); err == nil {
		s.registry.Data = dir
	} else if s.registry.Database == "" {
		return s.openInMemory(err)
	}
	registry, err := attach.New(s.registry)
	if !errors.Is(err, store.ErrOpen) || errors.Is(err, store.ErrNewer) || s.registry.Database != "" {
		return registry, err
	}
	return s.openInMemory(err)
}

// openInMemory opens a registry that stores nothing, because of cause.
func (s *settings) openInMemory(cause error) (*attach.Registry, error) {
	// Without the stored tokens, other people's hosts would be refused for good, and their names be free.
	if hostname, _, _ := net.SplitHostPort(s.listen); !tokenfile.IsLoopback(hostname) || s.bridge.PublicURL != "" {
		return nil, fmt.Errorf("%w; a bridge that others can reach needs a --data of its own", cause)
	}
	s.registry.Logger.Error("events are kept in memory only, and end with this process, as do new tokens and pairings; "+
		"give it a --data of its own", "cause", cause)
	s.registry.Data, s.registry.Limits.StoredBytes = "", 0
	for name, limits := range s.registry.TenantLimits { // These limits were meant for a disk.
		limits.StoredBytes = 0
		s.registry.TenantLimits[name] = limits
	}
	registry, err := attach.New(s.registry)
	if err != nil {
		return nil, err
	}
	node.Of(registry).DB.StandsInFor = cause // The console and /readyz show it.
	return registry, nil
}

// findToken sets the bridge's token, and says where it is kept.
func (s *settings) findToken() (source string, err error) {
	if s.bridge.NoAuth {
		return "", nil
	}
	s.bridge.Token = givenToken()
	if s.bridge.Token != "" {
		return tokenfile.Variable, nil
	}
	source, err = tokenfile.File(s.data)
	if err == nil {
		s.bridge.Token, err = tokenfile.Ensure(source)
	}
	return source, err
}
