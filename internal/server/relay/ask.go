package relay

import (
	"context"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var errUnreachable = wire.Errorf(wire.CodeBridge, wire.ReasonAgentUnreachable, "the agent has no open stream on which it could be asked")

// missingCapability returns the path of the capability that a request needs and an agent lacks.
func missingCapability(capabilities wire.Object, m *wire.Message) []string {
	var need []string
	switch m.Method {
	case wire.MethodListRoots:
		need = []string{"roots"}
	case wire.MethodSample:
		need = []string{"sampling"}
		if m.Body.Get("tools").Exists() || m.Body.Get("toolChoice").Exists() {
			need = append(need, "tools")
		}
	case wire.MethodElicit:
		need = []string{"elicitation"}
		if m.Body.Get("mode").Text() == "url" {
			need = append(need, "url")
		} else if capabilities.Get("elicitation", "url").Exists() { // An agent that names no mode supports forms.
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
		return wire.Errorf(wire.CodeMethodNotFound, wire.ReasonMissingCapability, "the agent lacks the %s capability", strings.Join(need, "."))
	}
	return nil
}

// openQuestion is a host's request that a stateful agent has yet to answer.
type openQuestion struct {
	host     *hostconn.Attached
	token    wire.Raw // the host's progress token
	answered func(*wire.Message)
}

// relayQuestion hands a host's question to the agent, and its answer back.
func (s *Session) relayQuestion(h *hostconn.Attached, e hostconn.Delivery, capabilities wire.Object, send Send) {
	if err := checkCapable(capabilities, e.Message); err != nil {
		e.Refuse(err)
		return
	}
	s.ask(e.Question.Context(), h, e.Message, send, e.Question.Answer)
}

// ask sends a request to the agent. Unless ctx ends first, which withdraws the request, answered
// is called once with the response or an error of ours. ctx must end.
func (s *Session) ask(ctx context.Context, h *hostconn.Attached, m *wire.Message, send Send, answered func(*wire.Message)) {
	a := &openQuestion{host: h, token: m.Meta.Get(wire.MetaProgressToken), answered: answered}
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

	m = s.view.forAgent(h, m).WithID(wire.Int(id))
	if a.token.Exists() { // Two hosts may use the same token, so the agent gets the request's ID in its place.
		m.Meta = m.Meta.With(wire.MetaProgressToken, m.ID)
	}
	if !send(m) && !s.send(m) {
		fail(errUnreachable)
		return
	}
	forget := context.AfterFunc(s.ctx, func() { fail(errSessionEnded) })
	context.AfterFunc(ctx, func() {
		forget()
		if s.takeAsked(id) == nil {
			return
		}
		cancellation := wire.Cancellation(m.ID, "")
		if !send(cancellation) {
			s.send(cancellation)
		}
	})
}

// takeAsked removes an open question and returns it, or nil if it is no longer open.
func (s *Session) takeAsked(id int64) *openQuestion {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.asked[id]
	delete(s.asked, id)
	return a
}

// answered passes the agent's response to whoever asked.
func (s *Session) answered(response *wire.Message) {
	id, _ := response.ID.Int()
	if a := s.takeAsked(id); a != nil {
		response = response.Copy()
		response.Meta = s.view.metaForHost(a.host, response.Meta)
		a.answered(response)
	}
}

// progressed passes on the agent's progress on a request that it was asked.
func (s *Session) progressed(m *wire.Message) {
	id, _ := m.Body.Get("progressToken").Int()
	s.mu.Lock()
	a := s.asked[id]
	s.mu.Unlock()
	if a != nil && a.token.Exists() {
		a.host.Notify(&hostconn.Caller{}, wire.New(m.Method, m.Body.With("progressToken", a.token)))
	}
}
