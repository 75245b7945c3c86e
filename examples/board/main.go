// Command board runs a bridge, and serves a board of cards that agents edit through its tools:
//
//	go run ./examples/board
//
// With -bridge it serves only the page, for a bridge that is running already.
package main

import (
	"context"
	"embed"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
)

//go:embed page
var files embed.FS

func main() {
	bridgeURL := flag.String("bridge", "", "the `URL` of a running bridge, in place of one of its own")
	address := flag.String("listen", "127.0.0.1:7777", "the `address` of its own bridge")
	pageAddress := flag.String("page", "127.0.0.1:7780", "the `address` of the page")
	flag.Parse()

	console := *bridgeURL
	if *bridgeURL == "" {
		*bridgeURL, console = startBridge(*address)
	}
	// The page has an origin of its own, as any page would. It bundles the library, so it works while the bridge is down.
	page := http.NewServeMux()
	page.Handle("/", http.FileServerFS(must(fs.Sub(files, "page"))))
	page.HandleFunc("/bridge-url", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, *bridgeURL) })
	fmt.Printf(`1. Open the console:  %s
2. Open the board:    %s
   It shows a code. Approve that in the console.
3. Connect your agent (the console's "Set up" shows how), and ask it to plan something on the board.
   With no agent at hand, call the board's tools from the console.
`, console, serve(listen(*pageAddress), page))
	select {}
}

// startBridge starts a bridge with the token and the pairings that bridge-server would use.
// It returns the bridge's URL, and how to get into its console.
func startBridge(address string) (url, console string) {
	listener := listen(address) // This comes first, since a bridge that has the address has the database too.
	dir := must(dataDir())
	registry := must(attach.New(attach.Options{Data: dir}))
	handler := must(bridge.New(registry, bridge.Options{Token: must(sharedToken(dir))}))
	url = serve(listener, handler)

	// A login link is a secret, so it is printed only to a terminal.
	if must(os.Stdout.Stat()).Mode()&os.ModeCharDevice == 0 {
		return url, "bridge-server login --bridge " + url
	}
	return url, must(handler.LoginLink(context.Background(), "", url))
}

func listen(address string) net.Listener {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		log.Fatalf("%v; choose another address with -listen or -page, or use a running bridge with -bridge URL", err)
	}
	return listener
}

// serve serves handler in the background, and returns its URL.
func serve(listener net.Listener, handler http.Handler) string {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { log.Fatal(server.Serve(listener)) }()
	return "http://" + listener.Addr().String()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
