package socketclient

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Claim routes the calls of these sessions to this host, rather than to others of its name. A host that
// has ever claimed gets only its own sessions' calls, even while it holds none.
//
// A * in a session stands for any run of characters. Unless [Options.Sessions] is set, the host
// also keeps the sessions that its token spells out.
//
// Claim returns when the bridge has applied it. If the host is not attached it returns at once, and the
// claim counts from the next connection.
func (h *Host) Claim(ctx context.Context, sessions ...string) error {
	return h.claims.change(ctx, func(held []string) []string {
		held = append(held, sessions...)
		slices.Sort(held)
		return slices.Compact(held)
	})
}

// Release undoes [Host.Claim] for these sessions, and returns in the same way.
// It does nothing to a host that has never claimed.
func (h *Host) Release(ctx context.Context, sessions ...string) error {
	if h.claims.current() == nil {
		return nil
	}
	return h.claims.change(ctx, func(held []string) []string {
		return slices.DeleteFunc(held, func(id string) bool { return slices.Contains(sessions, id) })
	})
}

// claims holds the sessions that a host has claimed, and keeps the bridge informed of them.
type claims struct {
	changing *semaphore.Weighted // held until a change is sent, so that changes arrive in order
	// waiting maps the ID of a ping to a channel that its answer closes.
	waiting sync.Map
	// keepImplied is set if the claims add to the sessions that the token spells out.
	keepImplied bool

	mu        sync.Mutex
	sessions  []string // nil if the host has never claimed
	transport *Transport
}

func (c *claims) init(sessions []string) {
	c.changing = semaphore.NewWeighted(1)
	c.sessions = sessions
	c.keepImplied = sessions == nil
}

func (c *claims) current() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sessions
}

// use moves to a new socket, and repeats the claims: they may have changed while it was dialled.
func (c *claims) use(ctx context.Context, t *Transport) {
	if c.changing.Acquire(ctx, 1) != nil {
		return
	}
	defer c.changing.Release(1)
	c.mu.Lock()
	c.transport = t
	c.mu.Unlock()
	c.send(t)
}

// send tells the bridge of the claims. A failure does no harm, since the next socket sends them again.
func (c *claims) send(t *Transport) {
	if sessions := c.current(); sessions != nil {
		params := wire.Object{}.With("sessions", wire.Marshal(sessions)).With("keepImplied", wire.Marshal(c.keepImplied))
		_ = t.write(t.ctx, wire.New(wire.MethodClaim, params).Encode())
	}
}

// change edits the claims, and waits until the bridge has applied them.
func (c *claims) change(ctx context.Context, edit func([]string) []string) error {
	t, err := c.apply(ctx, edit)
	if t == nil {
		return err
	}
	// The bridge reads in order, so the answer to a ping shows that it has read the claim.
	id, answered := rand.Text(), make(chan struct{})
	c.waiting.Store(id, answered)
	defer c.waiting.Delete(id)
	_ = t.write(ctx, wire.New(wire.MethodPing, nil).WithID(wire.String(id)).Encode()) // if it fails, a context below ends
	select {
	case <-answered:
	case <-t.ctx.Done():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

// apply edits and sends the claims. It returns the transport that they were sent on, if any.
func (c *claims) apply(ctx context.Context, edit func([]string) []string) (*Transport, error) {
	if err := c.changing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.changing.Release(1)
	sessions := edit(append([]string{}, c.current()...))
	if err := ident.CheckClaims(sessions); err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.sessions = sessions
	t := c.transport
	c.mu.Unlock()
	if t != nil {
		c.send(t)
	}
	return t, nil
}

// confirmed reports whether m answers a ping of ours.
func (c *claims) confirmed(m *wire.Message) bool {
	if !m.IsResponse() {
		return false
	}
	answered, ok := c.waiting.LoadAndDelete(m.ID.Text())
	if ok {
		close(answered.(chan struct{}))
	}
	return ok
}
