// Package supervise keeps a changing set of servers published, and knows how each is doing.
package supervise

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/base/redact"
	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
)

// Skipped is the state of an entry that is at fault.
const Skipped publish.State = "skipped"

// Status is how a server is doing. It holds no credentials.
type Status struct {
	Name      string        `json:"name"`
	State     publish.State `json:"state"`
	Restarts  int           `json:"restarts"`
	LastError string        `json:"last_error,omitempty"`
}

// Options are the same for all servers.
type Options struct {
	// Base is copied for each server. Its Dialer and Log are required.
	Base publish.Server
	// CAFile has certificates to trust besides the system's.
	CAFile string
	Gate   *approve.Gate
	// Changed, if set, is called after any change of a status or of the calls. It must not block.
	Changed func()
}

// Supervisor is safe for concurrent use.
type Supervisor struct {
	Options
	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu      sync.Mutex
	units   map[string]*unit
	leaving map[string]*unit // the last of each name that was removed, until it has ended
	calls   []*Call
	applied config.Config
	problem string
}

// unit is one server, from a start to the next that was asked for.
type unit struct {
	entry   *config.Server // nil for a server of our own
	server  *publish.Server
	status  Status
	failure error // why it has stopped by itself
	stop    context.CancelCauseFunc
	done    chan struct{}
}

// New returns a supervisor that must be closed.
func New(ctx context.Context, options Options) *Supervisor {
	s := &Supervisor{Options: options, units: map[string]*unit{}, leaving: map[string]*unit{}}
	if s.ctx, s.stop = context.WithCancelCause(ctx); s.Changed == nil {
		s.Changed = func() {}
	}
	return s
}

// Publish adds a server of our own, which [Supervisor.Apply] leaves alone.
func (s *Supervisor) Publish(name string, complete func(*publish.Server)) {
	server := s.newServer(name)
	complete(server)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.start(&unit{server: server, status: Status{Name: name}})
}

func (s *Supervisor) newServer(name string) *publish.Server {
	server := s.Base
	server.Name, server.Instance, server.Log = name, cmp.Or(server.Instance, rand.Text()[:12]), server.Log.With("name", name)
	return &server
}

// Apply makes the servers those of c. One whose entry has not changed is not touched.
func (s *Supervisor) Apply(c *config.Config) {
	defer s.Changed()
	log := s.Base.Log
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.applied // some clients save their file every few seconds, so only news is logged
	s.applied = *c
	for _, warning := range c.Warnings {
		if !slices.Contains(before.Warnings, warning) {
			log.Warn(warning)
		}
	}
	wanted := map[string]bool{}
	for _, entry := range c.Servers {
		old := s.units[entry.Name]
		switch wanted[entry.Name] = true; {
		case old != nil && old.entry == nil:
			log.Warn("an entry is skipped", "name", entry.Name, "reason", "the terminals have that name; rename the entry, or give --name")
		case old == nil || !old.entry.Equal(&entry):
			s.start(&unit{entry: &entry, server: s.describe(&entry), status: Status{Name: entry.Name}})
		}
	}
	for name, u := range s.units {
		if u.entry != nil && !wanted[name] {
			if delete(s.units, name); u.server != nil {
				log.Info("no longer published", "name", name)
				u.stop(nil)
				s.leaving[name] = u
			}
		}
	}
	for _, skipped := range c.Skipped {
		level := slog.LevelInfo
		if skipped.Fault && s.units[skipped.Name] == nil {
			level, s.units[skipped.Name] = slog.LevelWarn, &unit{entry: &config.Server{}, status: Status{skipped.Name, Skipped, 0, skipped.Reason}}
		}
		if !slices.Contains(before.Skipped, skipped) {
			log.Log(s.ctx, level, "an entry is skipped", "name", skipped.Name, "reason", skipped.Reason)
		}
	}
}

// start runs u once the last of its name has ended, which may hold a port or a lock. Supervisor.mu is held.
func (s *Supervisor) start(u *unit) {
	name := u.status.Name
	before := s.leaving[name]
	if old := s.units[name]; old != nil && old.server != nil {
		old.stop(publish.ErrRestart)
		before, u.server.Instance = old, old.server.Instance
	}
	var ctx context.Context
	ctx, u.stop = context.WithCancelCause(s.ctx)
	u.status.State, u.done, s.units[name] = publish.Starting, make(chan struct{}), u
	if ctx.Err() != nil {
		return
	}
	var secrets []string
	if u.entry != nil {
		secrets = u.entry.Secrets()
	}
	server, scrub := *u.server, redact.Scrubber(secrets)
	server.OnState = func(state publish.State, cause error) { s.note(u, state, cause, scrub) }
	server.OnCall = func(session, tool string) func(string) { return s.called(name, session, tool) }
	s.running.Go(func() {
		defer close(u.done)
		if before != nil {
			<-before.done
		}
		err := server.Run(ctx)
		s.note(u, publish.Stopped, err, scrub)
		s.ended(u, err)
	})
}

func (s *Supervisor) note(u *unit, state publish.State, cause error, scrub func(string) string) {
	defer s.Changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	if state == publish.Starting && u.status.State == publish.Down {
		u.status.Restarts++
	}
	if u.status.State = state; cause != nil {
		u.status.LastError = scrub(cause.Error())
	}
}

// ended stops the supervisor once every server has failed for good, as all do for a bad token.
func (s *Supervisor) ended(u *unit, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leaving[u.status.Name] == u {
		delete(s.leaving, u.status.Name)
	}
	if err == nil {
		return
	}
	u.failure = failure(u.status.LastError)
	if slices.ContainsFunc(slices.Collect(maps.Values(s.units)), func(other *unit) bool { return other.server != nil && other.failure == nil }) {
		u.server.Log.Error("stopped", "cause", err)
	} else {
		s.stop(u.failure)
	}
}

// failure is an error less its credentials.
type failure string

func (f failure) Error() string { return string(f) }

// Restart stops one server and starts it again, with no wait. Its last error stays.
func (s *Supervisor) Restart(name string) error {
	defer s.Changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.units[name]
	if old == nil {
		return fmt.Errorf("no server is named %q", name)
	} else if old.server == nil {
		return fmt.Errorf("%s is skipped: %s", name, old.status.LastError)
	}
	old.server.Log.Info("restarting, as the user asked")
	u := &unit{entry: old.entry, server: new(*old.server), status: old.status}
	u.status.Restarts++
	u.server.Persist = true // this is not its first start
	s.start(u)
	return nil
}

// Statuses returns that of each server, in order of their names.
func (s *Supervisor) Statuses() []Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	statuses := []Status{}
	for _, name := range slices.Sorted(maps.Keys(s.units)) {
		statuses = append(statuses, s.units[name].status)
	}
	return statuses
}

// Context ends with the one given to [New], or when every server has failed for good.
func (s *Supervisor) Context() context.Context { return s.ctx }

// Close stops all servers and waits for them. It returns why they have all failed, if they have.
func (s *Supervisor) Close() error {
	s.mu.Lock()
	s.stop(nil)
	s.mu.Unlock()
	s.running.Wait()
	if f, ok := errors.AsType[failure](context.Cause(s.ctx)); ok {
		return f
	}
	return nil
}
