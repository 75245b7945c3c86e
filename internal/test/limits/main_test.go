package limits

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	kib, mib = 1 << 10, 1 << 20
	day      = 24 * time.Hour
	moment   = int(time.Millisecond)
	call     = wire.MethodCallTool
)

// edge is one limit. Its figure is written out as the docs have it, and is never the code's constant.
type edge struct {
	name  string
	limit int
	// step is how far from the limit both tries are. With zero they are at the limit and one past it.
	step int
	// past is part of what happens past the limit.
	past     string
	settings attach.Options

	// An edge has one of these. Each returns what went wrong, or "".
	try  func(t *testing.T, b *testkit.Bridge, n int) string      // does what needs n, on a new bridge
	unit func(t *testing.T, n int) string                         // likewise, with none
	fill func(t *testing.T, b *testkit.Bridge) func(n int) string // returns what adds the nth of something
}

// rarePings spares a test that waits for days the pings of those days.
var rarePings = attach.Options{Keepalive: 100 * day}

func check(t *testing.T, edges []edge) {
	for _, e := range edges {
		t.Run(e.name, func(t *testing.T) {
			under, over := e.limit-e.step, e.limit+max(e.step, 1)
			judge := func(t *testing.T, n int, got string) {
				t.Helper()
				if n <= under && got != "" || n > under && (got == "" || !strings.Contains(got, e.past)) {
					t.Fatalf("%d against the limit of %d gave %.500q; past it should come %q", n, e.limit, got, e.past)
				}
			}
			if e.fill != nil {
				testkit.RunWith(t, e.settings, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
					for n, add := 1, e.fill(t, b); n <= over; n++ {
						judge(t, n, add(n))
					}
				})
				return
			}
			for _, n := range []int{under, over} {
				if e.unit != nil {
					synctest.Test(t, func(t *testing.T) { judge(t, n, e.unit(t, n)) })
				} else {
					testkit.RunWith(t, e.settings, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) { judge(t, n, e.try(t, b, n)) })
				}
			}
		})
	}
}

// wait lets n nanoseconds pass, and all that they bring about.
func wait(n int) {
	synctest.Wait()
	time.Sleep(time.Duration(n))
	synctest.Wait()
}

func xs(n int) string { return strings.Repeat("x", n) }

// padded puts as many letters in the place of @ as make the text n bytes long.
func padded(text string, n int) string { return strings.Replace(text, "@", xs(n-len(text)+1), 1) }

// series joins n items, each with its number in the place of #.
func series(n int, item, between string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, between)
}

// failure returns a response's error, or the text of a tool's.
func failure(m *wire.Message) string {
	if m.Body.Get("isError").IsTrue() {
		return string(m.Body.Get("content"))
	}
	return string(m.Error)
}

func problem(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func unless(fine bool, format string, args ...any) string {
	if fine {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// lost compares how many of n things are left.
func lost(n, left int) string { return unless(left == n, "%d lost", n-left) }

// notices returns the messages of one method that have come to a host or on a stream.
func notices(peer interface{ Drain() []*wire.Message }, method string) string {
	var text string
	for _, m := range peer.Drain() {
		if m.Method == method {
			text += string(m.Payload())
		}
	}
	return text
}

// dialled returns the close frame with which a host is refused, after it has sent these messages.
func dialled(b *testkit.Bridge, query string, messages ...string) string {
	h := b.Dial(query, testkit.Script{}, testkit.From("", testkit.Token))
	for _, m := range messages {
		h.Send("%s", m)
	}
	return ending(h)
}

// ending ends a host's socket, and returns the close frame that the bridge had sent before.
func ending(h *testkit.ScriptedHost) string {
	synctest.Wait()
	h.Cut()
	closed := h.Closed()
	return unless(closed.Code == 0, "%d %s", closed.Code, closed.Reason)
}

// piped is a host in this process, for where a WebSocket would take too long.
type piped struct {
	wire.Socket
	ended chan error
}

// pipe attaches one that has the tool t. The function gets what is left after the handshake, and returns
// the result of a request or "" for none.
func pipe(t *testing.T, b *testkit.Bridge, who attach.Host, answer func(*piped, *wire.Message) string) *piped {
	ours, theirs := wire.Pipe()
	p := &piped{ours, make(chan error, 1)}
	go func() { p.ended <- b.Serve(context.WithoutCancel(t.Context()), theirs, who) }()
	go func() {
		for {
			frame, _, err := ours.Read()
			if err != nil {
				return
			}
			m, _ := wire.Parse(frame)
			result := "{}"
			switch m.Method {
			case wire.MethodInitialize:
				result = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"tasks":{}}}`
			case wire.MethodListTools:
				result = `{"tools":[{"name":"t","inputSchema":{"type":"object"}}]}`
			case wire.MethodPing, wire.MethodInitialized, wire.MethodAttached:
			default:
				result = answer(p, m)
			}
			if m.IsRequest() && result != "" {
				p.send(`"id":%s,"result":%s`, m.ID, result)
			}
		}
	}()
	synctest.Wait()
	return p
}

func (p *piped) send(format string, args ...any) {
	_ = p.Write(fmt.Appendf(nil, `{"jsonrpc":"2.0",`+format+`}`, args...)) // a closed socket shows in ended
}

func agree(*piped, *wire.Message) string  { return "{}" }
func ignore(*piped, *wire.Message) string { return "" }

// inner is an agent in this process, likewise.
type inner struct {
	t         *testing.T
	conn      mcp.Connection
	lastID    int
	responses chan *jsonrpc.Response

	mu     sync.Mutex
	others int // requests and notifications that it got
}

func innerAgent(t *testing.T, b *testkit.Bridge, view attach.Agent) *inner {
	conn, err := b.Transport(view).Connect(t.Context())
	testkit.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	a := &inner{t: t, conn: conn, responses: make(chan *jsonrpc.Response, 5000)}
	go func() {
		for {
			m, err := conn.Read(context.Background())
			if err != nil {
				return
			}
			if response, ok := m.(*jsonrpc.Response); ok {
				a.responses <- response
				continue
			}
			a.mu.Lock()
			a.others++
			a.mu.Unlock()
		}
	}()
	testkit.Equal(t, a.do(wire.MethodInitialize, `{"protocolVersion":"2025-11-25","capabilities":%s}`, testkit.Capable), "")
	return a
}

func (a *inner) start(method, params string, args ...any) {
	a.lastID++
	id, _ := jsonrpc.MakeID(float64(a.lastID))
	testkit.Check(a.t, a.conn.Write(a.t.Context(), &jsonrpc.Request{ID: id, Method: method, Params: fmt.Appendf(nil, params, args...)}))
}

// do returns the request's error, or "" if it has succeeded or is still in flight when all is at rest.
func (a *inner) do(method, params string, args ...any) string {
	a.start(method, params, args...)
	synctest.Wait()
	if len(a.responses) == 0 {
		return ""
	}
	response := <-a.responses
	return problem(response.Error) + failure(wire.Result(wire.Raw(response.Result).Object()))
}

func (a *inner) heard() int {
	synctest.Wait()
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.others
}
