package store

import (
	"context"
	"database/sql"
	"time"
)

var sentTypeTables = []string{
	`CREATE TABLE sent_types (
		tenant TEXT NOT NULL, owner TEXT NOT NULL, name TEXT NOT NULL,
		definition TEXT NOT NULL, created BIGINT NOT NULL, start BIGINT NOT NULL,
		PRIMARY KEY (tenant, owner, name))`,
	`CREATE TABLE accepting (tenant TEXT PRIMARY KEY, proven BIGINT NOT NULL)`,
}

// SentType is a type of event that senders post to the bridge, and that no host serves.
type SentType struct {
	User       string // the only one who sees it, or empty if it is shared
	Name       string // as on the shared endpoint
	Definition string // a JSON object, with its description and its payloadSchema if it has them
	Created    time.Time
	Start      int64 // the head of its source when it was made; earlier entries are from before it was last removed
}

// SentTypes returns the tenant's sent types.
func (s *Store) SentTypes() (all []SentType, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		var t SentType
		var created int64
		err := rows.Scan(&t.User, &t.Name, &t.Definition, &created, &t.Start)
		t.Created = fromMillis(created)
		all = append(all, t)
		return true, err
	}, `SELECT owner, name, definition, created, start FROM sent_types WHERE tenant = $1`, s.tenant)
	return all, err
}

// PutSentType adds a type, or replaces the one of that user and name.
func (s *Store) PutSentType(t SentType) error {
	return s.exec(`INSERT INTO sent_types VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (tenant, owner, name) DO UPDATE SET definition = $4, created = $5, start = $6`,
		s.tenant, t.User, t.Name, t.Definition, millis(t.Created), t.Start)
}

// DeleteSentType removes a type. Its events stay in the log until retention ends.
func (s *Store) DeleteSentType(user, name string) error {
	return s.exec(`DELETE FROM sent_types WHERE tenant = $1 AND owner = $2 AND name = $3`, s.tenant, user, name)
}

// MarkAccepting notes that the logs of all the tenant's sent types are complete up to a time, apart from their gaps.
// It does nothing, and returns false, if the stored time is no longer the previous one.
func (s *Store) MarkAccepting(previous, until time.Time) (marked bool, err error) {
	err = s.write(func(ctx context.Context, tx *sql.Tx) error {
		result, err := tx.ExecContext(ctx, `INSERT INTO accepting VALUES ($1, $2)
			ON CONFLICT (tenant) DO UPDATE SET proven = $2 WHERE accepting.proven = $3`, s.tenant, millis(until), millis(previous))
		if err != nil {
			return err
		}
		rows, err := result.RowsAffected()
		marked = rows > 0
		return err
	})
	return marked && err == nil, err
}

// RetractAccepting notes that events may have been missed since a time. It needs no lease. The stored time always moves
// back, if only by a millisecond, which is how the lease's holder notices. For a tenant with no sent types it does nothing.
func (s *Store) RetractAccepting(since time.Time) error {
	return s.db.direct(`INSERT INTO accepting SELECT CAST($1 AS TEXT), CAST($2 AS BIGINT)
		WHERE EXISTS (SELECT 1 FROM sent_types WHERE tenant = $1)
		ON CONFLICT (tenant) DO UPDATE SET
		proven = CASE WHEN excluded.proven < accepting.proven THEN excluded.proven ELSE accepting.proven - 1 END`, s.tenant, millis(since))
}

// AcceptingUntil returns the time that [Store.MarkAccepting] and [Store.RetractAccepting] have left, or zero.
func (s *Store) AcceptingUntil() (time.Time, error) {
	var until int64
	err := s.query(func(rows *sql.Rows) (bool, error) { return false, rows.Scan(&until) },
		`SELECT proven FROM accepting WHERE tenant = $1`, s.tenant)
	return fromMillis(until), err
}

// Event returns the entry of the event with an ID, or nil if it is not in the source's log.
func (s *Store) Event(source int64, id string) (found *Entry, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		e, err := scanEntry(rows)
		found = &e
		return false, err
	}, `SELECT position, received, session, cause, gap_from, gap_to, body, repairs FROM entries
		WHERE source = $1 AND event_id = $2`, source, asJSON(&id))
	return found, err
}
