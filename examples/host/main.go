// Command host attaches one tool to the bridge on this machine. Start bridge-server, run this, and try:
//
//	bridge-client call hello_greet '{"name": "Ada"}'
package main

import (
	"context"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/socketclient"
)

func greet(_ context.Context, req *mcp.CallToolRequest, in struct {
	Name string `json:"name"`
}) (*mcp.CallToolResult, any, error) {
	text := "Hello, " + in.Name + ", from session " + socketclient.CallerOf(req).Session
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
}

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "hello", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "greet", Description: "Greet someone by name."}, greet)
	host, err := socketclient.Connect(context.Background(), server, socketclient.Options{
		Name:    "hello",
		OnState: func(state socketclient.State, cause error) { log.Println(state, cause) },
	})
	if err == nil {
		err = host.Wait() // returns only if the bridge refuses it for good
	}
	log.Fatal(err)
}
