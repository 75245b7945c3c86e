package supervise

import (
	"fmt"
	"time"
)

// MaxCalls is how many calls are remembered.
const MaxCalls = 100

// Call records one call of a tool, for the terminal UI. Its arguments and its result are not kept.
type Call struct {
	Server, Tool, Session string
	Started               time.Time
	// Outcome is empty while it runs.
	Outcome string
	Took    time.Duration
}

// called notes a call, and returns the function that notes its outcome.
func (s *Supervisor) called(server, session, tool string) func(string) {
	defer s.Changed()
	c := &Call{Server: server, Tool: fmt.Sprintf("%.128s", tool), Session: session, Started: time.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls[max(0, len(s.calls)+1-MaxCalls):], c)
	return func(outcome string) {
		defer s.Changed()
		s.mu.Lock()
		defer s.mu.Unlock()
		c.Outcome = outcome
		c.Took = time.Since(c.Started)
	}
}

// Calls returns the latest calls, oldest first.
func (s *Supervisor) Calls() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := make([]Call, len(s.calls))
	for i, c := range s.calls {
		calls[i] = *c
	}
	return calls
}
