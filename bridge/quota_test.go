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
	. "github.com/mcpbridge/mcpbridge/internal/test/testkit"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// limited runs test where each tenant has these limits. Afterwards, with the default tenant still
// at them, another one must get its whole share.
func limited(t *testing.T, limits attach.Limits, test func(*testing.T, *Bridge)) {
	t.Helper()
	RunWith(t, attach.Options{Limits: limits}, bridge.Options{}, func(t *testing.T, b *Bridge) {
		test(t, b)
		began, other := time.Now(), b.Tenant("other")
		server, _ := counting()
		Check(t, other.Mount(t.Context(), "app", server))
		session, err := mcp.NewClient(&mcp.Implementation{Name: "a", Version: "1"}, nil).
			Connect(t.Context(), other.Transport(attach.Agent{}), &mcp.ClientSessionOptions{ProtocolVersion: wire.Stateful})
		Check(t, err)
		defer session.Close()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "app_t"})
		Check(t, err)
		Equal(t, []any{result.IsError, time.Since(began)}, []any{false, time.Duration(0)})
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
func refusedAt(t *testing.T, b *Bridge, s *Stream, reason, limit string, most int) {
	t.Helper()
	began, m := time.Now(), s.Next()
	Failed(t, m, reason, "no", fmt.Sprintf("this tenant has reached the limit of %d ", most))
	Equal(t, fmt.Sprintf("%s %s %v", m.Error.Get("data", "limit").Text(), m.Error.Get("data", "max"), time.Since(began)), fmt.Sprintf("%s %d 0s", limit, most))
	Contains(t, scrape(b), fmt.Sprintf("mcpbridge_limit_refusals_total{limit=%q} 1\n", limit))
}

func socketRefusedAt(t *testing.T, b *Bridge, limit string) {
	t.Helper()
	began := time.Now()
	closed := b.Dial("name=over", Script{}, &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + Token}}}).Closed()
	Equal(t, []any{int(closed.Code), time.Since(began)}, []any{wire.CloseTryLater, time.Duration(0)})
	Contains(t, closed.Reason, limit)
}

func TestLimitOfSockets(t *testing.T) {
	limited(t, attach.Limits{Sockets: 2}, func(t *testing.T, b *Bridge) {
		b.Host("name=a")
		for _, end := range []func(*Host){(*Host).Leave, (*Host).Cut} {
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
	limited(t, attach.Limits{AttachRate: 2}, func(t *testing.T, b *Bridge) {
		b.Host("name=a")
		b.Host("name=b")
		socketRefusedAt(t, b, "limit of 2 new sockets a second")
		time.Sleep(time.Second / 2)
		b.Host("name=c")
		socketRefusedAt(t, b, "limit of 2 new sockets a second")
	})
}

func TestLimitOfSessions(t *testing.T) {
	limited(t, attach.Limits{Sessions: 2}, func(t *testing.T, b *Bridge) {
		b.Agent("/mcp", `{}`).Get("")
		second := b.Agent("/mcp", `{}`)
		inUse := second.Get("")
		refusedAt(t, b, b.Sessionless("/mcp").Start(wire.MethodInitialize, `{"protocolVersion":"2025-11-25","capabilities":{}}`), "busy", "sessions", 2)
		Check(t, b.Stateless("/mcp", `{}`).Do(wire.MethodListTools, `{}`).Err())
		inUse.Cut()
		synctest.Wait()
		b.Agent("/mcp", `{}`).Get("")
		Equal(t, second.Start(wire.MethodPing, `{}`).Status(), http.StatusNotFound)
	})
}

func TestLimitOfCallsIsFreedHoweverACallEnds(t *testing.T) {
	limited(t, attach.Limits{Calls: 2}, func(t *testing.T, b *Bridge) {
		h, a := b.Host("name=app", "t"), b.Stateless("/mcp", `{}`)
		fill := func() (streams []*Stream, calls []*wire.Message) {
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
		Failed(t, streams[1].Next(), "timeout", "unknown")
		fill()
		h.Cut()
		h = b.Host("name=app", "t")
		fill()
		Failed(t, a.Call("app_t").Next(), "busy", "no")
	})
}

func TestCallAtTheLimitCanStillBeAnsweredAndCancelled(t *testing.T) {
	limited(t, attach.Limits{Calls: 1, RequestRate: 2}, func(t *testing.T, b *Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", Capable)
		s := a.Call("app_t")
		h.Expect(call)
		h.Send(`"id":"q","method":"roots/list"`)
		a.Reply(s.Expect("roots/list"), `{"roots":[]}`)
		JSON(t, h.Next().Payload(), `{"roots":[]}`)
		a.Send(`"method":%q,"params":{"requestId":2}`, wire.MethodCancelled)
		h.Expect(wire.MethodCancelled)
	})
}

func TestLimitOfTheRequestRate(t *testing.T) {
	limited(t, attach.Limits{RequestRate: 4}, func(t *testing.T, b *Bridge) {
		h, a := b.Host("name=app", "t"), b.Stateless("/mcp", `{}`)
		time.Sleep(time.Minute) // which saves up no more than a second's worth
		for range 4 {
			h.Serve(a.Call("app_t"))
		}
		refusedAt(t, b, a.Call("app_t"), "rate_limited", "request_rate", 4)
		h.Quiet()
		time.Sleep(time.Second / 4)
		h.Serve(a.Call("app_t"))
		Failed(t, a.Call("app_t").Next(), "rate_limited", "no")
	})
}

func TestLimitOfSubscriptions(t *testing.T) {
	limited(t, attach.Limits{Subscriptions: 2}, func(t *testing.T, b *Bridge) {
		server, _ := counting()
		Check(t, b.Mount(t.Context(), "app", server))
		subscribe := func() *Stream { return b.Stateless("/mcp", `{}`).Start(wire.MethodStreamEvents, `{"name":"app.n"}`) }
		subscribe().Expect("notifications/events/active")
		second := subscribe()
		second.Expect("notifications/events/active")
		refusedAt(t, b, subscribe(), "busy", "subscriptions", 2)
		second.Cut()
		synctest.Wait()
		subscribe().Expect("notifications/events/active")
		Equal(t, subscribe().Next().ErrorCode(), wire.CodeExhausted)
	})
}

func TestListenersAndResourcesCountAsSubscriptionsAndNotAsCalls(t *testing.T) {
	limited(t, attach.Limits{Subscriptions: 2, Calls: 1}, func(t *testing.T, b *Bridge) {
		h := b.Host("name=app", "t")
		listen := func() *Stream {
			return b.Stateless("/mcp", `{}`).Start(wire.MethodListen, `{"notifications":{"toolsListChanged":true}}`)
		}
		a, listener := b.Agent("/mcp/app", `{}`), listen()
		listener.Expect(wire.MethodAcknowledged)
		s := a.Start(wire.MethodSubscribe, `{"uri":"a://b"}`)
		h.Reply(h.Expect(wire.MethodSubscribe), `{}`)
		Check(t, s.Next().Err())
		refusedAt(t, b, a.Start(wire.MethodSubscribe, `{"uri":"a://c"}`), "busy", "subscriptions", 2)
		Failed(t, listen().Next(), "busy", "no")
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
	RunWith(t, attach.Options{Limits: attach.Limits{StoredBytes: 100 << 10}}, bridge.Options{}, func(t *testing.T, b *Bridge) {
		server, emitter := counting()
		Check(t, b.Mount(t.Context(), "app", server))
		a := b.Stateless("/mcp", `{}`)
		start := a.Do(wire.MethodPollEvents, `{"name":"app.n"}`).Body.Get("cursor")
		emit := func(emitter *socketclient.Emitter[map[string]string], count int) {
			for range count {
				Check(t, emitter.Emit(map[string]string{"x": strings.Repeat("x", 10<<10)}))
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
		Check(t, other.Mount(t.Context(), "app", loud))
		session, err := mcp.NewClient(&mcp.Implementation{Name: "a", Version: "1"}, nil).Connect(t.Context(), other.Transport(attach.Agent{}), nil)
		Check(t, err)
		defer session.Close()
		_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "bridge_wait_for_event", Arguments: map[string]any{"name": "app.n", "timeoutMs": 1}})
		Check(t, err)
		emit(flood, 30)
		Contains(t, scrape(b), "mcpbridge_events_total 39\n")
		time.Sleep(time.Minute)
		Equal(t, kept(), "9")

		emit(emitter, 1)
		time.Sleep(time.Minute)
		Contains(t, kept(), "retention")
	})
}

func TestTenantsOwnLimitsWinKeyByKey(t *testing.T) {
	options := attach.Options{Limits: attach.Limits{Sockets: 1, Calls: 1}, TenantLimits: map[string]attach.Limits{"default": {Sockets: 2}}}
	RunWith(t, options, bridge.Options{}, func(t *testing.T, b *Bridge) {
		b.Host("name=a")
		h, a := b.Host("name=app", "t"), b.Sessionless("/mcp")
		socketRefusedAt(t, b, "limit of 2 hosts")
		a.Call("app_t")
		h.Expect(call)
		refusedAt(t, b, a.Call("app_t"), "busy", "calls", 1)
		for name, want := range []string{"<nil>", "limit of 1 hosts"} {
			server, _ := counting()
			Contains(t, fmt.Sprint(b.Tenant("other").Mount(t.Context(), fmt.Sprint("h", name), server)), want)
		}
	})
}
