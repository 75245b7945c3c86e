//go:build agents && linux

package agents

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// user is someone with one agent and a fresh home. All of their programs use the default address and data directory.
type user struct {
	t     *testing.T
	agent *agent
	home  string
	env   []string // This is the whole environment of their programs.
}

// forEachAgent runs a scenario as a subtest for each agent, one at a time.
func forEachAgent(t *testing.T, scenario func(*testing.T, *user)) {
	for _, a := range realAgents {
		t.Run(a.name, func(t *testing.T) { scenario(t, newUser(t, a)) })
	}
}

func newUser(t *testing.T, a *agent) *user {
	u := &user{t: t, agent: a, home: t.TempDir()}
	u.env = []string{"HOME=" + u.home, "PATH=" + os.Getenv("PATH"), "GORACE=" + os.Getenv("GORACE")}
	if a.baseConfig != "" {
		u.write(a.configFile, a.baseConfig)
	}
	return u
}

// write writes a file under the home, and returns its path.
func (u *user) write(name, content string) string {
	u.t.Helper()
	path := filepath.Join(u.home, name)
	testkit.Check(u.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Check(u.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// project makes a directory under the home, and returns its path.
func (u *user) project(name string) string {
	u.t.Helper()
	dir := filepath.Join(u.home, name)
	testkit.Check(u.t, os.MkdirAll(dir, 0o700))
	return dir
}

// configure gives the agent a server named "bridge", which is bridge-client with these arguments.
func (u *user) configure(args ...string) {
	u.t.Helper()
	u.write(u.agent.configFile, u.agent.config(append([]string{built("bridge-client")}, args...)))
}

// start starts bridge-server or bridge-client in the home.
func (u *user) start(command string, args ...string) *process {
	u.t.Helper()
	return startProcess(u.t, u.home, u.env, built(command), args...)
}

// run runs bridge-server or bridge-client, which must succeed, and returns its output.
func (u *user) run(command string, args ...string) string {
	u.t.Helper()
	p := u.start(command, args...)
	testkit.Equal(u.t, p.wait(), 0)
	return p.text()
}

// startBridge runs bridge-server in the foreground, and returns once it listens.
func (u *user) startBridge(flags ...string) *process {
	u.t.Helper()
	p := u.start("bridge-server", flags...)
	p.await("listening on")
	return p
}

// publish runs bridge-client with these arguments, and returns once it has attached.
func (u *user) publish(args ...string) *process {
	u.t.Helper()
	p := u.start("bridge-client", args...)
	p.await("msg=attached")
	return p
}

// token returns the token of the bridge, which must have been started.
func (u *user) token() string {
	u.t.Helper()
	token, err := os.ReadFile(filepath.Join(u.home, ".config/mcpbridge/token"))
	testkit.Check(u.t, err)
	return strings.TrimSpace(string(token))
}

// attach attaches a server of the test's own to the bridge, until the test ends.
func (u *user) attach(server *mcp.Server, options socketclient.Options) {
	u.t.Helper()
	options.Token = u.token()
	host, err := socketclient.Connect(u.t.Context(), server, options)
	testkit.Check(u.t, err)
	u.t.Cleanup(func() { _ = host.Close() })
	ctx, cancel := context.WithTimeout(u.t.Context(), patience)
	defer cancel()
	testkit.Check(u.t, host.WaitAttached(ctx))
}

// attachProbe attaches a host with one tool, whoami. See [probe].
func (u *user) attachProbe(name string) {
	u.t.Helper()
	u.attach(probe(name), socketclient.Options{Name: name})
}

// probe returns a server whose tool whoami answers "host=LABEL session=SESSION;" with the caller's session.
func probe(label string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "probe", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "whoami", Description: "Say who is calling."},
		func(_ context.Context, request *mcp.CallToolRequest, _ map[string]any) (*mcp.CallToolResult, any, error) {
			text := "host=" + label + " session=" + socketclient.CallerOf(request).Session + ";"
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
		})
	return server
}

// sessionIn returns the session in a result of whoami.
func sessionIn(t *testing.T, result string) string {
	t.Helper()
	found := regexp.MustCompile(`session=([^;]+);`).FindStringSubmatch(result)
	if found == nil {
		t.Fatalf("the probe did not answer: %s", result)
	}
	return found[1]
}
