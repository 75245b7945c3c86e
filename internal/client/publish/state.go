package publish

import (
	"context"
	"sync"
)

// State is how far a server is published.
type State string

// The states.
const (
	Starting     State = "starting"     // It has not answered the handshake yet.
	Connecting   State = "connecting"   // It runs, and is not attached to the bridge.
	Attached     State = "attached"     // Agents can call it.
	Unresponsive State = "unresponsive" // It has left a ping unanswered.
	Down         State = "down"         // It will be started again after a wait.
	Stopped      State = "stopped"      // It was stopped, or the bridge has refused it.
)

func (o Observer) report(state State, cause error) {
	if o.OnState != nil {
		o.OnState(state, cause)
	}
}

// health makes one State of all that is known about a running main server, and reports each change.
type health struct {
	observer Observer
	life     context.Context // It ends with the server, after which Run reports the state.

	mu           sync.Mutex // It also keeps the reports in order.
	attached     bool
	unresponsive bool
}

func (h *health) setAttached(attached bool, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.attached = attached
	h.reportLocked(cause)
}

// setUnresponsive takes the cause, or nil for a server that answers again.
func (h *health) setUnresponsive(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unresponsive = cause != nil
	h.reportLocked(cause)
}

func (h *health) reportLocked(cause error) {
	switch {
	case h.life.Err() != nil:
	case h.unresponsive:
		h.observer.report(Unresponsive, cause)
	case h.attached:
		h.observer.report(Attached, cause)
	default:
		h.observer.report(Connecting, cause)
	}
}
