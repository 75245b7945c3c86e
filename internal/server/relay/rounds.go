package relay

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// A stateless host that needs input answers input_required, and is called again with the answers. A
// stateful host asks while the call stays open. This file and park.go translate each into the other.

const (
	// MaxRounds is how often a stateless host may ask for input within one call of a stateful agent.
	MaxRounds = 32
	// MaxInputs is how many things it may ask for in one round.
	MaxInputs = 64
	// roundPause is the wait before the next round if the host asked for nothing, which means that it needs time.
	roundPause = 250 * time.Millisecond
)

// wrapHostState wraps the host's state, so that only this caller can send the next round, and it reaches this instance.
func (x *Exchange) wrapHostState(response *wire.Message) *wire.Message {
	if takesInput(x.request.Method) {
		st := state{Host: x.host.Identity()}
		if own := response.Body.Get("requestState"); own.IsString() {
			st.Own = new(own.Text())
		}
		response.Body = response.Body.With("requestState", x.relay.sealer.seal(x.binding(), st))
	}
	return response
}

// askToVisit turns a stateful host's "visit this URL, then call again" into a round of input.
func (x *Exchange) askToVisit(response *wire.Message) *wire.Message {
	if !x.stateless || response.ErrorCode() != wire.CodeURLRequired {
		return response
	}
	elicitations := response.Error.Get("data", "elicitations").Items()
	if len(elicitations) == 0 || len(elicitations) > MaxInputs {
		return response
	}
	st := state{Host: x.host.Identity()}
	var requests wire.Object
	for i, params := range elicitations {
		m := wire.New(wire.MethodElicit, params.Object())
		if need := missingCapability(x.caller.Capabilities, m); need != nil {
			return wire.Failure(x.needsCapability(need))
		}
		if x.checkAskable(m) != nil {
			return response
		}
		st.Visits = append(st.Visits, "visit-"+strconv.Itoa(i+1))
		requests = requests.With(st.Visits[i], inputRequest(m))
	}
	return x.inputRequired(requests, st)
}

// inputRequired returns the result that asks a stateless agent for input.
func (x *Exchange) inputRequired(requests wire.Object, st state) *wire.Message {
	return wire.Result(wire.Object{}.WithText("resultType", "input_required").
		With("inputRequests", requests.Raw()).With("requestState", x.relay.sealer.seal(x.binding(), st)))
}

// gatherInputs puts a round's requests to a stateful agent, and returns its answers.
func (x *Exchange) gatherInputs(requests wire.Object) (wire.Raw, error) {
	if len(requests) > MaxInputs {
		return nil, wire.Lostf(wire.ReasonTooManyInputs, "%v asked for more inputs at once than the limit of %d", x.host, MaxInputs)
	}
	ctx, cancel := context.WithTimeoutCause(x.ctx, hostconn.AnswerTimeout, hostconn.ErrNoAnswer)
	defer cancel()
	if len(requests) == 0 {
		syncx.Sleep(ctx, roundPause)
		return nil, context.Cause(ctx)
	}
	answers := slices.Clone(requests)
	for i, request := range requests { // One at a time, since a person may have to answer them.
		answer, err := x.askOnce(ctx, nestedRequest(request.Value))
		if err != nil {
			return nil, err
		}
		answers[i].Value = answer.Payload()
	}
	return answers.Raw(), nil
}

func (x *Exchange) askOnce(ctx context.Context, m *wire.Message) (*wire.Message, error) {
	if m.Method == "" {
		return nil, wire.Lostf(wire.ReasonInvalidMessage, "%v asked for an input that names no method", x.host)
	}
	if need := missingCapability(x.caller.Capabilities, m); need != nil || x.session == nil {
		return nil, x.needsCapability(need)
	}
	x.trace.Asked()
	answered := make(chan *wire.Message, 1)
	x.session.ask(ctx, x.host, m, x.send, func(answer *wire.Message) { answered <- answer })
	select {
	case answer := <-answered:
		if err := answer.Err(); err != nil { // A round has no way to carry an error to the host.
			method, cause := wire.Quote(m.Method), wire.Quote(err.Error())
			return nil, wire.Lostf(wire.ReasonInputRefused, "the agent answered %s with an error: %s", method, cause)
		}
		return answer, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// needsCapability is the error for a call that the host has ended, for an input that the agent cannot give.
func (x *Exchange) needsCapability(path []string) error {
	needed := wire.Empty
	for _, key := range slices.Backward(path) {
		needed = wire.Object{{Key: key, Value: needed}}.Raw()
	}
	name := strings.Join(path, ".")
	err := wire.Errorf(wire.CodeMissingCapability, wire.ReasonMissingCapability, "%v needs an agent with the %s capability", x.host, name)
	err.MayRun = true
	return err.With("requiredCapabilities", needed)
}

// nestedRequest turns an entry of inputRequests into a request of the stateful revision.
func nestedRequest(input wire.Raw) *wire.Message {
	params := input.Get("params").Object()
	m := wire.New(input.Get("method").Text(), params.Without("_meta"))
	m.Meta = params.Get("_meta").Object()
	if m.Method == wire.MethodElicit && params.Get("mode").Text() == "url" && params.Get("elicitationId") == nil {
		m.Body = m.Body.WithText("elicitationId", rand.Text())
	}
	return m
}

// inputRequest turns a request of the stateful revision into an entry of inputRequests.
func inputRequest(m *wire.Message) wire.Raw {
	m = m.Copy()
	m.Body = m.Body.Without("elicitationId", "task")
	m.Meta = withoutMeta(m.Meta, wire.MetaProgressToken)
	params := m.Payload()
	if params == nil {
		params = wire.Empty
	}
	return wire.Object{}.WithText("method", m.Method).With("params", params).Raw()
}
