package socketclient_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func TestResultThatIsNotJSONFailsAtOnce(t *testing.T) {
	for _, result := range []*mcp.CallToolResult{{StructuredContent: map[string]any{"n": math.NaN()}}, {Meta: mcp.Meta{"n": math.Inf(1)}}} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			server := whoCalls()
			server.AddTool(
				&mcp.Tool{Name: "odd", InputSchema: map[string]any{"type": "object"}},
				func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					return result, nil
				},
			)
			testkit.Check(t, connect(t, b, server, socketclient.Options{}).WaitAttached(t.Context()))
			testkit.Contains(t, text(b.Agent("/mcp", `{}`).Call("app_odd").Next()), "its result is not JSON")
		})
	}
}

func TestIDThatTheSDKWouldChangeIsRefusedUnderItsOwnDigits(t *testing.T) {
	f, transport := open(0)
	defer transport.Close()
	conn, err := transport.Connect(t.Context())
	testkit.Check(t, err)
	for _, id := range []string{"9007199254740993", "-9007199254740993", "1.5"} {
		f.in <- `{"jsonrpc":"2.0","id":` + id + `,"method":"ping"}`
		testkit.Contains(t, <-f.out, `"id":`+id+`,"error"`)
	}
	f.in <- `{"jsonrpc":"2.0","id":9007199254740992,"method":"ping"}`
	m, err := conn.Read(t.Context())
	testkit.Check(t, err)
	testkit.Equal(t, m.(*jsonrpc.Request).ID.Raw(), any(int64(1<<53)))
}

// unwritable is a socket whose writes fail.
type unwritable struct{ *fake }

var errWrite = errors.New("broken pipe")

func (unwritable) Write([]byte) error { return errWrite }

func TestFailedWriteIsNoCleanEndAndHidesNoCloseCode(t *testing.T) {
	refused := errors.New("closed with 4409")
	for _, want := range []error{errWrite, refused} {
		synctest.Test(t, func(t *testing.T) {
			f := &fake{in: make(chan string, 1), drop: make(chan error, 1), closed: make(chan struct{})}
			f.in <- `{"jsonrpc":"2.0","id":1,"method":"ping"}`
			if errors.Is(want, refused) {
				time.AfterFunc(time.Millisecond, func() { f.drop <- refused })
			}
			testkit.Equal(t, socketclient.Serve(t.Context(), whoCalls(), unwritable{f}, nil), want)
			testkit.Equal(t, f.codes, []int{1001})
		})
	}
}

func TestCallersSessionGoesToNoOtherPeerOfTheHandler(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		f, other := open(0)
		defer other.Close()
		conn, err := other.Connect(t.Context())
		testkit.Check(t, err)
		host := connect(t, b, newServer(func(ctx context.Context, _ *mcp.CallToolRequest) (string, error) {
			return "", conn.Write(ctx, &jsonrpc.Request{Method: "out"})
		}), socketclient.Options{})
		testkit.Check(t, host.WaitAttached(t.Context()))
		testkit.Check(t, b.Agent("/mcp?session=private", `{}`).Call("app_t").Next().Err())
		testkit.Equal(t, <-f.out, note("out"))
	})
}
