package relay

import (
	"errors"
	"fmt"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// defaultWait is within the minute after which many agents give up on a call.
	defaultWait = 30 * time.Second
	// MaxWait is the longest that one call of the wait tool takes.
	MaxWait = time.Hour

	defaultMaxEvents = 20
)

// agentPatience is the longest wait for the agents that end a call after a fixed time whatever its progress,
// by their name in clientInfo. It leaves time for the cursor to reach them.
var agentPatience = map[string]time.Duration{
	"codex-mcp-client":      280 * time.Second, // it ends a call at 300 s
	"gemini-cli-mcp-client": 580 * time.Second, // it ends a call at 600 s
}

// waitResult is the output of bridge_wait_for_event.
type waitResult struct {
	Gap         *store.Gap `json:"gap,omitempty"` // a gap that lies before the events
	Events      []wire.Raw `json:"events"`
	Cursor      string     `json:"cursor"`
	HasMore     bool       `json:"hasMore"`
	TimedOut    bool       `json:"timedOut"`
	Interrupted bool       `json:"interrupted,omitempty"` // the wait ended early, though its time was not up
	Warning     string     `json:"warning,omitempty"`
}

// waitForEvent runs bridge_wait_for_event.
func (x *Exchange) waitForEvent(arguments wire.Object) (any, error) {
	r, err := wire.ReadEventRequest(arguments)
	if err != nil {
		return nil, err
	}
	if !arguments.Get("maxEvents").Exists() {
		r.MaxEvents = defaultMaxEvents
	}
	sub, err := x.subscription(r, wire.MethodPollEvents)
	if err != nil {
		return nil, err
	}
	reader, err := x.relay.events.Open(x.ctx, sub)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	x.release()
	wait := defaultWait
	if given := arguments.Get("timeoutMs"); given.Exists() {
		wait = given.Millis(MaxWait)
	}
	var result waitResult
	if limit, ok := agentPatience[x.caller.Info.Get("name").Text()]; ok && wait > limit {
		wait = limit
		result.Warning = fmt.Sprintf("this agent gives up on a longer call, so a wait lasts at most %v; call again with the cursor", limit)
	}
	began, progress := time.Now(), int64(0)
	for {
		batch, err := reader.Next(x.ctx, r.MaxEvents, min(wait-time.Since(began), x.relay.config.Keepalive))
		closed := errors.Is(err, eventlog.ErrClosed)
		if err != nil && !closed {
			return nil, err
		}
		if batch.Problem != nil {
			result.Warning = batch.Problem.Message
		}
		result.Gap, result.Events, result.Cursor, result.HasMore = batch.Gap, occurrences(batch), reader.Cursor(), batch.More
		if batch.Gap != nil || len(batch.Events) > 0 {
			return result, nil
		}
		if closed {
			result.Interrupted = true
			result.Warning = "the wait ended early because the bridge is shutting down; call again with the cursor"
			return result, nil
		}
		if time.Since(began) >= wait {
			result.TimedOut = true
			if !reader.Connected() {
				result.Warning = "the host is not connected, so events may have happened that are not known yet"
			}
			return result, nil
		}
		progress = max(progress+1, time.Since(began).Milliseconds()) // Progress must grow each time.
		x.sendProgress(progress, wait.Milliseconds())
	}
}

// sendProgress tells an agent that asked for it how far a wait has come. For some agents that renews their own timeout.
func (x *Exchange) sendProgress(progress, total int64) {
	token := x.request.Meta.Get(wire.MetaProgressToken)
	if token.Exists() {
		params := wire.Object{}.With("progressToken", token).With("progress", wire.Int(progress)).With("total", wire.Int(total))
		x.send(wire.New(wire.MethodProgress, params))
	}
}
