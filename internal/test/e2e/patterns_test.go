package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

type service struct {
	Service string `json:"service"`
}

func init() {
	// Its events are in its memory, and die with it.
	roles["forgetful"] = func() {
		server := mcp.NewServer(&mcp.Implementation{Name: "ci"}, nil)
		deploy := socketclient.AddEvent(server, socketclient.EventType[any, service]{Name: "deploy"})
		socketclient.AddEvent(server, socketclient.EventType[any, service]{Name: "health"})
		mcp.AddTool(
			server,
			&mcp.Tool{Name: "deploy"},
			func(_ context.Context, _ *mcp.CallToolRequest, s service) (*mcp.CallToolResult, any, error) {
				return nil, nil, deploy.Emit(s)
			},
		)
		host, err := socketclient.Connect(
			context.Background(),
			server,
			socketclient.Options{Name: "ci", Bridge: os.Args[1], Token: os.Getenv("TOKEN")},
		)
		if err != nil || host.WaitAttached(context.Background()) != nil {
			panic(err)
		}
		fmt.Println("attached")
		select {}
	}
	// Its events are the lines of a file, and its cursors count them.
	roles["journal"] = func() {
		ctx, header := context.Background(), http.Header{"Authorization": {"Bearer " + os.Getenv("TOKEN")}}
		conn, _, err := websocket.Dial( //nolint:bodyclose // the library closes it
			ctx,
			os.Args[1]+"/attach?name=ci",
			&websocket.DialOptions{HTTPHeader: header, Subprotocols: []string{"mcp"}},
		)
		for err == nil {
			var frame []byte
			_, frame, err = conn.Read(ctx)
			if err == nil && wire.Raw(frame).Get("id") != nil {
				err = conn.Write(
					ctx,
					websocket.MessageText,
					fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, wire.Raw(frame).Get("id"), answerFromJournal(frame)),
				)
			}
		}
	}
}

func answerFromJournal(request wire.Raw) string {
	switch request.Get("method").Text() {
	case wire.MethodInitialize:
		return `{"protocolVersion":"2025-11-25","serverInfo":{"name":"ci","version":"1"},` +
			`"capabilities":{"extensions":{"io.modelcontextprotocol/events":{}}}}`
	case wire.MethodListEvents:
		fmt.Println("attached")
		return `{"events":[{"name":"deploy","delivery":["poll"]},{"name":"health","delivery":["poll"]}]}`
	case wire.MethodPollEvents:
		content, _ := os.ReadFile(os.Args[2]) // none is an empty journal
		lines := strings.Split(string(content), "\n")
		var events []wire.Raw
		if from, err := strconv.Atoi(request.Get("params", "cursor").Text()); err == nil {
			for _, line := range lines[from : len(lines)-1] {
				if wire.Raw(line).Get("name").Text() == request.Get("params", "name").Text() {
					events = append(events, wire.Raw(line))
				}
			}
		}
		return fmt.Sprintf(`{"events":%s,"cursor":"%d"}`, wire.Array(events), len(lines)-1)
	}
	return "{}"
}

// patternAgent is a go-sdk client, which knows nothing of events but the tools.
type patternAgent struct {
	*testing.T
	session *mcp.ClientSession
}

func (a patternAgent) call(tool, arguments string) wire.Raw {
	a.Helper()
	result, err := a.session.CallTool(a.Context(), &mcp.CallToolParams{Name: tool, Arguments: wire.Raw(arguments)})
	testkit.Check(a, err)
	if result.IsError {
		a.Fatalf("%s", wire.Marshal(result))
	}
	return wire.Marshal(result.StructuredContent)
}

// await returns the data of the next event after the cursor in wait.
func (a patternAgent) await(wait wire.Raw) wire.Raw {
	a.Helper()
	events := a.call("bridge_wait_for_event", string(wait.Object().With("timeoutMs", wire.Int(patience.Milliseconds())).Raw())).
		Get("events").
		Items()
	testkit.Equal(a, len(events) > 0, true)
	return events[0].Get("data")
}

func TestAHostIsKilledInsideAWindow(t *testing.T) {
	t.Parallel()
	for role, want := range map[string]string{"journal": `matched "blog" []`, "forgetful": `inconclusive "shop" [instance_changed]`} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			s, journal := startServer(t, "--poll-floor", "50ms"), filepath.Join(t.TempDir(), "journal")
			client := &http.Client{Transport: &withToken{token: s.token()}}
			defer client.CloseIdleConnections()
			session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(t.Context(),
				&mcp.StreamableClientTransport{Endpoint: s.url + "/mcp?session=chat", HTTPClient: client}, nil)
			testkit.Check(t, err)
			defer session.Close()
			a, lines := patternAgent{t, session}, ""
			launch := func() *process {
				host := start(t, []string{"E2E_ROLE=" + role, "TOKEN=" + s.token()}, os.Args[0], s.url, journal)
				host.await("attached")
				return host
			}
			happen := func(name, to string) {
				lines += fmt.Sprintf(
					`{"eventId":"%s-%s","name":%[1]q,"timestamp":%[3]s,"data":{"service":%[2]q}}`+"\n",
					name,
					to,
					wire.Marshal(time.Now()),
				)
				testkit.Check(t, os.WriteFile(journal+".new", []byte(lines), 0o600))
				testkit.Check(t, os.Rename(journal+".new", journal))
			}

			host := launch()
			outcomes := a.call("bridge_create_pattern", `{"name":"unhealthy","by":"event.data.service","lateness":"3s","clockError":0,
				"notFollowedBy":{"first":"ci.deploy","then":"ci.health","within":"6s"}}`).Get("wait")
			deploys := a.call("bridge_create_pattern", `{"name":"deployed","event":"ci.deploy"}`).Get("wait")
			if role == "journal" {
				happen("deploy", "shop")
				happen("deploy", "blog")
			} else {
				a.call("ci_deploy", `{"service":"shop"}`)
			}
			a.await(deploys)
			testkit.Check(t, host.Process.Kill())
			host.wait()
			happen("health", "shop")
			launch()

			got := a.await(outcomes)
			testkit.Equal(t, fmt.Sprintf("%s %s %v", got.Get("outcome").Text(), got.Get("key"), testkit.Texts(got.Get("doubts"), "cause")), want)
			detail := a.call("bridge_inspect_pattern", `{"name":"unhealthy"}`)
			testkit.Equal(t, []int{len(detail.Get("outcomes").Items()), len(detail.Get("pending").Items())}, []int{1, 0})
		})
	}
}

func TestPatternFilesFromAShell(t *testing.T) {
	t.Parallel()
	const file = "../../../examples/patterns/ticks.yaml"
	s := startServer(t)
	bad := t.TempDir() + "/bad.yaml"
	testkit.Check(t, os.WriteFile(bad, []byte("name: bad\ncount: {of: tick, times: 3, within: 1s}\n"), 0o600))
	testkit.Contains(t, run(t, 1, s.env, built("bridge-client"), "pattern", "create", bad), "bad.yaml, pattern 1: count.of.event: ")
	s.client(t, "pattern", "create", file, "--session", "early")
	testkit.Contains(t, s.client(t, "pattern", "list", "--session", "early"), "waits for a host or sender of ticker.tick")
	start(t, s.env, built("ticker"), "-interval", "50ms").await("attached")
	watch := start(t, s.env, built("bridge-client"), "watch", "bridge.pattern", `{"name":"three-ticks"}`, "--count", "1")
	watch.await("watching")
	testkit.Equal(t, s.client(t, "pattern", "create", file), "three-ticks is active\nticker-silent is active\n")
	testkit.Equal(t, len(wire.Raw(watch.await(`(\{.*\})\n`)).Get("data", "events").Items()), 3)

	testkit.Check(t, s.Process.Kill())
	s.wait()
	s.launch(t, strings.TrimPrefix(s.url, "http://"))
	testkit.Contains(t, s.client(t, "pattern", "show", "three-ticks"), "active", "source", "covered until 20", "\nmatched ")
	testkit.Contains(t, s.client(t, "pattern", "dry-run", file, "--since", "1h"), "three-ticks: ", "\nmatched ", "ticker-silent: 0 matched")
	testkit.Equal(t, s.client(t, "pattern", "delete", "three-ticks"), "three-ticks is deleted\n")
	testkit.Equal(t, s.client(t, "pattern", "list"), "ticker-silent  active  0 matched, 0 inconclusive\n")
	testkit.Equal(t, s.client(t, "pattern", "list", "--session", "other"), "")
}
