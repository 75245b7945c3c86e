package bench

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const mib = 1 << 20

// TestMemory prints what bridge-server holds under loads that fill it. Without -report it only shows that it can.
func TestMemory(t *testing.T) {
	*tiny = !*report
	bin := build(t)
	t.Run("ended sessions", func(t *testing.T) {
		node, n := startNode(t), sized(300, 2)
		newFleet(t, node.url).grow(0, 1, oneTenant)
		before := node.live()
		for range n {
			agent := dialLight(t, target{url: node.url + "/mcp", tool: "h0_write", revision: wire.Stateful})
			stream := agent.listen(t)
			testkit.Check(t, agent.call(1, prose(400_000)))
			testkit.Check(t, stream.await(wire.MethodLog))
			testkit.Check(t, agent.leave())
			stream.close()
		}
		t.Logf("%d deleted sessions that had each read 400 KB of logs hold %.1f MiB of heap", n, (node.live()-before)/mib)
	})
	t.Run("list changes", func(t *testing.T) {
		server, streams, attaches := bin.server(t), sized(100, 2), sized(3000, 3)
		for range streams {
			go dialLight(t, target{url: server.url + "/mcp", revision: wire.Stateful}).listen(t).discard()
		}
		f, before := newFleet(t, server.url), server.resident()
		for range attaches {
			conn, err := f.attach("", "passing")
			testkit.Check(t, err)
			testkit.Check(t, conn.Close(websocket.StatusNormalClosure, ""))
		}
		t.Logf("with %d GET streams, %d attaches take it from %.0f to %.0f MiB", streams, attaches, before/mib, server.resident()/mib)
	})
	t.Run("streamed answers", func(t *testing.T) {
		server, sessions, calls, answer := bin.server(t), sized(30, 2), sized(128, 2), prose(250_000)
		newFleet(t, server.url).grow(0, 1, oneTenant)
		var group errgroup.Group
		for range sessions {
			agent := dialLight(t, target{url: server.url + "/mcp", tool: "h0_read", revision: wire.Stateful})
			group.Go(func() (err error) {
				for i := 0; i < calls && err == nil; i++ {
					err = agent.call(int64(i), answer)
				}
				return err
			})
		}
		testkit.Check(t, group.Wait())
		t.Logf("%d sessions that each read %d streamed answers of 250 KB take it to %.0f MiB", sessions, calls, server.peak()/mib)
	})
	for _, agents := range []int{20, 200} {
		t.Run(fmt.Sprint(agents, " large calls"), func(t *testing.T) {
			f := measureFlood(t, bin, sized(agents, 2))
			t.Logf(
				"%d calls of %d MB at once take it to %.0f MB; %d are answered in %.0f s, and %d refused; a small one takes %v, at most %v",
				f.agents,
				f.size/1e6,
				f.peak/1e6,
				f.answered.Load(),
				f.took.Seconds(),
				f.refused.Load(),
				f.small[len(f.small)/2],
				f.small[len(f.small)-1],
			)
		})
	}
}

// TestGrowth prints what one more tab costs beside few and many of its name, each with its own session and subscriber.
func TestGrowth(t *testing.T) {
	*tiny = !*report
	bin := build(t)
	for _, tabs := range sized([]int{60, 600}, []int{2}) {
		t.Run(fmt.Sprint(tabs), func(t *testing.T) {
			server, attaches := bin.server(t), sized(1000, 2)
			f := newFleet(t, server.url)
			for i := range tabs {
				_, err := f.attach("", fmt.Sprintf("tab&instance=%d&session=s%[1]d", i))
				testkit.Check(t, err)
				stream, err := subscribe(t, fmt.Sprint(server.url, "/mcp?session=s", i), "tab.n", "{}")
				testkit.Check(t, err)
				go stream.discard()
			}
			before := server.processorTime()
			for i := range attaches {
				conn, err := f.attach("", fmt.Sprintf("tab&instance=more%d&session=more%[1]d", i))
				testkit.Check(t, err)
				testkit.Check(t, conn.Close(websocket.StatusNormalClosure, ""))
			}
			each := (server.processorTime() - before).Seconds() * 1000 / float64(attaches)
			t.Logf("beside %d tabs, one more takes %.2f ms of processor time to attach and leave", tabs, each)
		})
	}
}

// peak returns the most bytes that the process has had resident. Off Linux it is what it has now.
func (p *process) peak() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	_, text, found := strings.Cut(string(status), "VmHWM:")
	if !found {
		return p.resident()
	}
	var kib float64
	_, err := fmt.Sscan(text, &kib)
	testkit.Check(p.t, err)
	return kib * 1024
}

// eventStream is an open HTTP response. It ends with its test at the latest.
type eventStream struct {
	body  io.Closer
	lines *bufio.Reader
}

func openStream(r *http.Request) (*eventStream, error) {
	response, err := (&withToken{http.Transport{DisableKeepAlives: true}}).RoundTrip(r) //nolint:bodyclose // close does
	if err != nil {
		return nil, err
	}
	return &eventStream{response.Body, bufio.NewReader(response.Body)}, nil
}

func (s *eventStream) close()   { _ = s.body.Close() }
func (s *eventStream) discard() { _, _ = io.Copy(io.Discard, s.lines) }

// await reads up to the next message of a method.
func (s *eventStream) await(method string) error {
	for {
		line, err := s.lines.ReadBytes('\n')
		if err != nil {
			return fmt.Errorf("waiting for %s: %w, after %.300q", method, err, line)
		}
		if bytes.Contains(line, []byte(`"`+method+`"`)) {
			return nil
		}
	}
}

// listen opens the GET stream of the agent's session.
func (l *light) listen(t testing.TB) *eventStream {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, l.url, nil)
	testkit.Check(t, err)
	r.Header = http.Header{"Accept": {"text/event-stream"}, "Mcp-Session-Id": {l.session}}
	stream, err := openStream(r)
	testkit.Check(t, err)
	return stream
}

// leave ends the agent's session and its connection.
func (l *light) leave() error {
	l.head = strings.Replace(l.head, http.MethodPost, http.MethodDelete, 1)
	_, err := l.post()
	return errors.Join(err, l.conn.Close())
}

// eventRequest returns a request of the Events extension, with more members of its params.
func eventRequest(t testing.TB, endpoint, method, name, arguments, more string) *http.Request {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{"name":%q,"arguments":%s%s,"_meta":{%q:%q,%q:{}}}}`,
		method, name, arguments, more, wire.MetaVersion, wire.Stateless, wire.MetaCapabilities)
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, endpoint, strings.NewReader(body))
	testkit.Check(t, err)
	r.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {wire.Stateless}, "Mcp-Method": {method}, "Mcp-Name": {name},
	}
	return r
}

// subscribe returns once the subscription is active.
func subscribe(t testing.TB, endpoint, name, arguments string) (*eventStream, error) {
	stream, err := openStream(eventRequest(t, endpoint, wire.MethodStreamEvents, name, arguments, ""))
	if err != nil {
		return nil, err
	}
	return stream, stream.await(wire.MethodEventsActive)
}
