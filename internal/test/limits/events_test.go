package limits

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/hosting/emit"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/schema"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

const tick = `{"name":"tick","delivery":["push"],"payloadSchema":{"properties":{"n":{"type":"integer"}}}}`

// source is a host that pushes the event type tick.
type source struct {
	*testkit.ScriptedHost
	stream wire.Raw // the id of the bridge's last request
	sent   int
}

func attachSource(b *testkit.Bridge, name, eventType string) *source {
	return &source{ScriptedHost: b.Scripted("name="+name, testkit.Script{
		Capabilities: `{"extensions":{"io.modelcontextprotocol/events":{"listChanged":true}}}`, Lists: map[string][]string{"events": {eventType}},
	})}
}

// confirm does so for each new subscription, and returns the first message of the request that led to them.
func (s *source) confirm(request *testkit.Stream) *wire.Message {
	for _, m := range s.Drain() {
		if m.Method == wire.MethodStreamEvents {
			s.stream = m.ID
			s.push("active", `"cursor":"c","heartbeatMs":86400000`)
		}
	}
	return request.Next()
}

func (s *source) push(kind, params string) {
	s.Send(`"method":"notifications/events/%s","params":{%s,"_meta":{%q:%s}}`, kind, params, wire.MetaSubscription, s.stream)
}

// fields are those of a new event that the log keeps.
func (s *source) fields(data string) string {
	s.sent++
	return fmt.Sprintf(`"eventId":"%d","timestamp":%q,"data":%s`, s.sent, time.Now().UTC().Format(time.RFC3339), data)
}

func (s *source) emit(count int, data string) {
	for range count {
		s.push("event", s.fields(data)+`,"name":"tick","cursor":"c"`)
	}
	synctest.Wait()
}

// subscribed returns the source app, and what polls it from the start.
func subscribed(b *testkit.Bridge) (*source, func() *wire.Message) {
	s, a := attachSource(b, "app", tick), b.Stateless("/mcp", `{}`)
	cursor := s.confirm(a.Start(wire.MethodPollEvents, `{"name":"app.tick"}`)).Body.Get("cursor")
	return s, func() *wire.Message {
		synctest.Wait()
		return a.Do(wire.MethodPollEvents, `{"name":"app.tick","maxEvents":5000,"cursor":%s}`, cursor)
	}
}

// holdUp makes those who need the source's list wait for a second.
func (s *source) holdUp() {
	s.Frozen.Store(true)
	s.Change(catalog.Events, tick)
	synctest.Wait()
}

func TestEventsFromHosts(t *testing.T) {
	schemaOf := func(key string) func(*testing.T, *testkit.Bridge, int) string {
		return func(_ *testing.T, b *testkit.Bridge, n int) string {
			return notices(
				attachSource(b, "app", fmt.Sprintf(`{"name":"tick","delivery":["push"],%q:%s}`, key, padded(`{"title":"@"}`, n))),
				wire.MethodWithheld,
			)
		}
	}
	check(t, []edge{
		{name: "an event", limit: 256 * kib, past: "event_refused", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			s, poll := subscribed(b)
			s.push("event", padded(s.fields(`{"x":"@"}`), n-len("{}"))+`,"name":"tick","cursor":"c"`)
			m := poll()
			return unless(len(m.Body.Get("events").Items()) == 1, "none, and %s", m.Meta.Get(wire.MetaGap))
		}},
		{name: "an inputSchema", limit: 128 * kib, past: "128 KiB", try: schemaOf("inputSchema")},
		{name: "a payloadSchema", limit: 128 * kib, past: "128 KiB", try: schemaOf("payloadSchema")},
		{name: "references in one check", limit: 100_000, past: "100000", unit: func(t *testing.T, n int) string {
			s, err := schema.Compile(wire.Raw(`{"$defs":{"any":true},"items":{"$ref":"#/$defs/any"}}`))
			testkit.Check(t, err)
			return problem(s.Check(wire.Raw("[" + strings.Repeat("0,", n-1) + "0]")))
		}},
		{name: "arguments", limit: 8 * kib, past: "8 KiB", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			s := attachSource(b, "app", tick)
			return failure(
				s.confirm(b.Stateless("/mcp", `{}`).Start(wire.MethodPollEvents, `{"name":"app.tick","arguments":%s}`, padded(`{"x":"@"}`, n))),
			)
		}},
		{name: "a cursor, with its quotes", limit: 8 * kib, past: "8 KiB", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			s, _ := subscribed(b)
			s.push("heartbeat", `"cursor":`+padded(`"@"`, n))
			s.Reply(&wire.Message{ID: s.stream}, `{}`)
			m := s.Next()
			for m.Method != wire.MethodStreamEvents {
				m = s.Next()
			}
			return unless(len(m.Body.Get("cursor")) == n, "a cursor over 8 KiB is not kept")
		}},
		{name: "polls in a row", limit: 100, past: "waits", fill: func(_ *testing.T, b *testkit.Bridge) func(int) string {
			s := attachSource(b, "app", `{"name":"tick","delivery":["poll"]}`)
			b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)
			s.Reply(s.Expect(wire.MethodPollEvents), `{"cursor":"c"}`)
			wait(int(time.Second))
			return func(int) string {
				polls := s.Drain()
				for _, m := range polls {
					s.Reply(m, `{"cursor":"c","hasMore":true}`)
				}
				return unless(len(polls) == 1, "waits")
			}
		}},
		{
			name:  "events that wait for a commit",
			limit: 16 * mib,
			step:  256 * kib,
			past:  "requestId",
			try: func(_ *testing.T, b *testkit.Bridge, n int) string {
				s, _ := subscribed(b)
				s.holdUp()
				s.emit(1, `{"n":"against the schema, so that the list is looked at again"}`)
				for range n / (128 * kib) {
					s.push("heartbeat", `"cursor":"c","x":"`+xs(128*kib-400)+`"`)
				}
				synctest.Wait()
				s.Thaw()
				return notices(s, wire.MethodCancelled)
			},
		},
	})
}

func TestEventsToAgents(t *testing.T) {
	hasMore := func(m *wire.Message) string { return unless(!m.Body.Get("hasMore").IsTrue(), "hasMore") }
	heartbeat := func(b *testkit.Bridge, asked int) string {
		s := attachSource(b, "app", tick)
		stream := b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick","heartbeatMs":%d}`, asked)
		s.confirm(stream)
		began := time.Now()
		stream.Expect(wire.MethodEventsHeartbeat)
		return unless(time.Since(began).Milliseconds() == int64(asked), "after %v", time.Since(began))
	}
	check(t, []edge{
		{name: "events in a poll", limit: 1000, past: "hasMore", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			s, poll := subscribed(b)
			s.emit(n, `{}`)
			return hasMore(poll())
		}},
		{name: "bytes in a poll", limit: 256 * kib, step: 16 * kib, past: "hasMore", try: func(_ *testing.T, b *testkit.Bridge, n int) string {
			s, poll := subscribed(b)
			s.emit(n/(8*kib), padded(`{"x":"@"}`, 8*kib-100))
			return hasMore(poll())
		}},
		{
			name:  "the longest heartbeatMs",
			limit: 60_000,
			past:  "after 1m0s",
			try:   func(_ *testing.T, b *testkit.Bridge, n int) string { return heartbeat(b, n) },
		},
		{
			name:  "the shortest heartbeatMs",
			limit: -1000,
			past:  "after 1s",
			try:   func(_ *testing.T, b *testkit.Bridge, n int) string { return heartbeat(b, -n) },
		},
		{name: "one wait in the tool", limit: 3_600_000, past: "after 1h0m0s", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			subscribed(b)
			s, began := b.Sessionless("/mcp").
				Start(call, `{"name":"bridge_wait_for_event","arguments":{"name":"app.tick","timeoutMs":%d}}`, n),
				time.Now()
			testkit.Contains(t, s.Body(), `"timedOut":true`)
			return unless(time.Since(began).Milliseconds() == int64(n), "after %v", time.Since(began))
		}},
	})
}

// buffered emits events in a Go host, and then polls it from before the first.
func buffered(t *testing.T, replay int, events ...wire.Raw) string {
	var set emit.Set
	buffer := emit.NewType(wire.Object{}.WithText("name", "tick"), func(wire.Raw) (func(wire.Raw) bool, error) {
		return func(wire.Raw) bool { return false }, nil
	}, replay)
	set.Add(buffer)
	answers := make(chan *wire.Message, 1)
	conn := set.Serve(t.Context(), func(m *wire.Message) { answers <- m })
	poll := func(cursor wire.Raw) wire.Object {
		conn.Handle(wire.New(wire.MethodPollEvents, wire.Object{}.WithText("name", "tick").With("cursor", cursor)).WithID(wire.Int(1)))
		return (<-answers).Body
	}
	start := poll(wire.Null).Get("cursor")
	for _, data := range events {
		testkit.Check(t, buffer.Emit("", data))
	}
	return unless(!poll(start).Get("truncated").IsTrue(), "truncated")
}

func TestEventsInAGoHost(t *testing.T) {
	check(t, []edge{
		{name: "events", limit: 10_000, past: "truncated", unit: func(t *testing.T, n int) string {
			return buffered(t, emit.DefaultReplay, slices.Repeat([]wire.Raw{wire.Empty}, n)...)
		}},
		{name: "bytes", limit: 64 * mib, past: "truncated", unit: func(t *testing.T, n int) string {
			events := slices.Repeat([]wire.Raw{wire.Raw(padded(`{"x":"@"}`, 64*kib))}, 1023)
			return buffered(t, emit.DefaultReplay, append(events, wire.Raw(padded(`{"x":"@"}`, n-1023*64*kib)))...)
		}},
	})
}
