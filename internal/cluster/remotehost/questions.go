package remotehost

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// offer is a host's question for which another node has not yet opened a stream.
type offer struct {
	tenant string
	hostconn.Delivery
}

// offer keeps a delivery's question, and returns the token with which another node can answer it. It
// returns the empty string if the delivery is no question.
func (v *Server) offer(tenant string, e hostconn.Delivery) string {
	if e.Question == nil {
		return ""
	}
	token := rand.Text()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.questions[token] = offer{tenant, e}
	context.AfterFunc(e.Question.Context(), func() { v.take(token) })
	return token
}

func (v *Server) take(token string) offer {
	v.mu.Lock()
	defer v.mu.Unlock()
	o := v.questions[token]
	delete(v.questions, token)
	return o
}

// withdraw refuses those of the questions that no node has taken up after a time.
func (v *Server) withdraw(tokens []string, after time.Duration) {
	if len(tokens) > 0 {
		time.AfterFunc(after, func() {
			for _, token := range tokens {
				v.take(token).Refuse(hostconn.ErrAgentLeft)
			}
		})
	}
}

func (v *Server) serveQuestion(s *peers.Stream) {
	var token string
	if _, err := s.Receive(context.Background(), &token); err != nil {
		return
	}
	o := v.take(token)
	if o.Question == nil || o.tenant != s.Tenant {
		return
	}
	frame, err := s.Receive(o.Question.Context(), nil)
	if response, bad := wire.Parse(frame); err == nil && bad == nil {
		o.Question.Answer(response)
	} else {
		o.Refuse(hostconn.ErrAgentLeft)
	}
}
