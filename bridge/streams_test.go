package bridge_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/server/streamable"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestAgentThatOnlyPostsKeepsItsSession(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		a, h := b.Agent("/mcp", `{}`), b.Host("name=app", "t")
		for range 3 {
			time.Sleep(streamable.SessionIdle - time.Minute)
			h.Serve(a.Call("app_t"))
		}
		testkit.Equal(t, b.Request("POST", "/mcp/app", `{}`, "Mcp-Session-Id", a.Session).Status(), http.StatusNotFound)
		time.Sleep(streamable.SessionIdle + time.Minute)
		s := a.Call("app_t")
		testkit.Equal(t, s.Status(), http.StatusNotFound)
		testkit.Failed(t, s.Next(), "unknown_session", "no", "initialize again")
	})
}

func TestIdleStreamsCarryKeepalivesAndASecondGetReplacesTheFirst(t *testing.T) {
	testkit.RunWith(t, attach.Options{Keepalive: time.Second}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		first := a.Get("")
		streams := []*testkit.Stream{first, a.Call("app_t"), b.Stateless("/mcp", `{}`).Call("app_t")}
		for range 10 {
			synctest.Wait()
			var before []string
			for _, s := range streams {
				before = append(before, s.Text())
			}
			time.Sleep(2 * time.Second)
			for i, s := range streams {
				synctest.Wait()
				if s.Text() == before[i] {
					t.Fatalf("stream %d was silent", i)
				}
			}
		}
		second := a.Get("")
		first.Body()
		h.Change(catalog.Tools, "u")
		second.Expect(toolsChanged)
		testkit.Equal(t, b.Request("GET", "/mcp", "").Status(), http.StatusMethodNotAllowed)
	})
}

func TestDroppedStreamsLeaveNothingBehind(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		a := b.Agent("/mcp", `{}`)
		synctest.Wait()
		before := runtime.NumGoroutine()
		for range 100 {
			a.Get("").Cut()
		}
		testkit.Equal(t, a.Post("").Status(), http.StatusBadRequest)
		synctest.Wait()
		if runtime.NumGoroutine() > before+10 {
			t.Fatalf("%d goroutines became %d", before, runtime.NumGoroutine())
		}
	})
}

func TestCutCallIsResumedWithoutLossOrRepeat(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		s, m := a.Call("app_t"), h.Expect(call)
		say := func(n int) { h.Send(`"method":%q,"params":{"data":%d}`, logged, n) }
		say(1)
		s.Expect(logged)
		last := s.LastID()
		say(2) // it is written, but counts as lost in the network
		s.Expect(logged)
		s.Cut()
		say(3)
		h.Reply(m, `{"done":true}`)
		time.Sleep(streamable.ResumeWindow - time.Second)

		testkit.Equal(t, b.Agent("/mcp", `{}`).Get(last).Status(), http.StatusGone)
		var got []string
		for _, m := range a.Get(last).Drain() {
			got = append(got, string(m.Payload()))
		}
		testkit.Equal(t, got, []string{`{"data":2}`, `{"data":3}`, `{"done":true}`})
		time.Sleep(2 * time.Second)
		testkit.Failed(t, a.Get(last).Next(), "stream_expired", "unknown")
	})
}

func TestStandaloneStreamSaysWhatItLost(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		a, h := b.Agent("/mcp", `{}`), b.Host("name=app", "t")
		h.Serve(a.Call("app_t"))
		for i := range 20 {
			h.Change(catalog.Tools, "t", fmt.Sprint("t", i))
			time.Sleep(time.Second)
		}
		s := a.Get("")
		testkit.Equal(t, len(s.Drain()), 3) // one for each kind of list
		s.Cut()
		synctest.Wait()

		const sent = 100
		for range sent {
			h.Send(`"method":%q,"params":{"data":"%s"}`, logged, strings.Repeat("x", 100<<10))
		}
		synctest.Wait()
		got := a.Get(s.LastID()).Drain()
		lost, _ := got[0].Body.Get("data", "count").Int()
		testkit.Equal(t, got[1].Method, toolsChanged)
		testkit.Equal(t, lost > 0 && int(lost)+len(got[4:]) == sent, true)
	})
}

func TestAgentThatStopsReadingCostsOnlyItsOwnCall(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		s, m := a.Call("app_t"), h.Expect(call)
		s.Status()
		s.Cut()
		for range streamable.MaxUnread>>22 + 1 {
			h.Send(`"method":%q,"params":{"data":"%s","_meta":%s}`, logged, strings.Repeat("x", 4<<20), testkit.Tag(m))
		}
		testkit.Contains(t, h.Expect(canceled).Body.Get("reason").Text(), "does not read")
		h.Serve(a.Call("app_t"))
	})
}

func TestPlainHTTPClientGetsPlainJSON(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h := b.Host("name=app", "t")
		s := b.Request("POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"app_t"}}`, "Accept", "*/*")
		m := h.Expect(call)
		h.Send(`"method":%q,"params":{}`, logged)
		time.Sleep(time.Minute)
		h.Reply(m, `{}`)
		testkit.Equal(t, s.Body(), `{"jsonrpc":"2.0","id":1,"result":{}}`)
	})
}
