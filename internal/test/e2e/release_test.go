//go:build release

// These tests keep the project's two promises: a program written against the last release goes on
// working, and the data that it stored opens. They build that release from the repository's history.

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const (
	lastRelease = "77fb7f6"
	apidiff     = "golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5"
)

// version is a checkout of the project, and the folder with its built commands.
type version struct{ source, bin string }

func (v version) command(name string) string { return filepath.Join(v.bin, name) }

// runIn returns the standard output of a command that must succeed in the version's checkout.
func (v version) runIn(t *testing.T, name string, args ...string) string {
	t.Helper()
	// With the flags of this test's own build, nothing that is in the build cache is compiled again.
	flags := fmt.Sprintf("GOFLAGS=%s -race=%v", os.Getenv("GOFLAGS"), testkit.Race())
	cmd := command([]string{flags}, name, args...)
	cmd.Dir = v.source
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	testkit.Check(t, err)
	return string(out)
}

func TestRelease(t *testing.T) {
	root, err := filepath.Abs("../../..")
	testkit.Check(t, err)
	current := version{root, bin}
	released := version{t.TempDir(), t.TempDir()}
	archive := filepath.Join(t.TempDir(), "release.tar")
	current.runIn(t, "git", "archive", "--output", archive, lastRelease)
	released.runIn(t, "tar", "-xf", archive)
	released.runIn(t, "go", "build", "-o", released.bin+"/", "./cmd/...", "./examples/host")

	t.Run("GoAPI", func(t *testing.T) { checkGoAPI(t, released, current) })
	t.Run("Flags", func(t *testing.T) {
		checkFlags(t, released, current, "bridge-server")
		checkFlags(t, released, current, "bridge-client")
	})
	t.Run("BrowserLibrary", func(t *testing.T) { checkBrowserExports(t, released, current) })
	t.Run("OldClientNewServer", func(t *testing.T) { checkTogether(t, released, current) })
	t.Run("NewClientOldServer", func(t *testing.T) { checkTogether(t, current, released) })
	t.Run("DataDirectory", func(t *testing.T) { checkDataDirectory(t, released, current) })
}

func checkGoAPI(t *testing.T, released, current version) {
	for _, name := range []string{"attach", "bridge", "socketclient"} {
		api := filepath.Join(t.TempDir(), name+".api")
		released.runIn(t, "go", "run", apidiff, "-w", api, "./"+name)
		testkit.Equal(t, current.runIn(t, "go", "run", apidiff, "-incompatible", api, "./"+name), "")
	}
}

var (
	// A line of help has a flag's names, a word for its value unless it is a switch, and its description.
	flagLine       = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+(?: \S+)*)?  +(.*)$`)
	flagDefault    = regexp.MustCompile(`\(default [^)]+\)$`)
	commandSection = regexp.MustCompile(`(?m)^(?:Available |Additional )?Commands:\n((?:  .*\n)+)`)
)

// flagsIn returns what a script can rely on for each flag in a command's help.
func flagsIn(help string) map[string]string {
	flags := map[string]string{}
	for _, line := range flagLine.FindAllStringSubmatch(help, -1) {
		flags[line[2]] = fmt.Sprintf("short %q, takes a value: %v, %s", line[1], line[3] != "", flagDefault.FindString(line[4]))
	}
	return flags
}

// checkFlags compares the help of a command and of all its subcommands.
func checkFlags(t *testing.T, released, current version, program string, path ...string) {
	args := append(slices.Clone(path), "--help")
	before := run(t, 0, nil, released.command(program), args...)
	now := run(t, 0, nil, current.command(program), args...)
	testkit.Contains(t, now, "Usage:\n  "+strings.Join(append([]string{program}, path...), " "))
	testkit.Contains(t, flagsIn(before)["--help"], "-h")
	kept := flagsIn(now)
	for name, want := range flagsIn(before) {
		if kept[name] != want {
			t.Errorf("%s %s %s: was %q, is %q", program, path, name, want, kept[name])
		}
	}
	for _, section := range commandSection.FindAllStringSubmatch(before, -1) {
		for line := range strings.Lines(section[1]) {
			checkFlags(t, released, current, program, append(slices.Clone(path), strings.Fields(line)[0])...)
		}
	}
}

// checkBrowserExports compares what the library exports when it runs, and has tsc compare its types.
func checkBrowserExports(t *testing.T, released, current version) {
	const printExports = `console.log(Object.keys(await import("./web/dist/mcpbridge.js")).join(" "))`
	before := strings.Fields(released.runIn(t, "node", "--input-type=module", "--eval", printExports))
	now := strings.Fields(current.runIn(t, "node", "--input-type=module", "--eval", printExports))
	testkit.Contains(t, strings.Join(before, " "), "connect")
	testkit.Equal(t, slices.DeleteFunc(before, func(name string) bool { return slices.Contains(now, name) }), []string{})

	dir := t.TempDir()
	checks, err := os.ReadFile("testdata/released-library.mts")
	testkit.Check(t, err)
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "checks.mts"), checks, 0o600))
	testkit.Check(t, os.Symlink(filepath.Join(released.source, "web/dist"), filepath.Join(dir, "before")))
	testkit.Check(t, os.Symlink(filepath.Join(current.source, "web/dist"), filepath.Join(dir, "now")))
	tsc := filepath.Join(current.source, "web/node_modules/.bin/tsc")
	run(t, 0, nil, tsc, "--ignoreConfig", "--noEmit", "--strict", "--module", "nodenext", filepath.Join(dir, "checks.mts"))
}

// launchVersion starts a version's server on a data directory.
func launchVersion(t *testing.T, v version, data string) *server {
	s := &server{env: []string{"MCPBRIDGE_DATA=" + data}}
	s.process = start(t, s.env, v.command("bridge-server"), "--listen", "127.0.0.1:0")
	s.url = s.await(`listening on (\S+)\n`)
	s.env = append(s.env, "MCPBRIDGE_BRIDGE="+s.url)
	return s
}

// checkTogether has one version's commands publish, host, call and watch on another's server.
func checkTogether(t *testing.T, clients, bridge version) {
	s := launchVersion(t, bridge, t.TempDir())
	client := clients.command("bridge-client")

	start(t, s.env, clients.command("host")).await("attached")
	greeting := run(t, 0, s.env, client, "call", "--session", "s1", "hello_greet", `{"name": "Ada"}`)
	testkit.Equal(t, greeting, "Hello, Ada, from session s1\n")

	start(t, s.env, client, "--name", "words", "--events", "--", "node", "peers/event-source.mjs").await("msg=attached")
	testkit.Contains(t, run(t, 0, s.env, client, "list"), "hello_greet", "words_emit")
	watch := start(t, s.env, client, "watch", "words.pushed", "--count", "1")
	watch.await("watching")
	run(t, 0, s.env, client, "call", "words_emit", `{"word": "größe"}`)
	watch.await(`"word":"größe"`)

	stdio := &mcp.CommandTransport{Command: command(s.env, client, "stdio", "--session", "s2")}
	agent, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(t.Context(), stdio, nil)
	testkit.Check(t, err)
	defer agent.Close()
	result, err := agent.CallTool(t.Context(), &mcp.CallToolParams{Name: "hello_greet", Arguments: map[string]any{"name": "Bo"}})
	testkit.Check(t, err)
	testkit.Equal(t, result.Content[0].(*mcp.TextContent).Text, "Hello, Bo, from session s2")
}

// checkDataDirectory has the release store a token, events, a cursor and a pattern, which this version must find.
func checkDataDirectory(t *testing.T, released, current version) {
	data := t.TempDir()
	cursor := filepath.Join(t.TempDir(), "cursor")
	s := launchVersion(t, released, data)
	client := released.command("bridge-client")
	var made struct{ Token string }
	printed := run(t, 0, s.env, released.command("bridge-server"), "token", "create", "--event", "h.*", "--json")
	testkit.Check(t, json.Unmarshal([]byte(printed), &made))

	events := newCounter()
	host := events.attach(t, s)
	pattern := filepath.Join(t.TempDir(), "pattern.yaml")
	testkit.Check(t, os.WriteFile(pattern, []byte("name: kept\nevent: h.n\n"), 0o600))
	run(t, 0, s.env, client, "pattern", "create", pattern)
	first := start(t, s.env, client, "watch", "h.n", "--cursor-file", cursor, "--count", "1")
	all := start(t, s.env, client, "watch", "h.n", "--count", "5")
	first.await("watching")
	all.await("watching")
	events.emit(t, 5)
	testkit.Equal(t, []int{first.wait(), all.wait()}, []int{0, 0})
	testkit.Check(t, host.Close())
	testkit.Equal(t, s.stop(), 0)

	s = launchVersion(t, current, data)
	testkit.Contains(t, s.client(t, "pattern", "list"), "kept")
	withToken := append(slices.Clone(s.env), "MCPBRIDGE_TOKEN="+made.Token)
	rest := run(t, 0, withToken, current.command("bridge-client"), "watch", "h.n", "--cursor-file", cursor, "--count", "4")
	checkCountedFrom(t, rest, 2, 5)
}
