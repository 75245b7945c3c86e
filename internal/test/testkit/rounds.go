package testkit

import (
	"fmt"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Tag is the _meta by which a host says which call a message belongs to.
func Tag(m *wire.Message) string {
	return fmt.Sprintf(`{%q:%s}`, wire.MetaCall, m.Meta.Get(wire.MetaCall))
}

// Retry sends the next round of a call of app_t.
func Retry(a *Agent, round *wire.Message, answer string) *Stream {
	return a.Start(wire.MethodCallTool, `{"name":"app_t","requestState":%s,"inputResponses":{%q:%s},"_meta":{"progressToken":"later"}}`,
		round.Body.Get("requestState"), round.Body.Get("inputRequests").Object()[0].Key, answer)
}
