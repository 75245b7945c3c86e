// Package wake lets an event start a new turn in an agent's idle conversation. It runs inside
// bridge-client stdio, so all of it ends when the agent does.
//
// Begin with [Service], whose tools are in tools.go. An agent's request to be woken is a watch, which reads
// the bridge's log (watch.go). A conversation gathers what its watches have found and paces its wakes
// (conversation.go). message.go writes the text of a wake, and a courier takes that to the agent: by a
// command for Codex (codex.go), and by a hook for Claude Code and opencode (hook.go and mailbox.go).
package wake

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// DefaultMaxWakes is how often one conversation may be woken in an hour, unless the user sets another limit.
	DefaultMaxWakes = 10
	// Gather is how long a wake waits for more events of a burst.
	Gather = 2 * time.Second
	// MaxWatches is how many watches one conversation may have.
	MaxWatches = 16
	// MaxConversations is how many conversations of one agent's process may ask to be woken.
	MaxConversations = 100
)

// Options are the user's settings.
type Options struct {
	// Dir is a private directory, in which hooks find their conversation's socket.
	Dir string
	// MaxWakes is how often one conversation may be woken in an hour.
	MaxWakes int
	Log      *slog.Logger
}

// Caller is the agent that has called a tool.
type Caller struct {
	// Agent is its name in clientInfo.
	Agent string
	// Meta is the _meta of its call.
	Meta wire.Object
	// Wait calls bridge_wait_for_event in the caller's session, and returns the structured result.
	// It may be used after the agent's call has ended. If the bridge is down, its error wraps [ErrDown].
	Wait func(ctx context.Context, arguments wire.Object) (wire.Raw, error)
	// AwaitBridge returns once the bridge is up or ctx has ended.
	AwaitBridge func(ctx context.Context)
}

// ErrDown marks a failure that ends when the bridge is back.
var ErrDown = errors.New("the bridge is down")

// courier takes wakes to one conversation.
type courier interface {
	// deliver waits until the conversation can take a wake, and only then asks for its text. An empty text is not sent.
	deliver(ctx context.Context, text func() string) error
	// release lets go of whatever waits for a wake, if the conversation has no watch left.
	release()
}

// Service serves the tools of one agent's process. It is safe for concurrent use.
type Service struct {
	Options
	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup

	// newCourier is [Service.courierFor], except in tests.
	newCourier func(*conversation, Caller) (courier, error)

	mu            sync.Mutex // It also guards all conversations and their watches.
	conversations map[string]*conversation
}

// New returns a service, which must be closed.
func New(ctx context.Context, options Options) *Service {
	s := &Service{Options: options, conversations: map[string]*conversation{}}
	s.ctx, s.stop = context.WithCancel(ctx)
	s.newCourier = s.courierFor
	return s
}

// Close ends all watches, and returns when nothing of them is left. No call may be running.
func (s *Service) Close() {
	s.stop()
	s.work.Wait()
}

// conversationOf returns the agent's own ID for the conversation that has made a call.
func conversationOf(caller Caller, arguments wire.Object) (string, error) {
	id := arguments.Get(conversationArgument).Text()
	if caller.Agent == codexName {
		id = caller.Meta.Get("threadId").Text()
	}
	if id == "" {
		return "", cannotWake(errors.New("only Claude Code, Codex and opencode can be woken, " +
			"after the user has run bridge-client connect --wake and restarted the agent"))
	}
	return id, nil
}

func cannotWake(cause error) error {
	return fmt.Errorf("this conversation cannot be woken: %w. Do not end your turn to wait; "+
		"call bridge_wait_for_event instead, and again with its cursor if it times out", cause)
}

func (s *Service) courierFor(c *conversation, caller Caller) (courier, error) {
	if caller.Agent == codexName {
		return newCodexQueue(c.id)
	}
	box, err := openMailbox(c.ctx, s.Dir, c.id, c.hasWatches)
	if err != nil {
		return nil, err
	}
	s.work.Go(func() { box.serve(c.ctx, func() { s.end(c) }) })
	return box, nil
}

// openLocked returns the conversation with this ID, and begins it if it is new.
func (s *Service) openLocked(id string, caller Caller) (*conversation, error) {
	if c := s.conversations[id]; c != nil {
		return c, nil
	}
	if len(s.conversations) >= MaxConversations {
		return nil, cannotWake(fmt.Errorf("this agent has reached the limit of %d conversations that ask for it", MaxConversations))
	}
	c := &conversation{service: s, id: id, found: make(chan struct{}, 1)}
	c.ctx, c.stop = context.WithCancel(s.ctx)
	courier, err := s.newCourier(c, caller)
	if err != nil {
		c.stop()
		return nil, cannotWake(err)
	}
	s.conversations[id] = c
	s.work.Go(func() { c.run(courier) })
	return c, nil
}

// end drops a conversation that is over, with its watches.
func (s *Service) end(c *conversation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.stop()
	if s.conversations[c.id] == c {
		delete(s.conversations, c.id)
	}
}
