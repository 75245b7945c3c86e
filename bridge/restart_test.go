package bridge_test

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestCallThatIsTakenUpAfterARestartIsNeverSaidNotToHaveRun(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		s := b.Stateless("/mcp", testkit.Capable).Call("app_t")
		h.Expect(call)
		h.Send(`"id":1,"method":%q,"params":{}`, elicit)
		state := s.Next().Body.Get("requestState")
		next := func(b *testkit.Bridge) *testkit.Stream {
			return b.Stateless("/mcp", testkit.Capable).Start(call, `{"name":"app_t","requestState":%s}`, state)
		}
		s = a.Call("app_t")
		h.Expect(call)
		s.Status()
		s.Quiet()

		b.Close()
		testkit.Failed(t, next(b).Next(), "draining", "unknown")
		b = testkit.Start(t, attach.Options{}, bridge.Options{})
		testkit.Failed(t, next(b).Next(), "invalid_state", "unknown")
		resuming := b.Sessionless("/mcp")
		resuming.Session = a.Session
		testkit.Failed(t, resuming.Get(s.LastID()).Next(), "unknown_session", "unknown")
	})
}
