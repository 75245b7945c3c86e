package relay_test

import (
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestWaitingCallGoesOnOnlyWithItsOwnArguments(t *testing.T) {
	testkit.Run(t, func(t *testing.T, b *testkit.Bridge) {
		h, a := b.Host("name=app", "t"), b.Stateless("/mcp", testkit.Capable)
		s, m := a.Start(call, `{"name":"app_t","arguments":{"path":"a","n":1.0}}`), h.Expect(call)
		h.Send(`"id":1,"method":%q`, elicit)
		round := s.Next().Body
		next := func(arguments string) *testkit.Stream {
			return a.Start(call, `{"name":"app_t","arguments":%s,"requestState":%s,"inputResponses":{%q:{}}}`,
				arguments, round.Get("requestState"), round.Get("inputRequests").Object()[0].Key)
		}
		s = next(`{"path":"b","n":1}`)
		h.Quiet()
		testkit.Failed(t, s.Next(), "invalid_state", "unknown", "other arguments")
		s = next(`{"n": 1, "path": "\u0061"}`)
		testkit.Check(t, h.Next().Err())
		h.Reply(m, `{}`)
		testkit.Check(t, s.Next().Err())
	})
}
