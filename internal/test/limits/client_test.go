package limits

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// loaded tries a config file of this name.
func loaded(name string, content func(n int) string) func(*testing.T, int) string {
	return func(t *testing.T, n int) string {
		path := filepath.Join(t.TempDir(), name)
		testkit.Check(t, os.WriteFile(path, []byte(content(n)), 0o600))
		_, err := config.Source{Files: []string{path}}.Load()
		return problem(err)
	}
}

// servers are config files by name. With the root and x, each has five values.
var servers = map[string]string{
	"c.json": `{"mcpServers":{"a":{"command":"a"}},"x":@}`,
	"c.yaml": "mcpServers: {a: {command: a}}\nx: @\n",
	"c.toml": "x = @\n[mcp_servers.a]\ncommand = 'a'\n",
}

func valuesIn(name string) edge {
	return edge{name: "values in " + name, limit: 200_000, past: "200000", unit: loaded(name, func(n int) string {
		return strings.Replace(servers[name], "@", "["+strings.Repeat("0,\n ", n-6)+"0]", 1)
	})}
}

func TestConfigFiles(t *testing.T) {
	edges := []edge{
		valuesIn("c.json"),
		{name: "servers", limit: 256, past: "256", unit: loaded("c.json", func(n int) string {
			return `{"mcpServers":{` + series(n, `"s#":{"command":"a"}`, ",") + "}}"
		})},
	}
	for name, text := range servers {
		edges = append(edges, edge{name: "levels below the root of " + name, limit: 64, past: "64 levels", unit: loaded(name, func(n int) string {
			return strings.Replace(text, "@", strings.Repeat("[", n)+strings.Repeat("]", n), 1)
		})})
	}
	check(t, edges)
}

// stalling publishes a server that takes n nanoseconds over the first request with this method. It returns
// why the server was given up, if it was.
func stalling(method string) func(*testing.T, *testkit.Bridge, int) string {
	return func(t *testing.T, b *testkit.Bridge, n int) (cause string) {
		ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute)
		defer stop()
		address, err := dial.ParseBridge(testkit.URL)
		testkit.Check(t, err)
		ours, theirs := wire.Pipe()
		served := make(chan struct{})
		go func() {
			defer close(served)
			for m, _, err := wire.Receive(ours, mib); err == nil; m, _, err = wire.Receive(ours, mib) {
				if m.Method == method {
					time.Sleep(time.Duration(n))
					n = 0
				}
				if m.IsRequest() {
					(&piped{Socket: ours}).send(`"id":%s,"result":{"protocolVersion":"2025-11-25","capabilities":{}}`, m.ID)
				}
			}
		}()
		s := publish.Server{
			Persist: true,
			Log:     slog.New(slog.DiscardHandler),
			Dialer:  dial.Dialer{Bridge: address, Token: testkit.Token, Client: b.Client, Limit: mib},
			Open:    func() (wire.Socket, error) { return theirs, nil },
		}
		s.OnState = func(state publish.State, err error) {
			if state == publish.Down {
				cause = err.Error()
				stop()
			}
		}
		s.Name = "app"
		testkit.Check(t, s.Run(ctx))
		<-served
		return cause
	}
}

func TestPublishedServers(t *testing.T) {
	check(t, []edge{
		{
			name:     "time to start",
			limit:    int(2 * time.Minute),
			step:     moment,
			past:     "2m0s",
			settings: rarePings,
			try:      stalling(wire.MethodInitialize),
		},
		{
			name:     "time with no answer to a ping",
			limit:    int(3 * 15 * time.Second),
			step:     moment,
			past:     "45s",
			settings: rarePings,
			try:      stalling(wire.MethodPing),
		},
	})
}

// prompt asks a person, and returns the refusal if there is one at once.
func prompt(t *testing.T, g *approve.Gate, text string) string {
	done := make(chan error, 1)
	go func() {
		done <- g.Ask(t.Context(), approve.Request{Caller: approve.Caller{Session: "s"}, Text: text})
	}()
	synctest.Wait()
	if len(done) == 0 {
		return ""
	}
	return problem(<-done)
}

func TestPrompts(t *testing.T) {
	check(t, []edge{
		{name: "open", limit: 64, past: "denied", unit: func(t *testing.T, n int) (refusals string) {
			g := &approve.Gate{Changed: func() {}}
			for range n {
				refusals += prompt(t, g, "")
			}
			return refusals
		}},
		{
			name:  "text",
			limit: mib,
			past:  "denied",
			unit:  func(t *testing.T, n int) string { return prompt(t, &approve.Gate{Changed: func() {}}, xs(n)) },
		},
	})
}
