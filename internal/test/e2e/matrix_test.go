package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// cell is one agent with one host, which is named h, on /mcp.
type cell struct {
	*sdkAgent
	host *process // prints the server's standard error
}

func (c cell) call(tool, arguments string) wire.Raw {
	c.t.Helper()
	result := c.do("callTool", `{"name":"h_%s","arguments":%s}`, tool, arguments)
	if result.Get("isError").IsTrue() {
		c.t.Fatalf("%s: %s", tool, result)
	}
	return result
}

func (c cell) says(tool, arguments string, parts ...string) {
	c.t.Helper()
	testkit.Contains(c.t, string(c.call(tool, arguments)), parts...)
}

func (c cell) readsBack(uri string) {
	c.t.Helper()
	testkit.Equal(c.t, testkit.Texts(c.do("readResource", `{"uri":%q}`, uri).Get("contents"), "uri"), []string{uri})
}

var features = []struct {
	name   string
	goOnly bool // server-everything has no way to show it
	test   func(cell)
}{
	{"Tools, text", false, func(c cell) {
		testkit.Contains(c.t, string(c.do("listTools", `{}`)), `"h_echo"`)
		c.says("echo", `{"message":"größe 😀"}`, "größe 😀")
	}},
	{"Image", false, func(c cell) { c.says("get-tiny-image", `{}`, "image/png", "iVBORw0KGgoA") }},
	{"Audio", true, func(c cell) { c.says("get-sound", `{}`, "audio/wav", "UklGRg==") }},
	{"Structured output", false, func(c cell) {
		testkit.JSON(c.t, c.call("get-structured-content", `{"location":"New York"}`).Get("structuredContent", "temperature"), `33`)
	}},
	{"Links, embedded resources", false, func(c cell) {
		c.readsBack(slices.Max(testkit.Texts(c.call("get-resource-links", `{"count":1}`).Get("content"), "uri")))
		c.readsBack(slices.Max(testkit.Texts(c.call("get-resource-reference", `{}`).Get("content"), "resource", "uri")))
	}},
	{"Resources, templates", false, func(c cell) {
		c.readsBack(testkit.Texts(c.do("listResources", `{}`).Get("resources"), "uri")[0])
		c.readsBack(
			strings.Replace(testkit.Texts(c.do("listResourceTemplates", `{}`).Get("resourceTemplates"), "uriTemplate")[0], "{resourceId}", "7", 1),
		)
	}},
	{"Prompts, completion", false, func(c cell) {
		testkit.Contains(c.t, string(c.do("listPrompts", `{}`)), `"h_completable-prompt"`)
		testkit.Contains(c.t, string(c.do("getPrompt", `{"name":"h_completable-prompt","arguments":{"department":"Sales","name":"Eve"}}`)), "Eve")
		testkit.Contains(
			c.t,
			string(c.do("complete", `{"ref":{"type":"ref/prompt","name":"h_completable-prompt"},"argument":{"name":"department","value":"E"}}`)),
			"Engineering",
		)
	}},
	{"Progress", false, func(c cell) {
		c.call("trigger-long-running-operation", `{"duration":0.1,"steps":2}`)
		c.hear(`"total":2`)
	}},
	{"Sampling", false, func(c cell) { c.says("trigger-sampling-request", `{"prompt":"hello"}`, "sampled-word") }},
	{"Elicitation, form", false, func(c cell) { c.says("trigger-elicitation-request", `{}`, "elicited-word") }},
	{"Elicitation, URL", false, func(c cell) { c.says("trigger-url-elicitation", `{"url":"https://login.example"}`, "completed") }},
	{"Roots", false, func(c cell) { c.says("get-roots-list", `{}`, "root-word") }},
	{"Logging", false, func(c cell) {
		c.do("setLevel", `{"level":"debug"}`)
		c.heard = nil
		c.call("toggle-simulated-logging", `{}`)
		c.hear(wire.MethodLog)
	}},
	{"Resource updates", false, func(c cell) {
		c.do("subscribe", `{"uri":"mcpbridge://h/%s"}`, demoURI)
		c.heard = nil
		c.call("toggle-subscriber-updates", `{}`)
		c.hear(`"uri":"mcpbridge://h/` + demoURI)
	}},
	{"Resource list changes", false, func(c cell) {
		c.call("gzip-file-as-resource", `{"name":"added","data":"data:text/plain,x"}`)
		c.hear("resources/list_changed")
		testkit.Contains(c.t, string(c.do("listResources", `{}`)), "session/added")
	}},
	{"Tool and prompt list changes", true, func(c cell) {
		for list, operation := range map[string]string{"tools": "listTools", "prompts": "listPrompts"} {
			c.call("add", `{"to":"`+list+`"}`)
			c.hear(list + "/list_changed")
			testkit.Contains(c.t, string(c.do(operation, `{}`)), "h_added")
		}
	}},
	{"Cancellation", true, func(c cell) {
		testkit.JSON(
			c.t,
			c.do("callAndCancel", `{"name":"h_trigger-long-running-operation","arguments":{"for":"forever"}}`),
			`{"cancelled":true}`,
		)
		c.host.await("the call was cancelled")
	}},
}

// The test binary is the go-sdk server. Its role is set on the command line so that bridge-client does not have it.
func featuresCommand() []string { return []string{"--", "env", "E2E_ROLE=features", os.Args[0]} }

func startFeaturesHTTP(t *testing.T, address, revision string) (*process, string) {
	p := start(t, []string{"E2E_ROLE=features-http"}, os.Args[0], address, revision)
	return p, p.await(`listening on (\S+)\n`)
}

type matrixHost struct{ kind, revision string }

func (h matrixHost) publish(t *testing.T, s *server) *process {
	args := []string{"--name", "h", "--roots", "--protocol", h.revision}
	switch h.kind {
	case "everything":
		return s.publish(t, append(args, "--", peer("mcp-server-everything"))...)
	case "HTTP":
		p, address := startFeaturesHTTP(t, "127.0.0.1:0", h.revision)
		s.publish(t, append(args, "--url", "http://"+address)...)
		return p
	}
	return s.publish(t, append(args, featuresCommand()...)...)
}

func TestEveryAgentWithEveryHostAndTheManualSaysSo(t *testing.T) {
	t.Parallel()
	agents := [][2]string{{"go", wire.Stateful}, {"go", wire.Stateless}, {"1", wire.Stateful}, {"2", wire.Stateful}, {"2", wire.Stateless}}
	var hosts []matrixHost
	for _, revision := range slices.Backward(wire.Revisions) {
		hosts = append(hosts, matrixHost{"stdio", revision})
	}
	hosts = append(hosts, matrixHost{"HTTP", wire.Stateful}, matrixHost{"HTTP", wire.Stateless}, matrixHost{"everything", wire.Stateful})

	rows := make([]string, len(features))
	head, rule := "| Feature |", "|---|"
	for _, h := range hosts {
		passed := make([]int, len(features))
		for _, agent := range agents {
			t.Run(fmt.Sprint(h.kind, " ", h.revision, " with ", agent[0], " ", agent[1]), func(t *testing.T) {
				s := startServer(t)
				c := cell{host: h.publish(t, s)}
				if agent[0] == "go" {
					c.sdkAgent = goAgent(t, s, "/mcp", agent[1])
				} else {
					c.sdkAgent = typescriptAgent(t, s, "/mcp", agent[0], agent[1])
				}
				for i, feature := range features {
					if !feature.goOnly || h.kind != "everything" {
						t.Log(feature.name)
						feature.test(c)
						passed[i]++
					}
				}
			})
		}
		head, rule = head+" "+h.kind+" "+h.revision+" |", rule+"---|"
		for i, n := range passed {
			rows[i] += map[bool]string{true: fmt.Sprintf(" %d/%d |", n, len(agents)), false: " – |"}[n > 0]
		}
	}
	table := head + "\n" + rule + "\n"
	for i, feature := range features {
		table += "| " + feature.name + " |" + rows[i] + "\n"
	}
	if manual, _ := os.ReadFile("../../../docs/compatibility.md"); !strings.Contains(string(manual), table) {
		t.Fatalf("docs/compatibility.md should have:\n%s", table)
	}
}

func TestTaskOfServerEverythingRunsToItsResult(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.publish(t, "--name", "h", "--", peer("mcp-server-everything"))
	got := typescriptAgent(
		t,
		s,
		"/mcp",
		"1",
		wire.Stateful,
	).do("runTask", `{"name":"h_simulate-research-query","arguments":{"topic":"bridges"}}`)
	seen := got.Get("seen").Items()
	testkit.Contains(t, string(seen[len(seen)-1].Get("result")), "bridges")
	testkit.Equal(t, testkit.Texts(got.Get("listed", "tasks"), "taskId"), []string{seen[0].Get("task", "taskId").Text()})
}
