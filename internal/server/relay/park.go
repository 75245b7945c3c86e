package relay

import (
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// MaxParked is how many calls may wait for a stateless agent to come back with input.
const MaxParked = 10_000

// parked is a call that stays in flight at a stateful host while its stateless agent, whose
// request was answered with input_required, finds the answer to the host's question.
type parked struct {
	host  *hostconn.Attached
	call  hostconn.Call
	asked hostconn.Delivery
	key   string // of the question in inputRequests
	timer *time.Timer
}

// checkAskable says why a host's request cannot become a round of input, if so.
func (x *Exchange) checkAskable(m *wire.Message) error {
	if !takesInput(x.request.Method) || !slices.Contains([]string{wire.MethodSample, wire.MethodElicit, wire.MethodListRoots}, m.Method) {
		return wire.Errorf(wire.CodeMethodNotFound, "untranslatable", "an agent of revision %s cannot be asked %s during %s",
			wire.Stateless, wire.Quote(m.Method), wire.Quote(x.request.Method))
	}
	return checkCapable(x.caller.Capabilities, m)
}

func (x *Exchange) park(binding string, p *parked) (*wire.Message, error) {
	r, id := x.relay, rand.Text()
	if p.key == "" {
		p.key = "input-" + id[:8]
	}
	response := x.inputRequired(binding, wire.Object{{Key: p.key, Value: inputRequest(p.asked.Message)}}, state{Parked: id, Node: r.config.Node, Arguments: argumentsDigest(x.request)})
	r.mu.Lock()
	full := len(r.parked) >= MaxParked || r.ctx.Err() != nil
	if !full {
		r.parked[id] = p
		r.working++
		p.timer = time.AfterFunc(hostconn.AnswerTimeout, func() { r.unpark(id).abandon(hostconn.ErrNoAnswer) })
	}
	r.mu.Unlock()
	if full {
		err := wire.Lostf("busy", "the limit of %d calls that wait for input is reached", MaxParked)
		p.abandon(err)
		return nil, err
	}
	return response, nil
}

// unpark returns nil if the call is not parked, or no longer.
func (r *Relay) unpark(id string) *parked {
	r.mu.Lock()
	p := r.parked[id]
	delete(r.parked, id)
	r.mu.Unlock()
	if p != nil {
		p.timer.Stop()
		r.leave()
	}
	return p
}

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

// resume gives the host its answer, and goes on with the call.
func (x *Exchange) resume(binding, id string) (*wire.Message, error) {
	p := x.relay.unpark(id)
	if p == nil {
		return nil, badState("it was already used, or its node has left")
	}
	x.host = p.host
	if answer := x.request.Body.Get("inputResponses", p.key).Object(); answer != nil {
		result := wire.Result(answer.Without("_meta"))
		result.Meta = answer.Get("_meta").Object()
		p.asked.Question.Answer(result)
	} else if p.asked.Question.Context().Err() == nil {
		return x.park(binding, p)
	}
	return x.await(binding, p.call)
}
