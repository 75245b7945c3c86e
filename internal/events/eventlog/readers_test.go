package eventlog_test

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestTypesAreListedWithTheBridgesOwnModes(t *testing.T) {
	for modes, access := range map[string]bridge.Options{`["push","poll","webhook"]`: {}, `["push","poll"]`: {NoAuth: true}} {
		testkit.RunWith(t, attach.Options{}, access, func(t *testing.T, b *testkit.Bridge) {
			a := b.Stateless("/mcp", `{}`)
			testkit.JSON(t, a.Do(wire.MethodDiscover, `{}`).Body.Get("capabilities", "extensions", wire.ExtensionEvents), `{"listChanged":true}`)
			changes := a.Start(wire.MethodListen, `{"notifications":{"eventsListChanged":true}}`)
			testkit.JSON(t, changes.Next().Body.Raw(), `{"notifications":{"eventsListChanged":true}}`)
			h := b.Scripted(
				"name=app",
				testkit.Script{Revision: wire.Stateless, Capabilities: offers, PageSize: 1, Lists: map[string][]string{"events": {
					`{"name":"hooked","delivery":["webhook"]}`, `{"name":"broken","delivery":["poll"],"payloadSchema":{"$ref":"other.json"}}`,
					`{"name":"a.b","delivery":["poll"],"x":1}`,
				}}},
			)
			changes.Expect(wire.MethodEventsChanged)
			testkit.Contains(t, h.Expect(wire.MethodWithheld).Body.Get("reason").Text(), "neither push nor poll")
			testkit.Contains(t, h.Expect(wire.MethodWithheld).Body.Get("reason").Text(), "payloadSchema")
			for path, name := range map[string]string{"/mcp": "app.a.b", "/mcp/app": "a.b"} {
				listed := slices.DeleteFunc(b.Stateless(path, `{}`).Do(wire.MethodListEvents, `{}`).Body.Get("events").Items(),
					func(e wire.Raw) bool { return strings.HasPrefix(e.Get("name").Text(), "bridge.") })
				testkit.JSON(
					t,
					wire.Array(listed),
					`[{"name":"`+name+`","delivery":`+modes+`,"x":1,"inputSchema":{"type":"object"},"payloadSchema":{"type":"object"}}]`,
				)
			}
			testkit.Failed(t, a.Do(wire.MethodPollEvents, `{"name":"app.hooked"}`), "unknown_event", "no", "withheld")
			h.Change(catalog.Events, tick("push"))
			changes.Expect(wire.MethodEventsChanged)

			b.Host("name=plain")
			testkit.Failed(t, b.Stateless("/mcp/plain", `{}`).Do(wire.MethodListEvents, `{}`), "unknown_method", "no")
			testkit.Failed(t, b.Agent("/mcp/app", `{}`).Do(wire.MethodPollEvents, `{"name":"tick"}`), "unknown_method", "no")
		})
	}
}

func TestBadSubscriptionGetsTheRightCode(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := attachSource(b, "", "push"), b.Stateless("/mcp", `{}`)
		for params, code := range map[string]int64{
			`{}`: -32602, `{"name":"app.tick","cursor":7}`: -32602, `{"name":"app.tick","arguments":{"a":"x"}}`: -32602,
			`{"name":"app.tick","arguments":[]}`: -32602, `{"name":"app.tick","maxAgeMs":-1}`: -32602,
			`{"name":"app.tick","arguments":{"b":"` + strings.Repeat("x", eventlog.MaxArguments) + `"}}`: -32602,
			`{"name":"app.tock"}`: -32023, `{"name":"gone.tick"}`: -32023, `{"name":"tick"}`: -32023,
		} {
			for _, method := range []string{wire.MethodPollEvents, wire.MethodStreamEvents} {
				testkit.Equal(t, a.Do(method, "%s", params).ErrorCode(), code)
			}
		}
		unnamed := a.Post(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"events/poll","params":{"name":"app.tick","_meta":{%q:%q,%q:{}}}}`,
			wire.MetaVersion, wire.Stateless, wire.MetaCapabilities), "Mcp-Protocol-Version", wire.Stateless, "Mcp-Method", "events/poll")
		testkit.Failed(t, unnamed.Next(), "header_mismatch", "no", "Mcp-Name")
		h.Quiet()

		for i := range eventlog.MaxSourcesPerHost {
			s := a.Start(wire.MethodStreamEvents, `{"name":"app.tick","arguments":{"a":%d}}`, i) // it stays open, so none is idle
			h.accept(t, "null", `"cursor":"c0"`)
			testkit.Check(t, s.Next().Err())
		}
		full := a.Do(wire.MethodPollEvents, `{"name":"app.tick"}`)
		testkit.Equal(t, []string{string(full.Error.Get("code")), string(full.Error.Get("data", "max"))}, []string{"-32025", "1000"})
	})
}

func TestEventsReachOnlyTheSessionsThatTheyAreFor(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		open, claiming := attachSource(b, "", "push"), attachSource(b, "&session=a", "push")
		a := startPoller(t, b.Stateless("/mcp?session=a", `{}`), func() { claiming.accept(t, "null", `"cursor":"c0"`) })
		testkit.Equal(t, claiming.stream.Meta.Get(wire.MetaSession).Text(), "a")
		x := startPoller(t, b.Stateless("/mcp?session=x", `{}`), func() { open.accept(t, "null", `"cursor":"c0"`) })
		y := startPoller(t, b.Stateless("/mcp?session=y", `{}`), func() {})
		thief := &poller{x.agent, a.cursor}
		claiming.emit(1)
		open.emit(2)
		open.Send(
			`"method":%q,"params":{%s,"cursor":"c3","_meta":{%q:"y",%q:%s}}`,
			wire.MethodEvent,
			occurrence(3),
			wire.MetaSession,
			wire.MetaSubscription,
			open.stream.ID,
		)
		testkit.Equal(t, []string{a.story(""), x.story(""), y.story(""), thief.story("")}, []string{"1", "2", "2 3", "gap:rerouted"})

		// What follows a claim must not reach the others, even on the stream that is open.
		open.Send(`"method":%q,"params":{"sessions":["y"]}`, wire.MethodClaim)
		open.emit(4)
		testkit.Equal(t, []string{x.story(""), y.story("")}, []string{"", "gap:rerouted"})
		open.accept(t, "null", `"cursor":"c4"`)
		open.emit(5)
		testkit.Equal(t, []string{x.story(""), y.story("")}, []string{"", "gap:not_subscribed 5"})
	})
}

func TestCursorOutlivesTheHostAndTheBridgeButNotRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := attach.Options{Data: t.TempDir(), Events: attach.EventOptions{Retain: time.Hour}}
		b := testkit.Start(t, settings, bridge.Options{})
		h := attachSource(b, "", "push")
		p := startPoller(t, b.Stateless("/mcp", `{}`), func() { h.accept(t, "null", `"cursor":"c0"`) })
		first := p.cursor
		h.emit(1, 2)
		b.Close()
		time.Sleep(40 * time.Minute)

		b = testkit.Start(t, settings, bridge.Options{})
		h = attachSource(b, "", "push")
		h.accept(t, `"c2"`, `"cursor":"c2"`) // before anyone has asked
		h.emit(3)
		h.Leave()
		from := func(cursor wire.Raw, params string) string {
			return (&poller{b.Stateless("/mcp", `{}`), cursor}).story(params)
		}
		testkit.Equal(t, from(first, `,"maxEvents":1`), "1 2 3")
		testkit.Equal(t, from(first, `,"maxAgeMs":60000`), "gap:max_age 3")
		time.Sleep(30 * time.Minute)
		testkit.Equal(t, from(first, ""), "gap:retention 3")
		time.Sleep(40 * time.Minute)
		testkit.Equal(t, from(first, ""), "gap:retention")

		b = testkit.Start(t, attach.Options{}, bridge.Options{}) // another log
		h, _ = subscribed(t, b, "")
		h.emit(1, 2, 3)
		testkit.Equal(t, from(first, "")+" "+from(wire.String("anything"), ""), "gap:rerouted gap:rerouted")
	})
}

func TestSizeOfTheLogIsBounded(t *testing.T) {
	testkit.RunWith(t, attach.Options{Limits: attach.Limits{StoredBytes: 2000}}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		h := attachSource(b, "", "push")
		p := startPoller(t, b.Stateless("/mcp", `{}`), func() { h.accept(t, "null", `"cursor":"c0"`) })
		for n := 100; n < 200; n++ {
			h.emit(n)
		}
		told := strings.Fields(p.story(""))
		testkit.Equal(t, []string{told[0], told[len(told)-1]}, []string{"gap:retention", "199"})
		testkit.Equal(t, len(told) < 15, true)
	})
}

func TestStreamHasHeartbeatsAndEndsWithTheBridge(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		subscribed(t, b, "")
		s := b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.tick","heartbeatMs":1}`)
		active := s.Expect(wire.MethodEventsActive).Body
		testkit.JSON(t, active.Get("heartbeatMs"), `1000`)
		began := time.Now()
		testkit.Equal(t, s.Expect(wire.MethodEventsHeartbeat).Body.Get("cursor"), active.Get("cursor"))
		testkit.Equal(t, time.Since(began), time.Second)
		testkit.Check(t, b.Shutdown(t.Context()))
		testkit.Equal(t, story(s), "end")
	})
}

func TestStalledSubscriberHoldsLittleAndDelaysNobody(t *testing.T) {
	testkit.RunWith(t, attach.Options{Limits: attach.Limits{StoredBytes: 1 << 20}}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		h, s := subscribed(t, b, "")
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, testkit.URL+"/mcp", strings.NewReader(fmt.Sprintf(
			`{"jsonrpc":"2.0","id":1,"method":"events/stream","params":{"name":"app.tick","_meta":{%q:%q,%q:{}}}}`,
			wire.MetaVersion,
			wire.Stateless,
			wire.MetaCapabilities,
		)))
		testkit.Check(t, err)
		r.Header = http.Header{
			"Authorization": {"Bearer " + testkit.Token}, "Content-Type": {"application/json"}, "Accept": {"text/event-stream"},
			"Mcp-Protocol-Version": {wire.Stateless}, "Mcp-Method": {"events/stream"}, "Mcp-Name": {"app.tick"},
		}
		stalled, err := b.Client.Do(r)
		testkit.Check(t, err)
		defer stalled.Body.Close()
		const count = 40
		for n := range count {
			h.push("event", strings.Replace(occurrence(n), `"n"`, `"x":"`+strings.Repeat("x", 100_000)+`","n"`, 1))
			s.Expect(wire.MethodEvent)
			synctest.Wait()
		}
		// Nothing was queued for it, so what has left the log meanwhile is a gap.
		var told string
		for lines := bufio.NewReader(stalled.Body); !strings.Contains(told, fmt.Sprintf(`"e%d"`, count-1)); {
			line, err := lines.ReadString('\n')
			testkit.Check(t, err)
			told += line[:min(len(line), 400)]
		}
		testkit.Contains(t, told, `"cause":"retention"`)
		testkit.Equal(t, strings.Count(told, `"eventId"`) < count/2, true)
	})
}

func TestToolsGiveEventsToAnAgentOfAnyRevision(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := attachSource(b, "", "push"), b.Agent("/mcp", `{}`)
		testkit.Contains(t, string(a.Call("bridge_list_events").Next().Body.Get("structuredContent")), `"app.tick"`, "payloadSchema")
		wait := func(arguments string, args ...any) *testkit.Stream {
			return a.Start(wire.MethodCallTool, `{"name":"bridge_wait_for_event","arguments":{"name":"app.tick",`+arguments+`}}`, args...)
		}
		output := func(s *testkit.Stream) wire.Raw { return s.Next().Body.Get("structuredContent") }
		s := wait(`"timeoutMs":0`)
		h.accept(t, "null", `"cursor":"c0"`)
		got := output(s)
		testkit.JSON(t, got.Object().Without("cursor").Raw(), `{"events":[],"hasMore":false,"timedOut":true}`)
		h.emit(1, 2)
		got = output(wait(`"cursor":%s,"maxEvents":1`, got.Get("cursor")))
		testkit.Equal(t, []any{testkit.Texts(got.Get("events"), "eventId"), got.Get("hasMore").IsTrue()}, []any{[]string{"e1"}, true})
		got = output(wait(`"cursor":%s`, got.Get("cursor")))

		s = wait(`"cursor":%s`, got.Get("cursor"))
		time.Sleep(20 * time.Second)
		h.push("active", `"cursor":"c9","truncated":true`)
		got = output(s)
		testkit.Equal(t, got.Get("gap", "cause").Text(), "truncated")
		h.Leave()
		began := time.Now()
		testkit.Contains(t, output(wait(`"cursor":%s`, got.Get("cursor"))).Get("warning").Text(), "not connected")
		testkit.Equal(t, time.Since(began), 30*time.Second)
		testkit.JSON(t, wait(`"timeoutMs":"soon"`).Next().Body.Get("isError"), `true`)
	})
}

func TestEmbeddersCursorAdvancesOnlyWhenItsCallbackSucceeds(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, _ := subscribed(t, b, "")
		go func() {
			time.Sleep(time.Second)
			h.emit(1, 2)
			h.push("active", `"cursor":"c3","truncated":true`)
			h.emit(4)
		}()
		var seen []string
		cursor, failure := "", errors.New("not now")
		for _, failAt := range []string{"e2", "truncated", "e4"} {
			var err error
			cursor, err = b.Subscribe(t.Context(), attach.Subscription{Name: "app.tick", Cursor: cursor}, func(e attach.Event) error {
				seen = append(seen, e.ID+e.Gap)
				if e.ID+e.Gap == failAt {
					return failure
				}
				return nil
			})
			testkit.Equal(t, err, failure)
			time.Sleep(time.Second)
		}
		testkit.Equal(t, strings.Join(seen, " "), "e1 e2 e2 truncated truncated e4")
	})
}

func TestPollReadsPastOtherSessionsEventsAndAnAddressThatIsNoneIsAGap(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, _ := subscribed(t, b, "")
		p := startPoller(t, b.Stateless("/mcp?session=s", `{}`), func() {})
		for n, session := range []string{`"other"`, `"other"`, `"other"`, `"s"`, `7`, `""`} {
			h.Send(
				`"method":%q,"params":{%s,"cursor":"c","_meta":{%q:%s,%q:%s}}`,
				wire.MethodEvent,
				occurrence(n),
				wire.MetaSubscription,
				h.stream.ID,
				wire.MetaSession,
				session,
			)
			synctest.Wait()
		}
		m := p.agent.Do(wire.MethodPollEvents, `{"name":"app.tick","cursor":%s,"maxEvents":1}`, p.cursor)
		testkit.Equal(t, testkit.Texts(m.Body.Get("events"), "eventId"), []string{"e3"})
		testkit.Equal(t, p.story(""), "3 gap:event_refused gap:event_refused")
	})
}

func TestCursorThatIsAheadOfTheLogOrBehindOnlyOldEventsGetsAGap(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, _ := subscribed(t, b, "")
		old := startPoller(t, b.Stateless("/mcp", `{}`), func() {})
		ahead := &poller{old.agent, wire.String(old.cursor.Text() + "99")}
		h.emit(1)
		time.Sleep(2 * time.Second)
		testkit.Equal(t, []string{ahead.story(""), old.story(`,"maxAgeMs":1000`)}, []string{"gap:rerouted", "gap:max_age"})
		h.emit(2)
		testkit.Equal(t, []string{ahead.story(""), old.story("")}, []string{"2", "2"})
	})
}
