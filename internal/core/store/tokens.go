package store

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
)

// tokenTables are part of format 3. The counter "tokens" numbers the changes in the order of their
// commits, and "tokens_swept" is the last change whose revocation is no longer on record.
var tokenTables = []string{
	`CREATE TABLE tokens (
		principal TEXT PRIMARY KEY,
		kind TEXT NOT NULL, tenant TEXT NOT NULL, parent TEXT NOT NULL,
		sha256 TEXT NOT NULL, label TEXT NOT NULL, scope TEXT NOT NULL,
		created BIGINT NOT NULL, expires BIGINT NOT NULL, revoked BIGINT NOT NULL, change BIGINT NOT NULL)`,
	`CREATE INDEX tokens_by_change ON tokens (change)`,
	`CREATE INDEX tokens_by_parent ON tokens (parent)`,
	`INSERT INTO counters VALUES ('tokens', 0), ('tokens_swept', 0)`,
}

// Token is a credential that the bridge has made, or the record that a principal was revoked.
type Token struct {
	Principal string
	Kind      string
	Tenant    string
	Parent    string // the principal that made it
	SHA256    string
	Label     string
	Scope     string // in JSON
	Created   time.Time
	Expires   time.Time // zero for never

	Revoked bool
	Change  int64 // the number of its last change
}

// TokenChange is one transaction.
type TokenChange struct {
	// Check may refuse the change. No other process makes one from its start until the commit.
	Check func() error
	// Revoke, if set, names a principal and its tenant. What it has made, at any remove, is revoked
	// with it, and the webhooks of them all are deleted.
	Revoke *Token
	Add    []*Token
}

// ChangeTokens makes a change. Within one process, calls must take turns.
func (db *DB) ChangeTokens(c TokenChange) error {
	if db.forShare == "" { // the database is this process's alone, and may have one connection
		if err := c.Check(); err != nil {
			return err
		}
		c.Check = func() error { return nil }
	}
	return db.writeApart(func(ctx context.Context, tx *sql.Tx) error {
		var change int64
		err := tx.QueryRowContext(ctx, `UPDATE counters SET value = value + 1 WHERE name = 'tokens' RETURNING value`).Scan(&change)
		if err == nil {
			err = c.Check()
		}
		if err == nil && c.Revoke != nil {
			err = revoke(ctx, tx, c.Revoke, change)
		}
		for _, t := range c.Add {
			if err != nil {
				break
			}
			_, err = tx.ExecContext(ctx, `INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 0, $10)`,
				t.Principal, t.Kind, storedTenant(t.Tenant), t.Parent, t.SHA256, t.Label, t.Scope, millis(t.Created), millis(t.Expires), change)
		}
		return err
	})
}

// revoke marks a principal and all that it has made as revoked, and deletes their webhooks.
func revoke(ctx context.Context, tx *sql.Tx, t *Token, change int64) error {
	now, tenant := millis(time.Now()), storedTenant(t.Tenant)
	return runSteps(ctx, tx,
		statement(`INSERT INTO tokens VALUES ($1, '', $2, '', '', '', '', 0, 0, 0, 0) ON CONFLICT (principal) DO NOTHING`,
			t.Principal, tenant),
		statement(`WITH RECURSIVE family (principal) AS (
				SELECT CAST($1 AS TEXT)
				UNION SELECT tokens.principal FROM tokens JOIN family ON tokens.parent = family.principal WHERE revoked = 0)
			UPDATE tokens SET revoked = $2, change = $3 WHERE principal IN (SELECT principal FROM family)`, t.Principal, now, change),
		statement(`DELETE FROM webhooks WHERE tenant = $1 AND principal IN (SELECT principal FROM tokens WHERE change = $2)`, tenant, change))
}

// TokenNews is what has changed among the tokens.
type TokenNews struct {
	Tokens []Token
	// Whole is set if these are all tokens, so that any other has ended.
	Whole bool
	// Change is the number to ask with next.
	Change int64
}

// Tokens returns what has changed after a change. It returns everything for a negative one, or if a
// revocation since then is no longer on record, or the database was put back to an older copy.
func (db *DB) Tokens(after int64) (news TokenNews, err error) {
	news.Change, err = db.counter("tokens")
	if err != nil || news.Change == after {
		return news, err
	}
	news.Whole = after < 0 || news.Change < after
	if news.Whole {
		after = -1
	}
	err = db.query(func(rows *sql.Rows) (bool, error) {
		var t Token
		var created, expires, revoked int64
		err := rows.Scan(&t.Principal, &t.Kind, &t.Tenant, &t.Parent, &t.SHA256, &t.Label, &t.Scope, &created, &expires, &revoked, &t.Change)
		t.Tenant = cmp.Or(t.Tenant, access.DefaultTenant)
		t.Created, t.Expires, t.Revoked = fromMillis(created), fromMillis(expires), revoked != 0
		news.Tokens = append(news.Tokens, t)
		news.Change = max(news.Change, t.Change)
		return true, err
	}, `SELECT principal, kind, tenant, parent, sha256, label, scope, created, expires, revoked, change
		FROM tokens WHERE change > $1 ORDER BY change`, after)
	if err != nil || news.Whole {
		return news, err
	}
	swept, err := db.counter("tokens_swept")
	if err == nil && swept > after {
		return db.Tokens(-1)
	}
	return news, err
}

func (db *DB) counter(name string) (value int64, err error) {
	err = db.query(func(rows *sql.Rows) (bool, error) { return false, rows.Scan(&value) },
		`SELECT value FROM counters WHERE name = $1`, name)
	return value, err
}

// SweepTokens deletes the tokens that expired or were revoked before a time.
func (db *DB) SweepTokens(before time.Time) error {
	const revoked = `FROM tokens WHERE revoked > 0 AND revoked < $1`
	return db.writeApart(func(ctx context.Context, tx *sql.Tx) error {
		return runSteps(ctx, tx,
			statement(`UPDATE counters SET value = value WHERE name = 'tokens'`), // takes its turn with changes
			statement(`UPDATE counters SET value = (SELECT MAX(change) `+revoked+`)
				WHERE name = 'tokens_swept' AND value < (SELECT MAX(change) `+revoked+`)`, millis(before)),
			statement(`DELETE `+revoked+` OR revoked = 0 AND expires > 0 AND expires < $1`, millis(before)))
	})
}
