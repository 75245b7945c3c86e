package hostconn_test

import (
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestAHostWhoseAnswerToAPingIsBehindALargeMessageIsNotUnresponsive(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		h.Frozen.Store(true) // it can write nothing else meanwhile
		w, err := h.Conn.Writer(t.Context(), websocket.MessageText)
		testkit.Check(t, err)
		write := func(text string) {
			_, err := w.Write([]byte(text))
			testkit.Check(t, err)
		}
		write(`{"jsonrpc":"2.0","method":"notifications/note","params":{"text":"`)
		for range 20 {
			write(strings.Repeat("x", 100<<10))
			time.Sleep(10 * time.Second)
			testkit.Equal(t, b.Hosts()[0].State, "ready")
		}
		write(`"}}`)
		testkit.Check(t, w.Close())
		time.Sleep(time.Minute)
		testkit.Equal(t, b.Hosts()[0].State, "unresponsive")
		h.Thaw()
		h.Drain()
		s := a.Call("app_t")
		h.Reply(h.Expect(wire.MethodCallTool), `{}`)
		testkit.Check(t, s.Next().Err())
	})
}
