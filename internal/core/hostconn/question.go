package hostconn

import (
	"context"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// AnswerTimeout is how long an agent, or the person behind it, has to answer a host's request.
	AnswerTimeout = 15 * time.Minute
	// MaxQuestions is how many requests of one host may wait for agents.
	MaxQuestions = 4096
)

var (
	// ErrAgentLeft answers a request that nobody is there for.
	ErrAgentLeft = wire.Errorf(wire.CodeBridge, wire.ReasonAgentGone, "the call is over, and its agent cannot be asked")
	errAmbiguous = wire.Errorf(wire.CodeBridge, wire.ReasonAmbiguousCaller,
		"the bridge cannot tell which agent to ask: echo _meta[%q], or publish this server with --per-session", wire.MetaCall)
	// ErrNoAnswer ends the wait for an agent's answer.
	ErrNoAnswer = wire.Lostf(wire.ReasonTimeout, "the agent did not answer within %v", AnswerTimeout)
)

// question is a host's open request to an agent.
type question struct {
	host *Local
	id   wire.Raw
	// call is the call whose timeout it stops. It may be nil.
	call   *call
	ctx    context.Context
	cancel context.CancelFunc
	timer  *time.Timer
}

// newQuestionLocked opens a question for a request of the host.
func (h *Local) newQuestionLocked(m *wire.Message, call *call) (Question, error) {
	if len(h.questions) >= MaxQuestions {
		return nil, wire.Errorf(wire.CodeBridge, wire.ReasonBusy, "the limit of %d open requests to agents is reached", MaxQuestions)
	}
	if h.questions[m.ID.Key()] != nil {
		return nil, wire.Errorf(wire.CodeInvalidRequest, wire.ReasonDuplicateID, "an open request already has this id")
	}
	q := &question{host: h, id: m.ID.Clone(), call: call}
	q.ctx, q.cancel = context.WithCancel(h.ctx)
	q.timer = time.AfterFunc(AnswerTimeout, func() { q.Answer(wire.Failure(ErrNoAnswer)) })
	// Whoever puts the request to the agent keeps it until it is answered.
	charge := h.holder.Charge(func() { q.Answer(wire.Failure(h.holder.Dropped("this request"))) })
	charge.Set(4*recordOverhead + m.Footprint())
	context.AfterFunc(q.ctx, func() {
		q.timer.Stop()
		charge.Release()
	})
	h.questions[m.ID.Key()] = q
	if call != nil {
		call.questions++
		call.renewLocked()
	}
	return q, nil
}

func (q *question) Context() context.Context { return q.ctx }

func (q *question) Answer(response *wire.Message) {
	if q.close() {
		response = response.WithID(q.id)
		response.Meta = wire.WithoutOwn(response.Meta)
		q.host.link.Send(response)
	}
}

func (q *question) close() bool {
	h := q.host
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.questions[q.id.Key()] != q {
		return false
	}
	delete(h.questions, q.id.Key())
	q.cancel()
	if q.call != nil {
		q.call.questions--
		q.call.renewLocked()
	}
	return true
}

// withdraw ends the question that the host has cancelled.
func (h *Local) withdraw(id wire.Raw) {
	h.mu.Lock()
	q := h.questions[id.Key()]
	h.mu.Unlock()
	if q != nil {
		q.close()
	}
}
