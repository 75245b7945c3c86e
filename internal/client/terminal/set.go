package terminal

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// MaxTerminals is how many there may be. A new one takes the place of the oldest that has exited.
const MaxTerminals = 32

// Set holds the terminals of all sessions. It is safe for concurrent use, and must be closed.
type Set struct {
	// Gate is asked for what no rule allows.
	Gate *approve.Gate
	// Dir is where terminals start. It is absolute.
	Dir string
	// Changed is called after any change, also of a screen. It must not block.
	Changed func()
	// Log gets each terminal that is opened or refused, but no command: it may hold a secret.
	Log *slog.Logger

	described sync.Once
	server    *mcp.Server
	exits     *socketclient.Emitter[exit]

	mu     sync.Mutex
	rules  []approve.Rule
	all    []*Terminal
	lastID int
	closed bool
}

// SetRules replaces the rules, also for terminals that are open.
func (s *Set) SetRules(rules []approve.Rule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules = rules
}

// allowing returns the rules that allow a terminal.
func (s *Set) allowing(t *Terminal) []approve.Rule {
	s.mu.Lock()
	rules := slices.Clone(s.rules)
	s.mu.Unlock()
	return slices.DeleteFunc(rules, func(r approve.Rule) bool { return !r.Opens(t.Command, t.Dir, s.Dir) })
}

// All returns the terminals, oldest first.
func (s *Set) All() []*Terminal {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.all)
}

// find returns one of the owner's terminals. Another session's gets the same error as one that does not exist.
func (s *Set) find(owner approve.Caller, id string) (*Terminal, error) {
	for _, t := range s.All() {
		if t.ID == id && t.Owner == owner {
			return t, nil
		}
	}
	return nil, fmt.Errorf("this session has no terminal %s; list_terminals shows those that it has", wire.Quote(id))
}

// vacancyLocked returns the index of the terminal that a new one would replace, or -1 if there is room.
func (s *Set) vacancyLocked() (int, error) {
	if s.closed {
		return -1, errors.New("the host is stopping")
	}
	if len(s.all) < MaxTerminals {
		return -1, nil
	}
	for i, t := range s.all {
		if _, exited := t.Exited(); exited {
			return i, nil
		}
	}
	return -1, fmt.Errorf("the limit of %d running terminals is reached; close one", MaxTerminals)
}

func (s *Set) checkRoom() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.vacancyLocked()
	return err
}

func (s *Set) start(t *Terminal, cols, rows int) error {
	defer s.Changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	old, err := s.vacancyLocked()
	if err != nil {
		return err
	}
	s.lastID++
	t.ID, t.notify = "t"+strconv.Itoa(s.lastID), s.Changed
	t.onExit = s.announceExit
	if err := t.start(cols, rows); err != nil {
		return err
	}
	s.all = append(s.all, t)
	if old >= 0 {
		s.all = slices.Delete(s.all, old, old+1)
	}
	return nil
}

// Remove ends a terminal's processes, and then forgets it.
func (s *Set) Remove(t *Terminal) {
	t.close()
	defer s.Changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(other *Terminal) bool { return other == t })
}

// Close removes all terminals, and refuses new ones.
func (s *Set) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	var closing sync.WaitGroup
	for _, t := range s.All() {
		closing.Go(func() { s.Remove(t) })
	}
	closing.Wait()
}
