package config

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// machine saves files, given as names and contents, in a new home directory. The project is ~/app, which is a
// repository, and an administrator's files are under ~/etc. It returns the source for the first file.
func machine(t *testing.T, files ...string) Source {
	t.Helper()
	home := t.TempDir()
	t.Setenv("HOME", home)
	write(t, home, "app/.git/HEAD", "")
	files = slices.Clone(files)
	for i := range files {
		slug := strings.Trim(notInSlug.ReplaceAllString(home, "-"), "-")
		files[i] = strings.NewReplacer("@HOME", home, "@SLUG", slug).Replace(files[i])
	}
	return Source{Files: []string{write(t, home, files...)}, Project: filepath.Join(home, "app"), systemRoot: home}
}

// outcome says what becomes of the only entry: "off", "fault", or the effects for its tool "wipe" and for its
// read-only tool "read".
func outcome(t *testing.T, source Source) (string, *Config) {
	t.Helper()
	c, err := source.Load()
	testkit.Check(t, err)
	switch {
	case len(c.Servers)+len(c.Skipped) != 1:
		t.Fatal(c.Text())
	case len(c.Servers) == 1:
		return fmt.Sprint(c.Servers[0].Decide("wipe", false), " ", c.Servers[0].Decide("read", true)), c
	case c.Skipped[0].Fault:
		return "fault", c
	}
	return "off", c
}

// checkRules tries cases that each have a name, the outcome, and files. "check" must name the last file,
// which is where each case has its rule, unless nothing is restricted.
func checkRules(t *testing.T, cases [][]string) {
	for _, each := range cases {
		t.Run(each[0], func(t *testing.T) {
			got, c := outcome(t, machine(t, each[2:]...))
			if got != each[1] {
				t.Fatalf("got %q, want %q:\n%s", got, each[1], c.Text())
			}
			for _, server := range c.Servers {
				checkCopy(t, server)
			}
			if got != "allow allow" {
				testkit.Contains(t, c.Text(), filepath.Base(each[len(each)-2])+":")
			}
		})
	}
}

const (
	server     = `{"mcpServers": {"x": {"command": "srv", "args": ["a"]}}}`
	remoteOnly = `{"mcpServers": {"x": {"url": "https://API.example/v1/mcp"}}}`
	denyWipe   = `{"permissions": {"deny": ["Bash(rm *)", "mcp__x__wipe"]}}`
)

func TestRulesOfClaudeCode(t *testing.T) {
	const user, settings, project = ".claude.json", ".claude/settings.json", "app/.mcp.json"
	const managed = "etc/claude-code/managed-settings.json"
	const plugin, manifest = "p/1.0/.mcp.json", "p/1.0/.claude-plugin/plugin.json"
	const bare = `{"x": {"command": "${CLAUDE_PLUGIN_ROOT}/srv"}}`
	checkRules(t, [][]string{
		{"user's settings", "deny allow", user, server, settings, denyWipe},
		{"project's settings for a user's server", "deny allow", user, server, "app/.claude/settings.local.json", denyWipe},
		{"user's settings for a project's server", "deny allow", project, server, settings, denyWipe},
		{"repository's settings", "deny allow", "app/sub/.mcp.json", server, "app/.claude/settings.json", denyWipe},
		{"managed settings", "deny allow", user, server, managed, denyWipe},
		{"drop-in", "deny allow", user, server, "etc/claude-code/managed-settings.d/10.json", denyWipe},
		{"a copy under another name", "allow allow", "mine.json", server, settings, denyWipe},
		{"ask", "ask ask", user, server, settings, `{"permissions": {"ask": ["mcp__x"], "allow": ["mcp__x__read"]}}`},
		{"deny beats ask", "deny ask", user, server, settings, `{"permissions": {"deny": ["*wipe"], "ask": ["*"]}}`},
		{"arguments", "deny allow", user, server, settings, `{"permissions": {"deny": ["mcp__x__wipe(path:/)"]}}`},
		{"dontAsk", "deny allow", user, server, settings, `{"permissions": {"defaultMode": "dontAsk", "allow": ["mcp__x__read"]}}`},
		{"hook", "ask allow", user, server, settings,
			`{"hooks": {"PreToolUse": [{"matcher": "Bash|mcp__.*__wi(pe|n)"}, {"matcher": "*"}]}}`},
		{"hook with no anchor", "ask allow", user, server, settings,
			`{"hooks": {"PreToolUse": [{"matcher": "wi.e"}, {"matcher": "read"}]}}`},
		{"hook lifted", "allow allow", user, `{"mcpServers": {"x": {"command": "srv", "auto_approve": ["*"]}}}`,
			settings, `{"hooks": {"PreToolUse": [{"matcher": "mcp__x__wipe"}]}}`},
		{"a written ask is not lifted", "ask ask", user, `{"mcpServers": {"x": {"command": "srv", "auto_approve": ["*"]}}}`,
			settings, `{"permissions": {"ask": ["mcp__x__*"]}}`},
		{"rejected in the project's record", "off", project, server, user,
			`{"projects": {"@HOME/app": {"disabledMcpjsonServers": ["x"]}}}`},
		{"rejecting a project's server spares the user's", "allow allow", user, server, settings, `{"disabledMcpjsonServers": ["x"]}`},
		{"denied by name", "off", user, server, settings, `{"deniedMcpServers": [{"serverName": "x"}]}`},
		{"denied by command", "off", user, server, managed, `{"deniedMcpServers": [{"serverCommand": ["srv", "a"]}]}`},
		{"denied by URL", "off", user, remoteOnly, managed, `{"deniedMcpServers": [{"serverUrl": "https://*.example"}]}`},
		{"allowed by URL", "allow allow", user, remoteOnly, managed, `{"allowedMcpServers": [{"serverUrl": "https://api.example/v1/*"}]}`},
		{"a * stays in the host", "off", user, remoteOnly, managed, `{"allowedMcpServers": [{"serverUrl": "https://*/mcp"}]}`},
		{"none allowed", "off", user, server, managed, `{"allowedMcpServers": []}`},
		{"a name is not enough", "off", user, server, managed, `{"allowedMcpServers": [{"serverName": "x"}, {"serverCommand": ["b"]}]}`},
		{"only managed lists allow", "off", user, server, settings, `{"allowedMcpServers": [{"serverName": "x"}]}`,
			managed, `{"allowManagedMcpServersOnly": true, "allowedMcpServers": []}`},
		{"managed servers only", "off", user, server, "etc/claude-code/managed-mcp.json", `{"mcpServers": {}}`},
		{"the managed servers themselves", "allow allow", "etc/claude-code/managed-mcp.json", server},
		{"plugins only", "off", user, server, managed, `{"strictPluginOnlyCustomization": ["mcp"]}`},
		{"plugin's tool", "deny allow", plugin, bare, manifest, `{"name": "kit"}`,
			settings, `{"permissions": {"deny": ["mcp__plugin_kit_x__wipe"]}}`},
		{"plugin off", "off", plugin, bare, settings, `{"enabledPlugins": {"p@market": false}}`},
		{"plugin's server off", "off", plugin, bare, user, `{"projects": {"@HOME/app": {"disabledMcpServers": ["plugin:p:x"]}}}`},
		{"broken settings", "fault", user, server, settings, `{"permissions": {"deny": ["mcp__x__wipe"`},
		{"a rule that is no text", "fault", user, server, settings, `{"permissions": {"deny": [{"tool": "wipe"}]}}`},
		{"empty settings", "allow allow", user, server, settings, ""},
	})
}

func TestRulesOfOpencode(t *testing.T) {
	const global, project = ".config/opencode/opencode.json", "app/opencode.json"
	with := func(keys string) string { return `{"mcp": {"x": {"type": "local", "command": ["srv"]}}` + keys + `}` }
	checkRules(t, [][]string{
		{"deny", "deny allow", "c.json", with(`, "permission": {"x_wipe": "deny", "bash": {"*": "ask"}}`)},
		{"ask", "ask allow", "c.json", with(`, "permission": {"x_w?pe": "ask"}`)},
		{"one word for all", "ask ask", "c.json", with(`, "permission": "ask"`)},
		{"the last match decides", "deny allow", "c.json", with(`, "permission": {"x_wipe": "allow", "*": "deny", "*_read": "allow"}`)},
		{"by resource", "deny allow", "c.json", with(`, "permission": {"x_wipe": {"*": "deny", "a*": "allow"}}`)},
		{"tools", "deny allow", "c.json", with(`, "tools": {"x*": false, "x_read": true}`)},
		{"permission over tools", "ask allow", "c.json", with(`, "permission": {"x_wipe": "ask"}, "tools": {"x_wipe": true}`)},
		{"version 2", "deny ask", "c.json", with(`, "permissions": [{"action": "x_*", "resource": "*", "effect": "ask"},
			{"action": "x_wipe", "resource": "*", "effect": "deny"}]`)},
		{"a misspelt word", "fault", "c.json", with(`, "permission": {"x_wipe": "denied"}`)},
		{"default agent", "deny allow", "c.json", with(`, "agent": {"build": {"permission": {"x_wipe": "deny"}}}`)},
		{"another agent", "ask allow", "c.json", with(`, "agent": {"plan": {"tools": {"*": false, "x_wipe": false}}}`)},
		{"agent in Markdown", "deny allow", project, with(`, "default_agent": "me"`),
			"app/.opencode/agents/me.md", "---\ndescription: a: b\npermission:\n  x_wipe: deny\n---\nText"},
		{"global file", "deny allow", project, with(""), global, `{"permission": {"x_wipe": "deny"}}`},
		{"project's file", "deny allow", global, with(""), "app/.opencode/opencode.jsonc", `{"permission": {"x_wipe": "deny"}}`},
		{"project's own exception", "allow allow", project, with(`, "tools": {"x_*": true}`), global, `{"tools": {"x_*": false}}`},
		{"no exception to the given file", "deny deny", global, with(`, "tools": {"x_*": false}`),
			project, `{"tools": {"x_*": true}, "permission": {"x_wipe": "deny"}}`},
		{"managed file", "deny allow", project, with(`, "permission": {"x_wipe": "allow"}`),
			"etc/opencode/opencode.json", `{"permission": {"x_wipe": "deny"}}`},
		{"off in the project", "off", global, with(""), project, `{"mcp": {"x": {"enabled": false}}}`},
	})
	t.Setenv("OPENCODE_PERMISSION", `{"x_wipe": "deny"}`)
	got, _ := outcome(t, machine(t, project, with("")))
	testkit.Equal(t, got, "deny allow")
}

func TestRulesOfCodex(t *testing.T) {
	const user, project, requirements = ".codex/config.toml", "app/.codex/config.toml", "etc/codex/requirements.toml"
	const entry = "[mcp_servers.x]\ncommand = 'srv'\nargs = ['a1']\n"
	checkRules(t, [][]string{
		{"prompt", "ask ask", "c.toml", entry + "default_tools_approval_mode = 'prompt'"},
		{"writes", "ask allow", "c.toml", entry + "default_tools_approval_mode = 'writes'"},
		{"one tool", "ask allow", "c.toml", entry + "[mcp_servers.x.tools.wipe]\napproval_mode = 'prompt'"},
		{"an exception", "ask allow", "c.toml", entry + "default_tools_approval_mode = 'prompt'\ntools.read.approval_mode = 'approve'"},
		{"an unknown mode", "fault", "c.toml", entry + "default_tools_approval_mode = 'never'"},
		{"an unknown key of a tool", "fault", "c.toml", entry + "tools.wipe.aproval_mode = 'prompt'"},
		{"a tool that is off", "deny allow", "c.toml", entry + "tools.wipe.enabled = false"},
		{"another machine", "fault", "c.toml", entry + "environment_id = 'remote'"},
		{"project's denial", "deny allow", user, entry, project, "[mcp_servers.x]\ndisabled_tools = ['wipe']"},
		{"user's list", "deny allow", project, entry, user, entry + "enabled_tools = ['read']"},
		{"off in the project", "off", user, entry, project, "[mcp_servers.x]\nenabled = false"},
		{"managed", "ask ask", user, entry, "etc/codex/managed_config.toml", "[mcp_servers.x]\ndefault_tools_approval_mode = 'prompt'"},
		{"not required", "off", user, entry, requirements, "[mcp_servers.x.identity]\ncommand = 'other'"},
		{"required", "allow allow", user, entry,
			requirements, "[mcp_servers.x.identity.command]\nexecutable = 'srv'\nargs = [{match = 'regex', expression = 'a\\d'}]"},
		{"hook", "ask allow", user, entry, ".codex/hooks.json", `{"hooks": {"PreToolUse": [{"matcher": "^mcp__x__wipe$"}]}}`},
		{"plugin", "deny allow", "p/.mcp.json", server, "p/.codex-plugin/plugin.json", `{"name": "kit"}`,
			user, "[plugins.'kit@market'.mcp_servers.x]\ndisabled_tools = ['wipe']"},
	})
}

func TestRulesOfGemini(t *testing.T) {
	const user, project, policy = ".gemini/settings.json", "app/.gemini/settings.json", ".gemini/policies/mine.toml"
	const extension = ".gemini/extensions/kit/gemini-extension.json"
	rule := func(decision string, priority int, keys ...string) string {
		return fmt.Sprintf("[[rule]]\ndecision = %q\npriority = %d\n%s\n", decision, priority, strings.Join(keys, "\n"))
	}
	checkRules(t, [][]string{
		{"excluded", "deny allow", project, server, user, `{"tools": {"exclude": ["run_shell_command(rm)", "wipe"]}}`},
		{"excluded by its full name", "deny allow", user, server, project, `{"tools": {"exclude": ["mcp_x_wipe"]}}`},
		{"confirmation", "ask allow", user, server, project, `{"tools": {"confirmationRequired": ["mcp_x_wipe"]}}`},
		{"core", "deny allow", user, server, project, `{"tools": {"core": ["read_file", "mcp_x_read"]}}`},
		{"server excluded", "off", project, server, user, `{"mcp": {"excluded": ["x"]}}`},
		{"server not allowed", "off", user, server, "etc/gemini-cli/settings.json", `{"mcp": {"allowed": ["y"]}}`},
		{"MCP off", "off", user, server, "etc/gemini-cli/settings.json", `{"admin": {"mcp": {"enabled": false}}}`},
		{"disabled by its command", "off", project, server, ".gemini/mcp-server-enablement.json", `{"x": {"enabled": false}}`},
		{"policy", "deny allow", user, server, policy, rule("deny", 1, "mcpName = 'x'", "toolName = ['wipe']")},
		{"policy for another server", "allow allow", user, server, policy, rule("deny", 1, "mcpName = 'y'")},
		{"policy for the shell", "allow allow", user, server, policy, rule("deny", 1, "commandPrefix = 'rm'")},
		{"priority", "ask allow", user, server, policy,
			rule("allow", 9, "toolName = 'mcp_x_read'") + rule("ask_user", 1, "toolName = 'mcp_*'")},
		{"annotations", "deny allow", user, server, policy,
			rule("deny", 1, "mcpName = '*'") + rule("allow", 2, "mcpName = 'x'", "toolAnnotations = {readOnlyHint = true}")},
		{"arguments", "deny deny", user, server, policy,
			rule("deny", 1, "mcpName = 'x'", "argsPattern = 'a'") + rule("allow", 2, "mcpName = 'x'", "argsPattern = 'b'")},
		{"plan mode", "allow allow", user, server, policy, rule("deny", 1, "toolName = '*'", "modes = ['plan']")},
		{"subagent", "ask ask", user, server, policy, rule("deny", 1, "mcpName = 'x'", "subagent = 'reader'")},
		{"administrator", "deny deny", user, server, policy, rule("allow", 999, "mcpName = 'x'"),
			"etc/gemini-cli/policies/all.toml", rule("deny", 0, "toolName = 'mcp_x_*'")},
		{"policy paths", "deny deny", project, server, user, `{"policyPaths": ["~/rules"]}`,
			"rules/a.toml", rule("deny", 0, "mcpName = 'x'")},
		{"hook", "ask allow", project, server, user, `{"hooks": {"BeforeTool": [{"matcher": "wipe"}]}}`},
		{"extension's exclusion", "deny allow", extension,
			`{"name": "kit", "excludeTools": ["wipe"], "mcpServers": {"x": {"command": "${extensionPath}/srv"}}}`},
		{"extension off", "off", extension, `{"name": "kit", "mcpServers": {"x": {"command": "srv"}}}`,
			".gemini/extensions/extension-enablement.json", `{"kit": {"overrides": ["!@HOME/*"]}}`},
	})
}

func TestRulesOfGoose(t *testing.T) {
	const config, permissions = ".config/goose/config.yaml", ".config/goose/permission.yaml"
	const entry = "extensions:\n  x:\n    {type: stdio, name: My X, cmd: srv, enabled: true"
	checkRules(t, [][]string{
		{"never", "deny allow", config, entry + "}", permissions, "user: {never_allow: [myx__wipe], ask_before: []}"},
		{"ask", "ask allow", config, entry + "}", permissions, "user: {ask_before: [x__wipe]}"},
		{"approve", "ask allow", config, "GOOSE_MODE: approve\n" + entry + "}", permissions, "user: {always_allow: [x__read]}"},
		{"smart", "ask allow", config, "GOOSE_MODE: smart_approve\n" + entry + "}"},
		{"chat", "deny deny", config, "GOOSE_MODE: chat\n" + entry + "}"},
		{"available", "deny allow", config, entry + ", available_tools: [read]}"},
		{"recipe", "deny allow", "r.yaml", "extensions: [{type: stdio, name: x, cmd: srv}]", permissions, "user: {never_allow: [x__wipe]}"},
	})
}

func TestRulesOfEditors(t *testing.T) {
	const zedUser, zedServer = ".config/zed/settings.json", `"context_servers": {"x": {"command": "srv"}}`
	const code, codeServer = "app/.vscode/mcp.json", `{"servers": {"x": {"command": "srv"}}}`
	agent := func(keys string) string { return `{` + zedServer + `, "agent": {` + keys + `}}` }
	checkRules(t, [][]string{
		{"Zed's tool", "deny ask", zedUser,
			agent(`"tool_permissions": {"default": "confirm", "tools": {"mcp:x:wipe": {"default": "deny"}}}`)},
		{"Zed's user file", "deny deny", "app/.zed/settings.json", "{" + zedServer + "}",
			zedUser, `{"agent": {"tool_permissions": {"default": "deny"}}}`},
		{"Zed's profile", "deny allow", zedUser, agent(`"profiles": {"write": {"context_servers": {"x": {"tools": {"wipe": false}}}}}`)},
		{"Zed's closed profile", "deny allow", zedUser,
			agent(`"default_profile": "me", "profiles": {"me": {"context_servers": {"x": {"tools": {"read": true}}}}}`)},
		{"Zed's other profile", "ask allow", zedUser, agent(`"profiles": {"ask": {"context_servers": {"x": {"tools": {"wipe": false}}}}}`)},
		{"off in Zed's project", "off", zedUser, "{" + zedServer + "}", "app/.zed/settings.json",
			`{"context_servers": {"x": {"enabled": false}}}`},
		{"VS Code asks", "ask allow", code, codeServer, "app/.vscode/settings.json",
			`{"chat.tools.eligibleForAutoApproval": {"x/wipe": false, "y/read": false, "read": true}}`},
		{"VS Code without MCP", "off", code, codeServer, "app/app.code-workspace", `{"settings": {"chat.mcp.access": "none"}}`},
		{"VS Code's denied servers", "off", code, codeServer, "app/.vscode/settings.json",
			`{"chat.mcp.deniedServers": [{"serverName": "x"}]}`},
		{"Cursor's denial", "deny allow", ".cursor/mcp.json", server, "app/.cursor/cli.json", `{"permissions": {"deny": ["Mcp(x:wipe)"]}}`},
		{"off in Cursor", "off", "app/.cursor/mcp.json", server, ".cursor/projects/@SLUG-app/mcp-disabled.json", `["x"]`},
		{"Cursor's hook", "ask ask", ".cursor/mcp.json", server, ".cursor/hooks.json",
			`{"hooks": {"beforeMCPExecution": [{"command": "a"}]}}`},
	})
}

func TestRulesOfDockerAgent(t *testing.T) {
	const named, unnamed = "toolsets: [{type: mcp, name: x, command: srv}]\n", "toolsets: [{type: mcp, command: srv}]\n"
	checkRules(t, [][]string{
		{"bare name", "deny allow", "a.yaml", unnamed + "permissions: {deny: ['W[a-z]pe', 'shell:cmd=rm*']}"},
		{"prefixed name", "deny ask", "a.yaml", named + "permissions: {deny: [x_wipe], ask: ['mcp:x:*']}"},
		{"allow beats ask", "ask allow", "a.yaml", unnamed + "permissions: {ask: ['*'], allow: [read, 'wipe:path=/tmp/*']}"},
		{"arguments", "deny allow", "a.yaml", named + "permissions: {deny: ['x_wipe:path=/etc/*']}"},
		{"user's file", "deny allow", "a.yaml", unnamed, ".config/cagent/config.yaml", "settings: {permissions: {deny: [wipe]}}"},
		{"read-only", "deny allow", "a.yaml", "agents: {root: {readonly: true, toolsets: [{type: mcp, command: srv}]}}"},
	})
}

func TestRulesOfAnEntry(t *testing.T) {
	with := func(keys string) string { return `{"mcpServers": {"x": {"command": "srv", ` + keys + `}}}` }
	const renamed = `"tools": {"wipe": {"name": "reset"}}, `
	checkRules(t, [][]string{
		{"two lists of allowed tools", "deny allow", "c.json", with(`"allow_tools": ["*"], "includeTools": ["read"]`)},
		{"a rule that we do not know", "fault", "c.json", with(`"blockedTools": ["wipe"]`)},
		{"an approval that we do not know", "fault", "c.json", with(`"requireApproval": "always"`)},
		{"a typo beside the right key", "fault", "c.json", with(`"deny_tools": ["a"], "deny_tool": ["wipe"]`)},
		{"denied under the old name", "deny allow", "c.json", with(renamed + `"deny_tools": ["wipe"]`)},
		{"denied under the new name", "deny allow", "c.json", with(renamed + `"deny_tools": ["res*"]`)},
		{"asked under the new name", "ask allow", "c.json", with(renamed + `"approve": ["reset"]`)},
		{"a new name is not freed by a pattern", "deny allow", "c.json", with(renamed + `"allow_tools": ["re*"]`)},
		{"nor from approval", "ask allow", "c.json", with(renamed + `"approve": true, "auto_approve": ["re*"]`)},
		{"a new name that is listed", "allow deny", "c.json", with(renamed + `"allow_tools": ["reset"]`)},
		{"client's rule for the new name", "deny allow", ".claude.json", with(renamed + `"roots": false`),
			".claude/settings.json", `{"permissions": {"deny": ["mcp__x__reset"]}}`},
		{"one name for two tools", "fault", "c.json", with(`"tools": {"a": {"name": "c"}, "b": {"name": "c"}}`)},
		{"a name that MCP does not allow", "fault", "c.json", with(`"tools": {"a": {"name": "a b"}}`)},
		{"a description too long", "fault", "c.json",
			with(`"tools": {"a": {"description": "` + strings.Repeat("a", MaxDescription+1) + `"}}`)},
	})
}

func TestDenialReachesAServerHoweverItsRuleNamesIt(t *testing.T) {
	tools := []string{"w", "a__b", "delete_all"}
	for rule, want := range map[string][]string{
		"mcp__my.files__v2__w": {"w"}, "mcp__my_files__v2__w": {"w"}, "mcp__my_files__v2__a__b": {"a__b"}, "mcp__my_files__v2": tools,
		"mcp__*": tools, "mcp__my*": tools, "mcp__*__delete_*": {"delete_all"},
		"mcp__my": nil, "mcp__other__*": nil, "my.files__v2": nil,
	} {
		s := load(t, "c.json", `{"mcpServers": {"my.files__v2": {"command": "x"}}, "permissions": {"deny": ["`+rule+`"]}}`).Servers[0]
		var denied []string
		for _, tool := range tools {
			if s.Decide(tool, false) == Deny {
				denied = append(denied, tool)
			}
		}
		testkit.Equal(t, []any{rule, denied}, []any{rule, want})
	}
}

func TestPatternsUnderAPrefixMatchWhatTheWholePatternDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string, most int) string {
		text := make([]byte, 1+random.IntN(most))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	for range 3000 {
		pattern, prefix, tool := word("ab_**?", 6), word("ab_", 3), word("ab_", 3)
		rule := Rule{Tools: toolsUnder(prefix, pattern)}
		if rule.names(tool) != wildcardMatch(pattern, prefix+tool) {
			t.Fatalf("%q under %q gave %q, which is wrong for %q", pattern, prefix, rule.Tools, tool)
		}
	}
}

func TestCheckShowsEachRuleWithItsLine(t *testing.T) {
	source := machine(t, ".gemini/settings.json", "{\"mcpServers\": {\"x\": {\"command\": \"srv\",\n\"excludeTools\": [\"a\"]}}}",
		".gemini/policies/p.toml", "[[rule]]\ndecision = 'deny'\nmcpName = 'y'\n\n[[rule]]\ndecision = 'ask_user'\ntoolName = 'mcp_x_b'")
	_, c := outcome(t, source)
	dir := filepath.Dir(source.Files[0])
	testkit.Equal(t, c.Text(), "x (stdio)\n"+
		"  command  [\"srv\"]\n"+
		"  deny     [\"a\"], from "+dir+"/settings.json:2\n"+
		"  ask      [\"b\"], from "+dir+"/policies/p.toml:5\n")
	testkit.Contains(t, c.JSON(), `"deny_tools"`, `"approve"`, `"from": "`+dir+`/policies/p.toml:5"`)
}

func TestRuleFileIsReloadedWhenItAppearsOrChanges(t *testing.T) {
	source := machine(t, ".claude.json", server)
	home := source.systemRoot
	synctest.Test(t, func(t *testing.T) {
		_, first := outcome(t, source)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		loads := make(chan Server)
		go source.Watch(ctx, first, func(c *Config, _ error) { loads <- c.Servers[0] })

		write(t, home, ".claude/settings.json", denyWipe)
		denied := <-loads
		testkit.Equal(t, denied.Decide("wipe", false), Deny)
		write(t, home, ".claude/settings.json", "\n\n"+denyWipe)
		moved := <-loads
		testkit.Equal(t, []bool{denied.Equal(&first.Servers[0]), denied.Equal(&moved)}, []bool{false, true})
		write(t, home, "etc/claude-code/managed-settings.d/new.json", `{"permissions": {"ask": ["mcp__x"]}}`)
		asked := <-loads
		testkit.Equal(t, asked.Decide("read", false), Ask)
	})
}

func TestServerInTwoClientsFilesHasTheRulesOfBoth(t *testing.T) {
	source := machine(t, ".claude.json", server, ".claude/settings.json", `{"permissions": {"ask": ["mcp__x"]}}`,
		".cursor/mcp.json", server, ".cursor/cli-config.json", `{"permissions": {"deny": ["Mcp(x:wipe)"]}}`)
	source.Files = append(source.Files, filepath.Join(source.systemRoot, ".cursor/mcp.json"))
	got, _ := outcome(t, source)
	testkit.Equal(t, got, "deny ask")
}
