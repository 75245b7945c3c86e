//go:build !mcpbridge_omit_postgres

package store

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// MaxConnections is how many a node opens to PostgreSQL.
const MaxConnections = 10

var postgres = dialect{
	hasMeta:       `SELECT COUNT(*) FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'meta'`,
	migrationLock: `SELECT pg_advisory_xact_lock(7777)`,
	now:           `CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)`,
	forShare:      ` FOR SHARE`,
	rowsPerInsert: 64,
}

// OpenPostgres opens the database at a postgres:// URL. Any number of processes can have it.
func OpenPostgres(ctx context.Context, url string) (*DB, error) {
	config, err := pgx.ParseConfig(url)
	// The driver's error quotes the URL, and cannot find the password in one that is malformed.
	if err != nil || !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return nil, errors.New("the database must be a valid URL such as postgres://user:password@host:5432/name, " +
			"with special characters of the password escaped, and any certificate that it names readable")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 3*time.Second)
	for name, value := range map[string]string{
		"application_name": "mcpbridge",
		// A node that is paused within a transaction must not keep the others from its rows.
		"idle_in_transaction_session_timeout": "4000",
		// The locks that order the log assume that each statement sees the latest commit.
		"default_transaction_isolation": "read committed",
	} {
		config.RuntimeParams[name] = cmp.Or(config.RuntimeParams[name], value)
	}
	pool := stdlib.OpenDB(*config)
	pool.SetMaxOpenConns(MaxConnections - 1)
	pool.SetMaxIdleConns(MaxConnections - 1)
	db, err := newDB(ctx, pool, postgres, nil)
	if err == nil {
		db.pulse = newPulse(stdlib.OpenDB(*config))
	}
	return db, err
}
