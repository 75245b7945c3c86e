package hostconn

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// firstReminder is late enough that a host which decides without a person causes none.
const firstReminder = time.Second

// agentName returns what an agent calls itself, for a host to show its user. It is empty unless that is short, plain text.
func agentName(caller *Caller) string {
	name := cmp.Or(caller.Info.Get("title").Text(), caller.Info.Get("name").Text())
	if ident.CheckSession(name) != nil {
		return ""
	}
	return name
}

// waiting stops a call's timeout while the host's own user decides about the call, and restarts it
// afterwards.
func (h *Local) waiting(m *wire.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c, waits := h.callByTagLocked(m.Meta.Get(wire.MetaCall)), m.Body.Get("waiting").IsTrue()
	if c == nil || waits == (c.reminder != nil) {
		return
	}
	if waits {
		c.reminder = time.AfterFunc(firstReminder, c.remind)
	} else {
		c.reminder.Stop()
		c.reminder = nil
	}
	c.renewLocked()
	if c.method == wire.MethodCallTool { // The relay watches meanwhile that the agent is still there.
		c.pushLocked(Delivery{Message: wire.New(wire.MethodWaiting, wire.Object{}.With("waiting", wire.Marshal(waits)))})
	}
}

// remind reports progress to the agent, which has a timeout of its own.
func (c *call) remind() {
	h := c.host
	h.mu.Lock()
	defer h.mu.Unlock()
	if c.reminder == nil || h.calls[c.id] != c || !c.token.Exists() {
		return
	}
	// Progress must grow, and should stay below what the tool will report next.
	last, _ := strconv.ParseFloat(string(c.progress), 64)
	if next := max(last+1e-6, math.Nextafter(last, math.Inf(1))); !math.IsInf(next, 0) {
		c.progress = wire.Marshal(next)
	}
	params := wire.Object{}.With("progressToken", c.token).With("progress", c.progress).
		WithText("message", "Waiting for the user of "+h.String()+" to decide")
	if c.pushLocked(Delivery{Message: wire.New(wire.MethodProgress, params)}) {
		c.reminder.Reset(h.config.Keepalive)
	}
}
