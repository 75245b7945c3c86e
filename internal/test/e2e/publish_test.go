//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/servers"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// startPublishing starts a bridge that publishes a file itself. Its output is then read from the start.
func startPublishing(t *testing.T, file string, flags ...string) *server {
	s := startServer(t, append([]string{"--publish", file}, flags...)...)
	s.read = 0
	return s
}

func TestEveryFeatureWorksWithAServerThatTheBridgePublishes(t *testing.T) {
	t.Parallel()
	for _, host := range []string{wire.Stateful, wire.Stateless} {
		for _, agent := range []string{wire.Stateful, wire.Stateless} {
			t.Run(host+" with "+agent, func(t *testing.T) {
				file := saveConfig(t, t.TempDir(), `{"mcpServers": {"h": {%s, "roots": true, "protocol": %q}}}`, featuresEntry(), host)
				s := startPublishing(t, file)
				c := cell{sdkAgent: goAgent(t, s, "/mcp", agent), host: s.process}
				s.await("msg=attached")
				for _, feature := range features {
					t.Log(feature.name)
					feature.test(c)
				}
			})
		}
	}
}

func TestBridgePublishesOfficialServersWithTheirRulesAndFollowsTheFile(t *testing.T) {
	t.Parallel()
	dir, notes := t.TempDir(), dirWith(t, "milk\n")
	files := fmt.Sprintf(`"files": {"command": %q, "args": [%q], "deny_tools": ["write_*"], "approve": ["edit_file"]}`,
		peer("mcp-server-filesystem"), notes)
	s := startPublishing(t, saveConfig(t, dir, `{"mcpServers": {%s, "h": {%s}, "taken": {%[2]s}}}`, files, featuresEntry()),
		"--reserve", "taken")
	s.awaitAll("msg=attached name=files", "msg=attached name=h", "msg=stopped name=taken .*reserved")
	refusal := func(tool, arguments string) string {
		return run(t, 1, s.env, built("bridge-client"), "call", "--host", "files", tool, arguments)
	}
	testkit.Contains(t, s.client(t, "call", "files_read_text_file", `{"path":"`+notes+`/note.txt"}`), "milk")
	testkit.Contains(t, refusal("write_file", `{"path":"`+notes+`/note.txt","content":""}`), "does not allow")
	testkit.Contains(t, refusal("edit_file", `{"path":"`+notes+`/note.txt","edits":[]}`), "denied")

	s.signalServer("h", syscall.SIGKILL)
	s.await("msg=attached name=h")
	testkit.Contains(t, s.client(t, "status", "--json"), `{"name":"h","state":"attached","restarts":1,`, `{"name":"taken","state":"stopped"`)
	s.client(t, "restart", "h")
	testkit.Equal(t, s.client(t, "call", "h_echo", `{"a":1}`), `{"a":1}`+"\n") // The call waits for the restart.

	run(t, 0, s.env, built("bridge-server"), "token", "create", "--attach", "h")
	s.await("msg=stopped name=h .*a token owns this name")

	saveConfig(t, dir, `{"mcpServers" {`)
	s.await("not reloaded")
	saveConfig(t, dir, `{"mcpServers": {%s, "added": {%s}}}`, files, featuresEntry())
	s.awaitAll("msg=attached name=added", `no longer published" name=h`)
	testkit.Equal(t, s.client(t, "call", "added_echo", `{}`), "{}\n")
	testkit.Equal(t, strings.Count(s.text(), "msg=attached name=files"), 1)
	testkit.Equal(t, s.stop(), 0)
}

func TestPublishedServerGetsNoSecretOfTheBridges(t *testing.T) {
	t.Parallel()
	const token = "the-token-of-the-bridge"
	database := servers.StartPostgres(t).NewDatabase(t)
	s := &server{env: []string{
		"MCPBRIDGE_DATA=" + t.TempDir(), "MCPBRIDGE_TOKEN=" + token, "MCPBRIDGE_DATABASE=" + database,
		"COPY=" + token, "DATABASE_URL=" + database, "PGPASSWORD=hunter22", "HARMLESS=kept",
	}}
	s.launch(t, "127.0.0.1:0", "--publish", saveConfig(t, t.TempDir(), `{"mcpServers": {"h": {%s}}}`, featuresEntry()))
	s.read = 0
	s.await("msg=attached")
	environment := s.client(t, "--bridge", s.url, "call", "h_get-env")
	testkit.Contains(t, environment, "HARMLESS=kept")
	for _, secret := range []string{token, database, "hunter22"} {
		testkit.Equal(t, strings.Contains(environment, secret), false)
	}
}

func TestBridgeDoesNotPublishItself(t *testing.T) {
	t.Parallel()
	dir, address := t.TempDir(), servers.FreeAddress(t)
	s := &server{env: []string{"MCPBRIDGE_DATA=" + t.TempDir(), "MCPBRIDGE_BRIDGE=http://" + address}}
	s.launch(t, address, "--publish", saveConfig(t, dir, `{"mcpServers": {}}`))
	script := saveUnder(t, dir, "hidden", fmt.Sprintf("#!/bin/sh\nexec env %s %s stdio\n", strings.Join(s.env, " "), built("bridge-client")))
	saveConfig(t, dir, `{"mcpServers": {"h": {%s}, "hidden": {"command": %q},
		"stdio": {"command": "bridge-client", "args": ["stdio", "--start"]}, "http": {"url": "http://%s/mcp"}}}`,
		featuresEntry(), script, address)
	s.awaitAll("msg=attached name=h ", "name=stdio .*points at this bridge", "name=http .*points at this bridge", "name=hidden .*leads back")
	tools := s.client(t, "list")
	testkit.Contains(t, tools, "h_echo")
	testkit.Equal(t, strings.Contains(tools, "hidden_"), false)
}

// heldEntry is a server whose tool "wait" answers once a line is written to a FIFO. It logs "waiting" meanwhile.
func heldEntry(t *testing.T) (entry, fifo string) {
	fifo, _, _ = heldFIFO(t)
	script := `while read -r line; do
	id=${line#*\"id\":}; answer() { echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":$1}"; }
	case $line in
	*'"initialize"'*) answer '{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"held","version":"1"}}' ;;
	*'"tools/list"'*) answer '{"tools":[{"name":"wait","inputSchema":{"type":"object"}}]}' ;;
	*'"tools/call"'*) echo waiting >&2; read -r text <"$1"; answer "{\"content\":[{\"type\":\"text\",\"text\":\"$text\"}]}" ;;
	*'"id":'*) answer '{}' ;;
	esac
done`
	return fmt.Sprintf(`"command": "sh", "args": [%q, %q]`, saveUnder(t, t.TempDir(), "held.sh", script), fifo), fifo
}

func TestCallToAPublishedServerFinishesWhileTheBridgeDrains(t *testing.T) {
	t.Parallel()
	entry, fifo := heldEntry(t)
	s := startPublishing(t, saveConfig(t, t.TempDir(), `{"mcpServers": {"h": {%s}}}`, entry), "--drain-timeout", "1m")
	call := start(t, s.env, built("bridge-client"), "call", "h_wait")
	s.await("stderr=waiting")
	testkit.Check(t, s.Process.Signal(syscall.SIGTERM))
	s.await("shutting down")
	run(t, 0, nil, "sh", "-c", `echo finished >"$0"`, fifo)
	testkit.Equal(t, []any{call.wait(), call.text(), s.wait()}, []any{0, "finished\n", 0})
	testkit.Equal(t, strings.Contains(s.text(), "level=WARN"), false)
}

func TestLargeMessagePassesAndOnePastTheLimitFailsOnlyItsCall(t *testing.T) {
	t.Parallel()
	notes := dirWith(t, strings.Repeat("a", 400<<10))
	saveUnder(t, notes, "large.txt", strings.Repeat("a", 1<<20))
	file := saveConfig(t, t.TempDir(), `{"mcpServers": {"fs": {"command": %q, "args": [%q]}}}`, peer("mcp-server-filesystem"), notes)
	s := startPublishing(t, file, "--max-message", "1MiB")
	s.await("msg=attached")
	testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), "call", "fs_read_text_file", `{"path":"large.txt"}`), "limit")
	testkit.Equal(t, strings.Count(s.client(t, "call", "fs_read_text_file", `{"path":"note.txt"}`), "aaaa") >= 100<<10, true)
}

func TestAnotherNodesServerTakesOverFromThatOfANodeThatLeaves(t *testing.T) {
	entry, fifo := heldEntry(t)
	c := startCluster(t, nil, "--publish", saveConfig(t, t.TempDir(), `{"mcpServers": {"held": {%s}, "h": {%s}}}`, entry, featuresEntry()))
	for _, node := range c.nodes {
		node.read = 0
		node.awaitAll("msg=attached name=held", "msg=attached name=h ")
	}
	call := func(node *server, tool string) *process {
		return start(t, node.env, built("bridge-client"), "--bridge", node.url, "call", tool)
	}
	underWay := call(c.nodes[0], "held_wait")
	leaving, others := c.first(c.nodes, "stderr=waiting")
	testkit.Check(t, leaving.Process.Signal(syscall.SIGTERM))
	leaving.await(`"host left" .*host=h `)
	testkit.Equal(t, call(others[0], "h_echo").wait(), 0)
	// The host that has left is no longer listed, so no call waits for it.
	hosts := c.do("tools/call", `{"name":"bridge_list_hosts"}`).Get("hosts")
	testkit.Equal(t, slices.Sorted(slices.Values(testkit.Texts(hosts, "name"))), []string{"h", "h", "held", "held", "held"})
	run(t, 0, nil, "sh", "-c", `echo finished >"$0"`, fifo)
	testkit.Equal(t, []any{underWay.wait(), underWay.text(), leaving.wait()}, []any{0, "finished\n", 0})
}

func TestNoServerOutlivesTheBridge(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		daemon, started, ended := heldFIFO(t)
		s := startPublishing(t, saveConfig(t, t.TempDir(),
			`{"mcpServers": {"h": {"command": "sh", "args": ["-c", "(setsid sleep 999 >%s &); exec cat >/dev/null"]}}}`, daemon))
		started()
		testkit.Check(t, s.Process.Signal(signal))
		ended()
		s.wait()
	}
}

func TestFileThatCannotBePublishedStopsTheStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for want, file := range map[string]string{
		"no such file": dir + "/missing.json", "config.json:1:15": saveConfig(t, dir, `{"mcpServers" {`), "it is empty": "",
	} {
		said := run(t, 1, nil, built("bridge-server"), "--listen", "127.0.0.1:0", "--data", dir, "--publish", file)
		testkit.Contains(t, said, "--publish: ", want)
	}
}
