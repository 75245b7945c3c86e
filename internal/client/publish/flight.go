package publish

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// The outcomes that [Observer.OnCall] reports. They quote nothing of the server's.
const (
	outcomeOK        = "ok"
	outcomeError     = "error"  // The tool reported an error.
	outcomeFailed    = "failed" // The request itself failed.
	outcomeDenied    = "denied"
	outcomeCancelled = "cancelled"
	outcomeTimedOut  = "timed out"
)

// flight is a request of the bridge's that a server has not answered.
type flight struct {
	conn      *conn
	request   *wire.Message
	fromAgent bool        // An agent waits for it. That is not so for a subscription, or the bridge's own requests.
	answered  atomic.Bool // The bridge has had an answer, perhaps our timeout.

	// pool.mu guards the rest.
	grace    *time.Timer        // It is set once the request is cancelled.
	deadline *time.Timer        // It is set if the entry has a timeout for the request.
	withdraw context.CancelFunc // It is set while the request waits for approval.
	report   func(outcome string)
}

// finishLocked stops the request's timeout, and reports its outcome unless one was reported before.
func (f *flight) finishLocked(outcome string) {
	if f.deadline != nil {
		f.deadline.Stop()
	}
	if f.report != nil {
		f.report(outcome)
		f.report = nil
	}
}

func outcomeOf(response *wire.Message) string {
	reason := response.Error.Get("data", "reason").Text()
	saysDenied := func(block wire.Raw) bool { return strings.HasPrefix(block.Get("text").Text(), "denied") }
	switch {
	case reason == wire.ReasonDenied, reason == wire.ReasonToolDenied:
		return outcomeDenied
	case response.Error != nil:
		return outcomeFailed
	case !response.Body.Get("isError").IsTrue():
		return outcomeOK
	case slices.ContainsFunc(response.Body.Get("content").Items(), saysDenied):
		return outcomeDenied
	}
	return outcomeError
}

// forMethod returns the timeout for a request, or zero if it has none.
func (t Timeouts) forMethod(method string) time.Duration {
	if _, isList := catalog.ListedBy(method); isList {
		return t.ListTimeout
	}
	if method == wire.MethodCallTool {
		return t.CallTimeout
	}
	return 0
}

// startTimeoutLocked has a request fail once the entry's timeout for it has passed.
func (c *conn) startTimeoutLocked(u *upstream, id int64, f *flight) {
	timeout := c.forMethod(f.request.Method)
	if timeout == 0 {
		return
	}
	f.deadline = time.AfterFunc(timeout, func() {
		if f.answered.Swap(true) {
			return
		}
		c.mu.Lock()
		f.finishLocked(outcomeTimedOut)
		u.cancelLocked(id, "timed out")
		c.mu.Unlock()
		c.noteList(f, nil)
		err := wire.Lostf(wire.ReasonTimeout, "the server of host %q did not answer within its entry's timeout of %v", c.Name, timeout)
		c.link.Send(wire.Failure(err).WithID(wire.Int(id - c.idOffset)))
	})
}

// forgetLocked removes a request from those in flight.
func (u *upstream) forgetLocked(id int64) {
	if f := u.flights[id]; f != nil && f.grace != nil {
		f.grace.Stop()
	}
	delete(u.flights, id)
	u.touchLocked()
}

// cancelLocked withdraws a request. It counts as in flight until its answer comes or the grace
// period ends, since the server may still send messages that belong to it.
func (u *upstream) cancelLocked(id int64, reason string) {
	f := u.flights[id]
	if f == nil || f.grace != nil {
		return
	}
	f.finishLocked(outcomeCancelled)
	if f.withdraw != nil { // The server has not seen it.
		f.withdraw()
		return
	}
	u.send(wire.Cancellation(wire.Int(id), reason))
	f.grace = time.AfterFunc(wire.CancelGrace, func() {
		u.pool.mu.Lock()
		defer u.pool.mu.Unlock()
		u.forgetLocked(id)
		u.outbox.pushUrgent(func(link *rpc.Link) {
			if link != nil {
				link.Forget(id)
			}
		}, 0)
	})
}
