package streamable

// EndSessions ends a principal's sessions, and with them their calls and subscriptions.
func (e *Endpoint) EndSessions(principal string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.sessions {
		if s.view.Principal == principal {
			s.Close()
		}
	}
}
