//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const sharedFile = ".config/mcpbridge/mcp.json"

// inShell runs bridge-client as from the user's own shell: in a directory, and with Node on the PATH.
func (n *newcomer) inShell(code int, dir string, args ...string) string {
	n.t.Helper()
	env := append([]string{}, n.env...)
	env = append(env, "PATH="+filepath.Dir(peer("any"))+":"+os.Getenv("PATH"), "API_KEY=hunter22")
	return run(n.t, code, env, "/bin/sh", append([]string{"-c", `cd "$0" && exec "$@"`, dir, built("bridge-client")}, args...)...)
}

func TestNewcomerConnectsAddsAServerAndCallsIt(t *testing.T) {
	t.Parallel()
	n, notes := newNewcomer(t), dirWith(t, "milk\n")
	testkit.Contains(t, n.client(0, "connect", "claude"), "bridge-client add")
	testkit.Contains(t, n.inShell(0, notes, "add", "fs", "--deny-tools", "write_*", "--", "mcp-server-filesystem", "."),
		"fs is added to "+filepath.Join(n.home, sharedFile), "It runs in "+notes, "now running in the background", "fs is attached")
	info, err := os.Stat(filepath.Join(n.home, sharedFile))
	testkit.Check(t, err)
	testkit.Equal(t, info.Mode().Perm(), 0o600)
	testkit.Contains(t, n.client(0, "check"), `deny     ["write_*"]`)

	// An agent with nothing on its PATH starts the bridge, and its very first call works.
	n.server(0, "stop")
	const requests = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"fs_read_text_file","arguments":{"path":"note.txt"}}}`
	testkit.Contains(t, run(t, 0, n.env, "/bin/sh", "-c", `echo "$1" | "$0" stdio --start`, built("bridge-client"), requests), "milk")
	testkit.Contains(t, n.client(0, "doctor"), "server fs")

	backup := filepath.Join(t.TempDir(), "bridge.zip")
	n.server(0, "backup", backup)
	testkit.Contains(t, n.client(0, "remove", "fs"), "fs is removed")
	testkit.Equal(t, strings.Contains(n.client(0, "status"), "fs"), false)
	n.server(0, "stop")
	testkit.Contains(t, n.server(0, "restore", backup), "runs the commands in")
	testkit.Contains(t, n.client(0, "check"), "fs (stdio)")
}

func TestSharedFileMayAppearOrBeBroken(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	n.server(0, "start")
	const mine = "// mine\n{\"$schema\": \"x\", \"mcpServers\": {\n  // Where am I?\n  \"Here\": {\"command\": \"/bin/sh\", " +
		"\"args\": [\"-c\", \"echo in $PWD >&2; exec $0\", %q], \"env\": {\"E2E_ROLE\": \"features\"}}\n}}\n"
	n.write(sharedFile, fmt.Sprintf(mine, os.Args[0]))
	written := n.read(sharedFile)
	_, address := startFeaturesHTTP(t, "127.0.0.1:0", wire.Stateful)
	testkit.Contains(t, n.client(0, "add", "web", "--url", "http://"+address, "--header", "X-Team: blue"), "web is attached")
	testkit.Contains(t, n.read(sharedFile), "// mine", "// Where am I?", `"X-Team": "blue"`)
	testkit.Equal(t, n.client(0, "call", "web_echo", `{}`), "{}\n")
	n.client(0, "remove", "web")
	testkit.Equal(t, n.read(sharedFile), written)
	testkit.Contains(t, n.server(0, "logs"), `stderr="in `+n.home+`"`) // It is not the data directory, which has the token.
	n.client(0, "remove", "here")

	n.server(0, "stop")
	n.write(sharedFile, `{"mcpServers" {`)
	n.server(0, "start")
	testkit.Contains(t, n.client(0, "status"), "cannot read its config", "mcp.json:1:15")
	testkit.Contains(t, n.client(1, "doctor"), "mcp.json:1:15")
	testkit.Contains(t, n.client(1, "add", "web", "--url", "http://"+address), "not valid JSON", "nothing was changed")
	testkit.Equal(t, n.read(sharedFile), `{"mcpServers" {`)
}

func TestCopiedServersKeepTheRulesOfTheirAgents(t *testing.T) {
	t.Parallel()
	n, notes := newNewcomer(t), dirWith(t, "milk\n")
	n.write(".claude.json", `{"mcpServers": {
		"files": {"command": "mcp-server-filesystem", "args": ["."], "env": {"KEY": "${API_KEY}"}},
		"off": {"command": "x", "disabled": true}}}`)
	n.write(".claude/settings.json", `{"permissions": {"deny": ["mcp__files__write_file"], "ask": ["mcp__files__edit_file"]}}`)
	n.write(".codex/config.toml", "[mcp_servers.odd]\ncommand = 'x'\nargs = ['${NOT_SET}']\n")
	n.client(0, "connect", "claude")
	said := n.inShell(0, notes, "add", "--from", "claude")
	testkit.Contains(t, said, "files is attached", "off is not copied", "bridge is not copied", "denies those")
	testkit.Equal(t, strings.Contains(said, "hunter22"), false)
	testkit.Contains(t, n.read(sharedFile), `"KEY": "hunter22"`)

	testkit.Check(t, os.RemoveAll(filepath.Join(n.home, ".claude")))
	n.client(0, "restart", "files")
	testkit.Contains(t, n.client(1, "call", "--host", "files", "write_file", `{"path":"note.txt","content":""}`), "does not allow")
	testkit.Contains(t, n.client(1, "call", "--host", "files", "edit_file", `{"path":"note.txt","edits":[]}`), "denied")
	testkit.Contains(t, n.client(0, "call", "files_read_text_file", `{"path":"note.txt"}`), "milk")

	// The agent now has no rules, so another copy would loosen them.
	before := n.read(sharedFile)
	testkit.Contains(t, n.inShell(1, notes, "add", "--from", "claude"), "another entry for files", "--force")
	testkit.Contains(t, n.inShell(1, notes, "add", "--from", "codex"), "odd is not copied", "NOT_SET")
	testkit.Contains(t, n.inShell(1, notes, "add", "--from", "claude", "typo"), `no server there is named "typo"`)
	testkit.Equal(t, n.read(sharedFile), before)
}

func TestAddSaysWhatIsWrongAndLosesNothing(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t)
	for want, args := range map[string][]string{
		"give a name and either":  {"add", "a", "srv", "arg"},
		"give the server a name":  {"add", "--url", "http://127.0.0.1:1"},
		"not found":               {"add", "a", "--", "no-such-command"},
		"no directory":            {"add", "a", "--cwd", n.home + "/missing", "--", "/bin/sh"},
		"an --env is NAME=value":  {"add", "a", "--env", "NOT_SET", "--", "/bin/sh"},
		"NOT_SET is not set":      {"add", "a", "--env", "A=${NOT_SET}", "--", "/bin/sh"},
		"are for a command":       {"add", "a", "--env", "A=1", "--url", "http://127.0.0.1:1"},
		"points at this bridge":   {"add", "a", "--url", "http://" + n.address + "/mcp"},
		"the bridge's own":        {"add", "bridge", "--", "/bin/sh"},
		"does not go with --from": {"add", "--from", "claude", "--deny-tools", "x"},
		"it is no file":           {"add", "--from", "clod"},
		"has no server named":     {"remove", "a"},
		"give the file":           {"check"},
	} {
		testkit.Contains(t, n.client(1, args...), want)
	}
	testkit.Contains(t, n.client(1, "add", "a", "--", "/bin/sh", "-c", "exit 3"), "a is added", "exit status 3", "bridge-server logs")
	testkit.Contains(t, n.client(1, "add", "A", "--", "/bin/sh", "-c", "exit 3"), "a is already in")
	testkit.Contains(t, n.client(1, "add", "a", "--", "/bin/sh", "-c", "exit 4"), "--force")
	testkit.Contains(t, n.client(0, "add", "a", "--force", "--env", "E2E_ROLE=features", "--", os.Args[0]), "a is replaced", "a is attached")
}

func TestAddsAtOnceAreAllKeptAndSayThatAnotherBridgeDoesNotPublishThem(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	var adds []*process
	for i := range 4 {
		adds = append(adds, start(t, s.env, built("bridge-client"), "add", fmt.Sprint("s", i), "--", "/bin/sh"))
	}
	for _, add := range adds {
		testkit.Equal(t, add.wait(), 0)
		testkit.Contains(t, add.text(), "does not publish that file", "--publish")
	}
	testkit.Equal(t, strings.Count(s.client(t, "check"), "(stdio)"), len(adds))
}

func TestAddedServerAttachesAfterALogin(t *testing.T) {
	t.Parallel()
	n, g, a := newNewcomer(t), newGateway(t), &authority{lifetime: 3600}
	issuer := serveHTTP(t, a.ServeHTTP)
	resource := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		var good bool
		a.change(func() { good = a.access != "" && r.Header.Get("Authorization") == "Bearer "+a.access })
		switch {
		case r.URL.Path == "/about":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"resource":"http://%s/mcp","authorization_servers":[%q]}`, r.Host, issuer)
		case good:
			g.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="http://`+r.Host+`/about"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}) + "/mcp"
	a.change(func() { a.url, a.resource = issuer, resource })
	defer n.server(0, "stop") // The servers above wait for the bridge's stream to end.
	testkit.Contains(t, n.client(1, "add", "h", "--url", resource), "HTTP 401", "bridge-client login h")

	login := start(t, n.env, built("bridge-client"), "login", "h", "--no-browser")
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, login.await(`  (http\S+)\n`), nil)
	testkit.Check(t, err)
	page, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	testkit.Check(t, err)
	testkit.Check(t, page.Body.Close())
	testkit.Equal(t, login.wait(), 0)
	(&server{env: n.env}).awaitState(t, "h", "attached")
	testkit.Equal(t, n.client(0, "call", "h_count"), "1\n")
	testkit.Equal(t, strings.Contains(n.server(0, "logs"), "hunter"), false)
}
