package supervise

import (
	"errors"

	"github.com/mcpbridge/mcpbridge/internal/client/config"
)

// Follow applies c, and then each change of its files until the supervisor is closed. A file that
// cannot be read changes nothing. prepare gets each config first, and may edit it.
func (s *Supervisor) Follow(source config.Source, c *config.Config, prepare func(*config.Config)) {
	prepare(c)
	s.Apply(c)
	s.noteLoad(source.Versions(c), "")
	s.watch(source, c, prepare)
}

// LoadAndFollow is [Supervisor.Follow] for a process that has other work too. If the files cannot be read, it
// publishes nothing until they can.
func (s *Supervisor) LoadAndFollow(source config.Source, prepare func(*config.Config)) {
	c, err := source.Load()
	if err == nil || errors.Is(err, config.ErrEmpty) {
		s.Follow(source, c, prepare)
		return
	}
	s.Base.Log.Error("no server is published until the config is mended", "cause", err)
	s.noteLoad(source.Versions(c), err.Error())
	s.watch(source, c, prepare)
}

// watch applies each change of the files that went into c.
func (s *Supervisor) watch(source config.Source, c *config.Config, prepare func(*config.Config)) {
	s.running.Go(func() {
		source.Watch(s.ctx, c, func(c *config.Config, err error) {
			if err != nil {
				s.Base.Log.Error("the config was not reloaded, and the last good one stays", "cause", err)
				s.noteLoad(source.Versions(c), err.Error())
				return
			}
			prepare(c)
			s.Base.Log.Info("the config was reloaded")
			s.Apply(c)
			s.noteLoad(source.Versions(c), "")
		})
	})
}

// WarnOfQuestions logs what a config asks for that needs a person. It is for a process that has nobody to ask.
func (s *Supervisor) WarnOfQuestions(c *config.Config) {
	if len(c.Terminals) > 0 {
		s.Base.Log.Warn("the rules for terminals have no effect without the command tui")
	}
	for _, server := range c.Servers {
		if server.MayAsk() {
			s.Base.Log.Warn("calls that need approval will be denied, since only the command tui can ask", "name", server.Name)
		}
	}
}

// noteLoad records which versions of the files were read last, and why they were not applied, if so.
func (s *Supervisor) noteLoad(versions map[string]string, problem string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.versions, s.reloadError = versions, problem
}

// Problem says why the latest change of the files was not applied, if so.
func (s *Supervisor) Problem() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reloadError
}
