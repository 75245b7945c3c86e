//go:build corpus && linux

package search

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

var cacheFile = flag.String("cache", "", "keep the servers' definitions in this `file` between runs")

// servers has the command line of each server, after the variables that it needs in order to start.
var servers = map[string]string{
	"backlog":    "BACKLOG_DOMAIN=example.invalid BACKLOG_API_KEY=dummy backlog-mcp-server",
	"brave":      "BRAVE_API_KEY=dummy brave-search-mcp-server",
	"chart":      "mcp-server-chart",
	"chrome":     "chrome-devtools-mcp --no-usage-statistics",
	"circleci":   "CIRCLECI_TOKEN=dummy mcp-server-circleci",
	"files":      "mcp-server-filesystem .",
	"firecrawl":  "FIRECRAWL_API_KEY=dummy firecrawl-mcp",
	"github":     "GITHUB_PERSONAL_ACCESS_TOKEN=dummy mcp-server-github",
	"hubspot":    "PRIVATE_APP_ACCESS_TOKEN=dummy mcp-hubspot",
	"maps":       "GOOGLE_MAPS_API_KEY=dummy mcp-server-google-maps",
	"memory":     "mcp-server-memory",
	"mobile":     "mcp-server-mobile",
	"notion":     "NOTION_TOKEN=dummy notion-mcp-server",
	"playwright": "playwright-mcp",
	"sentry":     "SENTRY_ACCESS_TOKEN=dummy sentry-mcp",
	"slack":      "SLACK_BOT_TOKEN=dummy SLACK_TEAM_ID=dummy mcp-server-slack",
	"supabase":   "SUPABASE_ACCESS_TOKEN=dummy mcp-server-supabase " + supabaseOffline,
}

// corpus returns the definitions of each server's tools.
func corpus(t testing.TB) map[string][]string {
	all := map[string][]string{}
	if cached, err := os.ReadFile(*cacheFile); err == nil {
		testkit.Check(t, json.Unmarshal(cached, &all))
		return all
	}
	for name, command := range servers {
		all[name] = listTools(t, command)
	}
	if *cacheFile != "" {
		testkit.Check(t, os.WriteFile(*cacheFile, wire.Marshal(all), 0o600))
	}
	return all
}

// listTools runs a server in a network namespace of its own, for as long as it takes to list its tools.
func listTools(t testing.TB, command string) []string {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	bin, err := filepath.Abs("node_modules/.bin")
	testkit.Check(t, err)
	isolated := append([]string{"--map-root-user", "--net", "--pid", "--kill-child", "env"}, strings.Fields(command)...)
	server := exec.CommandContext(ctx, "unshare", isolated...)
	server.Dir = t.TempDir()
	server.Env = []string{"HOME=" + server.Dir, "PATH=" + bin + ":" + os.Getenv("PATH")}
	client := mcp.NewClient(&mcp.Implementation{Name: "corpus", Version: "1"}, nil)
	transport := &mcp.CommandTransport{Command: server, TerminateDuration: 100 * time.Millisecond}
	session, err := client.Connect(ctx, transport, nil)
	if err != nil {
		t.Fatalf("%s did not start (has npm ci been run here?): %v", command, err)
	}
	defer session.Close()
	var tools []string
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			t.Fatalf("%s did not list its tools: %v", command, err)
		}
		tools = append(tools, string(wire.Marshal(tool)))
	}
	return tools
}

// supabaseOffline leaves out the feature "docs", whose definition the server would fetch.
const supabaseOffline = "--features account,branching,database,debugging,development,functions,storage"
