package stdioproxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/client/wake"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// isWakeCall reports whether m calls a tool that the proxy serves itself.
func (p *proxy) isWakeCall(m *wire.Message) bool {
	return p.waker != nil && m.Method == wire.MethodCallTool && slices.Contains(wake.ToolNames, m.Body.Get("name").Text())
}

// withWakeTools adds those tools to the first page of a list of tools.
func (p *proxy) withWakeTools(m, answer *wire.Message) *wire.Message {
	if p.waker == nil || m.Method != wire.MethodListTools || !isFirstPage(m) || !answer.Body.Get("tools").IsArray() {
		return answer
	}
	answer = answer.Copy()
	answer.Body = answer.Body.With("tools", wire.Array(append(answer.Body.Get("tools").Items(), wake.Tools...)))
	return answer
}

func (p *proxy) callWakeTool(r *request) *wire.Message {
	meta := r.Meta.Without(wire.MetaProgressToken)
	caller := wake.Caller{
		Agent: *p.agentName.Load(), Meta: meta,
		AwaitBridge: func(ctx context.Context) { p.outage.sitOut(ctx) },
		Wait: func(ctx context.Context, arguments wire.Object) (wire.Raw, error) {
			if r.ctx.Err() == nil {
				return p.waitForEvent(ctx, meta, arguments, CallWait)
			}
			return p.waitForEvent(ctx, meta, arguments, 0) // The agent's call is over, and an idle agent does not start the bridge.
		},
	}
	value, err := p.waker.Call(r.ctx, caller, r.Body.Get("name").Text(), r.Body.Get("arguments").Object())
	text := string(value)
	if err != nil {
		text = err.Error()
	}
	block := wire.Object{}.WithText("type", "text").WithText("text", text)
	body := wire.Object{}.With("content", wire.Array([]wire.Raw{block.Raw()})).With("isError", wire.Bool(err != nil))
	if r.Meta.Get(wire.MetaVersion).Text() == wire.Stateless {
		body = body.WithText("resultType", "complete")
	}
	return wire.Result(body)
}

// waitForEvent calls the bridge's tool with the _meta of a call of the agent, and so in the same session.
func (p *proxy) waitForEvent(ctx context.Context, meta, arguments wire.Object, patience time.Duration) (wire.Raw, error) {
	m := withOwnID(wire.New(wire.MethodCallTool, wire.Object{}.WithText("name", "bridge_wait_for_event").With("arguments", arguments.Raw())))
	m.Meta = meta
	answer, down := p.forward(ctx, m, patience)
	switch {
	case ctx.Err() != nil:
		p.toBridge(wire.Cancellation(m.ID, "the wait is no longer needed"))
		return nil, ctx.Err()
	case down, answer.Error != nil && p.outage.check(ctx):
		return nil, fmt.Errorf("%w: %w", wake.ErrDown, p.outage.cure())
	case answer.Error != nil:
		return nil, fmt.Errorf("waking needs bridge_wait_for_event, which has failed: %w", answer.Err())
	}
	var text string
	if blocks := answer.Body.Get("content").Items(); len(blocks) > 0 {
		text = blocks[0].Get("text").Text()
	}
	if answer.Body.Get("isError").IsTrue() || !wire.Valid([]byte(text)) {
		return nil, errors.New(text)
	}
	return wire.Raw(text), nil
}
