package bench

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

const (
	tenantHeader = "Bench-Tenant"
	// dataVariable gives the node a data directory. It then keeps events for a minute, and lets webhooks reach loopback.
	dataVariable = "BENCH_DATA"
)

// serveNode is an embedded bridge that takes the tenant from a header. On /memory it collects its
// garbage, and gives the bytes of heap and stacks in use, the bytes of live objects, and the number of goroutines.
func serveNode() error {
	settings := attach.Options{Data: os.Getenv(dataVariable)}
	if settings.Data != "" {
		settings.Events = attach.EventOptions{Retain: time.Minute, AllowWebhooks: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}
	}
	registry, err := attach.New(settings)
	if err != nil {
		return err
	}
	handler, err := bridge.New(registry, bridge.Options{Token: testkit.Token, Authenticate: func(r *http.Request) (*bridge.Identity, error) {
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
		fmt.Fprint(w, m.HeapInuse+m.StackInuse, m.HeapAlloc, runtime.NumGoroutine())
	})
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("ready at http://%s\n", listener.Addr())
	return http.Serve(listener, mux)
}

func listen(b *testing.B, handler http.Handler) string {
	server := httptest.NewServer(handler)
	b.Cleanup(server.Close)
	return server.URL
}

// startBridged runs a bridge and its host "app" in this process, and returns the URL of /mcp.
func startBridged(b *testing.B, server *mcp.Server, settings attach.Options) string {
	registry, err := attach.New(settings)
	testkit.Check(b, err)
	handler, err := bridge.New(registry, bridge.Options{Token: testkit.Token})
	testkit.Check(b, err)
	url := listen(b, handler)
	b.Cleanup(registry.Close)
	host, err := socketclient.Connect(b.Context(), server, socketclient.Options{Name: "app", Bridge: url, Token: testkit.Token})
	testkit.Check(b, err)
	testkit.Check(b, host.WaitAttached(b.Context()))
	return url + "/mcp"
}
