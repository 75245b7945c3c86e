package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// newcomer has a fresh home, no program on the PATH, and a bridge's address on which nothing runs yet.
type newcomer struct {
	t                   *testing.T
	home, data, address string
	env                 []string
}

func newNewcomer(t *testing.T) *newcomer {
	n := &newcomer{t: t, home: t.TempDir(), address: servers.FreeAddress(t)}
	n.data = filepath.Join(n.home, ".config/mcpbridge")
	n.env = []string{
		"HOME=" + n.home, "PATH=" + filepath.Join(n.home, "bin"), "MCPBRIDGE_BRIDGE=http://" + n.address,
		"XDG_CONFIG_HOME=", "CLAUDE_CONFIG_DIR=", "CODEX_HOME=", "GEMINI_CLI_HOME=",
	}
	t.Cleanup(func() { n.server(0, "stop") })
	return n
}

func (n *newcomer) client(code int, args ...string) string {
	n.t.Helper()
	return run(n.t, code, n.env, built("bridge-client"), args...)
}

func (n *newcomer) server(code int, args ...string) string {
	n.t.Helper()
	return run(n.t, code, n.env, built("bridge-server"), args...)
}

func (n *newcomer) write(name, content string) {
	n.t.Helper()
	path := filepath.Join(n.home, name)
	testkit.Check(n.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Check(n.t, os.WriteFile(path, []byte(content), 0o700))
}

func (n *newcomer) read(name string) string {
	n.t.Helper()
	content, err := os.ReadFile(filepath.Join(n.home, name))
	testkit.Check(n.t, err)
	return string(content)
}

func TestManyStartsAtOnceGiveOneBackgroundBridge(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	testkit.Contains(t, n.server(0, "stop"), "No bridge is running")
	testkit.Contains(t, n.server(1, "logs"), "no bridge has run")
	var starts []*process
	for range 6 {
		starts = append(starts, start(t, n.env, built("bridge-server"), "start"))
	}
	var said string
	for _, p := range starts {
		testkit.Equal(t, p.wait(), 0)
		said += p.text()
	}
	testkit.Equal(t, strings.Count(said, "running in the background"), 1)
	testkit.Contains(t, n.client(0, "list"), "bridge_list_hosts")
	testkit.Contains(t, n.server(1, "start", "--bridge", "http://"+servers.FreeAddress(t)), "has a background bridge already")

	// What a crash leaves behind stops neither the next start nor another program.
	pid, err := strconv.Atoi(strings.TrimSpace(n.read(".config/mcpbridge/bridge.pid.lock")))
	testkit.Check(t, err)
	testkit.Check(t, syscall.Kill(pid, syscall.SIGKILL))
	n.server(0, "stop")
	n.write(".config/mcpbridge/bridge.pid.lock", fmt.Sprintln(os.Getpid()))
	testkit.Contains(t, n.server(0, "stop"), "No bridge is running")
	testkit.Contains(t, n.server(0, "start"), "running in the background")

	testkit.Contains(t, n.server(0, "stop"), "has stopped")
	n.client(1, "list")
	log := n.server(0, "logs")
	testkit.Contains(t, log, filepath.Join(n.data, "bridge.log"), "shutting down")
	testkit.Equal(t, strings.Count(log, "msg=listening"), 2)
	testkit.Equal(t, strings.Contains(log, strings.TrimSpace(n.read(".config/mcpbridge/token"))), false)
}

func TestAgentsThatStartAtOnceShareABridgeThatOutlivesThem(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	const call = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"bridge_list_hosts"}}`
	var agents []*process
	for range 4 {
		agents = append(agents, start(t, n.env, "/bin/sh", "-c", `echo "$1" | "$2" stdio --start`, "sh", call, built("bridge-client")))
	}
	for _, agent := range agents {
		testkit.Equal(t, agent.wait(), 0)
		testkit.Contains(t, agent.text(), `"hosts":[]`)
	}
	testkit.Equal(t, strings.Count(n.server(0, "logs"), "msg=listening"), 1)
	testkit.Contains(t, n.server(0, "stop"), "has stopped")
}

func TestStartSaysWhyTheBridgeCannotRun(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	testkit.Contains(t, n.server(1, "start", "--bridge", "https://127.0.0.1:1"), "only at a loopback URL")
	n.write(".config/mcpbridge/bridge.yaml", "keepalive: 0s")
	testkit.Contains(t, n.server(1, "start"), "could not start", "bridge.yaml:1: keepalive")
	n.write(".config/mcpbridge/bridge.yaml", "log-format: json")
	squatter, err := new(net.ListenConfig).Listen(t.Context(), "tcp", n.address)
	testkit.Check(t, err)
	said := n.server(1, "start")
	testkit.Check(t, squatter.Close())
	testkit.Contains(t, said, "address already in use")
	testkit.Equal(t, strings.Contains(said, "keepalive"), false)
	n.server(0, "start")
	testkit.Contains(t, n.server(0, "logs"), "keepalive", `"msg":"listening"`)
}

func TestServiceIsAUserUnitThatRunsTheBackgroundBridge(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	n.write("bin/systemctl", "#!/bin/sh\necho \"$@\" >> \"$HOME/systemctl.log\"\n")
	n.write("bin/rpm-ostree", "") // The library takes this program as a sign of systemd.
	for range 2 {
		n.server(0, "service", "install")
	}
	unit := n.read(".config/systemd/user/mcpbridge.service")
	testkit.Contains(t, unit, "WantedBy=default.target")
	testkit.Contains(t, n.read("systemctl.log"), "enable --user mcpbridge.service\ndaemon-reload --user\nstart --user mcpbridge.service\n")

	bridge := start(t, n.env, "/bin/sh", "-c", "exec "+regexp.MustCompile(`ExecStart=(.*)`).FindStringSubmatch(unit)[1])
	start(t, n.env, built("bridge-client"), "--name", "h", "--", built("everything-server")).await(`msg=attached`)
	testkit.Contains(t, n.client(0, "list"), "bridge_list_hosts")
	n.server(0, "service", "uninstall")
	testkit.Equal(t, bridge.wait(), 0)
	_, err := os.Stat(filepath.Join(n.home, ".config/systemd/user/mcpbridge.service"))
	testkit.Equal(t, os.IsNotExist(err), true)
	testkit.Contains(t, n.server(1, "service", "install", "--data", filepath.Join(n.home, "100%")), "must not have")
}

func TestConnectOffersPreviewsWritesAndUndoes(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	testkit.Contains(t, n.client(1, "connect"), "no agent was found")
	testkit.Contains(t, n.client(1, "connect", "clod"), "claude, codex")
	testkit.Contains(t, n.client(1, "connect", "codex", "--", "--tols", "a"), "unknown flag: --tols")
	const codex, other = "# mine\nmodel = 'o3'\n", `{"mcpServers": {"bridge": {"command": "other", "env": {"KEY": "s3cret"}}}}`
	n.write(".codex/config.toml", codex)
	n.write(".cursor/mcp.json", other)
	n.write(".gemini/settings.json", "{broken")
	testkit.Contains(t, n.client(0, "connect"), "connect codex", "connect gemini", "connect cursor")
	testkit.Contains(t, n.client(0, "connect", "codex", "--dry-run"),
		"[mcp_servers.bridge]", built("bridge-client"), "'--start'", "'--dispatch'")
	testkit.Equal(t, n.read(".codex/config.toml"), codex)

	// One agent's fault does not keep the others from being connected.
	testkit.Contains(t, n.client(1, "connect", "gemini", "cursor", "codex"),
		"not valid JSON at line 1", "give --force", "Codex is connected")
	testkit.Contains(t, n.client(1, "disconnect", "cursor"), "give --force")
	testkit.Equal(t, []string{n.read(".gemini/settings.json"), n.read(".cursor/mcp.json")}, []string{"{broken", other})
	testkit.Contains(t, n.client(0, "connect", "codex"), "connected already")
	n.client(0, "disconnect", "codex", "--dry-run")
	testkit.Contains(t, n.read(".codex/config.toml"), codex, n.address)
	n.client(0, "disconnect", "codex")
	testkit.Equal(t, n.read(".codex/config.toml"), codex)

	n.env = append(n.env, "MCPBRIDGE_TOKEN=s3cret")
	n.client(0, "connect", "cursor", "--force", "--bridge", "https://bridge.example", "--", "--tools", "fs_*")
	cursor := n.read(".cursor/mcp.json")
	testkit.Contains(t, cursor, `"${env:MCPBRIDGE_TOKEN}"`, `"--bridge", "https://bridge.example", "--tools", "fs_*"`)
	testkit.Equal(t, strings.Contains(cursor, "s3cret") || strings.Contains(cursor, "--start"), false)
}

func TestDoctorCallsThroughEachEntryAndGivesCures(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	says := func(code int, patterns ...string) {
		t.Helper()
		said := n.client(code, "doctor")
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(said) {
				t.Fatalf("%s is not in:\n%s", pattern, said)
			}
		}
	}
	says(1, `FAIL +bridge +nothing answers.*\n +Cure: run bridge-server start`)
	n.client(0, "connect", "vscode", "claude-desktop")
	says(0, `ok +bridge .*it was started`, `ok +token`, `ok +call`, `ok +versions`,
		`ok +VS Code +a call`, `ok +Claude Desktop +a call`, `warn +hosts`)
	n.client(0, "disconnect", "claude-desktop")

	config := saveConfig(t, t.TempDir(), `{"mcpServers": {"good": {"command": %q}, "bad": {"command": "/bin/false"}}}`,
		built("everything-server"))
	host := start(t, n.env, built("bridge-client"), "--config", config)
	host.await(`msg=attached`)
	n.write(".claude.json",
		`{"mcpServers": {"bridge": {"command": "/moved/bridge-client", "args": ["stdio", "--bridge", "http://`+n.address+`"]}}}`)
	n.write(".gemini/settings.json", "{broken")
	says(1, `FAIL +Claude Code +the program.*\n +Cure: run bridge-client connect claude`, `FAIL +Gemini CLI .*not valid JSON`,
		`warn +Claude Desktop .*not connected`, `ok +server good`, `(FAIL|warn) +server bad .*\n +Cure`, `ok +hosts +1 attached`)
	host.stop()

	n.server(0, "stop")
	testkit.Check(t, os.Remove(filepath.Join(n.data, "events.db")))
	n.write(".config/mcpbridge/events.db/in-the-way", "")
	says(1, `FAIL +storage +memory_only`, `ok +call`)

	n.env = append(n.env, "MCPBRIDGE_TOKEN=wrong")
	says(1, `FAIL +token +the one in MCPBRIDGE_TOKEN is refused\n +Cure: correct MCPBRIDGE_TOKEN`)
}
