package store

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"
)

const (
	// workTimeout bounds a query or a transaction on a server.
	workTimeout = 10 * time.Second
	// beatTimeout lets two renewals be tried within a lease's life: the first may only have had a dead connection.
	beatTimeout = 2 * time.Second
)

// pulse tells from a node's renewals whether the server hangs. While it does, all other work fails
// at once, as if the server refused it.
type pulse struct {
	pool *sql.DB // of one connection, so that no tenant's work delays a renewal

	mu     sync.Mutex
	missed int
	alive  context.Context
	stop   context.CancelFunc
}

func newPulse(pool *sql.DB) *pulse {
	pool.SetMaxOpenConns(1)
	p := &pulse{pool: pool}
	p.alive, p.stop = context.WithCancel(context.Background())
	return p
}

func (p *pulse) context() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.alive
}

// beat runs a renewal. The second timeout in a row cancels all other work, and any answer lets work begin again.
func (p *pulse) beat(query string, args ...any) error {
	ctx, cancel := context.WithTimeout(context.Background(), beatTimeout)
	defer cancel()
	_, err := p.pool.ExecContext(ctx, query, args...)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && (ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded)) {
		p.missed++
		if p.missed == 2 {
			p.stop()
		}
		return err
	}
	p.missed = 0
	if p.alive.Err() != nil {
		p.alive, p.stop = context.WithCancel(context.Background())
	}
	return err
}
