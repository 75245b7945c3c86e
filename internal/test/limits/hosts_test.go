package limits

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// busyFor is a bridge that asks each host to come back after so many seconds.
type busyFor int

func (seconds busyFor) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{
		StatusCode: http.StatusServiceUnavailable,
		Header:     http.Header{"Retry-After": {fmt.Sprint(seconds)}},
		Body:       http.NoBody,
	}, nil
}

func TestHostsSockets(t *testing.T) {
	check(t, []edge{
		{name: "handshake", limit: int(30 * time.Second), step: moment, past: "1013", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			socket := b.Open("/attach?name=app", "", testkit.Token)
			hello := socket.Get("id")
			wait(n)
			if n < int(30*time.Second) {
				socket.Write(`{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-11-25","capabilities":{}}}`, hello)
				return unless(socket.Get("method").Text() == wire.MethodInitialized, "not initialized")
			}
			socket.Cut()
			return fmt.Sprint(int(socket.Closed().Code))
		}},
		{name: "sessions claimed in the query", limit: 1000, past: "4403", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			return dialled(b, "name=app&"+series(n, "session=#", "&"))
		}},
		{name: "sessions claimed later", limit: 1000, past: "4403", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			return dialled(b, "name=app", fmt.Sprintf(`"method":%q,"params":{"sessions":[%s]}`, wire.MethodClaim, series(n, `"#"`, ",")))
		}},
		{name: "WebSocket pings that may go unanswered", limit: 2, past: "dropped", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			options, pings, last := testkit.From("", testkit.Token), 0, time.Now()
			options.OnPingReceived = func(context.Context, []byte) bool {
				pings++
				if apart := time.Since(last); pings > 1 && apart != 15*time.Second {
					t.Errorf("ping %d came %v after the last", pings, apart)
				}
				last = time.Now()
				return pings == 1 || pings > 1+n
			}
			h := b.Dial("name=app", testkit.Script{}, options)
			synctest.Wait()
			h.Frozen.Store(true) // any message would be a sign of life too
			wait(int(2 * time.Minute))
			return unless(len(b.Hosts()) == 1, "dropped")
		}},
		{
			name:  "an unanswered ping",
			limit: int(15 * time.Second),
			step:  moment,
			past:  "unresponsive",
			try: func(_ *testing.T, b *testkit.Bridge, n int) string {
				b.Host("name=app").Frozen.Store(true)
				wait(int(15*time.Second) + n)
				return strings.TrimPrefix(b.Hosts()[0].State, "ready")
			},
		},
		{
			name:  "wait for a reload",
			limit: int(5 * time.Second),
			step:  moment,
			past:  "unlisted",
			try: func(_ *testing.T, b *testkit.Bridge, n int) string {
				b.Host("name=app&instance=i").Cut()
				wait(n)
				return unless(len(b.Hosts()) == 1, "unlisted")
			},
		},
		{name: "seconds of a Retry-After", limit: 300, past: "after 5m0s", unit: func(t *testing.T, n int) string {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			address, err := dial.ParseBridge(testkit.URL)
			testkit.Check(t, err)
			began, waited := time.Now(), time.Duration(0)
			_ = (&dial.Dialer{
				Bridge: address, Token: testkit.Token, Query: func() url.Values { return nil }, Client: &http.Client{Transport: busyFor(n)},
				Lost: func(error) {
					waited = time.Since(began).Truncate(time.Second)
					if waited > 0 {
						stop()
					}
				},
			}).Run(ctx, nil)
			return unless(waited == time.Duration(n)*time.Second, "after %v", waited)
		}},
		{
			name:  "time attached that does not reset the wait between dials",
			limit: int(10 * time.Second),
			step:  moment,
			past:  "reset",
			unit: func(_ *testing.T, n int) string {
				var backoff syncx.Backoff
				for range 10 {
					backoff.Next(0)
				}
				return unless(backoff.Next(time.Duration(n)) >= 15*time.Second, "reset")
			},
		},
	})
}

// listed attaches a host with these prompts, and returns what it is told of them.
func listed(b *testkit.Bridge, pageSize int, prompts []string) string {
	return notices(
		b.Scripted("name=app", testkit.Script{PageSize: pageSize, Lists: map[string][]string{"prompts": prompts}}),
		wire.MethodWithheld,
	)
}

func prompts(n int) []string { return strings.Fields(series(n, `{"name":"p#"}`, " ")) }

func TestHostsLists(t *testing.T) {
	check(t, []edge{
		{
			name:  "entries",
			limit: 10_000,
			past:  "10000 entries",
			try:   func(_ *testing.T, b *testkit.Bridge, n int) string { return listed(b, 0, prompts(n)) },
		},
		{
			name:  "pages",
			limit: 1000,
			past:  "1000 pages",
			try:   func(_ *testing.T, b *testkit.Bridge, n int) string { return listed(b, 1, prompts(n)) },
		},
		{
			name:     "time for a page",
			limit:    int(30 * time.Second),
			step:     moment,
			past:     "[app_old]",
			settings: rarePings,
			try: func(_ *testing.T, b *testkit.Bridge, n int) string {
				h := b.Host("name=app", "old")
				wait(int(time.Second))
				h.Frozen.Store(true)
				h.Change(catalog.Tools, "new")
				wait(n)
				h.Thaw()
				synctest.Wait()
				h.Frozen.Store(true) // or a look at the list would have it read once more
				tools := b.Sessionless("/mcp").Tools()
				return unless(tools[0] == "app_new", "%v", tools)
			},
		},
		{name: "age", limit: int(30 * time.Second), step: moment, past: "read again", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			tools, a := []string{"old"}, b.Sessionless("/mcp")
			b.Host("name=app", tools...)
			tools[0] = "new" // which the host does not announce
			wait(n)
			a.Tools()
			synctest.Wait()
			return unless(a.Tools()[0] == "app_old", "read again")
		}},
	})
}

func TestHostsCalls(t *testing.T) {
	app := attach.Host{Name: "app"}
	check(t, []edge{
		{
			name:  "in flight",
			limit: 4096,
			past:  `host "app" has reached the limit of 4096`,
			fill: func(t *testing.T, b *testkit.Bridge) func(int) string {
				pipe(t, b, app, ignore)
				agents := []*inner{innerAgent(t, b, attach.Agent{}), innerAgent(t, b, attach.Agent{})}
				return func(n int) string { return agents[n%2].do(call, `{"name":"app_t"}`) }
			},
		},
		{
			name:  "time with no answer",
			limit: int(5 * time.Minute),
			step:  moment,
			past:  "5m",
			try: func(_ *testing.T, b *testkit.Bridge, n int) string {
				h := b.Host("name=app", "t")
				s, m := b.Sessionless("/mcp").Call("app_t"), h.Expect(call)
				wait(n)
				h.Reply(m, `{}`)
				return failure(s.Next())
			},
		},
		{name: "open requests to agents", limit: 4096, past: "4096", fill: func(t *testing.T, b *testkit.Bridge) func(int) string {
			refusal := ""
			p := pipe(t, b, app, func(_ *piped, m *wire.Message) string { refusal = string(m.Error); return "" })
			a := innerAgent(t, b, attach.Agent{})
			a.do(call, `{"name":"app_t"}`)
			return func(n int) string {
				p.send(`"id":%d,"method":%q`, n, wire.MethodElicit)
				return unless(a.heard() == n, "not asked: %s", refusal)
			}
		}},
		{
			name:  "time for an agent's answer",
			limit: int(15 * time.Minute),
			step:  moment,
			past:  "15m",
			try: func(_ *testing.T, b *testkit.Bridge, n int) string {
				h, a := b.Host("name=app", "t"), b.Agent("/mcp", testkit.Capable)
				s := a.Call("app_t")
				h.Expect(call)
				h.Send(`"id":1,"method":%q`, wire.MethodElicit)
				question := s.Expect(wire.MethodElicit)
				wait(n)
				a.Reply(question, `{}`)
				return failure(h.Next())
			},
		},
		{
			name:     "time since a task's last use",
			limit:    int(day),
			step:     moment,
			past:     "no task",
			settings: rarePings,
			try: func(t *testing.T, b *testkit.Bridge, n int) string {
				a := tasker(t, b)
				a.do(call, `{"name":"t","arguments":{"id":"1"}}`)
				wait(int(time.Hour))
				testkit.Equal(t, a.do("tasks/get", `{"taskId":"1"}`), "")
				wait(n)
				return a.do("tasks/get", `{"taskId":"1"}`)
			},
		},
	})
}

// tasker returns an agent of a host whose tool starts the task that its argument names.
func tasker(t *testing.T, b *testkit.Bridge) *inner {
	pipe(t, b, attach.Host{Name: "app"}, func(_ *piped, m *wire.Message) string {
		if m.Method != call {
			return "{}"
		}
		return fmt.Sprintf(`{"task":{"taskId":%s}}`, m.Body.Get("arguments", "id"))
	})
	return innerAgent(t, b, attach.Agent{Host: "app"})
}
