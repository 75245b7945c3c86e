package auth

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/metrics"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
)

const (
	// Poll is how often a node asks a shared database what has changed.
	Poll = 500 * time.Millisecond
	// readGap is the least time between two such queries, however many unknown tokens arrive.
	readGap = 50 * time.Millisecond
	// readWait is how long a request with an unknown token waits for such a query.
	readWait = 3 * time.Second
	// settle is how long after a revocation a request that was let in just before it may still store
	// something.
	settle = 15 * time.Second
	// Linger is how long a token stays in the database after its end.
	Linger = 10 * time.Minute
)

// Keeper is a node's copy of the tokens. It is safe for concurrent use, and ends with its node.
type Keeper struct {
	// Refusals counts the requests and hosts that were not let in, by reason.
	Refusals *metrics.CounterVec

	node Node
	// follow polls the database. It is nil unless the database is shared.
	follow   *syncx.Refresher
	changing *semaphore.Weighted
	holds    holds

	// reading is held while changes are read from the database and applied.
	reading sync.Mutex
	// change is the number of the last change that was applied.
	change int64

	mu      sync.RWMutex
	tokens  map[string]*token // by principal
	tenants map[string]*tenant
	ended   endedTokens
	// origins counts the tokens that name each origin.
	origins map[string]int
	// revocations counts the revocations of subjects that this node has seen.
	revocations int64
	// revoked holds the number of each subject's last revocation, until that has settled.
	revoked map[string]int64
	lastEnd time.Time
	// sweeping is true while a sweep of ended tokens is scheduled.
	sweeping bool
}

// Node is what a keeper needs of the process that owns it.
type Node struct {
	DB *store.DB
	// Shared is set if other processes may change the tokens too.
	Shared  bool
	Log     *slog.Logger
	Metrics *metrics.Metrics
	// Context ends when the node closes.
	Context context.Context
	// Go runs work that must end before the database is closed. It reports false if it is too late for that.
	Go func(work func()) bool
	// Revoked ends what a principal has left behind, such as its webhooks.
	Revoked func(tenant, principal string)
}

// NewKeeper reads the tokens. A node must have only one keeper, since two would not hear of each other's revocations.
func NewKeeper(n Node) (*Keeper, error) {
	k := &Keeper{
		node: n, changing: semaphore.NewWeighted(1), holds: holds{byKey: map[holdKey]map[*hold]struct{}{}}, change: -1,
		tokens: map[string]*token{}, tenants: map[string]*tenant{}, origins: map[string]int{}, revoked: map[string]int64{},
	}
	if err := k.use(k.read); err != nil {
		return nil, fmt.Errorf("the tokens cannot be read: %w", err)
	}
	k.Refusals = n.Metrics.Counter("access_refusals_total", "Requests and hosts that were not let in.", "reason")
	k.Refusals.WithLabelValues("unauthorized") // A series must exist at zero for its first rise to show.
	if n.Shared {
		k.follow = syncx.NewRefresher(k.read, readGap, Poll-readGap)
		n.Go(func() { k.follow.Run(n.Context, k.report) })
	}
	context.AfterFunc(n.Context, k.close)
	return k, nil
}

func (k *Keeper) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, t := range k.tokens {
		t.stopTimer()
	}
}

func (k *Keeper) report(err error) {
	if err != nil {
		k.node.Log.Error("the tokens cannot be read: those that are known go on working, and revocations wait", "error", err)
	} else {
		k.node.Log.Info("the tokens can be read again")
	}
}

// use runs work, and keeps the node from closing the database meanwhile.
func (k *Keeper) use(work func() error) error {
	done := make(chan error, 1)
	if !k.node.Go(func() { done <- work() }) {
		return ErrUnavailable
	}
	return <-done
}

// later runs work after a time, unless the node has closed.
func (k *Keeper) later(wait time.Duration, work func()) *time.Timer {
	return time.AfterFunc(wait, func() { k.node.Go(work) })
}

// fresh returns once this node knows every change that was committed before the call.
func (k *Keeper) fresh(ctx context.Context) error {
	if k.follow != nil && k.follow.Fresh(ctx, readWait, nil) != nil {
		return ErrUnavailable
	}
	return nil
}

// read applies what has changed in the database.
func (k *Keeper) read() error {
	k.reading.Lock()
	defer k.reading.Unlock()
	news, err := k.node.DB.Tokens(k.change)
	if err != nil || news.Change == k.change {
		return err
	}
	ended := k.apply(news)
	k.change = news.Change
	for _, row := range ended {
		k.holds.end(holdKey{principal: row.Principal})
		k.node.Revoked(row.Tenant, row.Principal)
	}
	if len(ended) > 0 {
		heard := k.Revocations()
		k.later(settle, func() { k.settled(ended, heard) })
	}
	return nil
}

// apply updates the copy in memory, and returns the principals that were revoked. The caller holds
// Keeper.reading.
func (k *Keeper) apply(news store.TokenNews) (ended []store.Token) {
	k.mu.Lock()
	defer k.mu.Unlock()
	live := map[string]bool{}
	for _, row := range news.Tokens {
		switch {
		case !row.Revoked && !past(row.Expires):
			live[row.Principal] = true
			if k.tokens[row.Principal] == nil {
				k.addLocked(row)
			}
		case row.Revoked && k.change >= 0 && row.Change > k.change:
			ended = append(ended, store.Token{Principal: row.Principal, Tenant: row.Tenant, Kind: row.Kind})
			k.removeLocked(row.Principal)
			fallthrough
		default:
			k.ended.addRow(row)
			k.sweepLaterLocked()
		}
	}
	if news.Whole {
		for principal, t := range k.tokens {
			if !live[principal] {
				ended = append(ended, store.Token{Principal: principal, Tenant: t.Tenant, Kind: t.kind})
				k.removeLocked(principal)
			}
		}
	}
	for _, row := range ended {
		if row.Kind == "" { // This is a subject, which may be authenticated again.
			k.revocations++
			k.revoked[row.Principal] = k.revocations
		}
	}
	return ended
}

// settled runs a while after some revocations. It ends any webhook that a token made in its last moment,
// and forgets the revocations of subjects.
func (k *Keeper) settled(ended []store.Token, heard int64) {
	for _, row := range ended {
		if row.Kind != "" {
			k.node.Revoked(row.Tenant, row.Principal)
			continue
		}
		k.mu.Lock()
		if k.revoked[row.Principal] <= heard {
			delete(k.revoked, row.Principal)
		}
		k.mu.Unlock()
	}
}

// Revocations returns the count to store in [Credential.Revocable].
func (k *Keeper) Revocations() int64 {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.revocations
}

func (k *Keeper) expire(t *token) {
	k.mu.Lock()
	k.removeLocked(t.principal)
	k.sweepLaterLocked()
	k.mu.Unlock()
	if t.Scope.Call != nil {
		k.node.Revoked(t.Tenant, t.principal)
	}
}

// sweepLaterLocked notes that a token has ended, and schedules its removal from the database.
func (k *Keeper) sweepLaterLocked() {
	k.lastEnd = time.Now()
	if !k.sweeping {
		k.sweeping = true
		k.later(Linger+time.Minute, k.sweep)
	}
}

func (k *Keeper) sweep() {
	before := time.Now().Add(-Linger)
	err := k.node.DB.SweepTokens(before)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.sweeping = err != nil || !k.lastEnd.Before(before)
	if k.sweeping {
		k.later(Linger+time.Minute, k.sweep)
	}
}
