package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func init() {
	// A server written by hand, which prints more than it should. Its one tool returns text of a given size.
	roles["noisy"] = func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			m, _ := wire.Parse(lines.Bytes())
			size, _ := m.Body.Get("arguments", "size").Int()
			if m.IsRequest() {
				fmt.Printf("Ready!\x1b[2J\r\n\r\n42\n{\"level\":\"info\"}\n"+`{"jsonrpc":"2.0","result":{"protocolVersion":"2024-11-05",`+
					`"tools":[{"name":"t","description":"\u001b[31mred","inputSchema":{"type":"object"}}],`+
					`"content":[{"type":"text","text":"%s"}]},"id":%s}`+"\r\n",
					strings.Repeat("x", int(size)), m.ID)
			}
		}
	}
}

func TestNoiseIsSkippedAndAnOversizedResultFailsOnlyItsCall(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	host := s.publish(t, "--name", "h", "--max-message", "9MiB", "--", "env", "E2E_ROLE=noisy", os.Args[0])
	testkit.Contains(
		t,
		run(t, 1, s.env, built("bridge-client"), "call", "h_t", `{"size":10000000}`),
		"larger than the limit",
		"outcome is unknown",
	)
	testkit.Equal(t, len(s.client(t, "call", "h_t", `{"size":8388608}`)), 8<<20+1)
	list := s.client(t, "list")
	testkit.Contains(t, list, `\u001b[31mred`)
	testkit.Contains(t, host.text(), "Ready!", "skipped")
	testkit.Equal(t, strings.Contains(host.text()+list, "\x1b"), false)
	testkit.Equal(t, strings.Count(host.text(), "msg=attached"), 1)
}

func TestNoDescendantOutlivesTheClientOrSeesItsVariables(t *testing.T) {
	t.Parallel()
	s, fifo := startServer(t), filepath.Join(t.TempDir(), "held")
	run(t, 0, nil, "mkfifo", fifo)
	host := s.publish(
		t,
		"--name",
		"h",
		"--",
		"sh",
		"-c",
		`(trap '' TERM; exec sleep 999 >"$1") & exec env E2E_ROLE=features "$0"`,
		os.Args[0],
		fifo,
	)
	held, err := os.Open(fifo)
	testkit.Check(t, err)
	defer held.Close()
	testkit.Equal(t, strings.Contains(s.client(t, "call", "h_get-env"), "MCPBRIDGE_"), false)
	testkit.Equal(t, host.stop(), 0)
	_, err = io.ReadAll(held) // ends when the sleeper does
	testkit.Check(t, err)
}

func TestMistakesAtTheCommandLineNameTheirCause(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	for want, args := range map[string][]string{
		"either -- COMMAND or --url": {},
		"put -- before":              {"lst"},
		"a-z, 0-9":                   {"--name", "My Files", "--", "true"},
		"could not be started":       {"--name", "h", "--", "no-such-command"},
		"exit status 3":              {"--name", "h", "--", "sh", "-c", "exit 3"},
		"needs a server with":        append([]string{"--name", "h", "--per-session", "--protocol", wire.Stateless}, featuresCommand()...),
		"not valid JSON":             {"call", "h_t", "{path: 1}"},
		"must be a JSON object":      {"call", "h_t", "[]"},
		`"h" is not connected`:       {"call", "h_t"},
		"base URL":                   {"list", "--bridge", "localhost"},
	} {
		testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), args...), want)
	}
}

func TestStdioAgentAndItsHostSurviveARestartOfTheBridge(t *testing.T) {
	t.Parallel()
	for _, revision := range []string{wire.Stateful, wire.Stateless} {
		s := startServer(t)
		host := s.publish(t, append([]string{"--name", "h"}, featuresCommand()...)...)
		c := cell{sdkAgent: goAgentOn(t, &mcp.CommandTransport{Command: command(s.env, built("bridge-client"), "stdio")}, revision)}
		c.do("setLevel", `{"level":"info"}`)
		c.says("trigger-elicitation-request", `{}`, "elicited-word")
		s.stop()
		s.launch(t, strings.TrimPrefix(s.url, "http://"))
		host.await("msg=attached")
		c.says("trigger-sampling-request", `{}`, "sampled-word")
		c.call("toggle-simulated-logging", `{}`)
		c.hear(wire.MethodLog)
	}
}

func TestStdioAnswersWhatWasPipedIn(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	cmd := command(s.env, built("bridge-client"), "stdio")
	cmd.Stdin = strings.NewReader("\ufeffoops\r\n" + `{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/list"}`)
	output, err := cmd.Output()
	testkit.Check(t, err)
	testkit.Contains(t, string(output), "invalid_json", `"id":9007199254740993,"result"`)
}

func TestRestartedHTTPServerGetsANewSessionAndNoSecretIsShown(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	upstream, address := startFeaturesHTTP(t, "127.0.0.1:0", wire.Stateful)
	host := s.publish(t, "--name", "h", "--url", "http://"+address+"/?key=url-secret")
	upstream.stop()
	failure := run(t, 1, s.env, built("bridge-client"), "call", "h_echo")
	testkit.Contains(t, failure, "the server at "+address)
	startFeaturesHTTP(t, address, wire.Stateful)
	testkit.Equal(t, s.client(t, "call", "h_echo", `{"n":9007199254740993}`), `{"n":9007199254740993}`+"\n")
	host.await("a new one was opened")
	testkit.Equal(t, strings.Count(host.text(), "a new one was opened"), 1)
	testkit.Equal(t, strings.Contains(failure+host.text(), "url-secret"), false)
}

func TestManyAgentsAtOnceEachGetTheirOwnQuestion(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	_, address := startFeaturesHTTP(t, "127.0.0.1:0", wire.Stateful)
	s.publish(t, "--name", "http", "--url", "http://"+address)
	s.publish(t, append([]string{"--name", "stdio", "--per-session"}, featuresCommand()...)...)
	var agents []*sdkAgent
	for i := range 6 {
		agents = append(agents, goAgent(t, s, fmt.Sprint("/mcp?session=", i), wire.Revisions[i%2]))
	}
	for _, name := range []string{"http", "stdio"} {
		var calls sync.WaitGroup
		for i, a := range agents {
			calls.Go(func() {
				for range 5 {
					a.start("callTool", wire.Raw(fmt.Sprintf(`{"name":"%s_trigger-elicitation-request","arguments":{"agent":%d}}`, name, i)))
				}
			})
		}
		calls.Wait()
		for i, a := range agents {
			results := 0
			for len(a.lines) > 0 {
				switch line := <-a.lines; strings.Fields(line)[0] {
				case wire.MethodElicit:
					testkit.Contains(t, line, fmt.Sprintf(`{\"agent\":%d}`, i))
				case "result", "error":
					testkit.Contains(t, line, "elicited-word")
					results++
				}
			}
			testkit.Equal(t, results, 5)
		}
	}
}
