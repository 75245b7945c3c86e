package relay

import (
	"context"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/core/conversation"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/metrics"
	"github.com/mcpbridge/mcpbridge/internal/core/quota"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var errDraining = wire.Errorf(wire.CodeBridge, wire.ReasonDraining, "the bridge is shutting down and takes no new calls")

// Config holds one tenant's settings.
type Config struct {
	*hostconn.Config
	Hooks
	Tenant  string
	Meter   *quota.Meter
	Metrics *metrics.Metrics
	// Node is this node's ID in a cluster, and Secret is shared by all of its nodes. Both are empty outside a cluster.
	Node, Secret string
}

// Relay serves one tenant. It is safe for concurrent use.
type Relay struct {
	// Conversations knows who has been using the relay.
	Conversations conversation.Log

	config     Config
	table      *routing.Table
	events     *service.Events
	sealer     sealer
	hostNames  hostNames
	ctx        context.Context // ends when the relay closes
	stop       context.CancelCauseFunc
	background sync.WaitGroup

	mu       sync.Mutex
	working  int           // how many requests are in flight or parked, not counting subscriptions
	drained  chan struct{} // nil until draining; closed once nothing is in flight
	lull     chan struct{} // set while someone waits for nothing to be in flight
	parked   map[string]*parked
	sessions map[string]*Session // by ID
}

// New returns a relay, which must be closed.
func New(config Config, table *routing.Table, events *service.Events) *Relay {
	r := &Relay{
		config: config, table: table, events: events, sealer: newSealer(config),
		sessions: map[string]*Session{}, parked: map[string]*parked{},
	}
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	table.Watch("", routing.Everyone, r.hostNames.note) // The table ends with the relay.
	r.Conversations.Clustered = config.Node != ""
	return r
}

// Context ends when the relay closes.
func (r *Relay) Context() context.Context { return r.ctx }

// Config returns the settings.
func (r *Relay) Config() Config { return r.config }

// Idle reports whether no request is in flight or parked.
func (r *Relay) Idle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.working == 0
}

// enter counts a request. While the relay drains, only a request that continues a call is let in.
func (r *Relay) enter(continues bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil || r.drained != nil && (!continues || r.working == 0) {
		return errDraining
	}
	r.working++
	return nil
}

// leave undoes enter.
func (r *Relay) leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.working--
	if r.working > 0 {
		return
	}
	if r.drained != nil {
		close(r.drained)
	}
	if r.lull != nil {
		close(r.lull)
		r.lull = nil
	}
}

// Drain refuses new requests, and waits until those in flight are answered or ctx ends.
func (r *Relay) Drain(ctx context.Context) error {
	r.mu.Lock()
	if r.drained == nil {
		r.drained = make(chan struct{})
		if r.working == 0 {
			close(r.drained)
		}
	}
	drained, idle := r.drained, r.working == 0
	r.mu.Unlock()
	if idle {
		return nil
	}
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Hold makes draining wait until release is called. It is for work that is not a request of this relay.
func (r *Relay) Hold() (release func()) {
	if r.enter(true) != nil {
		return func() {}
	}
	return r.leave
}

// Admit is Hold for a new call that another node makes. It fails if the relay drains.
func (r *Relay) Admit() (release func(), err error) { return r.leave, r.enter(false) }

// Lull returns at a moment when no request is in flight or parked, or when ctx ends. It refuses none.
func (r *Relay) Lull(ctx context.Context) {
	r.mu.Lock()
	if r.working == 0 {
		r.mu.Unlock()
		return
	}
	if r.lull == nil {
		r.lull = make(chan struct{})
	}
	lull := r.lull
	r.mu.Unlock()
	select {
	case <-lull:
	case <-ctx.Done():
	}
}

// spawn runs work that Close waits for, unless the relay is closed.
func (r *Relay) spawn(work func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return false
	}
	r.background.Go(work)
	return true
}

// Close ends every session, and waits for the requests in flight. Close the table and the home first.
func (r *Relay) Close() {
	r.mu.Lock()
	r.stop(wire.Lostf(wire.ReasonDraining, "the bridge has shut down"))
	r.mu.Unlock()
	r.dropParked()
	r.background.Wait()
}
