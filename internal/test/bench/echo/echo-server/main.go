// Command echo-server serves the benchmarks' tool. It is a program of its own so that, like a
// user's server, it has none of the bridge's data for its garbage collector to scan.
//
//	echo-server                 on standard input and output
//	echo-server direct TOKEN    over HTTP, with each revision under its own path
//	echo-server host URL        as the host "app" of a bridge, with MCPBRIDGE_TOKEN
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/bench/echo"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func main() {
	ctx := context.Background()
	switch {
	case len(os.Args) != 3:
		log.Fatal(echo.Server().Run(ctx, &mcp.StdioTransport{}))
	case os.Args[1] == "direct":
		log.Fatal(direct(ctx, os.Args[2]))
	default:
		log.Fatal(host(ctx, os.Args[2]))
	}
}

// direct answers in plain JSON, which is quicker than the default event stream.
func direct(ctx context.Context, token string) error {
	server, mux := echo.Server(), http.NewServeMux()
	for _, revision := range []string{wire.Stateful, wire.Stateless} {
		mux.Handle("/"+revision, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
			&mcp.StreamableHTTPOptions{Stateless: revision == wire.Stateless, JSONResponse: true}))
	}
	guard := auth.RequireBearerToken(func(_ context.Context, given string, _ *http.Request) (*auth.TokenInfo, error) {
		if given != token {
			return nil, auth.ErrInvalidToken
		}
		return &auth.TokenInfo{Expiration: time.Now().Add(time.Hour)}, nil
	}, nil)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("ready at http://%s\n", listener.Addr())
	return (&http.Server{Handler: guard(mux), ReadHeaderTimeout: time.Minute}).Serve(listener)
}

func host(ctx context.Context, url string) error {
	h, err := socketclient.Connect(ctx, echo.Server(), socketclient.Options{Name: "app", Bridge: url, Token: os.Getenv("MCPBRIDGE_TOKEN")})
	if err == nil {
		err = h.WaitAttached(ctx)
	}
	if err != nil {
		return err
	}
	fmt.Println("ready at", url)
	select {}
}
