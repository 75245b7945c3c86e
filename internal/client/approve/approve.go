// Package approve asks the person at the machine before an agent may act.
//
// Begin with [Gate.Ask], which holds a request until a person answers. A [Rule] allows a terminal ahead of time.
package approve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

// Limits.
const (
	DefaultTimeout = 2 * time.Minute
	MaxWaiting     = 64
	MaxText        = 1 << 20
	// MaxGrants is how many answers "for this session" are kept. Past it the oldest is asked again.
	MaxGrants = 4096
)

// ErrDenied is wrapped by every refusal.
var ErrDenied = errors.New("denied")

// Answer is a person's decision.
type Answer int

// The answers.
const (
	Deny Answer = iota
	Once
	ForSession
)

// Caller is the agent that asks.
type Caller struct{ Principal, Session string }

// Shared reports whether the caller may be any of several conversations. No answer holds "for this session" then.
func (c Caller) Shared() bool { return ident.IsShared(c.Session) }

// Request is something that an agent wants to do. Its strings are as the agent gave them.
type Request struct {
	Caller
	// Action says what, such as "open a terminal in /srv".
	Action string
	// Text is exactly what will be run, typed or passed.
	Text string
	// About is the terminal that Text is for, if any.
	About string
	// JSON says that Text is JSON, whose backslashes need no further escaping.
	JSON bool
	// Scope says what [ForSession] grants, and Key is equal for the requests that this covers.
	Scope, Key string
}

// Question is a request that waits for an answer.
type Question struct {
	Request
	Deadline time.Time
	answer   chan Answer
}

// Answer gives the decision. It does nothing if the question is settled.
func (q *Question) Answer(a Answer) {
	select {
	case q.answer <- a:
	default:
	}
}

// grant records an answer of [ForSession].
type grant struct {
	Caller
	key string
}

// Gate holds the open questions and the answers that still apply. It is safe for concurrent use.
// The zero value has nobody to ask, and denies everything.
type Gate struct {
	// Changed, if set, says that a person is there, and is called when the questions change. It must not block.
	Changed func()

	mu      sync.Mutex
	timeout time.Duration
	waiting []*Question
	grants  []grant
}

// SetTimeout sets how long a question waits. Zero means the default.
func (g *Gate) SetTimeout(timeout time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.timeout = timeout
}

// Waiting returns the open questions, oldest first.
func (g *Gate) Waiting() []*Question {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.waiting)
}

// Ask returns nil if the request is approved. Silence is a denial.
func (g *Gate) Ask(ctx context.Context, r Request) error {
	q, timeout, err := g.enqueue(r)
	if q == nil {
		return err
	}
	g.Changed()
	defer g.Changed()
	answer := Deny
	select {
	case answer = <-q.answer:
		err = fmt.Errorf("%w by the user", ErrDenied)
	case <-time.After(timeout):
		err = fmt.Errorf("%w: the user did not answer within %v", ErrDenied, timeout)
	case <-ctx.Done():
	}
	g.settle(q, answer)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if answer == Deny {
		return err
	}
	return nil
}

// enqueue adds a question. It returns none if an earlier answer covers the request, or if it cannot be asked.
func (g *Gate) enqueue(r Request) (*Question, time.Duration, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case slices.Contains(g.grants, grant{r.Caller, r.Key}):
		return nil, 0, nil
	case g.Changed == nil:
		return nil, 0, fmt.Errorf("%w: no rule allows this, and there is nobody to ask", ErrDenied)
	case len(r.Text) > MaxText:
		return nil, 0, fmt.Errorf("%w: the text is longer than the limit of %d bytes that a person is asked to read", ErrDenied, MaxText)
	case len(g.waiting) >= MaxWaiting:
		return nil, 0, fmt.Errorf("%w: the limit of %d requests already wait for the user", ErrDenied, MaxWaiting)
	}
	timeout := cmp.Or(g.timeout, DefaultTimeout)
	q := &Question{r, time.Now().Add(timeout), make(chan Answer, 1)}
	g.waiting = append(g.waiting, q)
	return q, timeout, nil
}

// settle removes a question. An answer for the session is kept, and also settles the open questions that it covers.
func (g *Gate) settle(q *Question, answer Answer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = slices.DeleteFunc(g.waiting, func(other *Question) bool { return other == q })
	if answer != ForSession || q.Session == "" || q.Shared() {
		return
	}
	if len(g.grants) == MaxGrants {
		g.grants = g.grants[1:]
	}
	g.grants = append(g.grants, grant{q.Caller, q.Key})
	for _, other := range g.waiting {
		if other.Caller == q.Caller && other.Key == q.Key {
			other.Answer(Once)
		}
	}
}
