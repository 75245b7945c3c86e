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

// callEnded wakes AwaitCalls. Local.mu is held.
func (h *Local) callEnded() {
	if h.active--; h.ended != nil {
		close(h.ended)
		h.ended = nil
	}
}

// Hold has new calls fail with [ErrMoved], so that they wait for the host's next socket.
func (h *Local) Hold() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.held = true
}
