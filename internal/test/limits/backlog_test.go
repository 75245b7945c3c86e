package limits

import (
	"bytes"
	"io"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// backlog is a link that does not run, so that all that is sent on it waits.
type backlog struct{ *rpc.Link }

func newBacklog(largestMessage int) backlog {
	socket, _ := wire.Pipe()
	return backlog{rpc.New(socket, "the host", largestMessage)}
}

// sized returns a message that counts as a little under n bytes.
func sized(n int) *wire.Message {
	return wire.New("m", wire.Object{}.With("x", wire.Raw(`"`+xs(n-400)+`"`)))
}

// calls sends about n bytes in calls of one size, and returns the refusal of a small one after those.
func (b backlog) calls(n, size int) string {
	m := sized(size)
	for range n / size {
		_ = b.Start(b.NextID(), m, func(*wire.Message) {})
	}
	return problem(b.Start(b.NextID(), wire.New("m", nil), func(*wire.Message) {}))
}

func TestHostsThatDoNotRead(t *testing.T) {
	check(t, []edge{
		{name: "bytes before calls are refused", limit: 64 * mib, step: 128 * kib, past: "has not read", unit: func(_ *testing.T, n int) string {
			return newBacklog(mib).calls(n, 128*kib)
		}},
		{
			name:  "the same with larger messages",
			limit: 2 * 33 * mib,
			step:  128 * kib,
			past:  "has not read",
			unit: func(_ *testing.T, n int) string {
				return newBacklog(33*mib).calls(n, 128*kib)
			},
		},
		{name: "small calls behind large ones", limit: 4 * mib, step: 128 * kib, past: "has not read", unit: func(t *testing.T, n int) string {
			b := newBacklog(mib)
			testkit.Equal(t, b.calls(65*mib, mib), "")
			return b.calls(n, 128*kib)
		}},
		{
			name:  "bytes before the socket is closed",
			limit: 128 * mib,
			step:  2 * mib,
			past:  "does not read",
			unit: func(_ *testing.T, n int) string {
				b, m := newBacklog(mib), sized(mib)
				for range n / mib {
					b.Send(m)
				}
				return problem(b.Err())
			},
		},
		{name: "pongs", limit: mib, step: 8 * kib, past: "EOF", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, testkit.URL+"/attach?name=app", nil)
			testkit.Check(t, err)
			r.Header = http.Header{
				"Authorization": {"Bearer " + testkit.Token}, "Connection": {"Upgrade"}, "Upgrade": {"websocket"},
				"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {xs(22) + "=="}, "Sec-Websocket-Protocol": {"mcp"},
			}
			response, err := b.Client.Do(r)
			testkit.Check(t, err)
			defer response.Body.Close()
			const pong = 127
			socket, ping := response.Body.(io.ReadWriter), []byte("\x89\xfd\x00\x00\x00\x00"+xs(125))
			for range 20 { // the network has room for a few writes
				_, _ = socket.Write(ping)
				synctest.Wait()
			}
			go func() { _, _ = socket.Write(bytes.Repeat(ping, n/pong)) }()
			synctest.Wait()
			_, err = io.CopyN(io.Discard, socket, int64(n))
			return problem(err)
		}},
	})
}
