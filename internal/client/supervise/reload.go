package supervise

import "github.com/mcpbridge/mcpbridge/internal/client/config"

// Follow applies c, and then each change of its files until the supervisor is closed. A file that
// cannot be read changes nothing. prepare gets each config first, and may edit it.
func (s *Supervisor) Follow(source config.Source, c *config.Config, prepare func(*config.Config)) {
	prepare(c)
	s.Apply(c)
	s.running.Go(func() {
		source.Watch(s.ctx, c, func(c *config.Config, err error) {
			problem := ""
			if err != nil {
				problem = err.Error()
				s.Base.Log.Error("the config was not reloaded, and the last good one stays", "cause", err)
			} else {
				prepare(c)
				s.Base.Log.Info("the config was reloaded")
				s.Apply(c)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			s.reloadError = problem
		})
	})
}

// Problem says why the latest change of the files was not applied, if so.
func (s *Supervisor) Problem() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reloadError
}
