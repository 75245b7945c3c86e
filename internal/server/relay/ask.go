package relay

import (
	"context"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var errUnreachable = wire.Errorf(wire.CodeBridge, "agent_unreachable", "the agent has no open stream on which it could be asked")

// missingCapability returns the path of the capability that a request needs and an agent lacks.
func missingCapability(capabilities wire.Object, m *wire.Message) []string {
	var need []string
	switch m.Method {
	case wire.MethodListRoots:
		need = []string{"roots"}
	case wire.MethodSample:
		if need = []string{"sampling"}; m.Body.Get("tools").Exists() || m.Body.Get("toolChoice").Exists() {
			need = append(need, "tools")
		}
	case wire.MethodElicit:
		if need = []string{"elicitation"}; m.Body.Get("mode").Text() == "url" {
			need = append(need, "url")
		} else if capabilities.Get("elicitation", "url").Exists() { // naming no mode means forms
			need = append(need, "form")
		}
	}
	if need == nil || capabilities.Get(need...).Exists() {
		return nil
	}
	return need
}

// checkCapable returns the error that a host gets for a request which the agent cannot answer.
// Its code is what such an agent would give itself.
func checkCapable(capabilities wire.Object, m *wire.Message) error {
	if need := missingCapability(capabilities, m); need != nil {
		return wire.Errorf(wire.CodeMethodNotFound, "missing_capability", "the agent lacks the %s capability", strings.Join(need, "."))
	}
	return nil
}

// asking is a request that a stateful agent has yet to answer.
type asking struct {
	host     *hostconn.Attached
	token    wire.Raw // the host's progress token
	answered func(*wire.Message)
}

// put hands a host's question to the agent, and its answer back.
func (s *Session) put(h *hostconn.Attached, e hostconn.Delivery, capabilities wire.Object, send Send) {
	if err := checkCapable(capabilities, e.Message); err != nil {
		e.Refuse(err)
		return
	}
	s.ask(e.Question.Context(), h, e.Message, send, e.Question.Answer)
}

// ask sends a request to the agent. Unless ctx ends first, which withdraws the request, answered
// is called once with the response or an error of ours. ctx must end.
func (s *Session) ask(ctx context.Context, h *hostconn.Attached, m *wire.Message, send Send, answered func(*wire.Message)) {
	a := &asking{host: h, token: m.Meta.Get(wire.MetaProgressToken), answered: answered}
	s.mu.Lock()
	s.lastAsked++
	id := s.lastAsked
	s.asked[id] = a
	s.mu.Unlock()
	fail := func(err error) {
		if s.takeAsked(id) != nil {
			answered(wire.Failure(err))
		}
	}

	m = s.view.outward(h, m).WithID(wire.Int(id))
	if a.token.Exists() { // those of two hosts may be equal
		m.Meta = m.Meta.With(wire.MetaProgressToken, m.ID)
	}
	if !send(m) && !s.send(m) {
		fail(errUnreachable)
		return
	}
	forget := context.AfterFunc(s.ctx, func() { fail(errSessionEnded) })
	context.AfterFunc(ctx, func() {
		forget()
		if cancellation := wire.Cancellation(m.ID, ""); s.takeAsked(id) != nil && !send(cancellation) {
			s.send(cancellation)
		}
	})
}

func (s *Session) takeAsked(id int64) *asking {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.asked[id]
	delete(s.asked, id)
	return a
}

func (s *Session) answered(response *wire.Message) {
	id, _ := response.ID.Int()
	if a := s.takeAsked(id); a != nil {
		response = response.Copy()
		response.Meta = s.view.inwardMeta(a.host, response.Meta)
		a.answered(response)
	}
}

// progressed passes on the agent's progress with a request that it was asked.
func (s *Session) progressed(m *wire.Message) {
	id, _ := m.Body.Get("progressToken").Int()
	s.mu.Lock()
	a := s.asked[id]
	s.mu.Unlock()
	if a != nil && a.token.Exists() {
		a.host.Notify(&hostconn.Caller{}, wire.New(m.Method, m.Body.With("progressToken", a.token)))
	}
}
