// Package service runs a tenant's event log, webhooks and patterns, from their first use on.
//
// Begin with [Events], through which the rest of the bridge reaches them; operations.go and reader.go have its methods.
// Where several processes share a database, a tenant's events run only in the one that has its lease (leases.go), and the
// others send their requests there (remote.go). They report the sent events that they could not pass on (misses.go).
package service

import (
	"context"
	"log/slog"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/patternrun"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// These errors mean that a request did not reach the tenant's events, so nothing was done.
var (
	errUnavailable = wire.Errorf(
		wire.CodeInternal,
		wire.ReasonUnavailable,
		"the node that has this tenant's events cannot be reached just now",
	)
	errNoCluster = wire.Errorf(wire.CodeInternal, wire.ReasonUnavailable,
		"another process on the bridge's database has this tenant's events; processes that share one need NATS too")
)

// Config holds what [Events] needs.
type Config struct {
	Tenant string
	DB     *store.DB
	Table  *routing.Table
	Events eventlog.Config
	Log    *slog.Logger
	// Leases is nil if the process has the database to itself.
	Leases *Leases
	// Mesh is nil if the process is in no cluster.
	Mesh *peers.Mesh
}

// Events is one tenant's event log, webhooks and patterns, on whichever node they run. It is safe for concurrent use,
// and must be closed.
type Events struct {
	config   Config
	ctx      context.Context // ends when it is closed
	stop     context.CancelFunc
	locating *semaphore.Weighted // held while a worker is started, or the lease's holder is looked up
	workers  sync.WaitGroup      // counts the workers that have yet to stop
	misses   misses

	mu     sync.Mutex
	worker *worker // nil unless the events run in this process
	holder string  // otherwise, the node that ran them when it was last looked up, or empty
}

// worker is a tenant's log and patterns, running in this process.
type worker struct {
	store    *store.Store
	hub      *eventlog.Hub
	patterns *patternrun.Engine
	// takeOverStop makes its caller responsible for stopping the worker. It returns false if the worker is already stopping.
	takeOverStop func() bool
}

// New returns a tenant's events. Nothing runs until they are started or used.
func New(config Config) *Events {
	e := &Events{config: config, locating: semaphore.NewWeighted(1)}
	e.ctx, e.stop = context.WithCancel(context.Background())
	return e
}

// Start resumes the subscriptions, webhooks and patterns that the tenant has stored, unless another node runs them.
func (e *Events) Start(ctx context.Context) error {
	e.forgetHolder("")
	_, _, err := e.locate(ctx)
	return err
}

// lastKnown returns the worker, or else the node to ask. It returns neither if the lease must be looked up.
func (e *Events) lastKnown() (*worker, string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.worker, e.holder
}

// forgetHolder has the next request look the lease up again, if its holder is thought to be the given node.
// An empty name stands for any node.
func (e *Events) forgetHolder(node string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if node == "" || e.holder == node {
		e.holder = ""
	}
}

// locate returns the worker, which it starts if this process may run one, or else the node to ask.
func (e *Events) locate(ctx context.Context) (*worker, string, error) {
	if w, node := e.lastKnown(); (w != nil || node != "") && e.ctx.Err() == nil {
		return w, node, nil
	}
	if e.locating.Acquire(ctx, 1) != nil {
		return nil, "", context.Cause(ctx)
	}
	defer e.locating.Release(1)
	w, node := e.lastKnown()
	switch {
	case e.ctx.Err() != nil:
		return nil, "", eventlog.ErrClosed
	case w != nil || node != "":
		return w, node, nil
	case e.config.Leases == nil:
		w, err := e.startWorkerLocked(context.Background(), e.config.DB.Leased(e.config.Tenant, store.Lease{}))
		return w, "", err
	}
	return e.claimLocked()
}

// claimLocked takes the lease and starts a worker, or else returns the node that has the lease. Events.locating is held.
func (e *Events) claimLocked() (w *worker, node string, err error) {
	var lease store.Lease
	c := &e.config
	term := c.Leases.current()
	if term != nil {
		lease, err = c.DB.Claim(c.Tenant, term.holder)
	} else {
		lease, err = c.DB.Holder(c.Tenant)
	}
	switch {
	case err != nil: // the renewals log such failures
		c.Events.Metrics.StorageErrors.Inc()
		err = eventlog.ErrStorage
	case term != nil && lease.Holder == term.holder:
		w, err = e.startWorkerLocked(term.ctx, c.DB.Leased(c.Tenant, lease))
	default:
		node, err = e.rememberHolder(NodeOf(lease.Holder))
		return nil, node, err
	}
	if err != nil && term != nil {
		c.Leases.abandon(c.Tenant)
	}
	return w, "", err
}

// rememberHolder notes which node to ask. If nobody has the lease it picks any other node, which will then take it.
func (e *Events) rememberHolder(node string) (string, error) {
	mesh := e.config.Mesh
	if mesh != nil && node == "" {
		for _, peer := range mesh.Peers(false) {
			node = peer
		}
	}
	if mesh == nil || node == "" || node == mesh.ID {
		return "", errUnavailable
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.holder = node
	return node, nil
}

// startWorkerLocked starts a worker, which runs until the term ends or its store refuses writes. Events.locating is held.
func (e *Events) startWorkerLocked(term context.Context, log *store.Store) (*worker, error) {
	w, c := &worker{store: log}, e.config
	term, endTerm := context.WithCancel(term)
	log.OnDoubt = endTerm
	c.Events.Fenced = func() {
		endTerm()
		e.removeWorker(w) // at once, or the reader that was refused could try again with the same worker
	}
	stopWatching := context.AfterFunc(log.Generation, endTerm)
	context.AfterFunc(term, func() { stopWatching() })
	var err error
	w.hub, err = eventlog.New(log, c.Table, c.Events, c.Log)
	if err != nil {
		endTerm()
		return nil, err
	}
	w.patterns, err = patternrun.New(w.hub, c.Events.Memory.Within("patterns"), c.Log)
	if err != nil {
		endTerm()
		w.hub.Close()
		w.patterns.Close()
		return nil, err
	}
	if c.Leases != nil {
		c.Log.Info("this node takes over a tenant's events")
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.workers.Add(1)
	cancelStop := context.AfterFunc(term, func() {
		defer e.workers.Done()
		e.removeWorker(w)
		w.hub.Close() // first, since its webhooks need no database to go on sending
		w.patterns.Close()
		if c.Leases != nil {
			c.Leases.abandon(c.Tenant)
		} else {
			e.restart()
		}
	})
	w.takeOverStop = func() bool {
		defer endTerm()
		if !cancelStop() {
			return false
		}
		e.workers.Done()
		return true
	}
	e.worker = w
	return w, nil
}

// restart starts a new worker after the database was replaced under the last one, so that webhooks and patterns go on
// though nobody asks for them. Where there are leases, the search for orphans does that.
func (e *Events) restart() {
	for e.Start(e.ctx) != nil { // the hub has logged why
		if !syncx.Sleep(e.ctx, Renewal) {
			return
		}
	}
}

// removeWorker keeps further requests from a worker, or with nil from whichever there is, and returns that worker.
func (e *Events) removeWorker(w *worker) *worker {
	e.mu.Lock()
	defer e.mu.Unlock()
	if w == nil || w == e.worker {
		w, e.worker = e.worker, nil
	}
	return w
}

// Hub returns the log if it runs in this process, or else nil.
func (e *Events) Hub() *eventlog.Hub {
	if w, _ := e.lastKnown(); w != nil {
		return w.hub
	}
	return nil
}

// Idle reports whether closing would leave nothing undone.
func (e *Events) Idle() bool {
	if e.misses.pending() {
		return false
	}
	w, _ := e.lastKnown()
	if w == nil {
		return true
	}
	empty, _ := w.store.Empty() // false after an error
	return empty
}

// Vacate stops the patterns, calls detach, and then stops the log. In that order no pattern mistakes the end of the
// bridge for the end of its hosts, and the log stores what the hosts sent last.
func (e *Events) Vacate(detach func()) {
	_ = e.locating.Acquire(context.Background(), 1) // cannot fail
	w := e.removeWorker(nil)
	e.locating.Release(1)
	defer e.workers.Wait()
	if w == nil || !w.takeOverStop() {
		detach()
		return
	}
	w.patterns.Close()
	detach()
	w.hub.Close()
	if e.config.Leases == nil {
		return
	}
	if empty, _ := w.store.Empty(); empty {
		_ = w.store.Release() // if this fails, the lease lapses with the node
	}
}

// Close is like [Events.Vacate], but no worker is ever started again.
func (e *Events) Close(detach func()) {
	e.stop()
	e.Vacate(detach)
	e.misses.wait()
}
