// Package supervise keeps a changing set of MCP servers published on a bridge, and knows how each is doing.
//
// Begin with [Supervisor.Apply], which starts, restarts and stops servers until they match a config.
// [Supervisor.Follow] does that after each change of the config's files. open.go turns an entry into a
// connection, rules.go enforces the entry's rules for tools, and control.go answers the commands
// status and restart.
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
	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
)

// Skipped is the state of an entry that has a mistake, or that turned out to lead back to the bridge.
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
	// Gate asks the user about the calls that need approval.
	Gate *approve.Gate
	// Changed, if set, is called after any change of a status or of the calls. It must not block.
	// Without it nobody looks at the calls, so they are not recorded.
	Changed func()
	// InBridge says that this process is the bridge. The supervisor then goes on when every server has failed.
	InBridge bool
}

// Supervisor is safe for concurrent use.
type Supervisor struct {
	Options
	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
	// stateChanged wakes [Supervisor.AwaitStart].
	stateChanged chan struct{}
	recordsCalls bool

	mu          sync.Mutex
	units       map[string]*unit // by name
	leaving     map[string]*unit // the last unit of each name that was removed, until it has ended
	calls       []*Call
	applied     config.Config // the config that was last given to Apply
	reloadError string
	versions    map[string]string // of the files, as they were last read
}

// unit is one supervised server. A change of its entry, or a restart that the user asks for, makes a new unit.
type unit struct {
	entry   *config.Server  // nil for a server of our own
	server  *publish.Server // nil for an entry that is skipped
	status  Status
	failure error // why it has stopped by itself
	stop    context.CancelCauseFunc
	done    chan struct{}
}

// New returns a supervisor that must be closed.
func New(ctx context.Context, options Options) *Supervisor {
	s := &Supervisor{Options: options, units: map[string]*unit{}, leaving: map[string]*unit{}}
	s.stateChanged = make(chan struct{}, 1)
	s.recordsCalls = s.Changed != nil
	s.ctx, s.stop = context.WithCancelCause(ctx)
	if s.Changed == nil {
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
	s.startLocked(&unit{server: server, status: Status{Name: name}})
}

func (s *Supervisor) newServer(name string) *publish.Server {
	server := s.Base
	server.Name = name
	server.Instance = cmp.Or(server.Instance, rand.Text()[:12])
	server.Log = server.Log.With("name", name)
	return &server
}

// Apply starts, restarts and stops servers until they are those of c. A server whose entry has not
// changed is not touched.
func (s *Supervisor) Apply(c *config.Config) {
	defer s.Changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logNews(&s.applied, c)
	s.applied = *c

	wanted := map[string]bool{}
	for _, entry := range c.Servers {
		wanted[entry.Name] = true
		old := s.units[entry.Name]
		switch {
		case old != nil && old.entry == nil:
			s.Base.Log.Warn("an entry is skipped", "name", entry.Name,
				"reason", "the terminals have that name; rename the entry, or give --name")
		case old == nil || !old.entry.Equal(&entry):
			s.startLocked(&unit{entry: &entry, server: s.describe(&entry), status: Status{Name: entry.Name}})
		}
	}
	for name, u := range s.units {
		if u.entry != nil && !wanted[name] {
			s.removeLocked(u)
		}
	}
	for _, skipped := range c.Skipped {
		if skipped.Fault && s.units[skipped.Name] == nil {
			status := Status{Name: skipped.Name, State: Skipped, LastError: skipped.Reason}
			s.units[skipped.Name] = &unit{entry: &config.Server{}, status: status}
		}
	}
}

// logNews logs the warnings and skipped entries that are new. Some clients save their file every few
// seconds, so logging them all would flood the log.
func (s *Supervisor) logNews(before, now *config.Config) {
	for _, warning := range now.Warnings {
		if !slices.Contains(before.Warnings, warning) {
			s.Base.Log.Warn(warning)
		}
	}
	for _, skipped := range now.Skipped {
		level := slog.LevelInfo
		if skipped.Fault {
			level = slog.LevelWarn
		}
		if !slices.Contains(before.Skipped, skipped) {
			s.Base.Log.Log(s.ctx, level, "an entry is skipped", "name", skipped.Name, "reason", skipped.Reason)
		}
	}
}

// removeLocked stops a unit whose entry is gone.
func (s *Supervisor) removeLocked(u *unit) {
	name := u.status.Name
	delete(s.units, name)
	if u.server != nil {
		s.Base.Log.Info("no longer published", "name", name)
		u.stop(nil)
		s.leaving[name] = u
	}
}

// startLocked runs u. It first waits for the previous unit of that name to end, since that one's
// process may hold a port or a lock.
func (s *Supervisor) startLocked(u *unit) {
	name := u.status.Name
	previous := s.leaving[name]
	if old := s.units[name]; old != nil && old.server != nil {
		old.stop(publish.ErrRestart)
		previous = old
		u.server.Instance = old.server.Instance
	}
	ctx, stop := context.WithCancelCause(s.ctx)
	u.stop = stop
	u.done = make(chan struct{})
	u.status.State = publish.Starting
	s.units[name] = u
	if ctx.Err() != nil {
		return
	}

	var secrets []string
	if u.entry != nil {
		secrets = u.entry.Secrets()
	}
	scrub := redact.Scrubber(secrets)
	server := *u.server
	server.OnState = func(state publish.State, cause error) { s.setState(u, state, cause, scrub) }
	if s.recordsCalls {
		server.OnCall = func(session, tool string) func(string) { return s.called(name, session, tool) }
	}
	s.running.Go(func() {
		defer close(u.done)
		if previous != nil {
			<-previous.done
		}
		err := server.Run(ctx)
		state := publish.Stopped
		if errors.Is(err, publish.ErrLoop) {
			state = Skipped
		}
		s.setState(u, state, err, scrub)
		s.ended(u, err)
	})
}

// setState records a change of a server's state. scrub masks the credentials in the cause.
func (s *Supervisor) setState(u *unit, state publish.State, cause error, scrub func(string) string) {
	defer s.Changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	if state == publish.Starting && u.status.State == publish.Down {
		u.status.Restarts++
	}
	u.status.State = state
	syncx.Wake(s.stateChanged)
	if cause != nil {
		u.status.LastError = scrub(cause.Error())
	}
}

// ended records the end of a unit. Once every server has failed for good, as all do when the bridge
// refuses the token, it stops the supervisor.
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
	if errors.Is(err, publish.ErrLoop) && s.Base.Persist { // An edit of the config may yet add another entry.
		s.Base.Log.Warn("an entry is skipped", "name", u.status.Name, "reason", err)
		return
	}
	goesOn := s.InBridge
	for _, other := range s.units {
		goesOn = goesOn || other.server != nil && other.failure == nil
	}
	if goesOn {
		u.server.Log.Error("stopped", "cause", err)
	} else {
		s.stop(u.failure)
	}
}

// failure is the text of an error, with its credentials masked.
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
	}
	if old.server == nil {
		return fmt.Errorf("%s is skipped: %s", name, old.status.LastError)
	}
	old.server.Log.Info("restarting, as the user asked")
	u := &unit{entry: old.entry, server: new(*old.server), status: old.status}
	u.status.Restarts++
	u.server.Persist = true // this is not its first start
	s.startLocked(u)
	return nil
}

// Statuses returns the status of each server, in order of their names.
func (s *Supervisor) Statuses() []Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	statuses := []Status{}
	for _, name := range slices.Sorted(maps.Keys(s.units)) {
		statuses = append(statuses, s.units[name].status)
	}
	return statuses
}

// IsStarting reports whether the server's first try is still under way.
func (s Status) IsStarting() bool {
	return (s.State == publish.Starting || s.State == publish.Connecting) && s.LastError == ""
}

// AwaitStart returns when each server is attached or has failed, or when ctx ends. It is for one caller at a time.
func (s *Supervisor) AwaitStart(ctx context.Context) {
	for slices.ContainsFunc(s.Statuses(), Status.IsStarting) {
		select {
		case <-s.stateChanged:
		case <-ctx.Done():
			return
		}
	}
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
