package wake

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// oneRead is how long the bridge may hold one read. A read that takes twice as long has lost its connection.
	oneRead = 2 * time.Minute
	// eventsPerRead is large, so that a flood costs few calls.
	eventsPerRead = 1000
	// Patience is how long a running bridge may refuse a watch before the agent is told that the watch has ended.
	Patience = 2 * time.Minute
)

// watch is one request to be woken. Its exported fields are what the agent sees in a list.
type watch struct {
	ID        string   `json:"id"`
	Name      string   `json:"name"`
	Arguments wire.Raw `json:"arguments"`
	Repeat    bool     `json:"repeat"`
	Note      string   `json:"note,omitempty"`

	ctx    context.Context
	stop   context.CancelFunc
	cursor string   // how far the log has been read
	held   findings // what the agent has yet to hear
}

// sameAs reports whether two watches would get the same events.
func (w *watch) sameAs(other *watch) bool {
	var ours, theirs any
	err := errors.Join(json.Unmarshal(w.Arguments, &ours), json.Unmarshal(other.Arguments, &theirs))
	return err == nil && w.Name == other.Name && reflect.DeepEqual(ours, theirs)
}

// request returns the arguments of bridge_wait_for_event.
func (w *watch) request(cursor wire.Raw, wait time.Duration) wire.Object {
	request := wire.Object{}.WithText("name", w.Name).With("arguments", w.Arguments).
		With("timeoutMs", wire.Int(wait.Milliseconds())).With("maxEvents", wire.Int(eventsPerRead))
	if cursor.Exists() && string(cursor) != `""` {
		request = request.With("cursor", cursor)
	}
	return request
}

// follow reads the log until the watch ends. It goes on from its cursor after an outage, so the bridge
// gives it each event or else a gap.
func (c *conversation) follow(w *watch, caller Caller) {
	var backoff syncx.Backoff
	var failingSince time.Time
	for {
		began := time.Now()
		ctx, cancel := context.WithTimeout(w.ctx, 2*oneRead)
		result, err := caller.Wait(ctx, w.request(wire.String(w.cursor), oneRead))
		cancel()
		if w.ctx.Err() != nil {
			return
		}
		switch {
		case err == nil:
			failingSince = time.Time{}
			c.service.mu.Lock()
			c.recordLocked(w, result)
			c.service.mu.Unlock()
			if !result.Get("interrupted").IsTrue() {
				continue
			}
		case errors.Is(err, ErrDown):
			failingSince = time.Time{}
			caller.AwaitBridge(w.ctx)
		case failingSince.IsZero():
			failingSince = time.Now()
		case time.Since(failingSince) >= Patience:
			c.giveUp(w, err)
			return
		}
		backoff.Wait(w.ctx, time.Since(began))
	}
}

// recordLocked takes in a result of bridge_wait_for_event.
func (c *conversation) recordLocked(w *watch, result wire.Raw) {
	if w.held.count() == 0 {
		w.held.from = w.cursor
	}
	if gap := result.Get("gap"); gap.IsObject() {
		w.held.hasGap = true
		w.held.add(wire.Object{}.With("gap", gap).Raw())
	}
	for _, event := range result.Get("events").Items() {
		w.held.hasEvent = true
		line := wire.Object{}
		if w.Name == patternEvent {
			outcome := event.Get("data", "outcome")
			w.held.hasDoubt = w.held.hasDoubt || outcome.Text() != "matched"
			line = line.With("outcome", outcome) // It comes first, where no cut can remove it.
		}
		w.held.add(line.With("timestamp", event.Get("timestamp")).With("data", event.Get("data")).Raw())
	}
	w.cursor = result.Get("cursor").Text()
	if w.held.count() > 0 {
		syncx.Wake(c.found)
	}
}

// giveUp has the agent told that it would wait in vain.
func (c *conversation) giveUp(w *watch, cause error) {
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	w.held.failed = true
	w.held.add(wire.Object{}.WithText("error", cause.Error()).Raw())
	syncx.Wake(c.found)
}
