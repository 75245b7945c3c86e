//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func saveUnder(t *testing.T, dir, name, content string) string {
	path := filepath.Join(dir, name)
	testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Check(t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

func TestForbiddenToolOfTheOfficialServerNeverRuns(t *testing.T) {
	t.Parallel()
	s, home, dir := startServer(t), t.TempDir(), dirWith(t, "milk\n")
	program := peer("mcp-server-filesystem")
	claude := saveUnder(t, home, ".claude.json", fmt.Sprintf(`{"mcpServers": {"claude": {"command": %q, "args": [%q],
		"tools": {"write_file": {"name": "save"}, "read_text_file": {"name": "read", "description": "Reads a note."}}}}}`, program, dir))
	saveUnder(t, home, ".claude/settings.json", `{"permissions": {"deny": ["mcp__claude__write_file"]}}`)
	codex := saveUnder(t, home, ".codex/config.toml",
		fmt.Sprintf("[mcp_servers.codex]\ncommand = %q\nargs = [%q]\ndefault_tools_approval_mode = 'writes'", program, dir))
	host := start(t, append([]string{"HOME=" + home, "CLAUDE_CONFIG_DIR=", "CODEX_HOME="}, s.env...),
		built("bridge-client"), "--config", claude, "--config", codex, "--project", dir)
	host.awaitAll("attached name=claude", "attached name=codex")

	note, write := `{"path":"`+dir+`/note.txt"}`, `{"path":"`+dir+`/note.txt","content":"gone"}`
	refusal := func(host, tool, arguments string) string {
		return run(t, 1, s.env, built("bridge-client"), "call", "--host", host, tool, arguments)
	}
	testkit.Contains(t, refusal("claude", "save", write), "does not allow")
	testkit.Contains(t, refusal("claude", "write_file", write), "does not allow")
	testkit.Contains(t, refusal("codex", "write_file", write), "denied")
	testkit.Contains(t, s.client(t, "call", "claude_read", note), "milk")
	testkit.Contains(t, s.client(t, "call", "codex_read_text_file", note), "milk")
	testkit.Contains(t, s.client(t, "list", "--host", "claude"), "Reads a note.")

	saveUnder(t, home, ".claude/settings.json", `{"permissions": {"deny": ["mcp__claude__read_text_file"]}}`)
	host.await("attached name=claude")
	testkit.Contains(t, refusal("claude", "read", note), "does not allow")
	testkit.Equal(t, strings.Count(host.text(), "attached name=codex"), 1)
}

func TestLoopIsFoundHoweverItIsWrappedAndAnotherBridgeIsNoLoop(t *testing.T) {
	t.Parallel()
	s, other, dir := startServer(t), startServer(t), t.TempDir()
	// Each script is given nothing that names the bridge, and passes on none of our variables.
	script := func(name string, env []string, flags string) string {
		return saveUnder(t, dir, name, fmt.Sprintf("#!/bin/sh\nexec env -i %s %s stdio %s\n", strings.Join(env, " "),
			built("bridge-client"), flags))
	}
	host := start(t, s.env, built("bridge-client"), "--config", saveConfig(t, dir,
		`{"mcpServers": {"h": {%s}, "plain": {"command": %q}, "filtered": {"command": %q}, "chained": {"command": %q}}}`,
		featuresEntry(), script("a", s.env, ""), script("b", s.env, "--tools '*echo'"), script("c", other.env, "")))
	host.awaitAll("skipped.* name=plain .*leads back", "skipped.* name=filtered .*leads back", "attached name=chained", "attached name=h")

	testkit.Contains(t, s.client(t, "status", "--json"), `{"name":"plain","state":"skipped"`, `{"name":"chained","state":"attached"`)
	tools := s.client(t, "list")
	testkit.Contains(t, tools, "h_echo", "chained_bridge_list_hosts")
	testkit.Equal(t, strings.Contains(tools, "plain_") || strings.Contains(tools, "filtered_"), false)
	testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), "--name", "alone", "--", filepath.Join(dir, "a")), "leads back")
}
