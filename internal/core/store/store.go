package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
)

// ErrFenced refuses a write under a lease that another node has taken since.
var ErrFenced = errors.New("another node has taken over this tenant's events")

// Store is one tenant's part of a database. It is safe for concurrent use.
type Store struct {
	// Epoch is the database's.
	Epoch string
	// OnDoubt may be set before the first write. It is called when [Store.Doubted] comes to hold.
	OnDoubt func()

	db      *DB
	tenant  string // as stored
	lease   Lease  // zero if it needs none
	doubted atomic.Bool
}

// storedTenant returns a tenant's name as it is stored: the default tenant is the empty string.
func storedTenant(tenant string) string {
	if tenant == access.DefaultTenant {
		return ""
	}
	return tenant
}

// Tenant returns a tenant's part, for a process that has the database to itself.
func (db *DB) Tenant(name string) *Store { return db.Leased(name, Lease{}) }

// Leased returns a tenant's part. Each of its writes commits only if the lease still stands.
func (db *DB) Leased(name string, lease Lease) *Store {
	return &Store{Epoch: db.Epoch, db: db, tenant: storedTenant(name), lease: lease}
}

// Digest is [Digest], and differs between tenants.
func (s *Store) Digest(parts ...string) string {
	if s.tenant != "" {
		parts = append(parts, s.tenant)
	}
	return Digest(parts...)
}

// write is [DB.write], and refuses the step if the lease is no longer this store's.
func (s *Store) write(apply step) error {
	if s.lease.Holder == "" {
		return s.db.write(apply)
	}
	err := s.db.write(func(ctx context.Context, tx *sql.Tx) error {
		// The row stays as it is until the commit, so a new holder sees all that the old one wrote.
		var now Lease
		row := tx.QueryRowContext(ctx, `SELECT holder, fence FROM leases WHERE tenant = $1`+s.db.forShare, s.tenant)
		err := row.Scan(&now.Holder, &now.Fence)
		if s.Doubted() || errors.Is(err, sql.ErrNoRows) || err == nil && now != s.lease {
			return ErrFenced
		} else if err != nil {
			return err
		}
		return apply(ctx, tx)
	})
	if errors.Is(err, errUnconfirmed) && !s.doubted.Swap(true) && s.OnDoubt != nil {
		s.OnDoubt()
	}
	return err
}

// Doubted reports whether a write under the lease has had an unknown outcome. Later ones are fenced:
// only taking the lease anew waits for that outcome, and so shows what is stored.
func (s *Store) Doubted() bool { return s.doubted.Load() }

func (s *Store) exec(query string, args ...any) error { return s.write(statement(query, args...)) }

func (s *Store) query(each func(*sql.Rows) (bool, error), query string, args ...any) error {
	return s.db.query(each, query, args...)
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
