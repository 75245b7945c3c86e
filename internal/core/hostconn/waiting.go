package hostconn

import (
	"math"
	"strconv"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// firstReminder is late enough that a host which decides without a person causes none.
const firstReminder = time.Second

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
