//go:build agents && linux

package agents

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// desk is an agent as a person runs it, which stays when a turn has ended. All of its conversations use one model.
type desk struct {
	*user
	dir       string
	requests  <-chan modelRequest
	processes []*process
	// begin starts a conversation with a prompt.
	begin func(prompt string) *process
}

// sitDown sets the agent up to run without questions. It must come before connect, which adds to the same files.
func (u *user) sitDown() *desk {
	url, requests := startModel(u.t, u.agent.api)
	d := &desk{user: u, dir: u.project("shop"), requests: requests}
	env, _ := u.agent.launch(url, "")
	env = append(append(env, u.env...), "TERM=xterm-256color", "PATH="+installed("")+":"+os.Getenv("PATH"))
	onTerminal := func(args ...string) func(string) *process {
		return func(prompt string) *process {
			p := startOnTerminal(u.t, d.dir, env, installed(u.agent.name), append([]string{prompt}, args...)...)
			d.processes = append(d.processes, p)
			return p
		}
	}
	switch u.agent {
	case claude:
		u.write(claude.configFile, fmt.Sprintf(`{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": ["dummy"]},
			"projects": {%q: {"hasTrustDialogAccepted": true}}}`, d.dir))
		d.begin = onTerminal("--permission-mode", "default", "--allowedTools", "mcp__bridge")
	case codex:
		u.write(codex.configFile, fmt.Sprintf(codexAtDesk, url, d.dir))
		d.begin = onTerminal()
	case opencode:
		d.begin = func(prompt string) *process { return d.beginInServer(env, prompt) }
	}
	return d
}

const codexAtDesk = `model = "mock"
model_provider = "mock"
mcp_optional_startup_grace_ms = 30000
check_for_update_on_startup = false

[model_providers.mock]
name = "mock"
base_url = "%s/v1"
env_key = "MOCK_KEY"

[projects.%q]
trust_level = "trusted"

[mcp_servers.bridge]
command = "bridge-client"
default_tools_approval_mode = "approve"
`

// beginInServer begins a conversation in opencode serve, where all share one bridge-client.
func (d *desk) beginInServer(env []string, prompt string) *process {
	if len(d.processes) == 0 {
		d.processes = append(d.processes, startProcess(d.t, d.dir, env, installed("opencode"), "serve", "--port", "4096"))
		d.processes[0].await("listening on")
	}
	post := func(path, body string) wire.Raw {
		request, err := http.NewRequestWithContext(d.t.Context(), http.MethodPost, "http://127.0.0.1:4096"+path, strings.NewReader(body))
		testkit.Check(d.t, err)
		request.Header.Set("Content-Type", "application/json")
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		testkit.Check(d.t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		testkit.Check(d.t, err)
		return answer
	}
	id := post("/session", `{}`).Get("id").Text()
	post("/session/"+id+"/prompt_async",
		fmt.Sprintf(`{"agent":"plan","model":{"providerID":"anthropic","modelID":"mock"},"parts":[{"type":"text","text":%q}]}`, prompt))
	return d.processes[0]
}

// converse begins a conversation, and returns once it asks the model for a first step.
func (d *desk) converse(prompt string) *conversation {
	d.t.Helper()
	c := &conversation{process: d.begin(prompt), agent: d.agent, dir: d.dir, requests: d.requests}
	c.awaitRequest()
	testkit.Contains(d.t, string(c.request.body), prompt)
	for d.agent == claude && !c.offers("bridge_list_hosts") { // On a terminal it begins before its servers are up.
		c.request.reply <- reply{id: rand.Text(), tool: "WaitForMcpServers", arguments: `{}`}
		c.awaitRequest()
	}
	return c
}

// rest has the model end its turn. The agent stays.
func (c *conversation) rest() { c.request.reply <- reply{id: rand.Text()} }

// quiet fails the test if any conversation asks the model within span.
func (d *desk) quiet(span time.Duration) {
	d.t.Helper()
	select {
	case request := <-d.requests:
		d.t.Fatalf("a conversation was woken: …%s", request.body[max(0, len(request.body)-2000):])
	case <-time.After(span):
	}
}

// running returns the command lines of the bridge-client processes. The tests see only their own processes.
func running() (commands []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); strings.HasPrefix(string(line), built("bridge-client")) {
			commands = append(commands, strings.ReplaceAll(string(line), "\x00", " "))
		}
	}
	return commands
}
