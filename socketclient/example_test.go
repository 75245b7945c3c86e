package socketclient_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/coder/websocket"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// startBridge stands in for bridge-server, with the token "secret". It also returns an agent of that
// bridge, whose session is chat-1.
func startBridge(ctx context.Context) (url string, agent *mcp.ClientSession, stop func()) {
	registry := must(attach.New(attach.Options{}))
	server := httptest.NewServer(must(bridge.New(registry, bridge.Options{Token: "secret"})))
	agent = must(mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, registry.Transport(attach.Agent{Session: "chat-1"}), nil))
	return server.URL, agent, func() {
		check(agent.Close())
		registry.Close()
		server.Close()
	}
}

func call(ctx context.Context, agent *mcp.ClientSession, tool string, arguments any) string {
	result := must(agent.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments}))
	return result.Content[0].(*mcp.TextContent).Text
}

// greeter returns a server with the tool greet.
func greeter() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "hello", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "greet"}, func(_ context.Context, req *mcp.CallToolRequest, _ any) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Hello, " + socketclient.CallerOf(req).Session}}}, nil, nil
	})
	return server
}

func ExampleConnect() {
	ctx := context.Background()
	url, agent, stop := startBridge(ctx)
	defer stop()

	host := must(socketclient.Connect(ctx, greeter(), socketclient.Options{Name: "hello", Bridge: url, Token: "secret"}))
	defer host.Close()
	check(host.WaitAttached(ctx))

	fmt.Println(call(ctx, agent, "hello_greet", nil))
	// Output: Hello, chat-1
}

func ExampleConnect_shortLivedTokens() {
	ctx := context.Background()
	url, _, stop := startBridge(ctx)
	defer stop()

	host := must(socketclient.Connect(ctx, greeter(), socketclient.Options{
		Name: "hello", Bridge: url,
		GetToken: func(context.Context) (string, error) {
			fmt.Println("fetching a token") // from your backend, or an oauth2.TokenSource
			return "secret", nil
		},
	}))
	defer host.Close()
	check(host.WaitAttached(ctx))

	fmt.Println(host.State())
	// Output:
	// fetching a token
	// attached <nil>
}

func ExampleHost_Claim() {
	ctx := context.Background()
	url, agent, stop := startBridge(ctx)
	defer stop()

	// Two windows of one app each serve their own conversation.
	for _, session := range []string{"chat-1", "chat-2"} {
		server := mcp.NewServer(&mcp.Implementation{Name: "editor"}, nil)
		mcp.AddTool(server, &mcp.Tool{Name: "window"}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
			return nil, map[string]string{"shows": session}, nil
		})
		host := must(socketclient.Connect(ctx, server, socketclient.Options{Name: "editor", Bridge: url, Token: "secret", Sessions: []string{}}))
		defer host.Close()
		check(host.WaitAttached(ctx))
		check(host.Claim(ctx, session))
	}

	fmt.Println(call(ctx, agent, "editor_window", nil))
	// Output: {"shows":"chat-1"}
}

func ExampleConfirm() {
	ctx := context.Background()
	url, agent, stop := startBridge(ctx)
	defer stop()

	server := greeter()
	server.AddReceivingMiddleware(socketclient.Confirm(func(_ context.Context, req *mcp.CallToolRequest) (bool, error) {
		fmt.Printf("May %s call %s?\n", socketclient.CallerOf(req).Session, req.Params.Name)
		return false, nil
	}))
	host := must(socketclient.Connect(ctx, server, socketclient.Options{Name: "hello", Bridge: url, Token: "secret"}))
	defer host.Close()
	check(host.WaitAttached(ctx))

	fmt.Println(call(ctx, agent, "hello_greet", nil))
	// Output:
	// May chat-1 call greet?
	// The user declined, so the tool did not run.
}

func ExampleAddEvent() {
	ctx := context.Background()
	url, agent, stop := startBridge(ctx)
	defer stop()

	type file struct {
		Path string `json:"path"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "editor"}, nil)
	saved := socketclient.AddEvent(server, socketclient.EventType[any, file]{Name: "file.saved"})
	host := must(socketclient.Connect(ctx, server, socketclient.Options{Name: "editor", Bridge: url, Token: "secret"}))
	defer host.Close()
	check(host.WaitAttached(ctx))

	// The agent gets a cursor, and then what has happened since.
	var batch struct {
		Cursor string
		Events []struct{ Data file }
	}
	wait := func(arguments map[string]any) {
		check(json.Unmarshal([]byte(call(ctx, agent, "bridge_wait_for_event", arguments)), &batch))
	}
	wait(map[string]any{"name": "editor.file.saved", "timeoutMs": 0})
	check(saved.Emit(file{Path: "notes.md"}))
	wait(map[string]any{"name": "editor.file.saved", "cursor": batch.Cursor})

	fmt.Println(batch.Events[0].Data.Path)
	// Output: notes.md
}

// With no bridge, a program can accept a host's socket itself and be its client.
func ExampleServe() {
	ctx := context.Background()
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		transport := socketclient.NewTransport(socketclient.WebSocket(must(websocket.Accept(w, r, nil)), 0), nil)
		session := must(mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, transport, nil))
		defer session.Close()
		fmt.Println(must(session.ListTools(ctx, nil)).Tools[0].Name)
	}))
	defer listener.Close()

	conn, _, err := websocket.Dial(ctx, listener.URL, nil) //nolint:bodyclose // the library closes it
	check(err)
	fmt.Println(socketclient.Serve(ctx, greeter(), socketclient.WebSocket(conn, 0), nil))
	// Output:
	// greet
	// <nil>
}
