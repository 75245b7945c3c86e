package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

var (
	// ErrOpen is wrapped by callers around any failure to open a database, or to read what a start needs.
	ErrOpen = errors.New("the database cannot be opened")
	// ErrNewer marks a database whose format this version does not know.
	ErrNewer = errors.New("the database was written by a newer version of mcpbridge")
)

// migrations[i] takes the format from version i to i+1. A released one never changes. All SQL in
// this package runs on both SQLite and PostgreSQL. Times are Unix milliseconds.
var migrations = [][]string{{
	`CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)`,
	`CREATE TABLE counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL)`,
	`INSERT INTO counters VALUES ('sources', 0)`,
	`CREATE TABLE sources (
		id BIGINT PRIMARY KEY,
		digest TEXT NOT NULL UNIQUE,
		tenant TEXT NOT NULL, location TEXT NOT NULL, host TEXT NOT NULL,
		session TEXT NOT NULL, name TEXT NOT NULL, arguments TEXT NOT NULL,
		instance TEXT NOT NULL DEFAULT '',
		upstream_cursor TEXT NOT NULL DEFAULT 'null',
		covered BIGINT NOT NULL DEFAULT 0,
		head BIGINT NOT NULL DEFAULT 0,
		bytes BIGINT NOT NULL DEFAULT 0,
		lapsed BIGINT NOT NULL DEFAULT 0)`,
	`CREATE TABLE entries (
		source BIGINT NOT NULL, position BIGINT NOT NULL,
		received BIGINT NOT NULL, bytes BIGINT NOT NULL,
		event_id TEXT, session TEXT NOT NULL,
		cause TEXT NOT NULL, gap_from BIGINT NOT NULL, gap_to BIGINT NOT NULL,
		body TEXT NOT NULL,
		PRIMARY KEY (source, position))`,
	`CREATE UNIQUE INDEX entries_by_event ON entries (source, event_id)`,
	`CREATE TABLE webhooks (
		id TEXT PRIMARY KEY,
		tenant TEXT NOT NULL, principal TEXT NOT NULL, url TEXT NOT NULL,
		location TEXT NOT NULL, host TEXT NOT NULL, session TEXT NOT NULL,
		name TEXT NOT NULL, known_as TEXT NOT NULL, arguments TEXT NOT NULL,
		secret TEXT NOT NULL, salt TEXT NOT NULL,
		expires BIGINT NOT NULL, log_cursor TEXT NOT NULL)`,
}, {
	`ALTER TABLE sources ADD COLUMN revision BIGINT NOT NULL DEFAULT 0`,
	`ALTER TABLE entries ADD COLUMN repairs BIGINT NOT NULL DEFAULT 0`,
	`ALTER TABLE entries ADD COLUMN repaired BIGINT NOT NULL DEFAULT 0`,
	`CREATE INDEX entries_by_gap ON entries (source, position) WHERE cause <> ''`,
	`UPDATE sources SET revision = (SELECT COUNT(*) FROM entries WHERE entries.source = sources.id AND cause <> '')`,
	`CREATE INDEX sources_by_name ON sources (host, name)`,
	`CREATE TABLE patterns (
		id TEXT PRIMARY KEY,
		tenant TEXT NOT NULL DEFAULT '', owner TEXT NOT NULL, named BIGINT NOT NULL, location TEXT NOT NULL,
		name TEXT NOT NULL, document TEXT NOT NULL, created BIGINT NOT NULL, origin TEXT NOT NULL,
		counts TEXT NOT NULL DEFAULT '{}', ending TEXT NOT NULL DEFAULT '', ended BIGINT NOT NULL DEFAULT 0,
		cursors TEXT NOT NULL, snapshot TEXT NOT NULL,
		UNIQUE (tenant, owner, name))`,
}, append([]string{
	`DROP INDEX sources_by_name`,
	`CREATE INDEX sources_by_name ON sources (tenant, host, name)`,
	`CREATE INDEX webhooks_by_tenant ON webhooks (tenant)`,
	`CREATE TABLE holders (id TEXT PRIMARY KEY, expires BIGINT NOT NULL)`,
	`CREATE TABLE leases (tenant TEXT PRIMARY KEY, holder TEXT NOT NULL, fence BIGINT NOT NULL)`,
	`CREATE TABLE pins (
		tenant TEXT NOT NULL, session TEXT NOT NULL, name TEXT NOT NULL,
		location TEXT NOT NULL, instance TEXT NOT NULL, made BIGINT NOT NULL,
		PRIMARY KEY (tenant, session, name))`,
	`CREATE INDEX pins_by_age ON pins (tenant, made)`,
	`CREATE TABLE tasks (host TEXT NOT NULL, id TEXT NOT NULL, owner TEXT NOT NULL, made BIGINT NOT NULL, PRIMARY KEY (host, id))`,
	`CREATE INDEX tasks_by_age ON tasks (made)`,
}, tokenTables...), {
	// history.go and milestones.go explain these two tables.
	`CREATE TABLE branches (source BIGINT NOT NULL, after BIGINT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (source, after))`,
	`CREATE TABLE milestones (
		source BIGINT NOT NULL, latest BIGINT NOT NULL, position BIGINT NOT NULL,
		PRIMARY KEY (source, latest, position))`,
	`INSERT INTO milestones SELECT source, latest, position FROM (
		SELECT source, position, MAX(received) OVER (PARTITION BY source ORDER BY position) AS latest FROM entries) AS running
		WHERE position % 256 = 0`,
}, {
	`CREATE TABLE sessions (
		tenant TEXT NOT NULL, id TEXT NOT NULL, principal TEXT NOT NULL,
		node TEXT NOT NULL, used BIGINT NOT NULL, state TEXT NOT NULL,
		PRIMARY KEY (tenant, id))`,
	`CREATE INDEX sessions_by_tenant ON sessions (tenant, used)`,
	`CREATE INDEX sessions_by_age ON sessions (used)`,
}, sentTypeTables}

// version returns the format of a database, or 0 for an empty one.
func (d dialect) version(ctx context.Context, from querier) (int, error) {
	var n int
	if err := from.QueryRowContext(ctx, d.hasMeta).Scan(&n); err != nil || n == 0 {
		return 0, err
	}
	if err := from.QueryRowContext(ctx, `SELECT value FROM meta WHERE name = 'version'`).Scan(&n); err != nil {
		return 0, err
	}
	if n > len(migrations) {
		return 0, fmt.Errorf("%w: its format is %d, and this version knows up to %d", ErrNewer, n, len(migrations))
	}
	return n, nil
}

// migrate brings the format up to date in one transaction, and reads the epoch and the secret.
func (db *DB) migrate(ctx context.Context) error {
	from, err := db.version(ctx, db.pool)
	if err == nil && from < len(migrations) {
		err = transact(ctx, db.pool, func(tx *sql.Tx) error { return db.upgrade(ctx, tx) })
	}
	if err != nil {
		return err
	}
	const identity = `SELECT e.value, s.value FROM meta e, meta s WHERE e.name = 'epoch' AND s.name = 'secret'`
	return db.pool.QueryRowContext(ctx, identity).Scan(&db.Epoch, &db.Secret)
}

func (d dialect) upgrade(ctx context.Context, tx *sql.Tx) error {
	if d.migrationLock != "" {
		if _, err := tx.ExecContext(ctx, d.migrationLock); err != nil {
			return err
		}
	}
	from, err := d.version(ctx, tx) // another node may have been first
	if err != nil {
		return err
	}
	for _, statement := range slices.Concat(migrations[from:]...) {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO meta VALUES ('version', $1), ('epoch', $2), ('secret', $3)
		ON CONFLICT (name) DO UPDATE SET value = excluded.value WHERE excluded.name = 'version'`,
		strconv.Itoa(len(migrations)), rand.Text()[:10], rand.Text()+rand.Text())
	return err
}
