package supervise

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// enforceRules makes a server shape its tools as its entry says, refuse those that are denied, and ask
// the user before it runs those that need approval.
func (s *Supervisor) enforceRules(entry *config.Server, server *publish.Server) {
	server.Shapes = entry.Shapes
	if !entry.HasRules() {
		return
	}
	// Some rules spare a tool that the server marks as read-only. One that it has not listed is not spared.
	var readOnly sync.Map
	server.Listed = func(definition wire.Raw) {
		if name := definition.Get("name").Text(); definition.Get("annotations", "readOnlyHint").IsTrue() {
			readOnly.Store(name, true)
		} else {
			readOnly.Delete(name)
		}
	}
	decide := func(tool string) config.Effect {
		_, isReadOnly := readOnly.Load(tool)
		return entry.Decide(tool, isReadOnly)
	}
	server.Allows = func(tool string) bool { return decide(tool) != config.Deny }
	server.Guards = func(tool string) bool { return decide(tool) != config.Allow }
	server.Approve = func(ctx context.Context, call *wire.Message) error {
		return s.Gate.Ask(ctx, approvalRequest(entry, call))
	}
}

// approvalRequest describes a call to the person who must approve it.
func approvalRequest(entry *config.Server, call *wire.Message) approve.Request {
	tool := call.Body.Get("name").Text()
	shown := tool
	if newName := entry.Shapes[tool].Name; newName != "" {
		shown = fmt.Sprintf("%s (renamed to %s)", tool, newName)
	}
	return approve.Request{
		Caller: approve.Caller{Principal: call.Meta.Get(wire.MetaCaller).Text(), Session: call.Meta.Get(wire.MetaSession).Text()},
		Action: fmt.Sprintf("call %s of %s with", shown, entry.Name),
		Text:   cmp.Or(string(call.Body.Get("arguments")), "{}"),
		JSON:   true,
		Scope:  "all calls of this tool",
		Key:    "call " + entry.Name + " " + tool,
	}
}
