package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Errors of [Store.Conclude].
var (
	ErrOvertaken = errors.New("the log has moved on since it was read")
	ErrEnded     = errors.New("the pattern has ended")
)

// Pattern is a stored pattern, less its snapshot.
type Pattern struct {
	ID                    string
	Owner, Location, Name string
	Named                 bool // its owner gave the name of its session
	Document              []byte
	Created               time.Time
	Origin                string // the cursor before its first outcome

	Cursors []string       // by source, where its snapshot stands
	Counts  map[string]int // of its outcomes, by kind
	Ending  string         // why it has ended, or empty
	Ended   time.Time
}

// Patterns returns the tenant's patterns, the oldest first.
func (s *Store) Patterns() (all []Pattern, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		var p Pattern
		var named, created, ended int64
		var cursors, counts []byte
		err := rows.Scan(&p.ID, &p.Owner, &p.Location, &p.Name, &named, &p.Document, &created, &p.Origin,
			&cursors, &counts, &p.Ending, &ended)
		if err != nil {
			return false, err
		}
		p.Named, p.Created, p.Ended = named != 0, fromMillis(created), fromMillis(ended)
		err = errors.Join(json.Unmarshal(cursors, &p.Cursors), json.Unmarshal(counts, &p.Counts))
		all = append(all, p)
		return true, err
	}, `SELECT id, owner, location, name, named, document, created, origin, cursors, counts, ending, ended FROM patterns
		WHERE tenant = $1 ORDER BY created, id`, s.tenant)
	return all, err
}

// Snapshot returns a pattern's state.
func (s *Store) Snapshot(id string) (snapshot []byte, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) { return false, rows.Scan(&snapshot) },
		`SELECT snapshot FROM patterns WHERE id = $1`, id)
	return snapshot, err
}

// PutPattern adds a pattern, in the place of one of its owner and name that has ended.
func (s *Store) PutPattern(p Pattern, snapshot []byte) error {
	named := 0
	if p.Named {
		named = 1
	}
	return s.write(func(ctx context.Context, tx *sql.Tx) error {
		return runSteps(ctx, tx,
			statement(`DELETE FROM patterns WHERE tenant = $1 AND owner = $2 AND name = $3 AND ending <> ''`, s.tenant, p.Owner, p.Name),
			statement(`INSERT INTO patterns (id, owner, location, name, named, document, created, origin, cursors, snapshot, tenant)
				VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
				p.ID, p.Owner, p.Location, p.Name, named, string(p.Document), millis(p.Created), p.Origin,
				string(wire.Marshal(p.Cursors)), string(snapshot), s.tenant))
	})
}

// Checkpoint stores a pattern's state with the cursors that it stands at.
func (s *Store) Checkpoint(id string, cursors []string, snapshot []byte) error {
	return s.exec(`UPDATE patterns SET cursors = $1, snapshot = $2 WHERE id = $3 AND ending = ''`,
		string(wire.Marshal(cursors)), string(snapshot), id)
}

// DeletePattern removes a pattern. Its outcomes stay in the log.
func (s *Store) DeletePattern(id string) error {
	return s.exec(`DELETE FROM patterns WHERE id = $1`, id)
}

// Conclusion is what a pattern has found.
type Conclusion struct {
	Pattern  string
	Outcomes []Outcome
	Ending   string // set if it ends with these

	// Marks are the sources as they were read. None may have had a gap or a repair since, nor an
	// event that Spoils it.
	Marks  []Mark
	Spoils func(Entry) bool
}

// Outcome is an event of a pattern's.
type Outcome struct {
	Entry
	Kind   string
	Unless string // the ID of an event that makes this one moot, or empty
}

// Mark is a source at one moment.
type Mark struct {
	Source, Head, Revision int64
	// Covered is its latest proof. That is stored with the conclusion, so that no later gap begins before it.
	Covered time.Time
}

// Conclude checks a conclusion's marks and appends its outcomes to a source, in one transaction. It
// returns the entries that were new, and the pattern's counts.
func (s *Store) Conclude(source int64, c Conclusion) (added []Entry, counts map[string]int, err error) {
	err = s.write(func(ctx context.Context, tx *sql.Tx) error {
		var stored []byte
		const lockPattern = `UPDATE patterns SET ending = ending WHERE id = $1 AND ending = '' RETURNING counts`
		err := tx.QueryRowContext(ctx, lockPattern, c.Pattern).Scan(&stored)
		if errors.Is(err, sql.ErrNoRows) {
			return ErrEnded
		}
		if err != nil {
			return err
		}
		for _, mark := range c.Marks {
			if err := s.checkMark(ctx, tx, mark, c.Spoils); err != nil {
				return err
			}
		}
		now, err := s.lockSource(ctx, tx, source)
		if err != nil {
			return err
		}
		entries, kinds := []Entry{}, map[string]string{}
		for _, o := range c.Outcomes {
			moot := 0
			if o.Unless != "" {
				const countEvents = `SELECT COUNT(*) FROM entries WHERE source = $1 AND event_id = $2`
				if err := tx.QueryRowContext(ctx, countEvents, source, asJSON(&o.Unless)).Scan(&moot); err != nil {
					return err
				}
			}
			if moot == 0 {
				entries = append(entries, o.Entry)
				kinds[o.EventID] = o.Kind
			}
		}
		added, err = s.insert(ctx, tx, source, now.Head, entries)
		if err != nil {
			return err
		}
		counts = map[string]int{}
		if err := json.Unmarshal(stored, &counts); err != nil {
			return err
		}
		for _, e := range added {
			counts[kinds[e.EventID]]++
		}
		_, err = tx.ExecContext(ctx, `UPDATE patterns SET counts = $1 WHERE id = $2`, string(wire.Marshal(counts)), c.Pattern)
		if err == nil && c.Ending != "" {
			_, err = tx.ExecContext(ctx, `UPDATE patterns SET ending = $1, ended = $2, snapshot = '' WHERE id = $3`,
				c.Ending, millis(time.Now()), c.Pattern)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	s.tips.committed(source, added)
	return added, counts, nil
}

// lockSource locks a source's row until the transaction ends, and returns where the source stands.
func (s *Store) lockSource(ctx context.Context, tx *sql.Tx, source int64) (Mark, error) {
	m := Mark{Source: source}
	seen := s.tips.get(source)
	row := tx.QueryRowContext(ctx, `UPDATE sources SET head = head WHERE id = $1 AND tenant = $2 RETURNING head, revision`, source, s.tenant)
	err := row.Scan(&m.Head, &m.Revision)
	return m, seen.check(m.Head, err)
}

// checkMark returns [ErrOvertaken] if a source has changed since the mark in a way that matters. It also stores the proof.
func (s *Store) checkMark(ctx context.Context, tx *sql.Tx, m Mark, spoils func(Entry) bool) error {
	now, err := s.lockSource(ctx, tx, m.Source)
	if err != nil {
		return err
	}
	if now.Revision != m.Revision {
		return ErrOvertaken
	}
	_, err = tx.ExecContext(ctx, `UPDATE sources SET covered = $1 WHERE id = $2 AND covered < $1`, millis(m.Covered), m.Source)
	if err != nil || now.Head == m.Head {
		return err
	}
	// On a busy source the head has always moved, so what counts is what has come.
	rows, err := tx.QueryContext(ctx, `SELECT received, body FROM entries WHERE source = $1 AND position > $2`, m.Source, m.Head)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var e Entry
		var received int64
		if err := rows.Scan(&received, &e.Body); err != nil {
			return err
		}
		e.Received = fromMillis(received)
		if spoils(e) {
			return ErrOvertaken
		}
	}
	return rows.Err()
}

// Latest returns the bodies of a source's last events whose IDs begin with a prefix of letters and
// digits, the newest first.
func (s *Store) Latest(source int64, prefix string, count int) (bodies []wire.Raw, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		var body []byte
		err := rows.Scan(&body)
		bodies = append(bodies, body)
		return true, err
	}, `SELECT body FROM entries WHERE source = $1 AND event_id LIKE $2 ORDER BY position DESC LIMIT $3`,
		source, `"`+prefix+"%", count)
	return bodies, err
}
