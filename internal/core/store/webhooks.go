package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// Webhook is a subscription that is delivered by POST. Its outbox is the log after its cursor.
type Webhook struct {
	ID        string // from [Store.Digest]
	Key              // with the subscriber's own location and session
	KnownAs   string // the event type's name for the subscriber
	Principal string
	URL       string
	Secret    string
	Salt      string // of its messages' IDs
	Expires   time.Time
	Cursor    string
}

// Webhooks returns the tenant's webhooks.
func (s *Store) Webhooks() (all []Webhook, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		var w Webhook
		var expires int64
		err := rows.Scan(&w.ID, &w.Principal, &w.URL, &w.Location, &w.Host, &w.Session, &w.Name, &w.KnownAs, &w.Arguments,
			&w.Secret, &w.Salt, &expires, &w.Cursor)
		w.Expires = fromMillis(expires)
		all = append(all, w)
		return true, err
	}, `SELECT id, principal, url, location, host, session, name, known_as, arguments, secret, salt, expires, log_cursor
		FROM webhooks WHERE tenant = $1 ORDER BY id`, s.tenant)
	return all, err
}

// PutWebhook adds a webhook, in place of any with its ID.
func (s *Store) PutWebhook(w Webhook) error {
	return s.exec(`INSERT INTO webhooks
		(id, tenant, principal, url, location, host, session, name, known_as, arguments, secret, salt, expires, log_cursor)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
		ON CONFLICT (id) DO UPDATE SET secret = $11, salt = $12, expires = $13, log_cursor = $14`,
		w.ID, s.tenant, w.Principal, w.URL, w.Location, w.Host, w.Session, w.Name, w.KnownAs, w.Arguments,
		w.Secret, w.Salt, millis(w.Expires), w.Cursor)
}

// RefreshWebhook replaces a webhook's secret and expiry.
func (s *Store) RefreshWebhook(id, secret string, expires time.Time) error {
	return s.exec(`UPDATE webhooks SET secret = $1, expires = $2 WHERE id = $3`, secret, millis(expires), id)
}

// ErrNoWebhook means that a webhook was removed, as when its credential was revoked.
var ErrNoWebhook = errors.New("there is no such webhook")

// AdvanceWebhook notes that all up to cursor has been delivered.
func (s *Store) AdvanceWebhook(id, cursor string) error {
	return s.write(func(ctx context.Context, tx *sql.Tx) error {
		err := tx.QueryRowContext(ctx, `UPDATE webhooks SET log_cursor = $1 WHERE id = $2 RETURNING id`, cursor, id).Scan(&id)
		if errors.Is(err, sql.ErrNoRows) {
			return ErrNoWebhook
		}
		return err
	})
}

// DeleteWebhook removes a webhook.
func (s *Store) DeleteWebhook(id string) error {
	return s.exec(`DELETE FROM webhooks WHERE id = $1`, id)
}
