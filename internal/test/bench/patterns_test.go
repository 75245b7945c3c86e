package bench

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// BenchmarkPatterns goes from a host through the log on disk to a pattern that matches the last event
// of each round, and on to an agent. The other patterns follow another type of the same host.
func BenchmarkPatterns(b *testing.B) {
	round := sized(20_000, 100)
	for _, others := range []int{0, sized(999, 2)} {
		b.Run(fmt.Sprint("others=", others), func(b *testing.B) {
			server := mcp.NewServer(&mcp.Implementation{Name: "source"}, nil)
			emitter := socketclient.AddEvent(server, socketclient.EventType[any, numbered]{Name: "n", Replay: round})
			socketclient.AddEvent(server, socketclient.EventType[any, numbered]{Name: "other"})
			url := startBridged(b, server, attach.Options{Data: b.TempDir()})
			agent, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(b.Context(),
				&mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: new(withToken)}}, nil)
			testkit.Check(b, err)
			defer agent.Close()
			call := func(tool string, arguments wire.Raw) wire.Raw {
				result, err := agent.CallTool(b.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
				testkit.Check(b, err)
				testkit.Equal(b, result.IsError, false)
				return wire.Marshal(result.StructuredContent)
			}
			const document = `{"name":"p%d","event":%q,"where":"event.data.n == 0"}`
			for i := range others {
				call("bridge_create_pattern", fmt.Appendf(nil, document, i, "app.other"))
			}
			wait := call("bridge_create_pattern", fmt.Appendf(nil, document, others, "app.n")).Get("wait").Object()
			for b.Loop() {
				for n := round - 1; n >= 0; n-- {
					testkit.Check(b, emitter.Emit(numbered{N: n}))
				}
				result := call("bridge_wait_for_event", wait.Raw())
				testkit.Equal(b, len(result.Get("events").Items()), 1)
				wait = wait.With("cursor", result.Get("cursor"))
			}
			b.ReportMetric(float64(b.N*round)/b.Elapsed().Seconds(), "events/s")
		})
	}
}
