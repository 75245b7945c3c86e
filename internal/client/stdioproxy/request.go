package stdioproxy

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// CallWait is how long a call waits for a bridge that is down. After an outage, it is also how long
	// calls wait for their hosts to attach again.
	CallWait = 10 * time.Second
	// StartWait is how long a handshake or a list waits for a bridge that is being started. Codex gives
	// a server 10 seconds to start.
	StartWait = 6 * time.Second
	// ListWait is how long after an outage a list waits for the hosts that it had before to attach again.
	ListWait = 3 * time.Second
	// retryPause lies between two tries of a request.
	retryPause = 250 * time.Millisecond
)

// request is an open request of the agent.
type request struct {
	*wire.Message
	ctx      context.Context
	cancel   context.CancelCauseFunc
	stream   *stream // nil unless it opens a stream
	answered bool    // proxy.mu guards it
}

// withdrawal is the cause of a request's end when the agent has cancelled it.
type withdrawal struct{ notification *wire.Message }

func (withdrawal) Error() string { return "the agent has cancelled the request" }

// answer returns the response to a request. It may return nil if the request's context has ended.
func (p *proxy) answer(r *request) *wire.Message {
	switch {
	case r.stream != nil:
		return r.stream.run(r.ctx)
	case r.Method == wire.MethodInitialize, r.Method == wire.MethodDiscover:
		return p.greet(r)
	case p.offline.canAnswer(r.Message):
		return p.withWakeTools(r.Message, p.answerEitherWay(r))
	case p.isWakeCall(r.Message):
		return p.callWakeTool(r)
	}
	answer, down := p.forward(r.ctx, r.Message, CallWait)
	if down {
		return wire.Failure(p.outage.cure())
	}
	return p.withWakeTools(r.Message, answer)
}

// answerEitherWay answers a request that has an answer even while the bridge is down.
//
// A bridge that has just come back has no hosts yet. An agent that got its list would drop their tools,
// and refuse the model's next call of one, so a list that has shrunk is asked for again.
func (p *proxy) answerEitherWay(r *request) *wire.Message {
	for {
		answer, down := p.forward(r.ctx, r.Message, p.startWait(r.Message))
		if down {
			return p.answerOffline(r.Message)
		}
		if !p.outage.endedWithin(ListWait) || !p.offline.hasShrunk(r.Message, answer) {
			p.offline.remember(r.Message, answer)
			return answer
		}
		syncx.Sleep(r.ctx, retryPause)
	}
}

// startWait is how long a request that has an answer offline waits for the bridge.
func (p *proxy) startWait(m *wire.Message) time.Duration {
	if p.Start == nil || m.Method == wire.MethodPing {
		return 0
	}
	return StartWait
}

// forward has the bridge answer a request. If the bridge is down, it waits for up to patience, and has the bridge
// started if patience is not zero. If the bridge stays down it reports that, and the request has not run.
func (p *proxy) forward(ctx context.Context, m *wire.Message, patience time.Duration) (answer *wire.Message, down bool) {
	deadline := time.Now().Add(patience)
	// A bridge that drains is down for new calls, but still takes the next round of one that it has begun.
	mayTry := m.Body.Get("requestState").Exists()
	triedWhileUp := false
	for {
		if !mayTry && !p.outage.await(ctx, deadline) {
			return nil, true
		}
		mayTry = false
		answer = p.handshake.deliver(ctx, p)
		if answer == nil {
			answer = p.exchange(ctx, m)
		}
		switch {
		case ctx.Err() != nil:
			return answer, false
		case mayBeOutage(m, answer) && p.outage.check(ctx):
			continue
		case mayBeOutage(m, answer) && !triedWhileUp:
			triedWhileUp = true // it may have come back just now; if not, the error is a host's own
		case hostIsMissing(answer) && p.outage.endedWithin(CallWait) && time.Now().Before(deadline):
		default:
			return answer, false
		}
		syncx.Sleep(ctx, retryPause)
	}
}

// exchange sends a request once, and returns its response.
func (p *proxy) exchange(ctx context.Context, m *wire.Message) *wire.Message {
	if ctx.Err() != nil {
		return wire.Failure(context.Cause(ctx))
	}
	answer := make(chan *wire.Message, 1)
	p.mu.Lock()
	p.answers[m.ID.Key()] = answer
	p.mu.Unlock()
	p.toBridge(m)
	select {
	case response := <-answer:
		return response
	case <-ctx.Done():
	}
	p.mu.Lock()
	delete(p.answers, m.ID.Key())
	p.mu.Unlock()
	if withdrawn, ok := errors.AsType[withdrawal](context.Cause(ctx)); ok {
		p.toBridge(withdrawn.notification)
	}
	return wire.Failure(context.Cause(ctx))
}

// mayBeOutage reports whether an answer is what a bridge that is down would cause, and m is safe to send again.
func mayBeOutage(m, answer *wire.Message) bool {
	if answer.ErrorCode() != wire.CodeBridge || !didNotRun(answer) && !onlyReads(m) {
		return false
	}
	status, _ := answer.Error.Get("data", "status").Int()
	return isDownStatus(int(status)) || slices.Contains([]string{"unreachable", "draining", "connection_lost"}, reasonOf(answer))
}

// isDownStatus reports whether an HTTP status is that of a bridge that drains, or of a proxy that has no bridge.
func isDownStatus(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}

// hostIsMissing reports whether a request failed only because its host is not attached.
func hostIsMissing(answer *wire.Message) bool {
	return didNotRun(answer) && slices.Contains([]string{"not_connected", "not_claimed", "pinned_host_gone"}, reasonOf(answer))
}

func reasonOf(answer *wire.Message) string { return answer.Error.Get("data", "reason").Text() }

func didNotRun(answer *wire.Message) bool { return answer.Error.Get("data", "ran").Text() == "no" }

// onlyReads reports whether it does no harm if a request runs twice.
func onlyReads(m *wire.Message) bool {
	_, lists := catalog.ListedBy(m.Method)
	return lists || m.Method == wire.MethodPing || m.Method == wire.MethodInitialize || m.Method == wire.MethodDiscover
}
