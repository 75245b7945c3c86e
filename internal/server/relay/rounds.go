package relay

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// MaxRounds is how often a stateless host may ask for input within one call of a stateful agent.
	MaxRounds = 32
	// MaxInputs is how many things it may ask for in one round.
	MaxInputs = 64
	// roundPause lies before a round for which the host asked nothing: it wants time.
	roundPause = 250 * time.Millisecond
)

// rounds makes a call. Where a stateless host answers that it needs input, a stateless agent is
// told so, and a stateful one is asked while its request stays open.
func (x *Exchange) rounds(binding string, m *wire.Message) (*wire.Message, error) {
	for range MaxRounds + 1 {
		response, err := x.round(binding, m)
		if errors.Is(err, hostconn.ErrMoved) && x.reached { // between two rounds, so only its instance will do
			if x.host, err = x.relay.table.Find(x.ctx, x.host.Identity(), x.query); err == nil {
				continue
			}
		}
		switch {
		case err != nil:
			return nil, err
		case !x.host.Server.Stateless():
			return x.askToVisit(binding, response), nil
		case response.Body.Get("resultType").Text() != "input_required":
			return response, nil
		case x.stateless:
			return x.sealOwn(binding, response), nil
		}
		inputs, err := x.gather(response.Body.Get("inputRequests").Object())
		if err != nil {
			return nil, err
		}
		m = m.Copy()
		m.Body = m.Body.With("inputResponses", inputs).With("requestState", response.Body.Get("requestState"))
	}
	return nil, wire.Lostf("too_many_rounds", "%v asked for input more often than the limit of %d times", x.host, MaxRounds)
}

// round sends a request that is in the host's own terms, and waits.
func (x *Exchange) round(binding string, m *wire.Message) (*wire.Message, error) {
	call, err := x.host.Start(x.ctx, x.caller, m)
	if err != nil {
		return nil, err
	}
	response, err := x.await(binding, call)
	x.reached = x.reached || !errors.Is(err, hostconn.ErrMoved) && !errors.Is(err, hostconn.ErrNotSent) // another node says so only now
	return response, err
}

// sealOwn wraps the host's state, so that the next round is the same caller's and reaches this instance.
func (x *Exchange) sealOwn(binding string, response *wire.Message) *wire.Message {
	if takesInput(x.request.Method) {
		st := state{Host: x.host.Identity()}
		if own := response.Body.Get("requestState"); own.IsString() {
			st.Own = new(own.Text())
		}
		response.Body = response.Body.With("requestState", x.relay.sealer.seal(binding, st))
	}
	return response
}

// askToVisit turns a stateful host's "visit this URL, then call again" into a round of input.
func (x *Exchange) askToVisit(binding string, response *wire.Message) *wire.Message {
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
		} else if x.checkAskable(m) != nil {
			return response
		}
		st.Visits = append(st.Visits, "visit-"+strconv.Itoa(i+1))
		requests = requests.With(st.Visits[i], inputRequest(m))
	}
	return x.inputRequired(binding, requests, st)
}

func (x *Exchange) inputRequired(binding string, requests wire.Object, st state) *wire.Message {
	return wire.Result(wire.Object{}.WithText("resultType", "input_required").
		With("inputRequests", requests.Raw()).With("requestState", x.relay.sealer.seal(binding, st)))
}

// gather puts a round's requests to a stateful agent, and returns its answers.
func (x *Exchange) gather(requests wire.Object) (wire.Raw, error) {
	if len(requests) > MaxInputs {
		return nil, wire.Lostf("too_many_inputs", "%v asked for more inputs at once than the limit of %d", x.host, MaxInputs)
	}
	ctx, cancel := context.WithTimeoutCause(x.ctx, hostconn.AnswerTimeout, hostconn.ErrNoAnswer)
	defer cancel()
	if len(requests) == 0 {
		syncx.Sleep(ctx, roundPause)
		return nil, context.Cause(ctx)
	}
	answers := slices.Clone(requests)
	for i, request := range requests { // one at a time, as a person would want them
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
		return nil, wire.Lostf("invalid_message", "%v asked for an input that names no method", x.host)
	}
	if need := missingCapability(x.caller.Capabilities, m); need != nil || x.session == nil {
		return nil, x.needsCapability(need)
	}
	answered := make(chan *wire.Message, 1)
	x.session.ask(ctx, x.host, m, x.send, func(answer *wire.Message) { answered <- answer })
	select {
	case answer := <-answered:
		if err := answer.Err(); err != nil { // a round has no way to carry an error to the host
			return nil, wire.Lostf("input_refused", "the agent answered %s with an error: %s", wire.Quote(m.Method), wire.Quote(err.Error()))
		}
		return answer, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// needsCapability is the error for a call that the host has ended, for an input that the agent cannot give.
func (x *Exchange) needsCapability(path []string) error {
	required := wire.Empty
	for _, key := range slices.Backward(path) {
		required = wire.Object{{Key: key, Value: required}}.Raw()
	}
	err := wire.Errorf(wire.CodeMissingCapability, "missing_capability", "%v needs an agent with the %s capability", x.host, strings.Join(path, "."))
	err.MayRun = true
	return err.With("requiredCapabilities", required)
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

// inputRequest is the reverse.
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
