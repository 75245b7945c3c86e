package eventlog

import "time"

const trimInterval = time.Minute

// keepTrimmed applies retention each minute, and sooner when a tenth of the room has been written.
func (h *Hub) keepTrimmed() {
	for {
		h.written.Store(0)
		holds, err := h.store.Trim(h.ctx, time.Now().Add(-h.config.Retain), h.config.Meter.StoredBytes, func(id, through int64) {
			if s := h.running(id); s != nil {
				s.forget(through)
			}
		})
		if err != nil {
			_ = h.storageError(err) // the next round tries again
		}
		if !h.awaitNextTrim(holds) {
			return
		}
	}
}

// awaitNextTrim returns false if the hub closes first. An empty log sets no timer until something is written.
func (h *Hub) awaitNextTrim(holdsEntries bool) bool {
	var due <-chan time.Time
	for {
		if holdsEntries && due == nil {
			due = time.After(trimInterval)
		}
		select {
		case <-h.ctx.Done():
			return false
		case <-due:
			return true
		case <-h.grew:
			if h.written.Load() >= h.config.Meter.StoredBytes/10 {
				return true
			}
			holdsEntries = true
		}
	}
}
