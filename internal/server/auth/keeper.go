package auth

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

const (
	// Poll is how often a node asks a shared database what has changed.
	Poll = 500 * time.Millisecond
	// readGap lies between two such queries, however many unknown tokens come.
	readGap = 50 * time.Millisecond
	// readWait is how long an unknown token waits for one.
	readWait = 3 * time.Second
	// settle is when a request that a node let in before it heard of a revocation has stored all that it will.
	settle = 15 * time.Second
	// Linger is how long a token stays in the database after its end.
	Linger = 10 * time.Minute
)

// Keeper is a node's copy of the tokens. It is safe for concurrent use, and ends with its node.
type Keeper struct {
	// Refusals counts by reason.
	Refusals *prometheus.CounterVec

	node     *node.Node
	follow   *syncx.Refresher // nil unless the database is shared
	changing *semaphore.Weighted
	holds    holds

	reading sync.Mutex // held while news is read and applied
	change  int64      // the last that was

	mu          sync.RWMutex
	tokens      map[string]*token // by principal
	tenants     map[string]*tenant
	origins     map[string]int   // how many tokens name each
	revocations int64            // how many were heard of
	revoked     map[string]int64 // which of those was a principal's last, until that has settled
	lastEnd     time.Time
	sweeping    bool // a sweep is due
}

// keepers has one for each open node. Two would not hear of each other's revocations.
var keepers = struct {
	sync.Mutex
	byNode map[*node.Node]*Keeper
}{byNode: map[*node.Node]*Keeper{}}

// Of returns a node's keeper. The first call reads the tokens.
func Of(n *node.Node) (*Keeper, error) {
	keepers.Lock()
	defer keepers.Unlock()
	if k := keepers.byNode[n]; k != nil {
		return k, nil
	}
	k := &Keeper{
		node: n, changing: semaphore.NewWeighted(1), holds: holds{byKey: map[holdKey]map[*hold]struct{}{}}, change: -1,
		tokens: map[string]*token{}, tenants: map[string]*tenant{}, origins: map[string]int{}, revoked: map[string]int64{},
	}
	if err := k.use(k.read); err != nil {
		return nil, fmt.Errorf("the tokens cannot be read: %w", err)
	}
	k.Refusals = n.Metrics.Counter("access_refusals_total", "Requests and hosts that were not let in.", "reason")
	k.Refusals.WithLabelValues("unauthorized") // so that its first rise shows
	if n.Shared {
		k.follow = syncx.NewRefresher(k.read, readGap, Poll-readGap)
		n.Go(func() { k.follow.Run(n.Context(), k.report) })
	}
	keepers.byNode[n] = k
	context.AfterFunc(n.Context(), k.close)
	return k, nil
}

func (k *Keeper) close() {
	keepers.Lock()
	delete(keepers.byNode, k.node)
	keepers.Unlock()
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

// use runs work while the database is open.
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

// fresh returns once all that was committed before the call is known.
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

// apply returns the principals that were revoked. Keeper.reading is held.
func (k *Keeper) apply(news store.TokenNews) (ended []store.Token) {
	k.mu.Lock()
	defer k.mu.Unlock()
	live := map[string]bool{}
	for _, row := range news.Tokens {
		switch {
		case !row.Revoked && !past(row.Expires):
			if live[row.Principal] = true; k.tokens[row.Principal] == nil {
				k.add(row)
			}
		case row.Revoked && k.change >= 0 && row.Change > k.change:
			ended = append(ended, store.Token{Principal: row.Principal, Tenant: row.Tenant, Kind: row.Kind})
			k.remove(row.Principal)
			fallthrough
		default:
			k.sweepLater()
		}
	}
	if news.Whole {
		for principal, t := range k.tokens {
			if !live[principal] {
				ended = append(ended, store.Token{Principal: principal, Tenant: t.Tenant, Kind: t.kind})
				k.remove(principal)
			}
		}
	}
	for _, row := range ended {
		if row.Kind == "" { // a subject, which may come back
			k.revocations++
			k.revoked[row.Principal] = k.revocations
		}
	}
	return ended
}

// settled ends any webhook that a token made in its last moment.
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

// Revocations is for [Credential.Revocable].
func (k *Keeper) Revocations() int64 {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.revocations
}

func (k *Keeper) expire(t *token) {
	k.mu.Lock()
	k.remove(t.principal)
	k.sweepLater()
	k.mu.Unlock()
	if t.Scope.Call != nil {
		k.node.Revoked(t.Tenant, t.principal)
	}
}

// sweepLater notes that a token has ended. Keeper.mu is held.
func (k *Keeper) sweepLater() {
	if k.lastEnd = time.Now(); !k.sweeping {
		k.sweeping = true
		k.later(Linger+time.Minute, k.sweep)
	}
}

func (k *Keeper) sweep() {
	before := time.Now().Add(-Linger)
	err := k.node.DB.SweepTokens(before)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.sweeping = err != nil || !k.lastEnd.Before(before); k.sweeping {
		k.later(Linger+time.Minute, k.sweep)
	}
}
