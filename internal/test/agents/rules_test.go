//go:build agents && linux

package agents

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// ruleFiles deny the tools one, two and three in three different ways, and leave keep alone. The paths are
// relative to the home, in which shop is the project. NAME is the server, and COMMAND and ARGS run it.
var ruleFiles = map[*agent]map[string]string{
	claude: {
		".claude.json":                     `{"mcpServers": {"NAME": {"command": COMMAND, "args": ARGS}}}`,
		".claude/settings.json":            `{"permissions": {"deny": ["mcp__NAME__one"]}}`,
		"shop/.claude/settings.json":       `{"permissions": {"deny": ["mcp__*__tw*"], "allow": ["mcp__NAME__one"]}}`,
		"shop/.claude/settings.local.json": `{"permissions": {"deny": ["*three"]}}`,
	},
	codex: {
		".codex/config.toml": "[mcp_servers.NAME]\ncommand = COMMAND\nargs = ARGS\nenabled_tools = ['two', 'three', 'keep']\n" +
			"[projects.'HOME/shop']\ntrust_level = 'trusted'\n",
		"shop/.codex/config.toml": "[mcp_servers.NAME]\ndisabled_tools = ['two', 'three']\n",
	},
	opencode: {
		".config/opencode/opencode.json": `{"mcp": {"NAME": {"type": "local", "command": WORDS}},
			"permission": {"NAME_*e*": "deny", "*_keep": "allow", "NAME_three": "allow"}}`,
		"shop/opencode.json":               `{"tools": {"NAME_tw?": false}}`,
		".config/opencode/agents/build.md": "---\npermission:\n  NAME_three: deny\n---\n",
	},
	gemini: {
		".gemini/settings.json":      `{` + geminiSettings + `, "mcpServers": {"NAME": {"command": COMMAND, "args": ARGS}}}`,
		"shop/.gemini/settings.json": `{"tools": {"exclude": ["one", "mcp_NAME_two"]}}`,
		".gemini/policies/mine.toml": "[[rule]]\nmcpName = 'NAME'\ntoolName = '*'\ndecision = 'deny'\npriority = 1\n" +
			"[[rule]]\nmcpName = 'NAME'\ntoolName = ['one', 'two', 'keep']\ndecision = 'allow'\npriority = 2\n",
	},
}

func TestWhatAnAgentsFilesHideFromItsModelIsWhatWeDeny(t *testing.T) {
	tools := []string{"one", "two", "three", "keep"}
	forEachAgent(t, func(t *testing.T, u *user) {
		u.startBridge()
		server := mcp.NewServer(&mcp.Implementation{Name: "app", Version: "1"}, nil)
		for _, name := range tools {
			mcp.AddTool(server, &mcp.Tool{Name: name, Description: "Does nothing."},
				func(context.Context, *mcp.CallToolRequest, map[string]any) (*mcp.CallToolResult, any, error) {
					return &mcp.CallToolResult{}, nil, nil
				})
		}
		u.attach(server, socketclient.Options{Name: "app"})
		command := []string{built("bridge-client"), "stdio", "--host", "app"}
		writeFiles := func(name string) {
			fill := strings.NewReplacer("NAME", name, "HOME", u.home, "WORDS", string(wire.Marshal(command)),
				"COMMAND", string(wire.Marshal(command[0])), "ARGS", string(wire.Marshal(command[1:])))
			for path, content := range ruleFiles[u.agent] {
				u.write(path, fill.Replace(content))
			}
		}

		writeFiles("bridge")
		c := u.converse(u.project("shop"))
		var offered []string
		for _, tool := range tools {
			if c.offers(tool) {
				offered = append(offered, tool)
			}
		}
		c.end()

		writeFiles("app") // No entry that we publish may be named "bridge".
		t.Setenv("HOME", u.home)
		loaded, err := config.Source{Files: []string{filepath.Join(u.home, u.agent.configFile)}, Project: u.project("shop")}.Load()
		testkit.Check(t, err)
		var published []string
		for _, tool := range tools {
			if loaded.Servers[0].Decide(tool, false) != config.Deny {
				published = append(published, tool)
			}
		}
		testkit.Equal(t, [][]string{offered, published}, [][]string{{"keep"}, {"keep"}})
	})
}
