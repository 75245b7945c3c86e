package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestCommandIsWhatItsOwnClientWouldRun(t *testing.T) {
	t.Setenv("SET", "set")
	entry := func(keys string) string { return `{"mcpServers": {"x": {` + keys + `}}}` }
	usesKey := entry(`"command": "srv", "args": ["${KEY}"]`)
	usesFolder := `{"servers": {"x": {"command": "srv", "args": ["${workspaceFolder:api}"]}}}`
	for _, c := range [][]string{
		{"Codex's shell syntax", "srv ${1:+x} ${a b} ${UNSET}", "c.toml",
			"[mcp_servers.x]\ncommand = 'srv'\nargs = ['${1:+x}', '${a b}', '${UNSET}']"},
		{"a shell's script", "bash -lc f=a.txt; srv ${f%.txt} ${f} ${@} set", "c.json",
			entry(`"command": "bash", "args": ["-lc", "f=a.txt; srv ${f%.txt} ${f} ${@} ${SET}"]`)},
		{"a default with a variable", "srv set/a:b set", "c.json",
			entry(`"command": "srv", "args": ["${UNSET:-${SET}/a}:b", "${SET:-${UNSET}}"]`)},
		{"the entry's env", "srv A:mine", "c.json", entry(`"command": "srv", "args": ["A:${KEY}"], "env": {"KEY": "mine"}`)},
		{"the entry's envFile", "srv filed", "c.json", entry(`"command": "srv", "args": ["${KEY}"], "envFile": ".env"`),
			".env", "KEY=filed"},
		{"Claude Code's settings", "srv local", "app/.mcp.json", usesKey,
			".claude/settings.json", `{"env": {"KEY": "user"}}`, "app/.claude/settings.local.json", `{"env": {"KEY": "local"}}`},
		{"Gemini's .env", "srv dotted", ".gemini/settings.json", usesKey, "app/.env", "KEY=dotted"},
		{"a plugin's folders", "@HOME/p/srv @HOME/app @HOME/.claude/plugins/data/kit-market", "p/.mcp.json",
			`{"x": {"command": "${CLAUDE_PLUGIN_ROOT}/srv", "args": ["${CLAUDE_PROJECT_DIR}", "${CLAUDE_PLUGIN_DATA}"]}}`,
			"p/.claude-plugin/plugin.json", `{"name": "kit"}`, ".claude/settings.json", `{"enabledPlugins": {"kit@market": true}}`},
		{"a plugin's options", "@HOME/p/srv chosen preset", "p/.claude-plugin/plugin.json",
			`{"name": "kit", "userConfig": {"a": {"default": "preset"}, "b": {"default": "preset"}},
			"mcpServers": {"x": {"command": "${CLAUDE_PLUGIN_ROOT}/srv", "args": ["${user_config.a}", "${user_config.b}"]}}}`,
			".claude/settings.json", `{"pluginConfigs": {"kit@market": {"options": {"a": "chosen"}}}}`},
		{"the workspace by its name", "srv @HOME/api", "api/.vscode/mcp.json", usesFolder},
		{"a folder of the workspace", "srv @HOME/lib", "app/.vscode/mcp.json", usesFolder,
			"all.code-workspace", `{"folders": [{"path": "app"}, {"name": "api", "path": "lib"}]}`},
		{"a workspace under another name", "srv @HOME/app", "app/.vscode/mcp.json", usesFolder},
		{"a workspace's own file", "srv @HOME/api", "all.code-workspace",
			`{"folders": [{"path": "api"}], "settings": {"mcp": ` + usesFolder + `}}`},
		{"opencode's partial entry", "srv global", "app/opencode.json", `{"mcp": {"x": {"enabled": true}}}`,
			".config/opencode/opencode.json", `{"mcp": {"x": {"type": "local", "command": ["srv", "global"], "enabled": false}}}`},
		{"Codex's partial entry", "srv project", "app/.codex/config.toml", "[mcp_servers.x]\nargs = ['project']",
			".codex/config.toml", "[mcp_servers.x]\ncommand = 'srv'\nargs = ['user']"},
	} {
		t.Run(c[0], func(t *testing.T) {
			source := machine(t, c[2:]...)
			got, config := outcome(t, source)
			if got != "allow allow" {
				t.Fatal(config.Text())
			}
			testkit.Equal(t, strings.Join(config.Servers[0].Command, " "), strings.ReplaceAll(c[1], "@HOME", source.systemRoot))
		})
	}
}

func TestVariablesThatAnEntryNames(t *testing.T) {
	t.Setenv("SET", "set")
	_, c := outcome(t, machine(t, ".codex/config.toml",
		"[mcp_servers.x]\ncommand = 'srv'\nenv_vars = [{name = 'SET', source = 'local'}, 'FILED', 'UNSET']", ".codex/.env", "FILED=filed"))
	testkit.Equal(t, c.Servers[0].Env, map[string]string{"SET": "set", "FILED": "filed"})

	_, c = outcome(t, machine(t, ".claude.json", `{"mcpServers": {"x": {"command": "srv", "env": {"A": "own"}}}}`,
		".claude/settings.json", `{"env": {"A": "user", "B": "user"}}`))
	testkit.Equal(t, c.Servers[0].Env, map[string]string{"A": "own", "B": "user"})

	_, c = outcome(t, machine(t, "c.toml", "[mcp_servers.x]\nurl = 'https://a.example'\nenv_http_headers = {A = 'SET', B = 'UNSET'}"))
	testkit.Equal(t, c.Servers[0].Headers, map[string]string{"A": "set"})
	testkit.Contains(t, c.Text(), `the header "B" is left out`)

	_, c = outcome(t, machine(t, "goose/config.yaml",
		"extensions: {x: {type: streamable_http, uri: 'https://a.example', env_keys: [KEY], envs: {TEAM: blue}, headers: {A: '${KEY} ${TEAM}'}}}",
		"goose/secrets.yaml", "KEY: hunter22"))
	testkit.Equal(t, c.Servers[0].Headers, map[string]string{"A": "hunter22 blue"})
	testkit.Contains(t, strings.Join(c.Servers[0].Secrets(), "|")+"|", "hunter22|")
}

func TestGalleryNameIsShortenedUnlessThatMakesTwoAlike(t *testing.T) {
	c := load(t, "c.json", `{"servers": {
		"io.github.acme/notes-mcp": {"url": "https://a.example", "gallery": true, "version": "1.0.0"},
		"com.example/mcp": {"command": "a"}, "io.github.a/db": {"command": "a"}, "io.github.b/db": {"command": "b"},
			"my/own": {"command": "a"}}}`)
	testkit.Equal(t, names(c), []string{"notes-mcp", "example", "io-github-a-db", "io-github-b-db", "my-own"})
	testkit.Equal(t, c.Warnings, nil)
	_, err := c.Remote("io.github.acme/notes-mcp")
	testkit.Check(t, err)
}

func TestProjectIsFoundUnderEverySpellingOfItsPath(t *testing.T) {
	source := machine(t, ".claude.json", `{"projects": {
		"@HOME/app": {"mcpServers": {"x": {"command": "srv"}, "y": {"command": "srv"}}},
		"@HOME/link": {"disabledMcpServers": ["y"]}}}`, "app/sub/file", "")
	testkit.Check(t, os.Symlink(source.Project, filepath.Join(source.systemRoot, "link")))
	for _, project := range []string{"app", "link", "app/sub"} {
		source.Project = filepath.Join(source.systemRoot, project)
		c, err := source.Load()
		testkit.Check(t, err)
		testkit.Equal(t, []any{project, names(c)}, []any{project, []string{"x"}})
	}
}
