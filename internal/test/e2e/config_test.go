//go:build unix

package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// saveConfig replaces the file in dir, as an editor does, and returns its path.
func saveConfig(t testing.TB, dir, format string, args ...any) string {
	path := filepath.Join(dir, "config.json")
	testkit.Check(t, os.WriteFile(path+"~", fmt.Appendf(nil, format, args...), 0o600))
	testkit.Check(t, os.Rename(path+"~", path))
	return path
}

// featuresEntry is the keys of a server that logs its process ID.
func featuresEntry() string {
	return fmt.Sprintf(`"command": "sh", "args": ["-c", "echo pid $$ >&2; exec \"$0\"", %q], "env": {"E2E_ROLE": "features"}`, os.Args[0])
}

// awaitAll waits for each pattern, in any order.
func (p *process) awaitAll(patterns ...string) {
	p.t.Helper()
	from, to := p.read, p.read
	for _, pattern := range patterns {
		p.read = from
		p.await(pattern)
		to = max(to, p.read)
	}
	p.read = to
}

// signalServer signals the first process that the server of this name has logged.
func (p *process) signalServer(name string, signal syscall.Signal) {
	read := p.read
	p.read = 0
	pid, err := strconv.Atoi(p.await(`name=` + name + ` stderr="pid (\d+)"`))
	testkit.Check(p.t, err)
	testkit.Check(p.t, syscall.Kill(pid, signal))
	p.read = read
}

// heldFIFO returns a path, and two waits: until a process has opened it, and until all that did have ended.
func heldFIFO(t *testing.T) (path string, opened, released func()) {
	path = filepath.Join(t.TempDir(), "held")
	testkit.Check(t, syscall.Mkfifo(path, 0o600))
	var f *os.File
	return path, func() {
			var err error
			f, err = os.Open(path)
			testkit.Check(t, err)
		}, func() {
			defer f.Close()
			_, err := io.ReadAll(f)
			testkit.Check(t, err)
		}
}

func TestClaudeDesktopFilePublishesTheOfficialServersAndAKilledOneComesBack(t *testing.T) {
	t.Parallel()
	s, dir := startServer(t), dirWith(t, "milk\n")
	host := start(t, s.env, built("bridge-client"), "--config", saveConfig(t, t.TempDir(), `{"mcpServers": {
		"My Files": {"command": %q, "args": [%q], "disabledTools": ["write_*"]},
		"memory": {"command": "sh", "args": ["-c", "echo pid $$ >&2; exec \"$0\"", %q], "env": {"MEMORY_FILE_PATH": "%[2]s/memory.json"}},
		"everything": {"command": %[4]q, "args": ["stdio"]},
		"missing": {"command": "no-such-command"},
		"bridge": {"url": "%s/mcp"}
	}}`, peer("mcp-server-filesystem"), dir, peer("mcp-server-memory"), peer("mcp-server-everything"), s.url))
	host.awaitAll(
		"attached name=my-files",
		"attached name=memory",
		"attached name=everything",
		"name=missing .*not found",
		"name=bridge .*points at this bridge",
	)
	a := typescriptAgent(t, s, "/mcp", "1", wire.Stateful)
	call := func(tool, arguments string) string {
		return string(a.do("callTool", `{"name":%q,"arguments":%s}`, tool, arguments))
	}
	testkit.Contains(t, call("my-files_read_text_file", `{"path":"`+dir+`/note.txt"}`), "milk")
	testkit.Contains(t, call("everything_get-sum", `{"a":40,"b":2}`), "42")
	call("memory_create_entities", `{"entities":[{"name":"Ada","entityType":"person","observations":["likes tea"]}]}`)
	testkit.Equal(t, strings.Contains(string(a.do("listTools", `{}`)), "my-files_write_file"), false)
	testkit.Contains(
		t,
		run(t, 1, s.env, built("bridge-client"), "call", "--host", "my-files", "write_file", `{"path":"x","content":""}`),
		"does not allow",
	)

	host.signalServer("memory", syscall.SIGKILL)
	host.await("attached name=memory")
	testkit.Contains(t, call("memory_read_graph", `{}`), "likes tea")
	testkit.Contains(t, s.client(t, "status", "--json"),
		`{"name":"memory","state":"attached","restarts":1,"last_error":"the server has exited (signal: killed)"}`,
		`{"name":"my-files","state":"attached","restarts":0}`)
	testkit.Equal(t, host.stop(), 0)
}

func TestReloadTouchesOnlyWhatChangedAndOutlivesABadSave(t *testing.T) {
	t.Parallel()
	s, dir, entry := startServer(t), t.TempDir(), featuresEntry()
	host := start(
		t,
		s.env,
		built("bridge-client"),
		"--config",
		saveConfig(t, dir, `{"mcpServers": {"same": {%s}, "edited": {%[1]s}, "removed": {%[1]s}}}`, entry),
	)
	host.awaitAll("attached name=same", "attached name=edited", "attached name=removed")
	saveConfig(t, dir, "{\"mcpServers\": {\n\"same\" {")
	host.await(`not reloaded.*config.json:2:8: put a colon`)
	for range 20 { // sessions, which must leave no child behind
		s.client(t, "call", "removed_echo")
	}
	saveConfig(t, dir, `{"mcpServers": {"added": {%s}, "edited": {%[1]s, "allow_tools": ["echo"]}, /* moved */ "same": {%[1]s}}}`, entry)
	host.awaitAll("attached name=added", "attached name=edited", `no longer published" name=removed`)
	testkit.Equal(t, strings.Count(s.client(t, "list", "--host", "edited"), "\n"), 1)
	s.client(t, "restart", "Added")
	host.awaitAll("attached name=added", `name=added stderr="pid`)
	for name, want := range map[string]int{"same": 1, "edited": 2, "removed": 1, "added": 2} {
		testkit.Equal(t, strings.Count(host.text(), "name="+name+` stderr="pid`), want)
	}
	testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), "call", "removed_echo"), "not connected")
	testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), "restart", "removed"), "no server is named")
}

func TestFrozenChildIsReportedAndReplaced(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	host := s.publish(t, "--keepalive", "500ms", "--config", saveConfig(t, t.TempDir(), `{"mcpServers": {"h": {%s}}}`, featuresEntry()))
	host.signalServer("h", syscall.SIGSTOP)
	host.await("the server is unresponsive")
	host.await("msg=attached")
	testkit.Equal(t, s.client(t, "call", "h_echo", `{"a":1}`), `{"a":1}`+"\n")
	testkit.Contains(t, s.client(t, "status"), "has not answered a ping")
}

func TestNoDescendantOutlivesAClientThatIsKilledOutright(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	daemon, daemonStarted, daemonEnded := heldFIFO(t)
	job, jobStarted, jobEnded := heldFIFO(t)
	host := start(t, s.env, built("bridge-client"), "tui", "--headless", "--config", saveConfig(t, t.TempDir(), `{
		"mcpServers": {"h": {"command": "sh", "args": ["-c", "(setsid sleep 999 >%s &); exec sleep 999"]}},
		"mcpbridge": {"terminals": [{"command": "**"}]}}`, daemon))
	host.await("attached name=terminal")
	s.client(t, "call", "terminal_open_terminal", `{"command": "trap '' HUP; set -m; env -i sleep 999 >`+job+` & wait"}`)
	daemonStarted()
	jobStarted()
	testkit.Check(t, host.Process.Kill())
	daemonEnded()
	jobEnded()
	host.wait()
	testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), "status"), "no bridge-client is publishing")
}

func TestCheckShowsTheReadingAndFailsForAFault(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := saveConfig(t, dir, `{"servers": {"A": {"url": "https://a.example/?key=hunter22", "\u001b[2J": 1}}}`)
	testkit.Equal(
		t,
		run(t, 0, nil, built("bridge-client"), "check", "--config", path),
		"a (http, else sse)\n  url      \"https://a.example/?key=***\"\n"+
			"warning: "+path+`:1: "\x1b[2J" is not a setting that bridge-client has, and has no effect`+"\n",
	)
	saveConfig(t, dir, `{"servers": {"a": {"command": "no-such-command"}}}`)
	testkit.Contains(t, run(t, 0, nil, built("bridge-client"), "check", "--config", path), `"no-such-command" was not found`)
	saveConfig(t, dir, `{"servers": {"a": {}}}`)
	testkit.Contains(t, run(t, 1, nil, built("bridge-client"), "check", "--json", "--config", path), `"fault": true`)
	for want, args := range map[string][]string{
		"no server to publish":      {"--config", path},
		"set it in that server's":   {"--config", path, "--roots"},
		"give --headless":           {"tui"},
		"would deny every":          {"tui", "--headless"},
		"holds no certificate":      {"list", "--ca-file", path},
		"no remote server is named": {"login", "b", "--config", path},
	} {
		testkit.Contains(
			t,
			run(t, 1, []string{"MCPBRIDGE_DATA=" + dir, "MCPBRIDGE_BRIDGE=http://127.0.0.1:0"}, built("bridge-client"), args...),
			want,
		)
	}
}

func TestDesktopExampleHandsTextToTheSystemsProgramsAsText(t *testing.T) {
	t.Parallel()
	s, dir := startServer(t), dirWith(t, "")
	opened, wasOpened, viewerEnded := heldFIFO(t)
	for name, script := range map[string]string{
		"notify-send": `printf '%s|' "$@" >shown`, "xclip": `if [ "$3" = -in ]; then cat >clipboard; else cat clipboard; fi`,
		"xdg-open": `{ echo "$1" >viewed; } 3>` + opened,
	} {
		testkit.Check(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700))
	}
	testkit.Check(t, os.Symlink(dirWith(t, "")+"/note.txt", dir+"/out.txt"))
	start(
		t,
		append([]string{"PATH=" + dir + ":" + os.Getenv("PATH"), "WAYLAND_DISPLAY="}, s.env...),
		"sh",
		"-c",
		`cd "$0" && exec "$1" -read-clipboard`,
		dir,
		built("desktop"),
	).await("attached")
	s.client(t, "call", "desktop_notify", `{"title": "-u $(id)", "body": "<b>"}`)
	s.client(t, "call", "desktop_write_clipboard", `{"text": "größe"}`)
	testkit.Equal(t, s.client(t, "call", "desktop_read_clipboard"), "größe\n")
	s.client(t, "call", "desktop_open_file", `{"path": "note.txt"}`)
	wasOpened()
	viewerEnded()
	testkit.Equal(t, run(t, 0, nil, "cat", dir+"/shown", dir+"/viewed"), "--|-u $(id)|&lt;b>|"+dir+"/note.txt\n")
	for path, want := range map[string]string{"../note.txt": "escapes", "out.txt": "escapes", "xclip": "only these kinds"} {
		testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), "call", "desktop_open_file", `{"path": "`+path+`"}`), want)
	}
}
