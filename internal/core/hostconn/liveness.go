package hostconn

import (
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const frozenAdvice = "is connected but does not answer; if it is a browser tab, bring the tab forward"

// Frozen reports whether the host has stopped handling messages, though its socket is alive.
func (h *Local) Frozen() bool { return h.frozen.Load() || h.asleep.Load() }

// watchLiveness schedules the next check, unless the host has left.
func (h *Local) watchLiveness() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.Gone() {
		return
	}
	h.workers.Add(1)
	h.pinger = time.AfterFunc(h.config.Keepalive, func() {
		defer h.workers.Done()
		h.checkLiveness()
		h.sweepCallers()
		h.watchLiveness()
	})
}

func (h *Local) stopLiveness() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pinger != nil && h.pinger.Stop() {
		h.workers.Done()
	}
}

// checkLiveness sends an MCP ping, since the browser of a frozen tab still answers WebSocket pings. Any
// answer counts, even an error, since the stateless revision has no ping.
func (h *Local) checkLiveness() {
	switch heard, ping := h.link.Heard(), h.ping.Load(); {
	case ping == 0:
		ping = h.link.NextID()
		h.ping.Store(ping)
		if h.link.Start(ping, h.Server.Request(wire.MethodPing, nil), h.ponged) != nil {
			h.ping.Store(0)
		}
	case !heard:
		h.freeze(ping)
	case h.frozen.Swap(false):
		h.observer.Touched()
	}
}

func (h *Local) ponged(*wire.Message) {
	h.mu.Lock()
	h.ping.Store(0)
	thawed := h.frozen.Swap(false)
	h.mu.Unlock()
	if thawed && !h.Gone() {
		h.log.Info("the host answers again")
		h.observer.Touched()
	}
}

// freeze handles an unanswered ping: it fails the calls that were sent after it, and refuses new ones. It
// does nothing while a call from before the ping is in flight, since that may be keeping a single-threaded
// server busy. It spares calls that wait for the host's user, since a dialog may be what holds the host
// up.
func (h *Local) freeze(ping int64) {
	var stuck []*call
	h.mu.Lock()
	if h.ping.Load() != ping { // it has just been answered
		h.mu.Unlock()
		return
	}
	for _, c := range h.calls {
		if c.abandoned || c.stream || c.reminder != nil {
			continue
		}
		if c.id < ping {
			h.mu.Unlock()
			return
		}
		stuck = append(stuck, c)
	}
	already := h.frozen.Swap(true)
	h.mu.Unlock()
	if !already {
		h.log.Warn("the host does not answer")
		h.observer.Touched()
	}
	h.failStuck(stuck)
}

// sleep handles a tab's notice that its browser is freezing it, or has resumed it. That is quicker than a
// ping, and also fails the calls that were under way or wait for the user.
func (h *Local) sleep(asleep bool) {
	var stuck []*call
	h.mu.Lock()
	woke := h.asleep.Swap(asleep) && !asleep
	for _, c := range h.calls {
		if asleep && !c.stream {
			stuck = append(stuck, c)
		}
	}
	h.mu.Unlock()
	h.observer.Touched()
	if asleep {
		h.log.Info("the host is frozen by its browser")
	} else if woke {
		h.log.Info("the host answers again")
	}
	h.failStuck(stuck)
}

func (h *Local) failStuck(stuck []*call) {
	for _, c := range stuck {
		c.abandon(wire.Lostf(wire.ReasonUnresponsive, "%v %s", h, frozenAdvice))
	}
}
