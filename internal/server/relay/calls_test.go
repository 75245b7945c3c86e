package relay_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ws"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestAgentsWithEqualIDsEachGetTheirOwnAnswer(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "echo")
		for _, id := range []string{`1`, `0`, `""`, `"1"`, `9007199254740993`} {
			var streams []*testkit.Stream
			var calls []*wire.Message
			for i := range 50 {
				streams = append(streams, b.Sessionless("/mcp").Post(fmt.Sprintf(
					`{"jsonrpc":"2.0","id":%s,"method":"tools/call","params":{"name":"app_echo","arguments":{"word":%d}}}`, id, i)))
				calls = append(calls, h.Expect(call))
			}
			for _, m := range slices.Backward(calls) {
				h.Reply(m, `{"structuredContent":%s}`, m.Body.Get("arguments"))
			}
			for i, s := range streams {
				testkit.JSON(t, s.Next().Encode(), fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"structuredContent":{"word":%d}}}`, id, i))
			}
		}
	})
}

func TestSecondAgentComesAndGoesDuringTheFirstOnesCall(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		slow := b.Agent("/mcp", `{}`).Call("app_t")
		m := h.Expect(call)
		second := b.Agent("/mcp", `{}`)
		aside := second.Get("")
		h.Serve(second.Call("app_t"))
		testkit.Equal(t, b.Request("DELETE", "/mcp", "", "Mcp-Session-Id", second.Session).Status(), http.StatusNoContent)
		time.Sleep(2 * time.Second)
		h.Reply(m, `{"for":"first"}`)
		testkit.JSON(t, slow.Next().Payload(), `{"for":"first"}`)
		aside.Quiet()
	})
}

func TestProgressReachesItsOwnAgentWithItsOwnToken(t *testing.T) {
	for _, token := range []string{`1`, `"p"`} {
		testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
			h := b.Host("name=app", "t")
			var streams []*testkit.Stream
			var calls []*wire.Message
			for _, a := range []*testkit.Agent{b.Agent("/mcp", `{}`), b.Agent("/mcp", `{}`), b.Stateless("/mcp", `{}`)} {
				streams = append(streams, a.Start(call, `{"name":"app_t","_meta":{"progressToken":%s}}`, token))
				calls = append(calls, h.Expect(call))
			}
			for step := range 3 {
				for i, m := range calls {
					h.Send(`"method":%q,"params":{"progressToken":%s,"progress":%d,"total":%d}`, progress, m.Meta.Get("progressToken"), step, i)
					testkit.JSON(t, streams[i].Expect(progress).Payload(), fmt.Sprintf(`{"progressToken":%s,"progress":%d,"total":%d}`, token, step, i))
				}
			}
			for i, m := range calls {
				h.Reply(m, `{}`)
				testkit.Check(t, streams[i].Expect("").Err())
			}
		})
	}
}

func TestTimeoutIsRenewedByProgressAndNamesItsLimit(t *testing.T) {
	testkit.RunWith(t, attach.Options{CallTimeout: 2 * time.Second}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		s := a.Start(call, `{"name":"app_t","_meta":{"progressToken":1}}`)
		m := h.Expect(call)
		for i := range 10 {
			time.Sleep(time.Second)
			h.Send(`"method":%q,"params":{"progressToken":%s,"progress":%d}`, progress, m.Meta.Get("progressToken"), i)
			s.Expect(progress)
		}
		h.Reply(m, `{}`)
		testkit.Check(t, s.Next().Err())

		s, m = a.Call("app_t"), h.Expect(call)
		testkit.Failed(t, s.Next(), "timeout", "unknown", "2s")
		testkit.Equal(t, h.Expect(canceled).Body.Get("requestId"), m.ID)
	})
}

func TestCancellationReachesOnlyThatAgentsCall(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a, other := b.Host("name=app", "t"), b.Agent("/mcp", `{}`), b.Agent("/mcp", `{}`)
		mine, m := a.Call("app_t"), h.Expect(call)
		theirs, kept := other.Call("app_t"), h.Expect(call)
		b.Sessionless("/mcp/app").Send(`"method":%q,"params":{"requestId":%s}`, canceled, kept.ID)
		a.Send(`"method":%q,"params":{"requestId":2,"reason":"changed my mind"}`, canceled)
		testkit.JSON(t, h.Expect(canceled).Payload(), fmt.Sprintf(`{"requestId":%s,"reason":"changed my mind"}`, m.ID))
		testkit.Failed(t, mine.Next(), "cancelled", "unknown")

		theirs.Cut() // with a session, that is no cancellation
		h.Quiet()
		for _, a := range []*testkit.Agent{b.Stateless("/mcp", `{}`), b.Sessionless("/mcp")} {
			s, m := a.Call("app_t"), h.Expect(call)
			s.Cut()
			testkit.Equal(t, h.Expect(canceled).Body.Get("requestId"), m.ID)
		}
		b.Request("DELETE", "/mcp", "", "Mcp-Session-Id", other.Session)
		testkit.Equal(t, h.Expect(canceled).Body.Get("requestId"), kept.ID)
	})
}

func TestDroppedSocketFailsItsCallsAtOnceAndNothingRunsTwice(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app&instance=i", "add"), b.Agent("/mcp", `{}`)
		var streams []*testkit.Stream
		for range 3 {
			streams = append(streams, a.Call("app_add"))
			h.Expect(call)
		}
		began := time.Now()
		h.Cut()
		for _, s := range streams {
			testkit.Failed(t, s.Next(), "connection_lost", "unknown", "outcome is unknown")
			s.Quiet()
		}
		testkit.Equal(t, time.Since(began), 0)
		b.Host("name=app&instance=i", "add").Quiet()
	})
}

func TestFrozenHostFailsFastAndRecoversAlone(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		time.Sleep(time.Hour) // a host that sends nothing by itself, but answers, is well
		h.Serve(a.Call("app_t"))
		h.Frozen.Store(true)
		time.Sleep(time.Minute)
		testkit.Equal(t, b.Hosts()[0].State, "unresponsive")
		testkit.Failed(t, a.Call("app_t").Next(), "unresponsive", "no", "bring the tab forward")
		h.Thaw()
		h.Drain() // the bridge has given up on a list meanwhile
		h.Serve(a.Call("app_t"))
	})
}

func TestDeadPeerIsFoundByPingsAndCostsNobodyElse(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		conn, _, err := websocket.Dial( //nolint:bodyclose // the library closes it
			t.Context(),
			testkit.URL+"/attach?name=dead",
			&websocket.DialOptions{
				HTTPClient: b.Client, HTTPHeader: http.Header{"Authorization": {"Bearer " + testkit.Token}},
			},
		)
		testkit.Check(t, err)
		defer func() { _ = conn.CloseNow() }()
		for _, result := range []string{
			`"id":1,"result":{"protocolVersion":"2025-11-25","capabilities":{}}`, "",
			`"id":2,"result":{"tools":[{"name":"t","inputSchema":{"type":"object"}}]}`, "",
		} {
			_, _, err := conn.Read(t.Context())
			testkit.Check(t, err)
			if result != "" {
				testkit.Check(t, conn.Write(t.Context(), websocket.MessageText, []byte(`{"jsonrpc":"2.0",`+result+`}`)))
			}
		}
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		stuck, began := a.Call("dead_t"), time.Now()
		h.Serve(a.Call("app_t"))
		testkit.Equal(t, time.Since(began), 0)
		testkit.Failed(t, stuck.Next(), "connection_lost", "unknown")
		if waited := time.Since(began); waited > 5*ws.DefaultKeepalive {
			t.Fatalf("it took %v", waited)
		}
		synctest.Wait()
		testkit.Equal(t, len(b.Hosts()), 1)
	})
}

func TestShutdownLetsCallsFinishAndRefusesNewOnes(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", testkit.Capable)
		a.Get("")
		listening := b.Stateless("/mcp", `{}`).Start("subscriptions/listen", `{"notifications":{}}`)
		listening.Expect(wire.MethodAcknowledged)
		s, m := a.Call("app_t"), h.Expect(call)
		done := make(chan error)
		go func() { done <- b.Shutdown(t.Context()) }()
		synctest.Wait()
		testkit.Failed(t, a.Call("app_t").Next(), "draining", "no")
		h.Send(`"id":"q","method":%q,"params":{}`, elicit)
		a.Reply(s.Expect(elicit), `{"action":"accept"}`)
		testkit.Check(t, h.Next().Err())
		h.Reply(m, `{"done":true}`)
		testkit.JSON(t, s.Next().Payload(), `{"done":true}`)
		testkit.Check(t, <-done)
		testkit.Equal(t, h.Closed().Code, websocket.StatusGoingAway)
		testkit.Equal(t, listening.Next().Body.Get("resultType").Text(), "complete")
	})
}

func TestShutdownGivesUpOnAStuckCall(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		s := b.Agent("/mcp", `{}`).Call("app_t")
		h.Expect(call)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		testkit.Equal(t, b.Shutdown(ctx), context.DeadlineExceeded)
		testkit.Equal(t, s.Next().Error.Get("data", "ran").Text(), "unknown")
	})
}

func TestUnknownMethodsPassThroughToOneHost(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app"), b.Agent("/mcp/app", `{}`)
		s, m := a.Start("acme/do", `{"x":1}`), h.Expect("acme/do")
		h.Send(`"method":"acme/note","params":{"y":2}`)
		testkit.JSON(t, s.Expect("acme/note").Payload(), `{"y":2}`)
		h.Send(`"id":5,"method":"acme/ask"`)
		a.Reply(s.Expect("acme/ask"), `{"z":3}`)
		testkit.JSON(t, h.Next().Encode(), `{"jsonrpc":"2.0","id":5,"result":{"z":3}}`)
		h.Send(`"id":%s,"error":{"code":7,"message":"own","data":[1]}`, m.ID)
		testkit.JSON(t, s.Next().Error, `{"code":7,"message":"own","data":[1]}`)

		a.Send(`"method":%q,"params":{"name":"forged"}`, wire.MethodWithheld)
		a.Send(`"method":"notifications/acme"`)
		h.Expect("notifications/acme")
		testkit.Failed(t, b.Agent("/mcp", `{}`).Do("acme/do", `{}`), "unknown_method", "no")
	})
}
