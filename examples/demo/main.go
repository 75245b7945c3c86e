// Command demo runs a bridge, a host and an agent in one process, joined by real sockets on
// loopback, and shows one call going through.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func main() {
	if err := run(context.Background(), rand.Text()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, token string) error {
	registry, err := attach.New(attach.Options{})
	if err != nil {
		return err
	}
	handler, err := bridge.New(registry, bridge.Options{Token: token})
	if err != nil {
		return err
	}
	server := httptest.NewServer(handler)
	defer server.Close()
	defer registry.Close()
	fmt.Println("bridge  listens on", server.URL)

	host, err := socketclient.Connect(ctx, calculator(), socketclient.Options{Name: "calc", Bridge: server.URL, Token: token})
	if err != nil {
		return err
	}
	defer host.Close()
	if err := host.WaitAttached(ctx); err != nil {
		return err
	}
	fmt.Println(`host    has dialled in as "calc"; it has no open port`)
	return agent(ctx, server.URL+"/mcp?session=chat-1", token)
}

type terms struct {
	A int `json:"a"`
	B int `json:"b"`
}

func calculator() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "calc", Version: "1.0.0"}, nil)
	add := func(_ context.Context, req *mcp.CallToolRequest, in terms) (*mcp.CallToolResult, any, error) {
		fmt.Printf("host    runs add for session %q\n", socketclient.CallerOf(req).Session)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(in.A + in.B)}}}, nil, nil
	}
	mcp.AddTool(server, &mcp.Tool{Name: "add"}, add)
	return server
}

// agent is a plain MCP client that knows nothing of the bridge.
func agent(ctx context.Context, endpoint, token string) error {
	client := mcp.NewClient(&mcp.Implementation{Name: "demo", Version: "1.0.0"}, nil)
	transport := &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: &http.Client{Transport: bearer(token)}}
	session, err := client.Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		if !strings.HasPrefix(tool.Name, "bridge_") { // the bridge has some tools of its own
			fmt.Println("agent   sees", tool.Name)
		}
	}
	fmt.Println("agent   calls calc_add with 19 and 23")
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "calc_add", Arguments: terms{19, 23}})
	if err != nil {
		return err
	}
	fmt.Println("agent   gets", result.Content[0].(*mcp.TextContent).Text)
	return nil
}

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}
