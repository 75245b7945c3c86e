package bridge_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// limited runs test where each tenant has these limits. Afterwards, with the default tenant still
// at them, another one must get its whole share.
func limited(t *testing.T, limits attach.Limits, test func(*testing.T, *testkit.Bridge)) {
	t.Helper()
	testkit.RunWith(t, attach.Options{Limits: limits}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		test(t, b)
		began, other := time.Now(), b.Tenant("other")
		server, _ := counting()
		testkit.Check(t, other.Mount(t.Context(), "app", server))
		session, err := mcp.NewClient(&mcp.Implementation{Name: "a", Version: "1"}, nil).
			Connect(t.Context(), other.Transport(attach.Agent{}), &mcp.ClientSessionOptions{ProtocolVersion: wire.Stateful})
		testkit.Check(t, err)
		defer session.Close()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "app_t"})
		testkit.Check(t, err)
		testkit.Equal(t, []any{result.IsError, time.Since(began)}, []any{false, time.Duration(0)})
	})
}

// counting returns a server with the tool t and the event n.
func counting() (*mcp.Server, *socketclient.Emitter[map[string]string]) {
	server := mcp.NewServer(&mcp.Implementation{Name: "counting", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "t"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{}, nil, nil
	})
	return server, socketclient.AddEvent(server, socketclient.EventType[any, map[string]string]{Name: "n", Replay: 1000})
}

// refusedAt fails the test unless a request is refused with no wait, for a limit that it names.
func refusedAt(t *testing.T, b *testkit.Bridge, s *testkit.Stream, reason, limit string, most int) {
	t.Helper()
	began, m := time.Now(), s.Next()
	testkit.Failed(t, m, reason, "no", fmt.Sprintf("this tenant has reached the limit of %d ", most))
	testkit.Equal(
		t,
		fmt.Sprintf("%s %s %v", m.Error.Get("data", "limit").Text(), m.Error.Get("data", "max"), time.Since(began)),
		fmt.Sprintf("%s %d 0s", limit, most),
	)
	testkit.Contains(t, scrape(b), fmt.Sprintf("mcpbridge_limit_refusals_total{limit=%q} 1\n", limit))
}

func socketRefusedAt(t *testing.T, b *testkit.Bridge, limit string) {
	t.Helper()
	began := time.Now()
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + testkit.Token}}}
	closed := b.Dial("name=over", testkit.Script{}, options).Closed()
	testkit.Equal(t, []any{int(closed.Code), time.Since(began)}, []any{wire.CloseTryLater, time.Duration(0)})
	testkit.Contains(t, closed.Reason, limit)
}

func TestLimitOfSockets(t *testing.T) {
	limited(t, attach.Limits{Sockets: 2}, func(t *testing.T, b *testkit.Bridge) {
		b.Host("name=a")
		for _, end := range []func(*testkit.ScriptedHost){(*testkit.ScriptedHost).Leave, (*testkit.ScriptedHost).Cut} {
			h := b.Host("name=b")
			socketRefusedAt(t, b, "limit of 2 hosts")
			end(h)
			synctest.Wait()
		}
		b.Host("name=tab&instance=i").Cut() // a tab that reloads gets its own place back
		synctest.Wait()
		b.Host("name=tab&instance=i")
		socketRefusedAt(t, b, "limit of 2 hosts")
	})
}

func TestLimitOfTheAttachRate(t *testing.T) {
	limited(t, attach.Limits{AttachRate: 2}, func(t *testing.T, b *testkit.Bridge) {
		b.Host("name=a")
		b.Host("name=b")
		socketRefusedAt(t, b, "limit of 2 new sockets a second")
		time.Sleep(time.Second / 2)
		b.Host("name=c")
		socketRefusedAt(t, b, "limit of 2 new sockets a second")
	})
}

func TestLimitOfSessions(t *testing.T) {
	limited(t, attach.Limits{Sessions: 2}, func(t *testing.T, b *testkit.Bridge) {
		b.Agent("/mcp", `{}`).Get("")
		second := b.Agent("/mcp", `{}`)
		inUse := second.Get("")
		refusedAt(
			t,
			b,
			b.Sessionless("/mcp").Start(wire.MethodInitialize, `{"protocolVersion":"2025-11-25","capabilities":{}}`),
			"busy",
			"sessions",
			2,
		)
		testkit.Check(t, b.Stateless("/mcp", `{}`).Do(wire.MethodListTools, `{}`).Err())
		inUse.Cut()
		synctest.Wait()
		b.Agent("/mcp", `{}`).Get("")
		testkit.Equal(t, second.Start(wire.MethodPing, `{}`).Status(), http.StatusNotFound)
	})
}

func TestLimitOfCallsIsFreedHoweverACallEnds(t *testing.T) {
	limited(t, attach.Limits{Calls: 2}, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Stateless("/mcp", `{}`)
		fill := func() (streams []*testkit.Stream, calls []*wire.Message) {
			h.Drain()
			for range 2 {
				streams, calls = append(streams, a.Call("app_t")), append(calls, h.Expect(call))
			}
			return streams, calls
		}
		streams, calls := fill()
		refusedAt(t, b, a.Call("app_t"), "busy", "calls", 2)
		h.Quiet()
		h.Reply(calls[0], `{"content":[]}`)
		streams[1].Cut()
		streams, _ = fill()
		testkit.Failed(t, streams[1].Next(), "timeout", "unknown")
		fill()
		h.Cut()
		h = b.Host("name=app", "t")
		fill()
		testkit.Failed(t, a.Call("app_t").Next(), "busy", "no")
	})
}

func TestCallAtTheLimitCanStillBeAnsweredAndCancelled(t *testing.T) {
	limited(t, attach.Limits{Calls: 1, RequestRate: 2}, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", testkit.Capable)
		s := a.Call("app_t")
		h.Expect(call)
		h.Send(`"id":"q","method":"roots/list"`)
		a.Reply(s.Expect("roots/list"), `{"roots":[]}`)
		testkit.JSON(t, h.Next().Payload(), `{"roots":[]}`)
		a.Send(`"method":%q,"params":{"requestId":2}`, wire.MethodCancelled)
		h.Expect(wire.MethodCancelled)
	})
}

func TestLimitOfTheRequestRate(t *testing.T) {
	limited(t, attach.Limits{RequestRate: 4}, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Stateless("/mcp", `{}`)
		time.Sleep(time.Minute) // which saves up no more than a second's worth
		for range 4 {
			h.Serve(a.Call("app_t"))
		}
		refusedAt(t, b, a.Call("app_t"), "rate_limited", "request_rate", 4)
		h.Quiet()
		time.Sleep(time.Second / 4)
		h.Serve(a.Call("app_t"))
		testkit.Failed(t, a.Call("app_t").Next(), "rate_limited", "no")
	})
}

func TestLimitOfSubscriptions(t *testing.T) {
	limited(t, attach.Limits{Subscriptions: 2}, func(t *testing.T, b *testkit.Bridge) {
		server, _ := counting()
		testkit.Check(t, b.Mount(t.Context(), "app", server))
		subscribe := func() *testkit.Stream {
			return b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.n"}`)
		}
		subscribe().Expect("notifications/events/active")
		second := subscribe()
		second.Expect("notifications/events/active")
		refusedAt(t, b, subscribe(), "busy", "subscriptions", 2)
		second.Cut()
		synctest.Wait()
		subscribe().Expect("notifications/events/active")
		testkit.Equal(t, subscribe().Next().ErrorCode(), wire.CodeExhausted)
	})
}

func TestListenersAndResourcesCountAsSubscriptionsAndNotAsCalls(t *testing.T) {
	limited(t, attach.Limits{Subscriptions: 2, Calls: 1}, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		listen := func() *testkit.Stream {
			return b.Stateless("/mcp", `{}`).Start(wire.MethodListen, `{"notifications":{"toolsListChanged":true}}`)
		}
		a, listener := b.Agent("/mcp/app", `{}`), listen()
		listener.Expect(wire.MethodAcknowledged)
		s := a.Start(wire.MethodSubscribe, `{"uri":"a://b"}`)
		h.Reply(h.Expect(wire.MethodSubscribe), `{}`)
		testkit.Check(t, s.Next().Err())
		refusedAt(t, b, a.Start(wire.MethodSubscribe, `{"uri":"a://c"}`), "busy", "subscriptions", 2)
		testkit.Failed(t, listen().Next(), "busy", "no")
		h.Serve(a.Call("t"))

		listener.Cut()
		b.Request("DELETE", a.Path, "", "Mcp-Session-Id", a.Session).Body()
		h.Reply(h.Expect(wire.MethodUnsubscribe), `{}`)
		synctest.Wait()
		listen().Expect(wire.MethodAcknowledged)
		listen().Expect(wire.MethodAcknowledged)
	})
}

func TestLimitOfStoredBytesLeavesAGapAndSparesOtherTenants(t *testing.T) {
	testkit.RunWith(t, attach.Options{Limits: attach.Limits{StoredBytes: 100 << 10}}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		server, emitter := counting()
		testkit.Check(t, b.Mount(t.Context(), "app", server))
		a := b.Stateless("/mcp", `{}`)
		start := a.Do(wire.MethodPollEvents, `{"name":"app.n"}`).Body.Get("cursor")
		emit := func(emitter *socketclient.Emitter[map[string]string], count int) {
			for range count {
				testkit.Check(t, emitter.Emit(map[string]string{"x": strings.Repeat("x", 10<<10)}))
				synctest.Wait()
			}
		}
		kept := func() string {
			m := a.Do(wire.MethodPollEvents, `{"name":"app.n","cursor":%s}`, start)
			return fmt.Sprint(len(m.Body.Get("events").Items()), m.Meta.Get(wire.MetaGap, "cause").Text())
		}
		emit(emitter, 9)

		other := b.Tenant("other")
		loud, flood := counting()
		testkit.Check(t, other.Mount(t.Context(), "app", loud))
		session, err := mcp.NewClient(&mcp.Implementation{Name: "a", Version: "1"}, nil).
			Connect(t.Context(), other.Transport(attach.Agent{}), nil)
		testkit.Check(t, err)
		defer session.Close()
		_, err = session.CallTool(
			t.Context(),
			&mcp.CallToolParams{Name: "bridge_wait_for_event", Arguments: map[string]any{"name": "app.n", "timeoutMs": 1}},
		)
		testkit.Check(t, err)
		emit(flood, 30)
		testkit.Contains(t, scrape(b), "mcpbridge_events_total 39\n")
		time.Sleep(time.Minute)
		testkit.Equal(t, kept(), "9")

		emit(emitter, 1)
		time.Sleep(time.Minute)
		testkit.Contains(t, kept(), "retention")
	})
}

func TestTenantsOwnLimitsWinKeyByKey(t *testing.T) {
	options := attach.Options{Limits: attach.Limits{Sockets: 1, Calls: 1}, TenantLimits: map[string]attach.Limits{"default": {Sockets: 2}}}
	testkit.RunWith(t, options, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		b.Host("name=a")
		h, a := b.Host("name=app", "t"), b.Sessionless("/mcp")
		socketRefusedAt(t, b, "limit of 2 hosts")
		a.Call("app_t")
		h.Expect(call)
		refusedAt(t, b, a.Call("app_t"), "busy", "calls", 1)
		for name, want := range []string{"<nil>", "limit of 1 hosts"} {
			server, _ := counting()
			testkit.Contains(t, fmt.Sprint(b.Tenant("other").Mount(t.Context(), fmt.Sprint("h", name), server)), want)
		}
	})
}
