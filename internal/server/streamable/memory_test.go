package streamable_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// smallText makes a message that needs no room in a budget. Thirty of them are about all that peers may hold in runSmall.
var smallText = strings.Repeat("x", 100<<10)

// runSmall runs a test on a node with a limit of 4 MiB, and then checks that nothing stays charged.
func runSmall(t *testing.T, test func(*testing.T, *testkit.Bridge, *membudget.Limit)) {
	testkit.RunWith(t, attach.Options{MaxMessage: 512 << 10, MaxMemory: 4 << 20}, bridge.Options{}, func(t *testing.T, b *testkit.Bridge) {
		limit := node.Of(b.Registry).Host.Budget.Limit
		test(t, b, limit)
		synctest.Wait()
		testkit.Equal(t, limit.Held() <= 3<<20, true)
		b.CutAll()
		b.Close()
		synctest.Wait()
		testkit.Equal(t, limit.Held(), 0)
	})
}

// logDuring sends a small log that belongs to a call.
func logDuring(h *testkit.ScriptedHost, call *wire.Message) {
	h.Send(`"method":%q,"params":{"data":"%s","_meta":{%q:%s}}`, wire.MethodLog, smallText, wire.MetaCall, call.Meta.Get(wire.MetaCall))
	synctest.Wait()
}

// logOutside sends a small log to the session of a call that is over.
func logOutside(h *testkit.ScriptedHost, call *wire.Message) {
	h.Send(`"method":%q,"params":{"data":"%s","_meta":{%q:%s}}`, wire.MethodLog, smallText, wire.MetaSession, call.Meta.Get(wire.MetaSession))
	synctest.Wait()
}

// cutCall starts a call whose agent then loses the connection, and returns the ID to resume it from.
func cutCall(a *testkit.Agent, h *testkit.ScriptedHost) (call *wire.Message, lastID string) {
	s, call := a.Call("app_t"), h.Expect(wire.MethodCallTool)
	s.Status()
	synctest.Wait()
	s.Cut()
	synctest.Wait()
	return call, s.LastID()
}

func TestTheAgentThatReadsLeastPaysAndAModestOneGoesOn(t *testing.T) {
	runSmall(t, func(t *testing.T, b *testkit.Bridge, _ *membudget.Limit) {
		h, hoarder, modest := b.Host("name=app", "t"), b.Agent("/mcp", `{}`), b.Agent("/mcp", `{}`)
		hoarded, hoardedID := cutCall(hoarder, h)
		kept, keptID := cutCall(modest, h)
		for range 25 {
			logDuring(h, hoarded)
		}
		h.Quiet()
		for range 8 { // it is the modest one whose message finds the node full
			logDuring(h, kept)
		}
		testkit.Equal(t, string(h.Expect(wire.MethodCancelled).Body.Get("requestId")), string(hoarded.ID))
		resumed := hoarder.Get(hoardedID)
		testkit.JSON(t, resumed.Next().Body.Get("data"), `{"reason":"messages_lost","count":25,"cause":"memory_limit"}`)
		testkit.Failed(t, resumed.Next(), "memory_limit", "unknown", "4 MiB")
		h.Reply(kept, `{}`)
		all := modest.Get(keptID).Drain()
		testkit.Equal(t, len(all), 9)
		testkit.Check(t, all[8].Err())
		h.Serve(hoarder.Call("app_t"))
	})
}

func TestAnswersThatWereReadMakeWayAndCostNoCall(t *testing.T) {
	runSmall(t, func(t *testing.T, b *testkit.Bridge, limit *membudget.Limit) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		for range 40 {
			s, call := a.Call("app_t"), h.Expect(wire.MethodCallTool)
			s.Status() // it has become a stream
			h.Reply(call, `{"text":"%s"}`, smallText)
			testkit.Check(t, s.Next().Err())
			synctest.Wait()
		}
		testkit.Equal(t, limit.Held() < 600<<10, true)
		testkit.Failed(t, a.Get("1-0").Next(), "stream_expired", "unknown", "short of memory")
		testkit.Equal(t, a.Get("40-0").Next().Body.Get("text").Text(), smallText)
	})
}

func TestSmallRequestsAtAHostThatSitsOnThemAreBounded(t *testing.T) {
	runSmall(t, func(t *testing.T, b *testkit.Bridge, _ *membudget.Limit) {
		stuck, h, a := b.Host("name=stuck", "t"), b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		var calls []*testkit.Stream
		for range 30 {
			calls = append(calls, a.Start(wire.MethodCallTool, `{"name":"stuck_t","arguments":{"text":"%s"}}`, smallText))
			synctest.Wait()
		}
		h.Serve(b.Agent("/mcp", `{}`).Call("app_t"))
		failed := 0
		for _, s := range calls {
			for _, m := range s.Drain() {
				testkit.Equal(t, m.Error.Get("data", "reason").Text(), "memory_limit")
				failed++
			}
		}
		testkit.Equal(t, failed > 0 && failed < 15, true)
		stuck.Drain()
	})
}

func TestEachAnswerOfADroppedBatchIsStillGiven(t *testing.T) {
	runSmall(t, func(t *testing.T, b *testkit.Bridge, _ *membudget.Limit) {
		const call = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"app_t"}}`
		h, body := b.Host("name=app", "t"), fmt.Sprintf("["+call+","+call+"]", 1, 2)
		response := postRaw(t, b, "", strings.NewReader(body), len(body))
		first, second := h.Expect(wire.MethodCallTool), h.Expect(wire.MethodCallTool)
		for range 5 { // they fill the network
			logDuring(h, second)
		}
		h.Reply(first, `{}`)
		for range 35 {
			logDuring(h, second)
		}
		var answers []string
		for _, m := range readEvents(t, <-response) {
			if m.IsResponse() {
				answers = append(answers, m.Error.Get("data", "reason").Text())
			}
		}
		testkit.Equal(t, answers, []string{"memory_limit", "memory_limit"})
	})
}

// readEvents returns the messages of an event stream, which must end properly. Like an agent, it skips other types of event.
func readEvents(t *testing.T, stream io.Reader) (messages []*wire.Message) {
	t.Helper()
	text, err := io.ReadAll(stream)
	testkit.Check(t, err)
	for event := range strings.SplitSeq(string(text), "\n\n") {
		_, data, _ := strings.Cut(event, "data: ")
		if data != "" && !strings.HasSuffix(data, "\nevent: abandoned") {
			m, err := wire.Parse([]byte(data))
			testkit.Check(t, err)
			messages = append(messages, m)
		}
	}
	return messages
}

func TestAHostWithTheLargestListsIsClosedByName(t *testing.T) {
	runSmall(t, func(t *testing.T, b *testkit.Bridge, _ *membudget.Limit) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		large := b.Scripted("name=large", testkit.Script{PageSize: 1, Lists: map[string][]string{"tools": {"t"}}})
		pending := a.Call("large_t")
		large.Expect(wire.MethodCallTool)
		var tools []string
		for i := range 20 {
			tools = append(tools, fmt.Sprintf(`{"name":"t%d","description":"%s","inputSchema":{"type":"object"}}`, i, smallText))
		}
		large.Change(catalog.Tools, tools...)
		closed := large.Closed()
		testkit.Equal(t, int(closed.Code), wire.CloseTryLater)
		testkit.Contains(t, closed.Reason, "memory limit of 4 MiB")
		testkit.Failed(t, pending.Next(), "memory_limit", "unknown")
		h.Serve(a.Call("app_t"))
	})
}

func TestAHostsOpenQuestionsAreBounded(t *testing.T) {
	runSmall(t, func(t *testing.T, b *testkit.Bridge, _ *membudget.Limit) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", testkit.Capable)
		s, call := a.Call("app_t"), h.Expect(wire.MethodCallTool)
		for i := range 32 {
			h.Send(`"id":%d,"method":"roots/list","params":{"x":"%s"}`, i, smallText)
			synctest.Wait()
		}
		testkit.Failed(t, h.Next(), "memory_limit", "no")
		h.Reply(call, `{}`)
		all := s.Drain()
		testkit.Check(t, all[len(all)-1].Err())
	})
}

func TestSessionsThatSayTooMuchOfThemselvesEndFirst(t *testing.T) {
	runSmall(t, func(t *testing.T, b *testkit.Bridge, _ *membudget.Limit) {
		modest, largest := b.Agent("/mcp", `{}`), b.Agent("/mcp", `{"x":"`+smallText+smallText+`"}`)
		for range 28 {
			b.Agent("/mcp", `{"x":"`+smallText+`"}`)
			synctest.Wait()
		}
		testkit.Equal(t, largest.Start(wire.MethodPing, `{}`).Status(), http.StatusNotFound)
		testkit.Check(t, modest.Do(wire.MethodPing, `{}`).Err())
	})
}

func TestAFullNodeRefusesNewHostsAndServesThoseThatItHas(t *testing.T) {
	runSmall(t, func(t *testing.T, b *testkit.Bridge, _ *membudget.Limit) {
		h := b.Host("name=app", "t")
		for i := range 95 { // at 24 KiB each, 96 take three quarters of what peers may hold
			b.Host(fmt.Sprint("name=h", i))
		}
		testkit.Contains(t, b.Dial("name=more", testkit.Script{}, testkit.From("", testkit.Token)).Closed().Reason, "memory limit")
		h.Serve(b.Sessionless("/mcp").Call("app_t"))
	})
}

func TestAnEndedSessionHoldsNothingThoughItsHostStays(t *testing.T) {
	runSmall(t, func(t *testing.T, b *testkit.Bridge, limit *membudget.Limit) {
		h := b.Host("name=app", "t")
		synctest.Wait()
		before, a := limit.Held(), b.Agent("/mcp", `{}`)
		call := h.Serve(a.Call("app_t"))
		agent := node.Of(b.Registry).Default.Relay.Agent(call.Meta.Get(wire.MetaSession).Text())
		session, logs := weak.Make(agent.(*relay.Session)), a.Get("")
		agent = nil //nolint:ineffassign,wastedassign // a build without optimisation would keep it alive
		for range 4 {
			logOutside(h, call)
			logs.Expect(wire.MethodLog)
		}
		testkit.Equal(t, b.Request(http.MethodDelete, "/mcp", "", mcphttp.SessionID, a.Session).Status(), http.StatusNoContent)
		synctest.Wait()
		testkit.Equal(t, limit.Held()-before < 2<<10, true)
		b.Client.CloseIdleConnections()
		time.Sleep(time.Minute) // the host sweeps its records at each keepalive
		runtime.GC()
		testkit.Equal(t, session.Value() == nil, true)
	})
}

func TestAStreamKeepsOneListChangeOfEachKindAndStillResumes(t *testing.T) {
	runSmall(t, func(t *testing.T, b *testkit.Bridge, limit *membudget.Limit) {
		a := b.Agent("/mcp", `{}`)
		s := a.Get("")
		synctest.Wait()
		start, held := s.LastID(), make([]int64, 20)
		for i := range held {
			b.Host("name=passing", "t").Leave()
			testkit.Equal(t, len(s.Drain()) >= len(catalog.Capabilities), true)
			held[i] = limit.Held()
		}
		testkit.Equal(t, held[len(held)-1], held[0])
		testkit.Equal(t, len(a.Get(start).Drain()), len(catalog.Capabilities))
	})
}

// streamedLarge has a session make a call whose large answer comes on a stream, which nobody reads yet.
func streamedLarge(t *testing.T, b *testkit.Bridge, h *testkit.ScriptedHost, text string) io.Reader {
	const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"app_t"}}`
	stream := <-postRaw(t, b, b.Agent("/mcp", `{}`).Session, strings.NewReader(body), len(body))
	h.Reply(h.Expect(wire.MethodCallTool), `{"text":"%s"}`, text)
	synctest.Wait()
	return stream
}

func TestALargeAnswerThatIsDroppedHalfwayEndsInAnErrorAndNotInAReset(t *testing.T) {
	runTight(t, func(t *testing.T, b *testkit.Bridge, room membudget.Node) {
		stream := streamedLarge(t, b, b.Host("name=app", "t"), strings.Repeat(largeText, 3))
		time.Sleep(membudget.Transfer)
		room.Results.Hold(1<<20, func() {}).Release()
		synctest.Wait()
		messages := readEvents(t, stream)
		testkit.Equal(t, len(messages), 1)
		testkit.Failed(t, messages[0], "busy", "unknown", "was not kept")
	})
}

func TestALargeAnswerThatKeepsMovingIsNotSlow(t *testing.T) {
	runTight(t, func(t *testing.T, b *testkit.Bridge, room membudget.Node) {
		text := strings.Repeat(largeText, 4)
		stream, start := bufio.NewReader(streamedLarge(t, b, b.Host("name=app", "t"), text)), &strings.Builder{}
		time.Sleep(membudget.Transfer * 3 / 4)
		_, err := io.CopyN(start, stream, membudget.Stride)
		testkit.Check(t, err)
		time.Sleep(membudget.Transfer * 3 / 4)
		room.Results.Hold(1<<20, func() {}).Release()
		synctest.Wait()
		messages := readEvents(t, io.MultiReader(strings.NewReader(start.String()), stream))
		testkit.Equal(t, len(messages[0].Body.Get("text").Text()), len(text))
	})
}
