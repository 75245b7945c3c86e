package bridge_test

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/bridge"
	. "github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestCallThatIsTakenUpAfterARestartIsNeverSaidNotToHaveRun(t *testing.T) {
	Run(t, func(t *testing.T, b *Bridge) {
		h, a := b.Host("name=app", "t"), b.Agent("/mcp", `{}`)
		s := b.Stateless("/mcp", Capable).Call("app_t")
		h.Expect(call)
		h.Send(`"id":1,"method":%q,"params":{}`, elicit)
		state := s.Next().Body.Get("requestState")
		next := func(b *Bridge) *Stream {
			return b.Stateless("/mcp", Capable).Start(call, `{"name":"app_t","requestState":%s}`, state)
		}
		s = a.Call("app_t")
		h.Expect(call)
		s.Status()
		s.Quiet()

		b.Close()
		Failed(t, next(b).Next(), "draining", "unknown")
		b = Start(t, attach.Options{}, bridge.Options{})
		Failed(t, next(b).Next(), "invalid_state", "unknown")
		resuming := b.Sessionless("/mcp")
		resuming.Session = a.Session
		Failed(t, resuming.Get(s.LastID()).Next(), "unknown_session", "unknown")
	})
}
