package supervise

import (
	"cmp"
	"context"
	"fmt"

	"github.com/mcpbridge/mcpbridge/internal/base/glob"
	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// enforceRules makes a server refuse the tools that its entry denies, and ask the user before it
// runs those that need approval.
func (s *Supervisor) enforceRules(entry *config.Server, server *publish.Server) {
	if entry.Allow != nil || len(entry.Deny) > 0 {
		server.Allows = func(tool string) bool {
			return (entry.Allow == nil || glob.Any(entry.Allow, tool)) && !glob.Any(entry.Deny, tool)
		}
	}
	if len(entry.Approve) > 0 {
		server.Guards = func(tool string) bool { return glob.Any(entry.Approve, tool) && !glob.Any(entry.AutoApprove, tool) }
		server.Approve = func(ctx context.Context, call *wire.Message) error {
			tool := call.Body.Get("name").Text()
			return s.Gate.Ask(ctx, approve.Request{
				Caller: approve.Caller{Principal: call.Meta.Get(wire.MetaCaller).Text(), Session: call.Meta.Get(wire.MetaSession).Text()},
				Action: fmt.Sprintf("call %s of %s with", tool, entry.Name),
				Text:   cmp.Or(string(call.Body.Get("arguments")), "{}"),
				JSON:   true,
				Scope:  "all calls of this tool",
				Key:    "call " + entry.Name + " " + tool,
			})
		}
	}
}
