//go:build heavy

package limits

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestHeavyAgents(t *testing.T) {
	ask := func(p *piped, m *wire.Message) string {
		if m.Method == call {
			p.send(`"id":%s,"method":"roots/list","params":{"_meta":{%q:%s}}`, m.ID, wire.MetaCall, m.Meta.Get(wire.MetaCall))
		}
		return ""
	}
	check(t, []edge{
		{name: "sessions", limit: 10_000, past: "unknown_session", fill: func(t *testing.T, b *testkit.Bridge) func(int) string {
			var oldest []string
			return func(n int) string {
				response, err := plainPost(t, b, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize"}`))
				testkit.Check(t, err)
				_, _ = io.Copy(io.Discard, response.Body)
				testkit.Check(t, response.Body.Close())
				if n <= 2 {
					oldest = append(oldest, response.Header.Get(mcphttp.SessionID))
					wait(1)
				}
				if n < 10_000 {
					return ""
				}
				a := b.Sessionless("/mcp")
				a.Session = oldest[n-10_000] // each time the one that has been idle longest
				return failure(a.Do(wire.MethodPing, `{}`))
			}
		}},
		{name: "a page of a list", limit: 8 * mib, past: "mcpbridge-", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			listed(b, 0, []string{padded(`{"name":"a","x":"@"}`, n-100-len("app_")), padded(`{"name":"b","x":"@"}`, 100-len("app_"))})
			return b.Sessionless("/mcp").Do("prompts/list", `{}`).Body.Get("nextCursor").Text()
		}},
		{name: "calls that wait", limit: 10_000, past: "10000", fill: func(t *testing.T, b *testkit.Bridge) func(int) string {
			for i := range 3 {
				pipe(t, b, attach.Host{Name: fmt.Sprint("h", i)}, ask)
			}
			a := innerAgent(t, b, attach.Agent{})
			return func(n int) string {
				return a.do(
					call,
					`{"name":"h%d_t","_meta":{%q:%q,%q:%s}}`,
					n%3,
					wire.MetaVersion,
					wire.Stateless,
					wire.MetaCapabilities,
					testkit.Capable,
				)
			}
		}},
		{
			name:  "unread on a call's stream",
			limit: 64 * mib,
			step:  mib,
			past:  "does not read",
			try: func(_ *testing.T, b *testkit.Bridge, n int) string {
				h := b.Host("name=app", "t")
				s := b.Agent("/mcp", `{}`).Call("app_t")
				s.Status()
				s.Cut()
				log(h, n, mib)
				return notices(h, wire.MethodCancelled)
			},
		},
		{name: "bytes of ended streams", limit: 32 * mib, step: kib, past: "410", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
			first := ended(t, h, a, 2*kib)
			ended(t, h, a, n-2*kib)
			return resumed(a, first)
		}},
	})
}

// unread has a host stop reading, and sends it about n bytes of notifications.
func unread(t *testing.T, b *testkit.Bridge, n int) (*piped, *inner) {
	p := pipe(t, b, attach.Host{Name: "app"}, func(*piped, *wire.Message) string { <-t.Context().Done(); return "" })
	a, sender := innerAgent(t, b, attach.Agent{Host: "app"}), b.Sessionless("/mcp/app")
	for range 2 { // one is in its hands, and one on its way
		sender.Send(`"method":"acme/note"`)
	}
	for range n / mib {
		sender.Send(`"method":"acme/note","params":{"x":"%s"}`, xs(mib-200))
	}
	return p, a
}

func TestHeavyHosts(t *testing.T) {
	app := attach.Host{Name: "app"}
	check(t, []edge{
		{name: "sockets", limit: 20_000, past: "1013", fill: func(t *testing.T, b *testkit.Bridge) func(int) string {
			return func(n int) string {
				if n >= 20_000 {
					h := b.Dial("name=last", testkit.Script{}, testkit.From("", testkit.Token))
					synctest.Wait()
					if len(b.Hosts()) == n {
						return ""
					}
					return ending(h)
				}
				p := pipe(t, b, attach.Host{Name: fmt.Sprint("h", n)}, agree)
				return unless(len(p.ended) == 0, "refused")
			}
		}},
		{name: "bytes of a list", limit: 32 * mib, past: "32 MiB", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			return listed(b, 1, []string{padded(`{"name":"a","title":"@"}`, 16*mib), padded(`{"name":"b","title":"@"}`, n-16*mib)})
		}},
		{
			name:  "unread before calls are refused",
			limit: 64 * mib,
			step:  mib,
			past:  "has not read",
			try: func(t *testing.T, b *testkit.Bridge, n int) string {
				_, a := unread(t, b, n)
				return a.do(call, `{"name":"t"}`)
			},
		},
		{
			name:  "unread before the socket is closed",
			limit: 128 * mib,
			step:  mib,
			past:  "does not read",
			try: func(t *testing.T, b *testkit.Bridge, n int) string {
				p, _ := unread(t, b, n)
				synctest.Wait()
				if len(p.ended) == 0 {
					return ""
				}
				return problem(<-p.ended)
			},
		},
		{name: "subscribed resources", limit: 10_000, past: "10000", fill: func(t *testing.T, b *testkit.Bridge) func(int) string {
			pipe(t, b, app, agree)
			var a *inner
			return func(n int) string {
				if n%1000 == 1 {
					a = innerAgent(t, b, attach.Agent{Host: "app"})
				}
				return a.do(wire.MethodSubscribe, `{"uri":"a://%d"}`, n)
			}
		}},
		{name: "tasks", limit: 10_000, past: "no task", fill: func(t *testing.T, b *testkit.Bridge) func(int) string {
			a := tasker(t, b)
			return func(n int) string {
				wait(1) // so that one is the oldest
				testkit.Equal(t, a.do(call, `{"name":"t","arguments":{"id":"%d"}}`, n), "")
				if n < 10_000 {
					return ""
				}
				return a.do("tasks/get", `{"taskId":"%d"}`, n-9999) // each time the oldest, since that is a use
			}
		}},
		{name: "sessions remembered", limit: 10_000, past: "lost", fill: func(t *testing.T, b *testkit.Bridge) func(int) string {
			p, a := pipe(t, b, app, agree), innerAgent(t, b, attach.Agent{})
			return func(n int) string {
				a.do(call, `{"name":"app_t","_meta":{%q:"%d"}}`, wire.MetaSession, n)
				if n < 10_000 {
					return ""
				}
				before := a.heard()
				for session := 1; session <= n; session += 20 {
					p.send(`"method":%q,"params":{"_meta":{%q:"%d"}}`, wire.MethodLog, wire.MetaSession, session)
				}
				return lost((n+19)/20, a.heard()-before)
			}
		}},
		{name: "size of an answer", limit: 32 * mib, past: "32 MiB", try: largeAnswer},
	})
}

// stored has a host send about n bytes of events, and returns the gap that a reader from the start then gets.
func stored(b *testkit.Bridge, n int) string {
	s, poll := subscribed(b)
	for range n / (128 * kib) {
		s.emit(1, padded(`{"x":"@"}`, 128*kib-200))
	}
	wait(int(2 * time.Minute))
	return string(poll().Meta.Get(wire.MetaGap))
}

func TestHeavyEvents(t *testing.T) {
	check(t, []edge{
		{
			name:  "upstream subscriptions",
			limit: 10_000,
			past:  `"code":-32025,"message":"the limit of 10000 `,
			fill: func(_ *testing.T, b *testkit.Bridge) func(int) string {
				var s *source
				return func(n int) string {
					name := fmt.Sprint("h", (n-1)/500)
					if n%500 == 1 {
						s = attachSource(b, name, tick)
					}
					return failure(s.confirm(b.Stateless("/mcp", `{}`).Start(wire.MethodPollEvents, `{"name":"%s.tick","arguments":{"n":%d}}`, name, n)))
				}
			},
		},
		{name: "open subscribers", limit: 100_000, past: "100000", fill: func(t *testing.T, b *testkit.Bridge) func(int) string {
			subscribed(b)
			refusals := make(chan error, 100_001)
			return func(int) string {
				go func() {
					_, err := b.Subscribe(t.Context(), attach.Subscription{Name: "app.tick"}, nil)
					refusals <- err
				}()
				synctest.Wait()
				if len(refusals) == 0 {
					return ""
				}
				return problem(<-refusals)
			}
		}},
		{
			name:  "stored bytes in memory",
			limit: 64 * mib,
			step:  256 * kib,
			past:  "retention",
			try:   func(_ *testing.T, b *testkit.Bridge, n int) string { return stored(b, n) },
		},
		{name: "stored bytes", limit: 1024 * mib, step: 2 * mib, past: "retention", unit: func(t *testing.T, n int) string {
			return stored(testkit.Start(t, attach.Options{Data: t.TempDir()}, bridge.Options{}), n)
		}},
	})
}

func TestHeavyPatterns(t *testing.T) {
	check(t, []edge{
		{name: "events looked at", limit: 250_000, step: 10, past: "250000", unit: func(t *testing.T, n int) string {
			e := evaluate(t, `"notFollowedBy":{"first":{"event":"A","as":"a"},"then":{"event":"B","where":"event.data.n < a.data.n"},"within":"1h"}`)
			return unmatched(e.events(0, 1, `{"n":1}`).events(1, n, `{"n":2}`).end(2))
		}},
		{name: "patterns", limit: 10_000, past: "10000 patterns", fill: func(_ *testing.T, b *testkit.Bridge) func(int) string {
			subscribed(b)
			return func(n int) string {
				return failure(
					b.Sessionless(fmt.Sprint("/mcp?session=", n/500)).
						Do(call, `{"name":"bridge_create_pattern","arguments":{"name":"p%d","event":"app.tick"}}`, n),
				)
			}
		}},
	})
}

func TestHeavyConfigFiles(t *testing.T) {
	check(t, []edge{
		{name: "bytes", limit: 32 * mib, past: "32 MiB", unit: loaded("c.json", func(n int) string {
			const text = `{"mcpServers":{"a":{"command":"a"}}}`
			return text + strings.Repeat(" ", n-len(text))
		})},
		valuesIn("c.yaml"),
		valuesIn("c.toml"),
	})
}
