package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// sdkAgent is a client of an official SDK. Its operations are those of peers/agent.mjs.
type sdkAgent struct {
	t     *testing.T
	start func(operation string, params wire.Raw)
	lines chan string
	heard []string // what hosts have sent
}

func (a *sdkAgent) next() string {
	a.t.Helper()
	select {
	case line, ok := <-a.lines:
		if ok {
			return line
		}
	case <-time.After(patience):
	}
	a.t.Fatalf("the agent said no more after %q", a.heard)
	return ""
}

// do returns the result of an operation that must succeed.
func (a *sdkAgent) do(operation, params string, args ...any) wire.Raw {
	a.t.Helper()
	a.start(operation, wire.Raw(fmt.Sprintf(params, args...)))
	for {
		line := a.next()
		switch kind, value, _ := strings.Cut(line, " "); kind {
		case "result":
			return wire.Raw(value)
		case "error":
			a.t.Fatalf("%s %s: %s", operation, fmt.Sprintf(params, args...), value)
		}
		a.heard = append(a.heard, line)
	}
}

// hear waits for a notification whose line has this text, and forgets all so far.
func (a *sdkAgent) hear(text string) {
	a.t.Helper()
	for !slices.ContainsFunc(a.heard, func(line string) bool { return strings.Contains(line, text) }) {
		a.heard = append(a.heard, a.next())
	}
	a.heard = nil
}

func typescriptAgent(t *testing.T, s *server, path, major, revision string) *sdkAgent {
	cmd := command([]string{"TOKEN=" + s.token()}, "node", "peers/agent.mjs", major, s.url+path, revision)
	cmd.Stderr = t.Output() // Given this process's own pipe, Node would make it non-blocking, which cuts long reports short.
	stdin, err := cmd.StdinPipe()
	testkit.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	testkit.Check(t, err)
	testkit.Check(t, cmd.Start())
	a := &sdkAgent{t: t, lines: make(chan string, 1000), start: func(operation string, params wire.Raw) {
		fmt.Fprintf(stdin, `{"operation":%q,"params":%s}`+"\n", operation, params)
	}}
	go func() {
		defer close(a.lines)
		lines := bufio.NewScanner(stdout)
		for lines.Buffer(nil, 64<<20); lines.Scan(); {
			a.lines <- lines.Text()
		}
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return a
}

type withToken struct {
	token string
	http.Transport
}

func (w *withToken) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+w.token)
	return w.Transport.RoundTrip(r)
}

func goAgent(t *testing.T, s *server, path, revision string) *sdkAgent {
	transport := &withToken{token: s.token()}
	t.Cleanup(transport.CloseIdleConnections)
	return goAgentOn(t, &mcp.StreamableClientTransport{Endpoint: s.url + path, HTTPClient: &http.Client{Transport: transport}}, revision)
}

//nolint:staticcheck // the stateless revision deprecates sampling, roots and logs, and agents still use them
func goAgentOn(t *testing.T, transport mcp.Transport, revision string) *sdkAgent {
	a, progressed := &sdkAgent{t: t, lines: make(chan string, 1000)}, make(chan struct{}, 1000)
	client := mcp.NewClient(&mcp.Implementation{Name: "go-agent", Version: "1.0.0"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{
			RootsV2:     &mcp.RootCapabilities{ListChanged: true},
			Elicitation: &mcp.ElicitationCapabilities{Form: &mcp.FormElicitationCapabilities{}, URL: &mcp.URLElicitationCapabilities{}},
		},
		CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Role: "assistant", Model: "m", Content: &mcp.TextContent{Text: "sampled-word"}}, nil
		},
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			if req.Params.Mode == "url" {
				return &mcp.ElicitResult{Action: "accept"}, nil
			}
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "elicited-word"}}, nil
		},
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			if req.Params.ProgressToken == "cancel" {
				progressed <- struct{}{}
			}
		},
		ToolListChangedHandler:     func(context.Context, *mcp.ToolListChangedRequest) {},
		PromptListChangedHandler:   func(context.Context, *mcp.PromptListChangedRequest) {},
		ResourceListChangedHandler: func(context.Context, *mcp.ResourceListChangedRequest) {},
	})
	client.AddRoots(&mcp.Root{URI: "file:///root-word"})
	client.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			a.lines <- method + " " + string(wire.Marshal(req.GetParams()))
			return next(ctx, method, req)
		}
	})
	session, err := client.Connect(context.WithoutCancel(t.Context()), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	testkit.Check(t, err)
	t.Cleanup(func() { _ = session.Close() })
	testkit.Equal(t, session.InitializeResult().ProtocolVersion, revision)

	meta := mcp.Meta{"progressToken": 1}
	operations := map[string]func(context.Context, wire.Raw) (any, error){
		"listTools": typed(session.ListTools), "listPrompts": typed(session.ListPrompts), "getPrompt": typed(session.GetPrompt),
		"listResources": typed(session.ListResources), "listResourceTemplates": typed(session.ListResourceTemplates),
		"readResource": typed(session.ReadResource), "complete": typed(session.Complete),
		"callTool": typed(func(ctx context.Context, p *mcp.CallToolParams) (any, error) {
			p.Meta = maps.Clone(meta)
			return session.CallTool(ctx, p)
		}),
		"callAndCancel": typed(func(ctx context.Context, p *mcp.CallToolParams) (any, error) {
			ctx, cancel := context.WithCancel(ctx)
			go func() { <-progressed; cancel() }()
			p.Meta = mcp.Meta{"progressToken": "cancel"}
			_, err := session.CallTool(ctx, p)
			return map[string]bool{"cancelled": errors.Is(err, context.Canceled)}, nil
		}),
		"subscribe": typed(func(ctx context.Context, p *mcp.SubscribeParams) (any, error) {
			err := session.Subscribe(ctx, p)
			if revision == wire.Stateless && err == nil { // it does not wait for this itself
				a.hear(`"resourceSubscriptions":["` + p.URI)
			}
			return nil, err
		}),
		"setLevel": typed(func(ctx context.Context, p *mcp.SetLoggingLevelParams) (any, error) {
			if revision == wire.Stateless {
				meta[wire.MetaLogLevel] = p.Level
				return nil, nil
			}
			return nil, session.SetLoggingLevel(ctx, p)
		}),
	}
	a.start = func(operation string, params wire.Raw) {
		if result, err := operations[operation](t.Context(), params); err != nil {
			a.lines <- "error " + err.Error()
		} else {
			a.lines <- "result " + string(wire.Marshal(result))
		}
	}
	return a
}

func typed[P, R any](operation func(context.Context, *P) (R, error)) func(context.Context, wire.Raw) (any, error) {
	return func(ctx context.Context, raw wire.Raw) (any, error) {
		var params P
		if err := json.Unmarshal(raw, &params); err != nil {
			return nil, err
		}
		return operation(ctx, &params)
	}
}
