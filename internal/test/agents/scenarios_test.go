//go:build agents && linux

package agents

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

const manualFile = "../../../docs/connect.md"

// TestFromAFreshHome follows one user's day, since starting an agent is slow. It begins with no bridge
// running. What differs between the agents is checked against the manual's table.
func TestFromAFreshHome(t *testing.T) {
	forEachAgent(t, func(t *testing.T, u *user) {
		u.connect()
		dir := u.project("shop/src")
		first := u.converse(dir)
		bridge := u.backgroundBridge()

		t.Log("A host attaches in mid-conversation.")
		u.attachProbe("late")
		session := sessionIn(t, first.reach("late_whoami", `{}`))
		late := "Its tools appear"
		if !first.offers("late_whoami") {
			late = "By `bridge_call_tool`"
		}

		t.Log("Of two editors with one name, the agent gets that of its project, though the other is newer.")
		for _, project := range []string{"shop", "blog"} {
			u.attach(probe(project), socketclient.Options{Name: "editor", Location: u.project(project)})
		}
		testkit.Contains(t, first.reach("editor_whoami", `{}`), "host=shop ")

		t.Log("A second conversation in the same directory cannot see or use the terminal of the first.")
		u.publish("tui", "--headless", "--config", u.write("rules.yaml", `{mcpbridge: {terminals: [{command: cat, input: ["**"]}]}}`))
		testkit.Contains(t, first.reach("terminal_open_terminal", `{"command": "cat"}`), "t1")
		first.reach("terminal_send_input", `{"id": "t1", "text": "private words\n"}`)
		const read = `{"id": "t1", "wait_for": "private words"}`
		second := u.converse(dir)
		testkit.Equal(t, sessionIn(t, second.call("late_whoami", `{}`)) == session, false)
		testkit.Contains(t, second.call("terminal_read_terminal", read), noSuchTerminal)
		testkit.Contains(t, second.call("terminal_send_input", `{"id": "t1", "text": "intruder\n"}`), noSuchTerminal)
		second.end()
		testkit.Equal(t, u.backgroundBridge(), bridge)

		t.Log("The bridge is killed. The next call starts it again, and the conversation still has its terminal.")
		testkit.Check(t, syscall.Kill(bridge, syscall.SIGKILL))
		u.run("bridge-server", "stop") // This only waits until the process is gone.
		screen := first.reach("terminal_read_terminal", read)
		testkit.Contains(t, screen, "private words")
		testkit.Equal(t, strings.Contains(screen, "intruder"), false)
		testkit.Equal(t, sessionIn(t, first.reach("late_whoami", `{}`)), session)
		u.attachProbe("later")
		testkit.Contains(t, first.reach("later_whoami", `{}`), "host=later ")

		t.Log("The bridge outlives the agent that started it, and the conversation is resumed.")
		bridge = u.backgroundBridge()
		first.end()
		resumed := u.resume(first)
		testkit.Equal(t, u.backgroundBridge(), bridge)
		resume, screen := "A new session", resumed.call("terminal_read_terminal", read)
		if sessionIn(t, resumed.call("late_whoami", `{}`)) == session {
			resume = "The same session"
			testkit.Contains(t, screen, "private words")
		} else {
			testkit.Contains(t, screen, noSuchTerminal)
		}
		resumed.end()

		testkit.Contains(t, u.run("bridge-client", "doctor"), "a call through its entry")
		row := fmt.Sprintf("| %s | %s | Yes | Yes | Yes | %s | Yes | %s |\n", u.agent.title, u.agent.version(t), late, resume)
		testkit.Contains(t, readFile(t, manualFile), row)
	})
}

const noSuchTerminal = "no terminal"

// Some agents keep their environment from a server, so connect must have them hand the token on.
func TestTokenInAVariableReachesTheBridgeAndNotTheConfig(t *testing.T) {
	forEachAgent(t, func(t *testing.T, u *user) {
		const token = "only-in-the-environment"
		u.env = append(u.env, "MCPBRIDGE_TOKEN="+token)
		u.startBridge()
		u.connect()
		c := u.converse(u.project("shop"))
		testkit.Contains(t, c.call("bridge_list_hosts", `{}`), `"hosts"`)
		c.end()
		testkit.Equal(t, strings.Contains(readFile(t, filepath.Join(u.home, u.agent.configFile)), token), false)
	})
}

func TestManualsHTTPSnippetWorksAsPasted(t *testing.T) {
	forEachAgent(t, func(t *testing.T, u *user) {
		u.startBridge()
		u.attachProbe("probe")
		u.env = append(u.env, "MCPBRIDGE_TOKEN="+u.token())
		pattern := regexp.MustCompile("(?m)^For " + u.agent.title + ", (.*):\n\n```(\\w+)\n([^`]+)```")
		found := pattern.FindStringSubmatch(readFile(t, manualFile))
		if found == nil {
			t.Fatal("the manual has no snippet for this agent")
		}
		where, language, snippet := found[1], found[2], found[3]
		if language == "sh" {
			path := "PATH=" + installed("") + ":" + os.Getenv("PATH")
			testkit.Equal(t, startProcess(t, u.project("elsewhere"), append(u.env, path), "sh", "-c", snippet).wait(), 0)
		} else {
			testkit.Contains(t, where, "~/"+u.agent.configFile)
			u.write(u.agent.configFile, snippet)
		}
		testkit.Equal(t, strings.Contains(readFile(t, filepath.Join(u.home, u.agent.configFile)), u.token()), false)
		c := u.converse(u.project("shop"))
		testkit.Contains(t, c.call("probe_whoami", `{}`), "host=probe ")
		c.end()
	})
}

// connect runs bridge-client connect, and stops the bridge that the agent starts when the test ends.
func (u *user) connect() {
	u.t.Helper()
	u.run("bridge-client", "connect", u.agent.name)
	u.t.Cleanup(func() {
		u.run("bridge-server", "stop")
		stderr, _ := os.ReadFile(filepath.Join(u.home, ".config/mcpbridge/bridge.err"))
		log, _ := os.ReadFile(filepath.Join(u.home, ".config/mcpbridge/bridge.log"))
		if u.t.Failed() || len(stderr) > 0 {
			u.t.Errorf("the background bridge printed:\n%s%s", log, stderr)
		}
	})
}

// backgroundBridge returns the process ID of the background bridge, which must be running.
func (u *user) backgroundBridge() int {
	u.t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(readFile(u.t, filepath.Join(u.home, ".config/mcpbridge/bridge.pid.lock"))))
	testkit.Check(u.t, err)
	testkit.Check(u.t, syscall.Kill(pid, 0))
	return pid
}

// reach calls a tool of a host that may only just have attached, as a model would: it takes turns
// until it is offered the tool, or else uses bridge_call_tool if it has that.
func (c *conversation) reach(tool, arguments string) string {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); !c.offers(tool) && time.Now().Before(deadline); {
		if c.offers("bridge_call_tool") {
			return c.dispatch(tool, arguments)
		}
		c.call("bridge_list_hosts", `{}`)
	}
	return c.call(tool, arguments)
}

// version returns the version of the agent that is installed.
func (a *agent) version(t *testing.T) string {
	return wire.Raw(strings.TrimSpace(readFile(t, filepath.Join("node_modules", a.npmPackage, "package.json")))).Get("version").Text()
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testkit.Check(t, err)
	return string(content)
}
