package limits

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/approve"
	"github.com/mcpbridge/mcpbridge/internal/config"
	. "github.com/mcpbridge/mcpbridge/internal/testkit"
)

// loaded tries a config file of this name.
func loaded(name string, content func(n int) string) func(*testing.T, int) string {
	return func(t *testing.T, n int) string {
		path := filepath.Join(t.TempDir(), name)
		Check(t, os.WriteFile(path, []byte(content(n)), 0o600))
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

// prompt asks a person, and returns the refusal if there is one at once.
func prompt(t *testing.T, g *approve.Gate, text string) string {
	done := make(chan error, 1)
	go func() {
		done <- g.Ask(t.Context(), approve.Request{Caller: approve.Caller{Session: "s"}, Text: text})
	}()
	if synctest.Wait(); len(done) == 0 {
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
		{name: "text", limit: mib, past: "denied", unit: func(t *testing.T, n int) string { return prompt(t, &approve.Gate{Changed: func() {}}, xs(n)) }},
	})
}
