// Package echo is the server behind every side of a comparison.
package echo

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Arguments are those of the tool.
type Arguments struct {
	Text string `json:"text"`
}

// Server has one tool, echo, which returns its text.
func Server() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "echo", Version: "1"}, nil)
	mcp.AddTool(
		server,
		&mcp.Tool{Name: "echo"},
		func(_ context.Context, _ *mcp.CallToolRequest, in Arguments) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: in.Text}}}, nil, nil
		},
	)
	return server
}
