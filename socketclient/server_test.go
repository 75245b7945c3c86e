package socketclient_test

import (
	"runtime"
	"testing"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func TestServerIsFreedThoughAnEventsMatchRefersToIt(t *testing.T) {
	type tick struct{ N int }
	server := mcp.NewServer(&mcp.Implementation{Name: "clock"}, nil)
	socketclient.AddEvent(server, socketclient.EventType[tick, tick]{Name: "tick", Match: func(_, _ tick) bool { return server != nil }})
	pointer := weak.Make(server)
	runtime.GC()
	testkit.Equal(t, pointer.Value() == nil, true)
}
