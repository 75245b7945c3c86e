package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
)

// ErrFenced refuses work of a store that is out of date: another node has taken its lease, or the database was
// replaced under it. Whoever uses the store must stop, and begin again with a new one.
var ErrFenced = errors.New("this process no longer has the tenant's events")

// Store is one tenant's part of a database. It is safe for concurrent use.
type Store struct {
	// Epoch is the database's.
	Epoch string
	// OnDoubt may be set before the first write. It is called when [Store.Doubted] comes to hold.
	OnDoubt func()
	// Generation ends when the database has been rebuilt, which fences the store.
	Generation context.Context

	db      *DB
	tenant  string // as stored
	lease   Lease  // zero if it needs none
	tips    tips
	doubted atomic.Bool
	rewound atomic.Bool
}

// storedTenant returns a tenant's name as it is stored: the default tenant is the empty string.
func storedTenant(tenant string) string {
	if tenant == access.DefaultTenant {
		return ""
	}
	return tenant
}

// Tenant returns a tenant's part, for work that needs no lease and keeps nothing of the database in memory.
func (db *DB) Tenant(name string) *Store {
	return &Store{Epoch: db.Epoch, Generation: context.Background(), db: db, tenant: storedTenant(name)}
}

// Leased returns a tenant's part, for running its events. Each of its writes commits only if the lease still stands,
// and the database has not been replaced. The lease is zero for a process that has the database to itself.
func (db *DB) Leased(name string, lease Lease) *Store {
	db.replacing.RLock()
	defer db.replacing.RUnlock()
	return &Store{Epoch: db.Epoch, Generation: db.generation, db: db, tenant: storedTenant(name), lease: lease}
}

// Digest is [Digest], and differs between tenants.
func (s *Store) Digest(parts ...string) string {
	if s.tenant != "" {
		parts = append(parts, s.tenant)
	}
	return Digest(parts...)
}

// write is [DB.write], and refuses the step if the store is fenced.
func (s *Store) write(apply step) error {
	err := s.db.write(func(ctx context.Context, tx *sql.Tx) error { return runSteps(ctx, tx, s.checkFence, apply) })
	if errors.Is(err, ErrRewound) {
		s.rewound.Store(true)
	}
	if s.lease.Holder != "" && errors.Is(err, errUnconfirmed) && !s.doubted.Swap(true) && s.OnDoubt != nil {
		s.OnDoubt()
	}
	return s.explain(err)
}

func (s *Store) checkFence(ctx context.Context, tx *sql.Tx) error {
	if s.Doubted() || s.rewound.Load() || s.Generation.Err() != nil {
		return ErrFenced
	}
	if s.lease.Holder == "" {
		return nil
	}
	// The row stays as it is until the commit, so a new holder sees all that the old one wrote.
	var now Lease
	//nolint:gosec // What is added to the query is a constant of the dialect.
	row := tx.QueryRowContext(ctx, `SELECT holder, fence FROM leases WHERE tenant = $1`+s.db.forShare, s.tenant)
	err := row.Scan(&now.Holder, &now.Fence)
	if errors.Is(err, sql.ErrNoRows) || err == nil && now != s.lease {
		return ErrFenced
	}
	return err
}

// explain replaces the error of damage that has been mended meanwhile, since a new store will not have it.
func (s *Store) explain(err error) error {
	if isDamage(err) && s.Generation.Err() != nil {
		return ErrFenced
	}
	return err
}

// Doubted reports whether a write under the lease has had an unknown outcome. Later ones are fenced:
// only taking the lease anew waits for that outcome, and so shows what is stored.
func (s *Store) Doubted() bool { return s.doubted.Load() }

func (s *Store) exec(query string, args ...any) error { return s.write(statement(query, args...)) }

func (s *Store) query(each func(*sql.Rows) (bool, error), query string, args ...any) error {
	return s.explain(s.db.query(each, query, args...))
}

const withWork = `SELECT tenant FROM sources UNION SELECT tenant FROM webhooks UNION SELECT tenant FROM patterns`

// Tenants returns the tenants that have sources, webhooks or patterns.
func (db *DB) Tenants() ([]string, error) { return db.tenants(withWork) }

func (db *DB) tenants(query string) (names []string, err error) {
	err = db.query(func(rows *sql.Rows) (bool, error) {
		var name string
		err := rows.Scan(&name)
		names = append(names, cmp.Or(name, access.DefaultTenant))
		return true, err
	}, query)
	return names, err
}

// Empty reports whether the tenant is not among [DB.Tenants].
func (s *Store) Empty() (bool, error) {
	empty := true
	err := s.query(func(*sql.Rows) (bool, error) { empty = false; return false, nil },
		`SELECT 1 FROM sources WHERE tenant = $1 UNION ALL SELECT 1 FROM webhooks WHERE tenant = $1
		UNION ALL SELECT 1 FROM patterns WHERE tenant = $1 LIMIT 1`, s.tenant)
	return empty && err == nil, err
}
