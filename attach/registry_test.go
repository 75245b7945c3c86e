package attach_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// asker has one tool, ask, which returns its own name and what the agent's user says.
func asker(name string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: name}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "ask"}, func(ctx context.Context, req *mcp.CallToolRequest, _ any) (*mcp.CallToolResult, any, error) {
		answer, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: "well?"})
		if err != nil {
			return nil, nil, err
		}
		return nil, map[string]string{name: socketclient.CallerOf(req).Session + " " + answer.Action}, nil
	})
	return server
}

func newRegistry(t *testing.T) *attach.Registry {
	registry, err := attach.New(attach.Options{Reserved: []string{"own"}})
	testkit.Check(t, err)
	t.Cleanup(registry.Close)
	return registry
}

// dial attaches a host over a socket in memory, and returns the outcome of serving it.
func dial(t *testing.T, registry *attach.Registry, name string) <-chan error {
	ours, theirs := wire.Pipe()
	served := make(chan error, 1)
	go func() { _ = socketclient.Serve(t.Context(), asker("socket"), theirs, nil) }()
	go func() { served <- registry.Serve(t.Context(), ours, attach.Host{Name: name}) }()
	synctest.Wait()
	return served
}

func TestEmbedderCallsHostsFromItsOwnLoopWithNoHTTP(t *testing.T) {
	for _, revision := range []string{wire.Stateful, wire.Stateless} {
		synctest.Test(t, func(t *testing.T) {
			registry, changes := newRegistry(t), make(chan struct{}, 10)
			session, err := mcp.NewClient(&mcp.Implementation{Name: "loop"}, &mcp.ClientOptions{
				ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes <- struct{}{} },
				ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					return &mcp.ElicitResult{Action: "decline"}, nil
				},
			}).Connect(t.Context(), registry.Transport(attach.Agent{Session: "s"}), &mcp.ClientSessionOptions{ProtocolVersion: revision})
			testkit.Check(t, err)
			defer session.Close()
			testkit.Equal(t, session.InitializeResult().ProtocolVersion, revision)
			synctest.Wait()
			dial(t, registry, "app")
			<-changes
			testkit.Check(t, registry.Mount(t.Context(), "own", asker("mounted")))
			for tool, want := range map[string]string{"app_ask": "map[socket:s decline]", "own_ask": "map[mounted:s decline]"} {
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool})
				testkit.Check(t, err)
				testkit.Equal(t, fmt.Sprint(result.StructuredContent), want)
			}
		})
	}
}

func TestHostsStayOutOfTheMountedServersStatusAndNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := newRegistry(t)
		dial(t, registry, "app")
		squatter := dial(t, registry, "db")
		ours, theirs := mcp.NewInMemoryTransports()
		mounted, err := asker("db").Connect(t.Context(), theirs, nil)
		testkit.Check(t, err)
		testkit.Check(t, registry.MountTransport(t.Context(), "db", ours))
		testkit.Equal(t, errors.Is(<-squatter, attach.ErrReserved), true)
		testkit.Equal(t, registry.Mounted(), map[string]error{"db": nil})
		testkit.Equal(t, len(registry.Hosts()), 1)
		testkit.Equal(t, registry.Hosts()[0].Name, "app")
		testkit.Equal(t, errors.Is(registry.Mount(t.Context(), "db", asker("twice")), attach.ErrReserved), true)

		testkit.Check(t, mounted.Close())
		synctest.Wait()
		testkit.Equal(t, registry.Mounted()["db"] != nil, true)
		for _, name := range []string{"db", "own", "bridge"} {
			testkit.Equal(t, errors.Is(<-dial(t, registry, name), attach.ErrReserved), true)
		}
		testkit.Check(t, registry.Mount(t.Context(), "db", asker("again")))
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	for want, options := range map[string]attach.Options{
		"43 to 64": {NameLength: 65}, "1 GiB": {MaxMessage: 10}, "positive": {CallTimeout: -1}, "reserved": {Reserved: []string{"A"}},
	} {
		_, err := attach.New(options)
		testkit.Contains(t, fmt.Sprint(err), want)
	}
}
