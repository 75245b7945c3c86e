package bench

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	. "github.com/mcpbridge/mcpbridge/internal/testkit"
	"github.com/mcpbridge/mcpbridge/internal/wire"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

type echo struct {
	Text string `json:"text"`
}

// echoServer is behind every side of a comparison.
func echoServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "echo", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "echo"}, func(_ context.Context, _ *mcp.CallToolRequest, in echo) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: in.Text}}}, nil, nil
	})
	return server
}

// serveDirect serves each revision under its own path, with plain JSON answers, which are the quickest.
func serveDirect() error {
	server, mux := echoServer(), http.NewServeMux()
	for _, revision := range []string{wire.Stateful, wire.Stateless} {
		mux.Handle("/"+revision, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
			&mcp.StreamableHTTPOptions{Stateless: revision == wire.Stateless, JSONResponse: true}))
	}
	return serve(auth.RequireBearerToken(func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		if token != Token {
			return nil, auth.ErrInvalidToken
		}
		return &auth.TokenInfo{Expiration: time.Now().Add(time.Hour)}, nil
	}, nil)(mux))
}

func serveStdio() error { return echoServer().Run(context.Background(), &mcp.StdioTransport{}) }

// serveHost attaches as "app" to the bridge at its argument.
func serveHost() error {
	host, err := socketclient.Connect(context.Background(), echoServer(), socketclient.Options{Name: "app", Bridge: os.Args[1], Token: Token})
	if err == nil {
		err = host.WaitAttached(context.Background())
	}
	if err != nil {
		return err
	}
	fmt.Println("ready at", os.Args[1])
	select {}
}

const tenantHeader = "Bench-Tenant"

// serveNode is an embedded bridge that takes the tenant from a header. On /memory it collects its
// garbage, and gives the bytes of heap and stacks in use.
func serveNode() error {
	registry, err := attach.New(attach.Options{})
	if err != nil {
		return err
	}
	handler, err := bridge.New(registry, bridge.Options{Token: Token, Authenticate: func(r *http.Request) (*bridge.Identity, error) {
		return &bridge.Identity{Tenant: r.Header.Get(tenantHeader)}, nil
	}})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/", handler)
	mux.HandleFunc("/memory", func(w http.ResponseWriter, _ *http.Request) {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&m)
		fmt.Fprint(w, m.HeapInuse+m.StackInuse)
	})
	return serve(mux)
}

func serve(handler http.Handler) error {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("ready at http://%s\n", listener.Addr())
	return http.Serve(listener, handler)
}

func listen(b *testing.B, handler http.Handler) string {
	server := httptest.NewServer(handler)
	b.Cleanup(server.Close)
	return server.URL
}

// startBridged runs a bridge and its host "app" in this process, and returns the URL of /mcp.
func startBridged(b *testing.B, server *mcp.Server, settings attach.Options) string {
	registry, err := attach.New(settings)
	Check(b, err)
	handler, err := bridge.New(registry, bridge.Options{Token: Token})
	Check(b, err)
	url := listen(b, handler)
	b.Cleanup(registry.Close)
	host, err := socketclient.Connect(b.Context(), server, socketclient.Options{Name: "app", Bridge: url, Token: Token})
	Check(b, err)
	Check(b, host.WaitAttached(b.Context()))
	return url + "/mcp"
}
