package hostconn

import (
	"context"
)

// AwaitCalls returns once the calls that are now in flight have ended, or ctx has. Subscriptions do not count.
func (h *Local) AwaitCalls(ctx context.Context) {
	last := h.link.NextID()
	for ctx.Err() == nil {
		h.mu.Lock()
		busy := false
		for id, c := range h.calls {
			busy = busy || id < last && !c.abandoned && !c.stream
		}
		if h.ended == nil {
			h.ended = make(chan struct{})
		}
		ended := h.ended
		h.mu.Unlock()
		if !busy {
			return
		}
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
}

// callEndedLocked counts a call as over, and wakes AwaitCalls.
func (h *Local) callEndedLocked() {
	h.active--
	if h.ended != nil {
		close(h.ended)
		h.ended = nil
	}
}

// Hold makes new calls fail with [ErrMoved], so that they wait for the host's next socket.
func (h *Local) Hold() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.held = true
}
