package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Key names one upstream subscription.
type Key struct {
	Location, Host string
	Session        string // empty unless the host serves that session in particular
	Name           string
	Arguments      string // canonical JSON
}

// Digest is a short name for a list of texts.
func Digest(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

func (s *Store) keyDigest(k Key) string {
	return Digest(s.tenant, k.Location, k.Host, k.Session, k.Name, k.Arguments)
}

// Progress is how far an upstream subscription has come.
type Progress struct {
	Instance string    // that made the cursor
	Cursor   *string   // nil if the host has no replay
	Covered  time.Time // of the latest proof that nothing is missing; zero before it has begun
}

// Source is an upstream subscription with its log. An ID is never used again. Only [Store.Find] checks that an ID
// belongs to the tenant; the other methods trust their caller.
type Source struct {
	ID int64
	Key
	Progress
	Head     int64 // the position of the last entry
	Revision int64 // of its completeness: it grows with each gap and each repair
}

func (s *Store) sources(where string, args ...any) (found []Source, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		var src Source
		var cursor []byte
		var covered int64
		err := rows.Scan(&src.ID, &src.Location, &src.Host, &src.Session, &src.Name, &src.Arguments,
			&src.Instance, &cursor, &covered, &src.Head, &src.Revision)
		if err == nil {
			err = json.Unmarshal(cursor, &src.Cursor)
		}
		src.Covered = fromMillis(covered)
		found = append(found, src)
		return true, err
	}, `SELECT id, location, host, session, name, arguments, instance, upstream_cursor, covered, head, revision
		FROM sources WHERE tenant = $1 AND `+where,
		append([]any{s.tenant}, args...)...)
	return found, err
}

// Active returns the sources that have not lapsed.
func (s *Store) Active() ([]Source, error) {
	active, err := s.sources(`lapsed = 0 ORDER BY id`)
	for _, source := range active {
		s.tips.advance(source.ID, tip{head: source.Head})
	}
	return active, err
}

// Find returns the source with this ID, or nil.
func (s *Store) Find(id int64) (*Source, error) { return s.oneSource(`id = $2`, id) }

// Lookup returns the source of a key, or nil.
func (s *Store) Lookup(key Key) (*Source, error) { return s.oneSource(`digest = $2`, s.keyDigest(key)) }

// Named returns the sources of one event type with these arguments. The one with the latest proof comes first.
func (s *Store) Named(host, name, arguments string) ([]Source, error) {
	return s.sources(`host = $2 AND name = $3 AND arguments = $4 ORDER BY covered DESC`, host, name, arguments)
}

func (s *Store) oneSource(where string, arg any) (*Source, error) {
	found, err := s.sources(where, arg)
	if len(found) == 0 || err != nil {
		return nil, err
	}
	return &found[0], nil
}

// Activate returns the source of a key, which it makes or revives.
func (s *Store) Activate(key Key) (*Source, error) {
	var id int64
	err := s.write(func(ctx context.Context, tx *sql.Tx) error {
		err := tx.QueryRowContext(ctx, `UPDATE counters SET value = value + 1 WHERE name = 'sources' RETURNING value`).Scan(&id)
		if err != nil {
			return err
		}
		return tx.QueryRowContext(ctx, `INSERT INTO sources (id, digest, tenant, location, host, session, name, arguments)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (digest) DO UPDATE SET lapsed = 0 RETURNING id`,
			id, s.keyDigest(key), s.tenant, key.Location, key.Host, key.Session, key.Name, key.Arguments).Scan(&id)
	})
	if err != nil {
		return nil, err
	}
	source, err := s.Find(id)
	if err != nil {
		return nil, err
	}
	if source == nil {
		return nil, ErrRewound
	}
	s.tips.advance(id, tip{head: source.Head})
	return source, nil
}

// Lapse notes that nobody wants a source any more. Its log and cursor stay until retention ends.
func (s *Store) Lapse(id int64) error {
	defer s.tips.forget(id)
	return s.exec(`UPDATE sources SET lapsed = $1 WHERE id = $2`, millis(time.Now()), id)
}

// asJSON makes a peer's text fit for PostgreSQL, whose text cannot hold a NUL.
func asJSON(text *string) string { return string(wire.Marshal(text)) }
