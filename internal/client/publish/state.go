package publish

import (
	"cmp"
	"context"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
)

// State is how far a server is published.
type State string

// The states.
const (
	Starting     State = "starting"     // It has not answered the handshake yet.
	Connecting   State = "connecting"   // It runs, and is not attached to the bridge.
	Attached     State = "attached"     // Agents can call it.
	Failing      State = "failing"      // It answers, but with errors that leave agents nothing to use.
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

	mu       sync.Mutex // It also keeps the reports in order.
	attached bool
	silence  error                  // Why the last probe got no answer.
	refusal  error                  // The error that the last probe got for an answer.
	lists    map[catalog.Kind]error // Why each list that agents cannot do without has failed.
}

func (h *health) setAttached(attached bool, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.attached = attached
	h.reportLocked(cause)
}

// setProbed takes the outcome of a probe. Both errors are nil for a server that is well.
func (h *health) setProbed(silence, refusal error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if cmp.Or(silence, refusal, h.silence, h.refusal) != nil {
		h.silence, h.refusal = silence, refusal
		h.reportLocked(nil)
	}
}

// probeFailed reports whether the last probe has failed in any way.
func (h *health) probeFailed() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.silence != nil || h.refusal != nil
}

// setList takes why a list has failed, or nil. The failure of a list that is not vital is shown as
// the last error, and leaves the state alone.
func (h *health) setList(kind catalog.Kind, trouble error, vital bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if trouble == nil && h.lists[kind] == nil {
		return
	}
	if vital {
		h.lists[kind] = trouble
	}
	h.reportLocked(trouble)
}

func (h *health) reportLocked(cause error) {
	failure := cmp.Or(h.refusal, h.lists[catalog.Tools], h.lists[catalog.Resources], h.lists[catalog.Prompts])
	switch {
	case h.life.Err() != nil:
	case h.silence != nil:
		h.observer.report(Unresponsive, h.silence)
	case !h.attached:
		h.observer.report(Connecting, cause)
	case failure != nil:
		h.observer.report(Failing, failure)
	default:
		h.observer.report(Attached, cause)
	}
}
