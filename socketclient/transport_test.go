package socketclient_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fake is a socket whose peer is the test. A frame that starts with # is binary.
type fake struct {
	in, out  chan string
	drop     chan error
	closed   chan struct{}
	codes    []int
	closeErr error

	reported []error
	ends     []error
}

func open(maxMessage int) (*fake, *socketclient.Transport) {
	f := &fake{in: make(chan string, 10), out: make(chan string, 10), drop: make(chan error), closed: make(chan struct{})}
	return f, socketclient.NewTransport(f, &socketclient.TransportOptions{
		MaxMessage: maxMessage,
		OnError:    func(err error) { f.reported = append(f.reported, err) },
		OnClose:    func(err error) { f.ends = append(f.ends, err) },
	})
}

func (f *fake) Read() ([]byte, bool, error) {
	select {
	case frame := <-f.in:
		return []byte(frame), strings.HasPrefix(frame, "#"), nil
	case err := <-f.drop:
		return nil, false, err
	case <-f.closed:
		return nil, false, net.ErrClosed
	}
}

func (f *fake) Write(frame []byte) error { f.out <- string(frame); return nil }

func (f *fake) Close(code int, _ string) error {
	f.codes = append(f.codes, code)
	close(f.closed)
	return f.closeErr
}

func note(method string) string { return fmt.Sprintf(`{"jsonrpc":"2.0","method":%q}`, method) }

func nextMethod(t *testing.T, conn mcp.Connection) string {
	t.Helper()
	m, err := conn.Read(t.Context())
	testkit.Check(t, err)
	return m.(*jsonrpc.Request).Method
}

func TestEarlyFramesAreKeptInOrderAndBadOnesReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, transport := open(0)
		defer transport.Close()
		frames := []string{note("first"), "not json", "#" + note("binary"), `{"jsonrpc":"2.0","id":5,"method":"m","params":1}`, note("second")}
		for _, frame := range frames {
			f.in <- frame
		}
		synctest.Wait()
		conn, err := transport.Connect(t.Context())
		testkit.Check(t, err)
		f.in <- note("third")
		testkit.Equal(t, []string{nextMethod(t, conn), nextMethod(t, conn), nextMethod(t, conn)}, []string{"first", "second", "third"})
		testkit.Contains(t, fmt.Sprint(f.reported), "not valid JSON", "binary", "params must be an object")
		testkit.Contains(t, <-f.out, `"id":5,"error"`)
		testkit.Check(t, conn.Write(t.Context(), &jsonrpc.Request{Method: "out"}))
		testkit.Equal(t, <-f.out, note("out"))
		_, err = transport.Connect(t.Context())
		testkit.Contains(t, fmt.Sprint(err), "already connected")
	})
}

func TestEarlyFramesAreDroppedIfTheSocketEndsFirst(t *testing.T) {
	for _, cause := range []error{io.EOF, errors.New("cut")} {
		synctest.Test(t, func(t *testing.T) {
			f, transport := open(0)
			f.in <- note("early")
			synctest.Wait()
			f.drop <- cause
			synctest.Wait()
			_, err := transport.Connect(t.Context())
			testkit.Equal(t, errors.Is(err, mcp.ErrConnectionClosed), true)
			testkit.Check(t, transport.Close())
			testkit.Equal(t, f.ends, map[bool][]error{true: {nil}, false: {cause}}[errors.Is(cause, io.EOF)])
		})
	}
}

func TestTooManyEarlyFramesCloseTheSocket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, transport := open(1024)
		for range 5 {
			f.in <- `{"jsonrpc":"2.0","method":"m","params":{"x":"` + strings.Repeat("x", wire.Headroom) + `"}}`
		}
		synctest.Wait()
		testkit.Check(t, transport.Close())
		testkit.Equal(t, f.codes, []int{1008})
		testkit.Contains(t, fmt.Sprint(f.ends), "limit")
	})
}

func TestCloseSends1000OnceAndReturnsTheSocketsError(t *testing.T) {
	f, transport := open(0)
	f.closeErr = errors.New("stuck")
	conn, err := transport.Connect(t.Context())
	testkit.Check(t, err)
	testkit.Equal(t, []error{conn.Close(), transport.Close()}, []error{f.closeErr, f.closeErr})
	testkit.Equal(t, f.codes, []int{1000})
	testkit.Equal(t, f.ends, []error{nil})
	testkit.Equal(t, errors.Is(conn.Write(t.Context(), &jsonrpc.Request{Method: "late"}), mcp.ErrConnectionClosed), true)
	testkit.Equal(t, len(f.out), 0)
	_, err = conn.Read(t.Context())
	testkit.Equal(t, err, io.EOF)
}

func TestSDKClientAndServerMakeARoundTripOverTwoTransports(t *testing.T) {
	a, b := wire.Pipe()
	server := newServer(func(_ context.Context, req *mcp.CallToolRequest) (string, error) {
		return string(req.Params.Arguments), nil
	})
	serving, err := server.Connect(t.Context(), socketclient.NewTransport(a, nil), nil)
	testkit.Check(t, err)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(t.Context(), socketclient.NewTransport(b, nil), nil)
	testkit.Check(t, err)
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "t", Arguments: map[string]int{"n": 9007199254740993}})
	testkit.Check(t, err)
	testkit.Equal(t, result.Content[0].(*mcp.TextContent).Text, `{"n":9007199254740993}`)
	testkit.Check(t, session.Close())
	testkit.Check(t, serving.Wait())
}

// newServer has one tool, t.
func newServer(tool func(context.Context, *mcp.CallToolRequest) (string, error)) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "host"}, nil)
	server.AddTool(
		&mcp.Tool{Name: "t", InputSchema: map[string]any{"type": "object"}},
		func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			text, err := tool(ctx, req)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, err
		},
	)
	return server
}
