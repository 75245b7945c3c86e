package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestDemoPrintsWhatTheReadmeShows(t *testing.T) {
	readme, err := os.ReadFile("../../../README.md")
	testkit.Check(t, err)
	output := run(t, 0, nil, built("demo"))
	testkit.Contains(t, output, "agent   gets 42")
	port := regexp.MustCompile(`:\d+\n`)
	testkit.Contains(t, port.ReplaceAllString(string(readme), "\n"), port.ReplaceAllString(output, "\n"))
}

func TestHostExampleFindsTheTokenAndServes(t *testing.T) {
	s := startServer(t)
	start(t, s.env, built("host")).await("attached")
	testkit.Equal(t, s.client(t, "call", "--session", "s1", "hello_greet", `{"name": "Ada"}`), "Hello, Ada, from session s1\n")
}

func TestEmbeddedExampleServesItsOwnServerAndKeepsItsName(t *testing.T) {
	env := []string{"MCPBRIDGE_TOKEN=secret", "MCPBRIDGE_LISTEN=127.0.0.1:0"}
	env = append(env, "MCPBRIDGE_BRIDGE=http://"+start(t, env, built("embedded")).await(`listening on (\S+)\n`))
	testkit.Contains(t, run(t, 0, env, built("bridge-client"), "call", "clock_now"), `{"now":"20`)
	testkit.Contains(t, run(t, 1, env, built("bridge-client"), "--name", "clock", "--", built("everything-server")), "4409", "reserved")
}

func TestBoardExampleSaysHowToUseTheBridgeThatIsRunning(t *testing.T) {
	s := startServer(t)
	testkit.Contains(t, run(t, 1, s.env, built("board"), "-listen", strings.TrimPrefix(s.url, "http://")), "-bridge URL")
}

func TestExamplesAreShort(t *testing.T) {
	for _, name := range []string{"host", "embedded"} {
		source, err := os.ReadFile("../../../examples/" + name + "/main.go")
		testkit.Check(t, err)
		if lines := strings.Count(string(source), "\n"); lines >= 40 {
			t.Errorf("%s has %d lines", name, lines)
		}
	}
}
