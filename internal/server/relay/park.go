package relay

import (
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/activity"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// MaxParked is how many calls may wait for a stateless agent to come back with input.
const MaxParked = 10_000

// parkedCost is about how much memory a parked call takes, beyond its request and its question.
const parkedCost = 4 << 10

// parked is a call that stays in flight at a stateful host while its stateless agent, whose
// request was answered with input_required, finds the answer to the host's question.
type parked struct {
	host   *hostconn.Attached
	call   hostconn.Call
	asked  hostconn.Delivery
	key    string // the question's key in inputRequests
	timer  *time.Timer
	charge *membudget.Charge
}

// checkAskable says why a host's request cannot become a round of input, if so.
func (x *Exchange) checkAskable(m *wire.Message) error {
	isInput := m.Method == wire.MethodSample || m.Method == wire.MethodElicit || m.Method == wire.MethodListRoots
	if !isInput || !takesInput(x.request.Method) {
		return wire.Errorf(wire.CodeMethodNotFound, wire.ReasonUntranslatable, "an agent of revision %s cannot be asked %s during %s",
			wire.Stateless, wire.Quote(m.Method), wire.Quote(x.request.Method))
	}
	return checkCapable(x.caller.Capabilities, m)
}

// park sets a call aside, and returns the result that puts the host's question to the agent.
func (x *Exchange) park(p *parked) (*wire.Message, error) {
	r, id := x.relay, rand.Text()
	if p.key == "" {
		p.key = "input-" + id[:8]
	}
	requests := wire.Object{{Key: p.key, Value: inputRequest(p.asked.Message)}}
	response := x.inputRequired(requests, state{Parked: id, Node: r.config.Node, Arguments: argumentsDigest(x.request)})
	r.mu.Lock()
	full := len(r.parked) >= MaxParked || r.ctx.Err() != nil
	if !full {
		r.parked[id] = p
		r.working++
		p.timer = time.AfterFunc(hostconn.AnswerTimeout, func() { r.unpark(id).abandon(hostconn.ErrNoAnswer) })
		holder := x.holder()
		p.charge = holder.Charge(func() { r.unpark(id).abandon(holder.Dropped("this call")) })
		p.charge.Set(parkedCost + x.request.Footprint() + p.asked.Message.Footprint())
	}
	r.mu.Unlock()
	if full {
		err := wire.Lostf(wire.ReasonBusy, "the limit of %d calls that wait for input is reached", MaxParked)
		p.abandon(err)
		return nil, err
	}
	return response, nil
}

// holder returns who is charged for the memory of the request.
func (x *Exchange) holder() *membudget.Holder {
	if x.session != nil {
		return x.session.Holder()
	}
	return x.relay.config.AgentHolder(x.view.Principal, "")
}

// unpark removes a parked call and returns it, or nil if it is not parked.
func (r *Relay) unpark(id string) *parked {
	r.mu.Lock()
	p := r.parked[id]
	delete(r.parked, id)
	r.mu.Unlock()
	if p != nil {
		p.timer.Stop()
		p.charge.Release()
		r.leave()
	}
	return p
}

// abandon refuses the host's question and cancels the call. It does nothing if p is nil.
func (p *parked) abandon(cause error) {
	if p != nil {
		p.asked.Refuse(cause)
		p.call.Cancel(cause)
	}
}

func (r *Relay) dropParked() {
	r.mu.Lock()
	ids := slices.Collect(maps.Keys(r.parked))
	r.mu.Unlock()
	for _, id := range ids {
		r.unpark(id).abandon(errDraining)
	}
}

// resumeParked gives the host the agent's answer, and goes on with the call.
func (x *Exchange) resumeParked(earlier *state) (*wire.Message, error) {
	if earlier.Arguments != argumentsDigest(x.request) {
		return nil, badState("the call began with other arguments")
	}
	p := x.relay.unpark(earlier.Parked)
	if p == nil {
		return nil, badState("it was already used, or its node has left")
	}
	x.host = p.host
	x.noteRouted(activity.ByEarlierRound)
	x.trace.Sent(time.Since(x.began))
	if answer := x.request.Body.Get("inputResponses", p.key).Object(); answer != nil {
		result := wire.Result(answer.Without("_meta"))
		result.Meta = answer.Get("_meta").Object()
		p.asked.Question.Answer(result)
	} else if p.asked.Question.Context().Err() == nil {
		return x.park(p) // The agent brought no answer, so it is asked again.
	}
	return x.awaitResponse(p.call)
}
