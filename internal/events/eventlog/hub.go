// Package eventlog subscribes to hosts' event sources, keeps what they send in a log, and lets any
// number of readers follow that log. What may have been missed is in the log too, as a gap.
//
// A [Hub] holds one tenant's sources. A source is one subscription at a host, which all readers of the same events share.
// To follow an event in, read upstream.go (subscribing), pull.go (polls and streams), intake.go (checks and gaps) and
// source.go (the commit). To follow it out, read open.go and reader.go; webhooks.go and deliver.go do the same by POST.
// Events that senders post come in through inbox.go.
//
// A proof is a moment up to which a source is known to be complete, apart from its gaps. A heartbeat is one, for example.
package eventlog

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/metrics"
	"github.com/mcpbridge/mcpbridge/internal/core/quota"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/webhook"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits of one tenant, and defaults.
const (
	MaxSources        = 10_000
	MaxSourcesPerHost = 1000 // by name
	// Linger is how long an upstream subscription outlives its last reader.
	Linger = 15 * time.Minute

	DefaultRetain    = 7 * 24 * time.Hour
	DefaultPollFloor = time.Second
)

// Config holds the settings. A zero duration means its default.
type Config struct {
	Retain    time.Duration
	PollFloor time.Duration
	Network   webhook.Network
	Meter     *quota.Meter
	Metrics   *metrics.Metrics
	// Memory, which may be nil, is charged for the events that are in memory.
	Memory *membudget.Holder
	// Fenced is called when the store refuses a write, since another node has taken over or the database was replaced.
	Fenced func()
}

// Hub is one tenant's event log, with the subscriptions that feed it. It is safe for concurrent use.
type Hub struct {
	// Webhooks are the subscriptions that are delivered by POST.
	Webhooks *Webhooks
	// Inbox takes the events that senders post.
	Inbox *Inbox

	config  Config
	store   *store.Store
	table   *routing.Table
	log     *slog.Logger
	ctx     context.Context
	stop    context.CancelFunc
	opening *semaphore.Weighted // held while a source is started or lapses
	written atomic.Int64        // bytes since the last trim
	grew    chan struct{}       // tells retention that there may be something to trim
	users   sync.WaitGroup      // counts the goroutines that are using the store

	mu        sync.Mutex
	byKey     map[store.Key]*source
	byID      map[int64]*source
	perHost   map[string]int
	forbidden map[*hostconn.Attached]bool
}

// New goes on with the subscriptions that s holds. Nothing else may write to s while the hub is open.
func New(s *store.Store, table *routing.Table, config Config, log *slog.Logger) (*Hub, error) {
	config.Retain = cmp.Or(config.Retain, DefaultRetain)
	config.PollFloor = cmp.Or(config.PollFloor, DefaultPollFloor)
	h := &Hub{
		config: config, store: s, table: table, log: log, opening: semaphore.NewWeighted(1), grew: make(chan struct{}, 1),
		byKey: map[store.Key]*source{}, byID: map[int64]*source{}, perHost: map[string]int{}, forbidden: map[*hostconn.Attached]bool{},
	}
	h.ctx, h.stop = context.WithCancel(context.Background())
	h.Webhooks, h.Inbox = newWebhooks(h), newInbox(h)
	if err := h.resume(); err != nil {
		h.Close()
		return nil, h.storageError(err)
	}
	h.spawn(h.keepTrimmed)
	return h, nil
}

// resume starts the sources, the sent types and the webhooks that are stored.
func (h *Hub) resume() error {
	active, err := h.store.Active()
	if err != nil {
		return err
	}
	histories, err := h.store.ActiveHistories()
	if err != nil {
		return err
	}
	for _, stored := range active {
		h.release(h.start(stored, histories[stored.ID], false))
	}
	if err := h.Inbox.resume(); err != nil {
		return err
	}
	return h.Webhooks.resume()
}

// Close stops all work, and returns when the store is no longer in use. Readers then fail.
func (h *Hub) Close() {
	h.mu.Lock()
	h.stop()
	h.mu.Unlock()
	h.users.Wait()
	h.Webhooks.sender.Close()
}

// ErrClosed is what readers get once the hub is closed.
var ErrClosed = wire.Errorf(wire.CodeBridge, wire.ReasonDraining, "the bridge is shutting down")

// enter keeps the store open until users.Done is called.
func (h *Hub) enter() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return ErrClosed
	}
	h.users.Add(1)
	return nil
}

// spawn runs work in a goroutine that Close waits for. Once the hub is closed it does nothing.
func (h *Hub) spawn(work func()) {
	if h.enter() == nil {
		go func() {
			defer h.users.Done()
			work()
		}()
	}
}

// storageError logs a failure of the store, and returns the error for agents. They do not get the database's own
// message, which may hold a path.
func (h *Hub) storageError(err error) *wire.Error {
	if errors.Is(err, store.ErrRewound) {
		h.log.Error("the database was put back to an older copy; readers who were ahead of it get a gap")
	}
	if errors.Is(err, store.ErrFenced) {
		h.config.Fenced()
		return ErrClosed
	}
	h.log.Error("the event store failed", "error", err)
	h.config.Metrics.StorageErrors.Inc()
	return ErrStorage
}

// ErrStorage is what agents are told of a failure of the database.
var ErrStorage = wire.Errorf(wire.CodeInternal, wire.ReasonStorage, "the bridge cannot use its event store just now; its log says why")

// acquire returns the running source of a key, which must be released. If it has to be started
// and fromNow is set, it does not catch up on the time that it was not running.
func (h *Hub) acquire(ctx context.Context, key store.Key, fromNow bool) (*source, error) {
	if s, _ := h.join(key); s != nil {
		return s, nil
	}
	if h.opening.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer h.opening.Release(1)
	s, full := h.join(key)
	for full != nil && h.lapseIdlestLocked(key.Host) {
		s, full = h.join(key)
	}
	if s != nil || full != nil {
		return s, full
	}
	stored, err := h.store.Activate(key)
	if err != nil {
		return nil, h.storageError(err)
	}
	if h.running(stored.ID) != nil { // the database has forgotten that it gave this ID out
		return nil, h.storageError(store.ErrRewound)
	}
	history, err := h.store.History(stored.ID)
	if err != nil {
		return nil, h.storageError(err)
	}
	return h.start(*stored, history, fromNow), nil
}

// join holds and returns the running source of a key. If there is none it returns nil, with an error if a limit
// forbids starting one.
func (h *Hub) join(key store.Key) (*source, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch s := h.byKey[key]; {
	case s != nil:
		s.holders++
		s.linger.Stop()
		return s, nil
	case len(h.byKey) >= MaxSources:
		return nil, wire.Exhausted("subscriptions", MaxSources)
	case h.perHost[key.Host] >= MaxSourcesPerHost && key.Host != OwnHost:
		return nil, wire.Exhausted("subscriptions", MaxSourcesPerHost)
	}
	return nil, nil
}

func (h *Hub) start(stored store.Source, history store.History, fromNow bool) *source {
	s := newSource(h, stored, history, fromNow)
	h.mu.Lock()
	s.holders = 1
	s.linger = time.AfterFunc(Linger, func() { h.spawn(func() { h.lapse(s) }) })
	s.linger.Stop()
	h.byKey[s.key], h.byID[s.id] = s, s
	h.perHost[s.key.Host]++
	h.mu.Unlock()
	h.spawn(s.run)
	return s
}

// release lets a source linger, unless it never worked: then nobody holds a cursor of it.
func (h *Hub) release(s *source) {
	wait := Linger
	if state := s.state(); state.head == 0 && state.problem != nil {
		wait = 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	s.holders--
	if s.holders == 0 {
		s.released = time.Now().Add(wait)
		s.linger.Reset(wait)
	}
}

// lapse stops a source whose time to linger is over, unless it has found a reader again.
func (h *Hub) lapse(s *source) {
	if h.opening.Acquire(h.ctx, 1) != nil {
		return
	}
	defer h.opening.Release(1)
	h.mu.Lock()
	unwanted := s.holders == 0 && h.byID[s.id] == s && !time.Now().Before(s.released)
	if unwanted {
		h.removeLocked(s)
	}
	h.mu.Unlock()
	if unwanted {
		h.stopSource(s)
	}
}

// lapseIdlestLocked makes room for a source of a host, by stopping the source that has been without a reader for longest.
// It reports whether there was one. Hub.opening is held.
func (h *Hub) lapseIdlestLocked(host string) bool {
	h.mu.Lock()
	hostIsFull := h.perHost[host] >= MaxSourcesPerHost && host != OwnHost
	var idlest *source
	for _, s := range h.byID {
		helps := s.holders == 0 && (!hostIsFull || s.key.Host == host)
		if helps && (idlest == nil || s.released.Before(idlest.released) || s.released.Equal(idlest.released) && s.id < idlest.id) {
			idlest = s
		}
	}
	if idlest != nil {
		h.removeLocked(idlest)
	}
	h.mu.Unlock()
	if idlest == nil {
		return false
	}
	h.stopSource(idlest)
	return true
}

// removeLocked keeps new readers from finding a source. Hub.mu is held.
func (h *Hub) removeLocked(s *source) {
	s.linger.Stop()
	delete(h.byKey, s.key)
	delete(h.byID, s.id)
	h.perHost[s.key.Host]--
	if h.perHost[s.key.Host] == 0 {
		delete(h.perHost, s.key.Host)
	}
}

// stopSource ends the subscription of a source that was removed. Its log and its host's cursor stay in the store, so a
// reader who comes back goes on from there.
func (h *Hub) stopSource(s *source) {
	s.stop()
	select {
	case <-s.stopped:
	case <-h.ctx.Done():
	}
	if err := h.store.Lapse(s.id); err != nil {
		_ = h.storageError(err) // it only lingers once more after a restart
	}
	syncx.Wake(h.grew)
}

func (h *Hub) running(id int64) *source {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byID[id]
}

// forbid stops every subscription on one socket, for as long as that lasts.
func (h *Hub) forbid(conn *hostconn.Attached) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.forbidden, func(other *hostconn.Attached, _ bool) bool { return other.Gone() })
	h.forbidden[conn] = true
	for key, s := range h.byKey {
		if key.Host == conn.Name {
			syncx.Wake(s.poke)
		}
	}
}

func (h *Hub) isForbidden(conn *hostconn.Attached) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.forbidden[conn]
}
