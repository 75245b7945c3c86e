package relay_test

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// BenchmarkCall counts the allocations of one call, those of its scripted agent and host included.
func BenchmarkCall(b *testing.B) {
	for name, tool := range map[string]struct{ path, name string }{"shared": {"/mcp", "app_save"}, "direct": {"/mcp/app", "save"}} {
		b.Run(name, func(b *testing.B) {
			server := testkit.Start(b, attach.Options{}, bridge.Options{})
			host, agent := server.Host("name=app", "save"), server.Agent(tool.path, `{}`)
			b.ReportAllocs()
			for b.Loop() {
				host.Serve(agent.Call(tool.name))
			}
		})
	}
}
