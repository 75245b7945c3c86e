package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// dirWith returns a directory that has the file note.txt.
func dirWith(t *testing.T, text string) string {
	dir := t.TempDir()
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "note.txt"), []byte(text), 0o600))
	return dir
}

func TestTypeScriptAgentReadsARealFileThroughThePublishedFilesystemServer(t *testing.T) {
	t.Parallel()
	s, dir := startServer(t), dirWith(t, "größe\n")
	s.publish(t, "--name", "fs", "--", peer("mcp-server-filesystem"), dir)
	a := typescriptAgent(t, s, "/mcp", "1", wire.Stateful)
	testkit.Contains(t, string(a.do("listTools", `{}`)), `"fs_read_text_file"`)
	testkit.Equal(
		t,
		testkit.Texts(a.do("callTool", `{"name":"fs_read_text_file","arguments":{"path":"%s/note.txt"}}`, dir).Get("content"), "text"),
		[]string{"größe\n"},
	)
	// The agent has roots of its own, which must not replace the directory that the user gave.
	testkit.Contains(t, string(a.do("callTool", `{"name":"fs_list_allowed_directories","arguments":{}}`)), dir)
}

func TestTwoHostsOfOneNameEachGetOnlyTheirOwnSessionsCalls(t *testing.T) {
	t.Parallel()
	s, sessions := startServer(t), []string{"one", "two"}
	for _, session := range sessions {
		s.publish(t, "--name", "fs", "--session", session, "--", peer("mcp-server-filesystem"), dirWith(t, "for "+session))
	}
	for _, session := range sessions {
		got := typescriptAgent(
			t,
			s,
			"/mcp?session="+session,
			"1",
			wire.Stateful,
		).do("callTool", `{"name":"fs_read_text_file","arguments":{"path":"note.txt"}}`)
		testkit.Equal(t, testkit.Texts(got.Get("content"), "text"), []string{"for " + session})
	}
	testkit.Contains(
		t,
		run(t, 1, s.env, built("bridge-client"), "call", "--session", "three", "fs_list_allowed_directories"),
		"only the sessions that it claims",
	)
}

func TestServerIsClosedToStrangersFromItsFirstStart(t *testing.T) {
	t.Parallel()
	testkit.Contains(t, run(t, 0, nil, built("bridge-server"), "--help"), `(default "127.0.0.1:7777")`)
	offLoopback := [][]string{
		{"--listen", "0.0.0.0:0"},
		{"--listen", ":0"},
		{"--listen", "127.0.0.1:0", "--public-url", "https://tunnel.example"},
	}
	for _, flags := range offLoopback {
		testkit.Contains(t, run(t, 1, []string{"MCPBRIDGE_NO_AUTH=true"}, built("bridge-server"), flags...), "--no-auth is refused")
	}
	testkit.Contains(t, run(t, 1, []string{"MCPBRIDGE_MAX_MESSAGE=lots"}, built("bridge-server")), "MCPBRIDGE_MAX_MESSAGE", "64MiB")

	s := startServer(t)
	s.await(`"url": "` + s.url + `/mcp"`)
	stranger := append([]string{"MCPBRIDGE_TOKEN=guessed-secret"}, s.env...)
	output := run(
		t,
		1,
		stranger,
		built("bridge-client"),
		"list",
	) + run(
		t,
		1,
		stranger,
		built("bridge-client"),
		append([]string{"--name", "h"}, featuresCommand()...)...)
	testkit.Contains(t, output, "the token is missing or wrong", "4401")
	for _, secret := range []string{s.token(), "guessed-secret"} {
		testkit.Equal(t, strings.Contains(output+s.text(), secret), false)
	}
}

func TestSIGTERMLetsACallFinish(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--drain-timeout", "1m")
	s.publish(t, "--name", "h", "--", peer("mcp-server-everything"))
	call := start(t, s.env, built("bridge-client"), "call", "h_trigger-long-running-operation", `{"duration":2,"steps":20}`)
	call.await("progress 1/20")
	testkit.Check(t, s.Process.Signal(syscall.SIGTERM))
	call.await("operation completed")
	testkit.Equal(t, []int{call.wait(), s.wait()}, []int{0, 0})
}

func TestSDKAgentsOutliveAnErrorOfTheBridges(t *testing.T) {
	t.Parallel()
	s := startServer(t, "--max-message", "64KiB")
	s.publish(t, append([]string{"--name", "h"}, featuresCommand()...)...)
	for _, a := range []*sdkAgent{
		goAgent(t, s, "/mcp", wire.Stateful), goAgent(t, s, "/mcp", wire.Stateless),
		typescriptAgent(t, s, "/mcp", "1", wire.Stateful), typescriptAgent(t, s, "/mcp", "2", wire.Stateless),
	} {
		for want, params := range map[string]string{
			"does not list it": `{"name":"h_nope"}`, "not connected": `{"name":"gone_echo"}`,
			"65536 bytes": `{"name":"h_echo","arguments":{"x":"` + strings.Repeat("x", 70_000) + `"}}`,
		} {
			a.start("callTool", wire.Raw(params))
			line := a.next()
			for strings.HasPrefix(line, "notifications/") {
				line = a.next()
			}
			testkit.Contains(t, line, "error ", want)
			cell{sdkAgent: a}.says("echo", `{"still":"here"}`, "here")
		}
	}
}
