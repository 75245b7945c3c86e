package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/cli"
	"github.com/mcpbridge/mcpbridge/internal/datadir"
	"github.com/mcpbridge/mcpbridge/internal/dial"
	"github.com/mcpbridge/mcpbridge/internal/token"
)

// flushWait is how long the last answers get to reach their agents.
const flushWait = 5 * time.Second

func (s *settings) serve(ctx context.Context) error {
	if s.registry.CallTimeout <= 0 || s.registry.Keepalive <= 0 {
		return errors.New("--call-timeout and --keepalive must be positive")
	}
	source, err := s.findToken()
	if err != nil {
		return err
	}
	if dir, err := datadir.Path(s.data, ""); err == nil { // with no directory, pairings last as long as the process
		s.registry.Data = dir
	}
	log := cli.Logger(s.verbose)
	s.registry.Logger = log
	registry, err := s.openRegistry()
	if err != nil {
		return err
	}
	defer registry.Close()
	handler, err := bridge.New(registry, s.bridge)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 10 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	fmt.Print(s.greeting(listener.Addr(), source, cli.IsTerminal(os.Stdout), handler.LoginLink))

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// The listener stays open meanwhile: a call may need its agent's answer to finish.
	log.Info("shutting down once the calls in flight are done", "limit", s.drain)
	if within(ctx, s.drain, registry.Shutdown) != nil {
		log.Warn("some calls were still in flight, and have failed")
	}
	if within(ctx, flushWait, server.Shutdown) != nil {
		return server.Close()
	}
	return nil
}

// openRegistry does without the event log on disk rather than keep tools from working. Cursors of that
// log then get a gap, and it is left as it is for the next start.
func (s *settings) openRegistry() (*attach.Registry, error) {
	events := &s.registry.Events
	if events.MaxAge <= 0 || events.PollFloor <= 0 || s.retainMiB == 0 {
		return nil, errors.New("--retain, --retain-mib and --poll-floor must be positive")
	}
	for _, text := range s.allowWebhooks {
		prefix, err := netip.ParsePrefix(text)
		if addr, notOne := netip.ParseAddr(text); notOne == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("--allow-webhook takes an address or a range such as 10.1.0.0/16, which %q is not", text)
		}
		events.AllowWebhooks = append(events.AllowWebhooks, prefix)
	}
	s.registry.Limits.StoredBytes = int64(s.retainMiB) << 20
	registry, err := attach.New(s.registry)
	if !errors.Is(err, attach.ErrStore) || errors.Is(err, attach.ErrNewer) {
		return registry, err
	}
	s.registry.Logger.Error("events are kept in memory only, and end with this process; give it a --data of its own", "cause", err)
	s.registry.Data, s.registry.Limits.StoredBytes = "", 0
	return attach.New(s.registry)
}

func within(ctx context.Context, limit time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	return work(ctx)
}

// findToken sets the bridge's token, and says where it is kept.
func (s *settings) findToken() (source string, err error) {
	if s.bridge.NoAuth {
		if hostname, _, _ := net.SplitHostPort(s.listen); !token.IsLoopback(hostname) || s.bridge.PublicURL != "" {
			return "", errors.New("--no-auth is refused unless --listen is a loopback address and there is no --public-url")
		}
		return "", nil
	}
	if s.bridge.Token = strings.TrimSpace(os.Getenv(token.Variable)); s.bridge.Token != "" {
		return token.Variable, nil
	}
	if source, err = token.File(s.data); err == nil {
		s.bridge.Token, err = token.Ensure(source)
	}
	return source, err
}

// greeting says what to do next. The token and the login link are shown only on a terminal.
func (s *settings) greeting(addr net.Addr, source string, terminal bool, loginLink func(base string) string) string {
	hostname, port, _ := net.SplitHostPort(addr.String())
	if net.ParseIP(hostname).IsUnspecified() {
		hostname = "127.0.0.1"
	}
	local := "http://" + net.JoinHostPort(hostname, port)
	base := cmp.Or(strings.TrimRight(s.bridge.PublicURL, "/"), local)
	var headers, note, flags string
	if source != "" {
		shown := "<token>"
		if terminal {
			shown = s.bridge.Token
		}
		headers = fmt.Sprintf(",\n    \"headers\": {\"Authorization\": %q}", "Bearer "+shown)
		note = fmt.Sprintf("The token is in %s.\n", source)
	}
	if local != dial.DefaultBridge {
		flags = " --bridge " + local
	}
	if s.data != "" && source != token.Variable && source != "" {
		flags += fmt.Sprintf(" --data %q", s.data)
	}
	console := "For a link to the console, run: bridge-server login" + flags
	if source == "" {
		console = "Open the console: " + loginLink(base)
	} else if terminal {
		console = "Open the console (this link works once): " + loginLink(base)
	}
	return fmt.Sprintf(`mcpbridge is listening on http://%s
%s
Paste this into your agent's MCP config:

  {"mcpServers": {"bridge": {
    "type": "http",
    "url": %q%s
  }}}

Then publish a server:

  bridge-client%s --name fs -- npx -y @modelcontextprotocol/server-filesystem .

%s

`, addr, note, base+"/mcp", headers, flags, console)
}
