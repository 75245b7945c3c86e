package store

import (
	"context"
	"database/sql"
	"time"
)

// Session is an agent's MCP session, stored so that it outlives its process.
type Session struct {
	Key       string // a digest, since the session's ID is a secret
	Principal string
	Node      string // that serves it
	Used      time.Time
	State     string // JSON
}

// AddSession stores a session, in the place of any with its key.
func (s *Store) AddSession(session Session) error {
	return s.db.direct(`INSERT INTO sessions VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (tenant, id) DO UPDATE SET node = $4, used = $5, state = $6`,
		s.tenant, session.Key, session.Principal, session.Node, millis(session.Used), session.State)
}

// UpdateSession stores a session's node, time and state. It does not bring back one that was deleted.
func (s *Store) UpdateSession(session Session) error {
	return s.db.direct(`UPDATE sessions SET node = $3, used = $4, state = $5 WHERE tenant = $1 AND id = $2`,
		s.tenant, session.Key, session.Node, millis(session.Used), session.State)
}

// Session returns the session with a key if it was used after oldest, or else nil.
func (s *Store) Session(key string, oldest time.Time) (found *Session, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		var used int64
		found = &Session{Key: key}
		err := rows.Scan(&found.Principal, &found.Node, &used, &found.State)
		found.Used = fromMillis(used)
		return false, err
	}, `SELECT principal, node, used, state FROM sessions WHERE tenant = $1 AND id = $2 AND used > $3`, s.tenant, key, millis(oldest))
	return found, err
}

// ClaimSession moves a session from one node to another, and reports whether it was still the first one's.
func (s *Store) ClaimSession(key, from, to string) (claimed bool, err error) {
	err = s.db.writeApart(func(ctx context.Context, tx *sql.Tx) error {
		result, err := tx.ExecContext(ctx, `UPDATE sessions SET node = $4, used = $5 WHERE tenant = $1 AND id = $2 AND node = $3`,
			s.tenant, key, from, to, millis(time.Now()))
		if err != nil {
			return err
		}
		changed, err := result.RowsAffected()
		claimed = changed > 0
		return err
	})
	return claimed && err == nil, err
}

// DeleteSession removes a session, if it is there.
func (s *Store) DeleteSession(key string) error {
	return s.db.direct(`DELETE FROM sessions WHERE tenant = $1 AND id = $2`, s.tenant, key)
}

// DeleteSessionsOf removes a principal's sessions.
func (s *Store) DeleteSessionsOf(principal string) error {
	return s.db.direct(`DELETE FROM sessions WHERE tenant = $1 AND principal = $2`, s.tenant, principal)
}

// TrimSessions removes every tenant's sessions that were last used before oldest, and all but the most
// recently used of this tenant's.
func (s *Store) TrimSessions(oldest time.Time, most int) error {
	if err := s.db.direct(`DELETE FROM sessions WHERE used < $1`, millis(oldest)); err != nil {
		return err
	}
	return s.db.direct(`DELETE FROM sessions WHERE tenant = $1 AND used <=
		(SELECT used FROM sessions WHERE tenant = $1 ORDER BY used DESC LIMIT 1 OFFSET $2)`, s.tenant, most)
}
