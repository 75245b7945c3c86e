package streamable_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/server/streamable"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// Four messages with this text fit each budget of runTight, and five do not.
var largeText = strings.Repeat("x", 500<<10)

func runTight(t *testing.T, test func(*testing.T, *testkit.Bridge, membudget.Node)) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		n := node.Of(b.Registry)
		room := membudget.Node{Requests: membudget.New(2<<20, membudget.RequestWait), Results: membudget.New(2<<20, membudget.ResultWait)}
		n.Host.Budget, n.Default.Relay.Config().Budget = room, room
		test(t, b, room)
	})
}

func callLarge(a *testkit.Agent, tool string) *testkit.Stream {
	return a.Start(wire.MethodCallTool, `{"name":%q,"arguments":{"text":"%s"}}`, tool, largeText)
}

func answerLarge(h *testkit.ScriptedHost) {
	h.Reply(h.Expect(wire.MethodCallTool), `{"text":"%s"}`, largeText)
}

// allFree fails the test unless the whole of each budget can be had at once.
func allFree(t *testing.T, room membudget.Node) {
	t.Helper()
	synctest.Wait()
	for _, b := range []*membudget.Budget{room.Requests, room.Results} {
		began, h := time.Now(), b.Hold(0, func() {})
		testkit.Equal(t, h.Grow(t.Context(), 2<<20) && time.Since(began) == 0, true)
		h.Release()
	}
}

// postRaw sends a call whose response nobody reads.
func postRaw(t *testing.T, b *testkit.Bridge, session string, body io.Reader, size int) <-chan io.Reader {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, testkit.URL+"/mcp", body)
	testkit.Check(t, err)
	r.ContentLength = int64(size)
	r.Header = http.Header{
		"Authorization":   {"Bearer " + testkit.Token},
		"Content-Type":    {mcphttp.JSON},
		"Accept":          {mcphttp.JSON, mcphttp.EventStream},
		mcphttp.SessionID: {session},
	}
	responses := make(chan io.Reader, 1)
	go func() {
		response, err := b.Client.Do(r) //nolint:bodyclose // it ends with the context
		if err != nil {
			responses <- iotest.ErrReader(err)
		} else {
			responses <- response.Body
		}
	}()
	return responses
}

func TestAHostThatSitsOnLargeCallsCannotShutOthersOut(t *testing.T) {
	runTight(t, func(t *testing.T, b *testkit.Bridge, room membudget.Node) {
		stuck, h, a := b.Host("name=stuck", "t"), b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		var held []*testkit.Stream
		var requests []*wire.Message
		for range 4 {
			held, requests = append(held, callLarge(a, "stuck_t")), append(requests, stuck.Expect(wire.MethodCallTool))
		}
		waiting, began := callLarge(a, "app_t"), time.Now()
		h.Quiet()
		h.Serve(a.Call("app_t"))
		testkit.Equal(t, time.Since(began), 0)
		h.Serve(waiting)
		testkit.Equal(t, time.Since(began), membudget.Work)
		testkit.Failed(t, held[3].Next(), "busy", "unknown", "2 MiB for large messages")
		stuck.Expect(wire.MethodCancelled)
		for i := range 3 {
			stuck.Reply(requests[i], `{}`)
			testkit.Check(t, held[i].Next().Err())
		}
		allFree(t, room)
	})
}

func TestALargeCallThatFindsNoRoomIsRefusedUnrun(t *testing.T) {
	runTight(t, func(t *testing.T, b *testkit.Bridge, room membudget.Node) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		all := room.Requests.Hold(2<<20, nil)
		all.Pass(time.Hour, nil)
		s, began := callLarge(a, "app_t"), time.Now()
		refusal := s.Next()
		testkit.Failed(t, refusal, "busy", "no", "large messages")
		testkit.Equal(t, []any{string(refusal.ID), s.Status(), time.Since(began)}, []any{"2", http.StatusOK, membudget.RequestWait})
		h.Quiet()
		all.Release()
		testkit.Check(t, a.Start(wire.MethodPing, `{"text":"%s"}`, largeText).Next().Err())
		a.Send(`"method":"notifications/note","params":{"text":"%s"}`, largeText)
		allFree(t, room)
	})
}

func TestAgentsThatStallInTheirBodiesCannotShutOthersOut(t *testing.T) {
	runTight(t, func(t *testing.T, b *testkit.Bridge, room membudget.Node) {
		h := b.Host("name=app", "t")
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"ping","params":{"text":"%s"}}`, largeText)
		var rests []*io.PipeWriter
		var responses []<-chan io.Reader
		for range 4 {
			r, w := io.Pipe()
			rests, responses = append(
				rests,
				w,
			), append(
				responses,
				postRaw(t, b, "", io.MultiReader(strings.NewReader(body[:400<<10]), r), len(body)),
			)
			synctest.Wait()
		}
		began := time.Now()
		h.Serve(callLarge(b.Sessionless("/mcp"), "app_t"))
		testkit.Equal(t, time.Since(began), membudget.Transfer)
		for i, want := range []string{`"result"`, `"result"`, `"result"`, `"busy"`} {
			_, err := io.WriteString(rests[i], body[400<<10:])
			testkit.Check(t, err)
			testkit.Check(t, rests[i].Close())
			answer, err := io.ReadAll(<-responses[i])
			testkit.Check(t, err)
			testkit.Contains(t, string(answer), `"id":1`, want)
		}
		allFree(t, room)
	})
}

func TestAgentsThatDoNotReadTheirResultsCannotShutOthersOut(t *testing.T) {
	runTight(t, func(t *testing.T, b *testkit.Bridge, room membudget.Node) {
		h, other, a := b.Host("name=app", "t"), b.Host("name=other", "t"), b.Sessionless("/mcp")
		var responses []io.Reader
		for range 4 {
			const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"app_t"}}`
			response := postRaw(t, b, "", strings.NewReader(body), len(body))
			answerLarge(h)
			responses = append(responses, <-response)
		}
		s, began := a.Call("app_t"), time.Now()
		other.Serve(a.Call("other_t"))
		testkit.Equal(t, time.Since(began), 0)
		answerLarge(h)
		testkit.Equal(t, len(s.Next().Body.Get("text").Text()), len(largeText))
		testkit.Equal(t, time.Since(began) <= membudget.Transfer, true)
		for i, response := range responses {
			_, err := io.Copy(io.Discard, response)
			testkit.Equal(t, []any{i, err == nil}, []any{i, i < 3})
		}
		allFree(t, room)
	})
}

func TestResultsKeptForResumingGiveWayAndSaySo(t *testing.T) {
	runTight(t, func(t *testing.T, b *testkit.Bridge, room membudget.Node) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		for range 5 {
			s := a.Call("app_t")
			s.Status() // it has become a stream
			began := time.Now()
			answerLarge(h)
			testkit.Check(t, s.Next().Err())
			testkit.Equal(t, time.Since(began), 0)
			synctest.Wait()
		}
		testkit.Failed(t, a.Get("1-0").Next(), "busy", "unknown", "was not kept")
		testkit.Equal(t, len(a.Get("2-0").Next().Body.Get("text").Text()), len(largeText))

		cut := a.Call("app_t") // this one is never delivered
		cut.Status()
		cut.Cut()
		synctest.Wait()
		answerLarge(h)
		time.Sleep(streamable.ResumeWindow + time.Second)
		allFree(t, room)
	})
}
