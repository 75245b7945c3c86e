package socketclient_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func TestToolRunsOnlyAfterAYesHoweverLongThatTakes(t *testing.T) {
	for _, how := range []string{"connected", "mounted"} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			var runs atomic.Int32
			server := mcp.NewServer(&mcp.Implementation{Name: "s", Version: "1"}, nil)
			mcp.AddTool(server, &mcp.Tool{Name: "erase"}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
				runs.Add(1)
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "erased"}}}, nil, nil
			})
			server.AddReceivingMiddleware(socketclient.Confirm(func(_ context.Context, req *mcp.CallToolRequest) (bool, error) {
				time.Sleep(30 * time.Minute)
				session := socketclient.CallerOf(req).Session
				if session == "broken" {
					return true, errors.New("no screen")
				}
				return session == "yes", nil
			}))
			if how == "mounted" {
				testkit.Check(t, b.Mount(t.Context(), "app", server))
			} else {
				testkit.Check(t, connect(t, b, server, socketclient.Options{}).WaitAttached(t.Context()))
			}

			left := b.Sessionless("/mcp?session=yes").Call("app_erase")
			synctest.Wait()
			left.Cut() // its yes comes too late
			for session, want := range map[string]string{"yes": "erased", "no": "The user declined", "broken": "did not run: no screen"} {
				m := b.Sessionless("/mcp?session=" + session).Call("app_erase").Next()
				testkit.Contains(t, text(m), want)
				testkit.Equal(t, m.Body.Get("isError").IsTrue(), session != "yes")
			}
			testkit.Equal(t, runs.Load(), 1)
		})
	}
}
