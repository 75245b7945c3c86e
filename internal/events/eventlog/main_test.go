package eventlog_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const offers = `{"extensions":{"io.modelcontextprotocol/events":{"listChanged":true}}}`

// tick is an event type whose data has a number n.
func tick(mode string) string {
	return `{"name":"tick","delivery":["` + mode + `"],"inputSchema":{"type":"object","properties":{"a":{"type":"integer"},"b":{}}},` +
		`"payloadSchema":{"type":"object","properties":{"n":{"type":"integer"}}}}`
}

// source is a scripted host with the event type tick.
type source struct {
	*testkit.ScriptedHost
	stream *wire.Message // the bridge's request
}

func attachSource(b *testkit.Bridge, query, mode string) *source {
	return &source{
		ScriptedHost: b.Scripted(
			"name=app"+query,
			testkit.Script{Capabilities: offers, Lists: map[string][]string{"events": {tick(mode)}, "tools": {"t"}}},
		),
	}
}

// asked returns the bridge's next request, which must have this method and cursor.
func (s *source) asked(t *testing.T, method, cursor string) *wire.Message {
	t.Helper()
	for s.stream = s.Next(); s.stream.Method == wire.MethodCancelled; {
		s.stream = s.Next()
	}
	testkit.Equal(t, s.stream.Method+" "+string(s.stream.Body.Get("cursor")), method+" "+cursor)
	return s.stream
}

// accept takes the bridge's next stream, which must start at this cursor, and confirms it.
func (s *source) accept(t *testing.T, cursor, active string) {
	t.Helper()
	s.asked(t, wire.MethodStreamEvents, cursor)
	s.push("active", active)
}

func (s *source) push(kind, params string) {
	s.Send(`"method":"notifications/events/%s","params":{%s,"_meta":{%q:%s}}`, kind, params, wire.MetaSubscription, s.stream.ID)
}

func occurrence(n int) string {
	return fmt.Sprintf(`"eventId":"e%d","name":"tick","timestamp":%q,"data":{"n":%[1]d}`, n, time.Now().Format(time.RFC3339))
}

func (s *source) emit(numbers ...int) {
	for _, n := range numbers {
		s.push("event", fmt.Sprintf(`%s,"cursor":"c%d"`, occurrence(n), n))
	}
	synctest.Wait()
}

// subscribed returns a pushing source and an agent's stream of it, both confirmed.
func subscribed(t *testing.T, b *testkit.Bridge, query string) (*source, *testkit.Stream) {
	t.Helper()
	h := attachSource(b, query, "push")
	s := b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick"}`)
	h.accept(t, "null", `"cursor":"c0"`)
	testkit.Equal(t, story(s), "active")
	return h, s
}

// story tells what a stream has brought since it was last asked, heartbeats aside.
func story(s *testkit.Stream) string {
	var words []string
	for _, m := range s.Drain() {
		word := strings.TrimPrefix(m.Method, "notifications/events/")
		switch {
		case word == "heartbeat":
			continue
		case word == "event":
			word = string(m.Body.Get("data", "n"))
		case m.Body.Get("truncated").IsTrue():
			word = "gap:" + m.Meta.Get(wire.MetaGap, "cause").Text()
		case m.IsResponse():
			word = "end" + string(m.Error.Get("code"))
		default:
			word += string(m.Body.Get("error", "code"))
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// poller follows app.tick by polling.
type poller struct {
	agent  *testkit.Agent
	cursor wire.Raw
}

// start gets a cursor. confirm plays the host's part, if it has one.
func startPoller(t *testing.T, a *testkit.Agent, confirm func()) *poller {
	t.Helper()
	s := a.Start(wire.MethodPollEvents, `{"name":"app.tick"}`)
	confirm()
	m := s.Next()
	testkit.Check(t, m.Err())
	testkit.JSON(t, m.Body.Get("events"), `[]`)
	return &poller{a, m.Body.Get("cursor")}
}

// story polls until there is no more, with further params if any.
func (p *poller) story(params string) string {
	synctest.Wait()
	var words []string
	for more := true; more; {
		m := p.agent.Do(wire.MethodPollEvents, `{"name":"app.tick","cursor":%s%s}`, p.cursor, params)
		if m.Error != nil {
			return strings.Join(append(words, "error"+string(m.Error.Get("code"))), " ")
		}
		if m.Body.Get("truncated").IsTrue() {
			words = append(words, "gap:"+m.Meta.Get(wire.MetaGap, "cause").Text())
		}
		for _, e := range m.Body.Get("events").Items() {
			words = append(words, string(e.Get("data", "n")))
		}
		p.cursor, more = m.Body.Get("cursor"), m.Body.Get("hasMore").IsTrue()
	}
	return strings.Join(words, " ")
}
