package limits

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// plainPost leaves the reading of the response to the test.
func plainPost(t *testing.T, b *testkit.Bridge, body io.Reader) (*http.Response, error) {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, testkit.URL+"/mcp", body)
	testkit.Check(t, err)
	r.Header = http.Header{"Authorization": {"Bearer " + testkit.Token}, "Content-Type": {mcphttp.JSON}}
	return b.Client.Do(r)
}

func statelessHost(b *testkit.Bridge) *testkit.ScriptedHost {
	return b.Scripted("name=app", testkit.Script{Revision: wire.Stateless, Lists: map[string][]string{"tools": {"t"}}})
}

// pinAmong has the session s pin a host, when others have had so many pins for a time.
func pinAmong(t *testing.T, b *testkit.Bridge, others, age int) string {
	pins, made := make([]routing.Pin, others), time.Now().UnixNano()
	for i := range pins {
		pins[i] = routing.Pin{Session: strconv.Itoa(i), Name: "app", Instance: "i", Made: made}
	}
	nodeOf(b).Default.Table.SetPins(pins)
	pipe(t, b, attach.Host{Name: "app", Instance: "i"}, agree)
	wait(age)
	return failure(b.Sessionless("/mcp?session=s").Do(call, `{"name":"bridge_use_host","arguments":{"name":"app","instance":"i"}}`))
}

func TestAgentsSessions(t *testing.T) {
	check(t, []edge{
		{name: "idle time", limit: int(day), step: moment, past: "unknown_session", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			a := b.Agent("/mcp", `{}`)
			wait(n)
			return failure(a.Do(wire.MethodPing, `{}`))
		}},
		{
			name:  "requests in flight",
			limit: 4096,
			past:  "this session has reached the limit of 4096",
			fill: func(t *testing.T, b *testkit.Bridge) func(int) string {
				pipe(t, b, attach.Host{Name: "h0"}, ignore)
				pipe(t, b, attach.Host{Name: "h1"}, ignore)
				a := innerAgent(t, b, attach.Agent{})
				return func(n int) string { return a.do(call, `{"name":"h%d_t"}`, n%2) }
			},
		},
		{name: "subscribed resources", limit: 1024, past: "1024", fill: func(t *testing.T, b *testkit.Bridge) func(int) string {
			pipe(t, b, attach.Host{Name: "app"}, agree)
			a := innerAgent(t, b, attach.Agent{Host: "app"})
			return func(n int) string { return a.do(wire.MethodSubscribe, `{"uri":"a://%d"}`, n) }
		}},
		{name: "resources in one listen", limit: 1024, past: "1024", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			pipe(t, b, attach.Host{Name: "app"}, agree)
			m := b.Stateless("/mcp/app", `{}`).Do(wire.MethodListen, `{"notifications":{"resourceSubscriptions":[%s]}}`, series(n, `"a://#"`, ","))
			return failure(m) + lost(n, len(m.Body.Get("notifications", "resourceSubscriptions").Items()))
		}},
		{name: "a subscribed URI", limit: 8192, past: "8192", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			pipe(t, b, attach.Host{Name: "app"}, agree)
			return failure(b.Agent("/mcp/app", `{}`).Do(wire.MethodSubscribe, `{"uri":%q}`, padded("a://@", n)))
		}},
		{name: "patterns in tools", limit: 256, past: "256", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			return failure(b.Sessionless("/mcp?tools="+series(n, "t#", ",")).Do(wire.MethodPing, `{}`))
		}},
		{name: "a pattern in tools", limit: 256, past: "256", try: queried("tools")},
		{
			name:  "pins",
			limit: 100_000,
			past:  "100000 pins",
			try:   func(t *testing.T, b *testkit.Bridge, n int) string { return pinAmong(t, b, n-1, 0) },
		},
		{
			name:     "age of pins that make no room",
			limit:    int(day),
			step:     moment,
			past:     "made room",
			settings: rarePings,
			try: func(t *testing.T, b *testkit.Bridge, n int) string {
				return unless(pinAmong(t, b, 100_000, n) != "", "made room")
			},
		},
		{
			name:     "age of a pin",
			limit:    int(7 * day),
			step:     moment,
			past:     "unpinned",
			settings: rarePings,
			try: func(t *testing.T, b *testkit.Bridge, n int) string {
				testkit.Equal(t, pinAmong(t, b, 0, 0), "")
				wait(n)
				hosts := b.Sessionless("/mcp?session=s").Call("bridge_list_hosts").Next().Body.Get("structuredContent", "hosts")
				return unless(hosts.Items()[0].Get("pinned").IsTrue(), "unpinned")
			},
		},
	})
}

func TestAgentsRounds(t *testing.T) {
	// answering returns the failure of a call whose agent answers every question.
	answering := func(a *testkit.Agent, s *testkit.Stream) string {
		for m := s.Next(); ; m = s.Next() {
			if m.IsResponse() {
				return failure(m)
			}
			a.Reply(m, `{"roots":[]}`)
		}
	}
	asking := func(b *testkit.Bridge, rounds, inputs int) string {
		h, a := statelessHost(b), b.Agent("/mcp", testkit.Capable)
		s, done := a.Call("app_t"), make(chan string, 1)
		go func() { done <- answering(a, s) }()
		for range rounds {
			h.Reply(h.Expect(call), `{"resultType":"input_required","inputRequests":{%s}}`, series(inputs, `"#":{"method":"roots/list"}`, ","))
		}
		for _, m := range h.Drain() {
			h.Reply(m, `{}`)
		}
		return <-done
	}
	check(t, []edge{
		{name: "rounds", limit: 32, past: "too_many_rounds", try: func(_ *testing.T, b *testkit.Bridge, n int) string { return asking(b, n, 1) }},
		{name: "inputs", limit: 64, past: "too_many_inputs", try: func(_ *testing.T, b *testkit.Bridge, n int) string { return asking(b, 1, n) }},
		{
			name:  "time for the next round",
			limit: int(15 * time.Minute),
			step:  moment,
			past:  "invalid_state",
			try: func(_ *testing.T, b *testkit.Bridge, n int) string {
				h, a := b.Host("name=app", "t"), b.Stateless("/mcp", testkit.Capable)
				s, m := a.Call("app_t"), h.Expect(call)
				h.Send(`"id":1,"method":"roots/list"`)
				round := s.Next().Body
				wait(n)
				s = a.Start(
					call,
					`{"name":"app_t","requestState":%s,"inputResponses":{%q:{}}}`,
					round.Get("requestState"),
					round.Get("inputRequests").Object()[0].Key,
				)
				synctest.Wait()
				h.Reply(m, `{}`)
				return failure(s.Next())
			},
		},
	})
}

// log has a host send n bytes of logs, in pieces of this size as the bridge counts them.
func log(h *testkit.ScriptedHost, n, piece int) {
	for range n / piece {
		h.Write(padded(`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"@"}}`, piece-64))
		synctest.Wait()
	}
}

// ended makes a call that is answered on a stream, with a result of about this size. It returns the ID of the stream's start.
func ended(t *testing.T, h *testkit.ScriptedHost, a *testkit.Agent, size int) string {
	s, m := a.Call("app_t"), h.Expect(call)
	s.Status()
	synctest.Wait()
	start := s.LastID()
	h.Reply(m, `{"x":"%s"}`, xs(size))
	testkit.Check(t, s.Next().Err())
	synctest.Wait()
	return start
}

func resumed(a *testkit.Agent, id string) string {
	s := a.Get(id)
	defer s.Cut()
	return unless(s.Status() == http.StatusOK, "%d", s.Status())
}

func lossNotice(s *testkit.Stream) string {
	return s.Drain()[0].Body.Get("data", "reason").Text()
}

func TestAgentsStreams(t *testing.T) {
	check(t, []edge{
		{
			name:  "time to send a body",
			limit: int(5 * time.Minute),
			step:  moment,
			past:  "could not be read",
			try: func(t *testing.T, b *testkit.Bridge, n int) string {
				body, rest := io.Pipe()
				go func() {
					_, _ = io.WriteString(rest, `{"jsonrpc":"2.0","id":1,`)
					time.Sleep(time.Duration(n))
					_, _ = io.WriteString(rest, `"method":"ping"}`)
					_ = rest.Close()
				}()
				response, err := plainPost(t, b, body)
				testkit.Check(t, err)
				defer response.Body.Close()
				answer, _ := io.ReadAll(response.Body)
				wait(int(time.Second))
				return string(wire.Raw(answer).Get("error"))
			},
		},
		{
			name:  "time to accept a MiB",
			limit: int(time.Minute),
			step:  moment,
			past:  "EOF",
			try: func(t *testing.T, b *testkit.Bridge, n int) string {
				pipe(t, b, attach.Host{Name: "app"}, func(*piped, *wire.Message) string { return `{"x":"` + xs(2*mib) + `"}` })
				response, err := plainPost(t, b, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"app_t"}}`))
				testkit.Check(t, err)
				defer response.Body.Close()
				for range 2 {
					wait(n)
					if err == nil {
						_, err = io.CopyN(io.Discard, response.Body, mib)
					}
				}
				return problem(err)
			},
		},
		{
			name:  "unread on the GET stream",
			limit: 4 * mib,
			step:  128 * kib,
			past:  "messages_lost",
			try: func(_ *testing.T, b *testkit.Bridge, n int) string {
				h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
				h.Serve(a.Call("app_t"))
				log(h, n, 64*kib)
				return lossNotice(a.Get(""))
			},
		},
		{name: "replay", limit: mib, step: 32 * kib, past: "messages_lost", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
			s, m := a.Call("app_t"), h.Expect(call)
			s.Status()
			synctest.Wait()
			start := s.LastID()
			log(h, n, 16*kib)
			h.Reply(m, `{}`)
			s.Body()
			return lossNotice(a.Get(start))
		}},
		{name: "ended streams", limit: 256, past: "410", fill: func(t *testing.T, b *testkit.Bridge) func(int) string {
			h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
			var first string
			return func(n int) string {
				if start := ended(t, h, a, 0); n == 1 {
					first = start
				}
				return resumed(a, first)
			}
		}},
		{
			name:  "time since a stream ended",
			limit: int(2 * time.Minute),
			step:  moment,
			past:  "410",
			try: func(t *testing.T, b *testkit.Bridge, n int) string {
				h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
				start := ended(t, h, a, 0)
				wait(n)
				return resumed(a, start)
			},
		},
	})
}
