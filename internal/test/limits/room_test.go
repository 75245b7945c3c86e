package limits

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

// large is the size of a message that needs room.
const large = 300 * kib

func agentsRoom(b *testkit.Bridge) *membudget.Budget { return nodeOf(b).Host.Budget.Requests }
func hostsRoom(b *testkit.Bridge) *membudget.Budget  { return nodeOf(b).Host.Budget.Results }

// occupy takes n bytes of room, as messages that do not become slow.
func occupy(t *testing.T, room *membudget.Budget, n int) *membudget.Hold {
	h := room.Hold(n, func() {})
	h.Pass(day, func() {})
	t.Cleanup(h.Release)
	return h
}

// crowded calls start, which leaves a large message in a room of which older, slow ones hold so many bytes.
// After a time, others need all the rest.
func crowded(t *testing.T, room *membudget.Budget, slow, after int, start func()) {
	t.Cleanup(room.Hold(slow, func() { t.Error("an older message was dropped") }).Release)
	wait(int(time.Minute))
	start()
	wait(after)
	room.Hold(256*mib-slow, func() {}).Release()
	synctest.Wait()
}

func unanswered(t *testing.T, b *testkit.Bridge, slow, after int) string {
	h := b.Host("name=app", "t")
	var s *testkit.Stream
	crowded(t, agentsRoom(b), slow, after, func() {
		s = b.Sessionless("/mcp").
			Post(padded(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"app_t","arguments":{"x":"@"}}}`, large))
	})
	h.Reply(h.Expect(call), `{}`)
	return failure(s.Next())
}

func TestRoomForLargeMessages(t *testing.T) {
	edges := []edge{
		{
			name:  "time to arrive",
			limit: int(2 * time.Second),
			step:  moment,
			past:  "busy",
			try: func(t *testing.T, b *testkit.Bridge, n int) string {
				body, rest := io.Pipe()
				answer := make(chan []byte, 1)
				go func() {
					response, err := plainPost(t, b, body)
					testkit.Check(t, err)
					defer response.Body.Close()
					text, _ := io.ReadAll(response.Body)
					answer <- text
				}()
				crowded(t, agentsRoom(b), 128*mib, n, func() {
					_, _ = io.Copy(rest, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping","params":{"x":"`+xs(2*large)))
				})
				_, _ = io.WriteString(rest, `"}}`)
				testkit.Check(t, rest.Close())
				return string(wire.Raw(<-answer).Get("error"))
			},
		},
		{name: "time to leave", limit: int(2 * time.Second), step: moment, past: "EOF", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			pipe(t, b, attach.Host{Name: "app"}, func(*piped, *wire.Message) string { return `{"x":"` + xs(large) + `"}` })
			var body io.ReadCloser
			crowded(t, hostsRoom(b), 128*mib, n, func() {
				response, err := plainPost( //nolint:bodyclose // below
					t,
					b,
					strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"app_t"}}`),
				)
				testkit.Check(t, err)
				body = response.Body
			})
			defer body.Close()
			_, err := io.Copy(io.Discard, body)
			return problem(err)
		}},
		{
			name:  "time unanswered",
			limit: int(10 * time.Second),
			step:  moment,
			past:  "busy",
			try: func(t *testing.T, b *testkit.Bridge, n int) string {
				return unanswered(t, b, 128*mib, n)
			},
		},
		{name: "bytes of slow ones", limit: 128 * mib, past: "busy", try: func(t *testing.T, b *testkit.Bridge, n int) string {
			return unanswered(t, b, n-large, int(time.Minute))
		}},
	}
	for _, from := range []struct {
		name string
		room func(*testkit.Bridge) *membudget.Budget
		send func(*testing.T, *testkit.Bridge, int) string
		wait time.Duration
	}{
		{"agents", agentsRoom, largeRequest, 30 * time.Second},
		{"hosts", hostsRoom, largeAnswer, 5 * time.Second},
	} {
		inFlight := func(t *testing.T, b *testkit.Bridge, n int) string {
			occupy(t, from.room(b), n-large)
			return from.send(t, b, large)
		}
		edges = append(
			edges,
			edge{name: "bytes from " + from.name, limit: 256 * mib, past: "256 MiB", try: inFlight},
			edge{
				name:     "bytes from " + from.name + " with larger messages",
				limit:    8 * 40 * mib,
				past:     "320 MiB",
				settings: attach.Options{MaxMessage: 40 * mib},
				try:      inFlight,
			},
			edge{
				name:  "a message from " + from.name + " that needs none",
				limit: 256 * kib,
				past:  "busy",
				try: func(t *testing.T, b *testkit.Bridge, n int) string {
					occupy(t, from.room(b), 256*mib)
					return from.send(t, b, n)
				},
			},
			edge{
				name:  "wait of " + from.name,
				limit: int(from.wait),
				step:  moment,
				past:  "busy",
				try: func(t *testing.T, b *testkit.Bridge, n int) string {
					defer time.AfterFunc(time.Duration(n), occupy(t, from.room(b), 256*mib).Release).Stop()
					return from.send(t, b, large)
				},
			},
		)
	}
	check(t, edges)
}
