package attach_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/attach"
)

func clock() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "clock"}, nil)
	for _, name := range []string{"read", "set"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "noon"}}}, nil, nil
		})
	}
	return server
}

// call prints what an agent in this process gets from a tool.
func call(ctx context.Context, registry *attach.Registry, tool string) {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).
		Connect(ctx, registry.Transport(attach.Agent{Session: "chat-1"}), nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	if result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool}); err != nil {
		fmt.Println(err)
	} else {
		fmt.Println(result.Content[0].(*mcp.TextContent).Text)
	}
}

func Example() {
	ctx := context.Background()
	registry, err := attach.New(attach.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer registry.Close()
	if err := registry.Mount(ctx, "clock", clock()); err != nil {
		fmt.Println(err)
	}
	call(ctx, registry, "clock_read")
	// Output: noon
}

func ExampleRegistry_Tenant() {
	ctx := context.Background()
	registry, err := attach.New(attach.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer registry.Close()
	if err := registry.Tenant("acme").Mount(ctx, "clock", clock()); err != nil {
		fmt.Println(err)
	}
	call(ctx, registry.Tenant("acme"), "clock_read")
	call(ctx, registry.Tenant("globex"), "clock_read")
	// Output:
	// noon
	// calling "tools/call": host "clock" is not connected
}

func ExampleOptions_authorize() {
	ctx := context.Background()
	registry, err := attach.New(attach.Options{
		Authorize: func(_ context.Context, r attach.Request) error {
			if r.Host == "clock" && r.Name == "set" {
				return errors.New("agents may only read the clock")
			}
			return nil
		},
		Audit: func(r attach.Record) { fmt.Println("audit:", r.Session, r.Host, r.Name, r.Outcome) },
	})
	if err != nil {
		log.Fatal(err)
	}
	defer registry.Close()
	if err := registry.Mount(ctx, "clock", clock()); err != nil {
		fmt.Println(err)
	}
	call(ctx, registry, "clock_set")
	// Output:
	// audit: chat-1 clock set forbidden
	// calling "tools/call": agents may only read the clock
}
