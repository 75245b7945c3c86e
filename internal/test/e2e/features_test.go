package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func init() {
	roles["features"] = func() { _ = featureServer().Run(context.Background(), &mcp.StdioTransport{}) }
	roles["features-http"] = func() {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", os.Args[1])
		if err != nil {
			panic(err)
		}
		fmt.Println("listening on", listener.Addr())
		server := featureServer()
		panic(http.Serve(listener, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
			&mcp.StreamableHTTPOptions{Stateless: os.Args[2] == wire.Stateless, PropagateRequestCancellation: true})))
	}
}

const demoURI = "demo://resource/dynamic/text/1"

// featureServer is a go-sdk server with the names of server-everything, so that one script tests both.
//
//nolint:staticcheck // the stateless revision deprecates sampling, roots and logs, and servers still use them
func featureServer() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "features", Version: "1.0.0"}, &mcp.ServerOptions{
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		CompletionHandler: func(context.Context, *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{"Engineering"}}}, nil
		},
	})
	say := func(text string) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	}
	tool := func(name string, run func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult) {
		s.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}},
			func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return run(ctx, req), nil
			})
	}
	fixed := func(name string, result mcp.CallToolResult) {
		tool(name, func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult { return new(result) })
	}
	// In a stateful revision go-sdk turns the round into a nested request.
	asking := func(name string, request func(arguments string) mcp.InputRequest) {
		tool(name, func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
			if answer := req.Params.InputResponses["q"]; answer != nil {
				return say("completed: " + string(wire.Marshal(answer)))
			}
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": request(string(req.Params.Arguments))}}
		})
	}
	read := func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "a resource"}}}, nil
	}
	prompt := func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{
			Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: fmt.Sprint(req.Params.Arguments)}}},
		}, nil
	}
	s.AddResource(&mcp.Resource{Name: "static", URI: "demo://resource/static/document/a.md"}, read)
	s.AddResourceTemplate(&mcp.ResourceTemplate{Name: "text", URITemplate: "demo://resource/dynamic/text/{resourceId}"}, read)
	s.AddPrompt(&mcp.Prompt{Name: "completable-prompt"}, prompt)

	tool("echo", func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
		return say(string(req.Params.Arguments))
	})
	tool("get-env", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		return say(strings.Join(os.Environ(), "\n"))
	})
	fixed(
		"get-tiny-image",
		mcp.CallToolResult{Content: []mcp.Content{&mcp.ImageContent{MIMEType: "image/png", Data: []byte("\x89PNG\r\n\x1a\n\x00")}}},
	)
	fixed("get-sound", mcp.CallToolResult{Content: []mcp.Content{&mcp.AudioContent{MIMEType: "audio/wav", Data: []byte("RIFF")}}})
	fixed("get-structured-content", mcp.CallToolResult{StructuredContent: map[string]int{"temperature": 33}})
	fixed("get-resource-links", mcp.CallToolResult{Content: []mcp.Content{&mcp.ResourceLink{Name: "link", URI: demoURI}}})
	fixed(
		"get-resource-reference",
		mcp.CallToolResult{Content: []mcp.Content{&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: demoURI, Text: "x"}}}},
	)
	tool("trigger-long-running-operation", func(ctx context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
		_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1, Total: 2})
		if strings.Contains(string(req.Params.Arguments), "forever") {
			<-ctx.Done()
			fmt.Fprintln(os.Stderr, "the call was cancelled")
		}
		return say("done")
	})
	tool("toggle-simulated-logging", func(ctx context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
		_ = req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "info", Data: "a message"})
		return say("done")
	})
	tool("toggle-subscriber-updates", func(ctx context.Context, _ *mcp.CallToolRequest) *mcp.CallToolResult {
		_ = s.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: demoURI})
		return say("done")
	})
	tool("gzip-file-as-resource", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		s.AddResource(&mcp.Resource{Name: "added", URI: "demo://resource/session/added"}, read)
		return say("done")
	})
	tool("add", func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
		if strings.Contains(string(req.Params.Arguments), "prompts") {
			s.AddPrompt(&mcp.Prompt{Name: "added"}, prompt)
		} else {
			fixed("added", mcp.CallToolResult{})
		}
		return say("done")
	})
	asking("trigger-sampling-request", func(string) mcp.InputRequest {
		return &mcp.CreateMessageParams{MaxTokens: 10, Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: "hello"}}}}
	})
	asking("trigger-elicitation-request", func(arguments string) mcp.InputRequest {
		return &mcp.ElicitParams{Message: arguments, RequestedSchema: wire.Raw(`{"type":"object","properties":{"name":{"type":"string"}}}`)}
	})
	asking("trigger-url-elicitation", func(string) mcp.InputRequest {
		return &mcp.ElicitParams{Mode: "url", Message: "log in", URL: "https://login.example", ElicitationID: "e"}
	})
	asking("get-roots-list", func(string) mcp.InputRequest { return &mcp.ListRootsParams{} })
	return s
}
