package agentcmd

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// LastAnswers is how long requests may still be answered after the agent has closed its output,
// as one does that is the left side of a pipe.
const LastAnswers = 30 * time.Second

// Splice passes messages between an agent and the bridge until the agent or ctx ends, and closes
// the bridge's socket. The agent's Read cannot be interrupted, so its reader may outlive the call.
func Splice(ctx context.Context, agent, bridge wire.Socket, limit int) error {
	s := &splice{agent: agent, bridge: bridge, open: map[string]bool{}, settled: make(chan struct{}, 1)}
	ended := make(chan error, 2)
	go func() { ended <- s.fromAgent(limit) }()
	go func() { ended <- s.fromBridge(limit) }()
	defer func() { _ = bridge.Close(wire.CloseNormal, "") }() // a session that is left behind expires
	var patience <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-patience:
			return nil
		case <-s.settled:
		case err := <-ended:
			if !errors.Is(err, io.EOF) {
				return err
			}
			patience = time.After(LastAnswers)
		}
		if patience != nil && s.idle() {
			return nil
		}
	}
}

type splice struct {
	agent, bridge wire.Socket
	settled       chan struct{}
	writing       sync.Mutex // one line at a time goes to the agent

	mu   sync.Mutex
	open map[string]bool // the agent's requests
}

func (s *splice) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.open) == 0
}

func (s *splice) mark(id wire.Raw, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[id.Key()] = true; !open {
		delete(s.open, id.Key())
		syncx.Wake(s.settled)
	}
}

func (s *splice) toAgent(m *wire.Message) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.agent.Write(m.Encode())
}

func (s *splice) fromAgent(limit int) error {
	for {
		m, bad, err := wire.Receive(s.agent, limit)
		switch {
		case err != nil:
		case bad != nil && bad.Response && bad.ID != nil:
			err = s.bridge.Write(wire.Failure(bad.Lost("the agent")).WithID(bad.ID).Encode())
		case bad != nil:
			err = s.toAgent(wire.Failure(bad.Cause).WithID(bad.ID))
		default:
			if m.Method == wire.MethodCancelled {
				s.mark(m.Body.Get("requestId"), false)
			} else if m.IsRequest() && m.Method != wire.MethodListen && m.Method != wire.MethodStreamEvents {
				s.mark(m.ID, true)
			}
			err = s.bridge.Write(m.Encode())
		}
		if err != nil {
			return err
		}
	}
}

func (s *splice) fromBridge(limit int) error {
	for {
		m, _, err := wire.Receive(s.bridge, limit+wire.Headroom)
		if m != nil {
			if err = s.toAgent(m); m.IsResponse() {
				s.mark(m.ID, false)
			}
		}
		if err != nil {
			return err
		}
	}
}
