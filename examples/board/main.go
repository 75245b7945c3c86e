// Command board runs a bridge, and serves a board of cards that agents edit through its tools:
//
//	go run ./examples/board
//
// With -bridge it serves only the page, for a bridge that is running already.
package main

import (
	"cmp"
	"context"
	"embed"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/cli"
)

//go:embed page
var files embed.FS

func main() {
	base := flag.String("bridge", "", "the `URL` of a running bridge, in place of one of its own")
	address := flag.String("listen", "127.0.0.1:7777", "the `address` of its own bridge")
	pageAddress := flag.String("page", "127.0.0.1:7780", "the `address` of the page")
	flag.Parse()

	console := *base
	if *base == "" {
		*base, console = startBridge(*address)
	}
	// The page has an origin of its own, as any page would, and imports the library from the bridge.
	page := http.NewServeMux()
	page.Handle("/", http.FileServerFS(must(fs.Sub(files, "page"))))
	page.Handle("/mcpbridge.js", http.RedirectHandler(strings.TrimRight(*base, "/")+"/mcpbridge.js", http.StatusFound))
	fmt.Printf(`1. Open the console:  %s
2. Open the board:    %s
   It shows a code. Approve that in the console.
3. Connect your agent (the console's "Set up" shows how), and ask it to plan something on the board.
   With no agent at hand, call the board's tools from the console.
`, console, serve(listen(*pageAddress), page))
	select {}
}

// startBridge uses the token and the pairings that bridge-server would. It returns its URL, and
// how to get into its console.
func startBridge(address string) (base, console string) {
	listener := listen(address) // first, since a bridge that has the address has the database too
	file := must(tokenfile.File(""))
	options := bridge.Options{Token: cmp.Or(os.Getenv(tokenfile.Variable), must(tokenfile.Ensure(file)))}
	handler := must(bridge.New(must(attach.New(attach.Options{Data: filepath.Dir(file)})), options))
	if base = serve(listener, handler); cli.IsTerminal(os.Stdout) {
		return base, must(handler.LoginLink(context.Background(), "", base))
	}
	return base, "bridge-server login --bridge " + base
}

func listen(address string) net.Listener {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		log.Fatalf("%v; choose another address with -listen or -page, or use a running bridge with -bridge URL", err)
	}
	return listener
}

func serve(listener net.Listener, handler http.Handler) string {
	go func() { log.Fatal((&http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}).Serve(listener)) }()
	return "http://" + listener.Addr().String()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
