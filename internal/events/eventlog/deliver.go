package eventlog

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/webhook"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Retries are the waits between the attempts at one message.
var Retries = []time.Duration{2 * time.Second, 20 * time.Second, 2 * time.Minute, 8 * time.Minute}

// GapUndelivered is the cause of a gap in place of an event that a receiver did not take.
const GapUndelivered = "undelivered"

// delivery sends one webhook's messages, one at a time and in order.
type delivery struct {
	webhooks       *Webhooks
	principal, url string
	ctx            context.Context
	stop           context.CancelFunc
	done           chan struct{}
	refreshed      chan struct{}
	revoked        atomic.Bool

	mu        sync.Mutex
	record    store.Webhook
	expiry    *time.Timer
	oldSecret string
	oldUntil  time.Time
	status    Status
}

func (w *Webhooks) start(record store.Webhook) {
	d := &delivery{
		webhooks: w, principal: record.Principal, url: record.URL, record: record, status: Status{Active: true},
		done: make(chan struct{}), refreshed: make(chan struct{}, 1),
	}
	d.ctx, d.stop = context.WithCancel(w.hub.ctx)
	d.expiry = time.AfterFunc(time.Until(record.Expires), d.stop)
	if !record.Expires.After(time.Now()) {
		d.stop()
	}
	w.mu.Lock()
	w.hooks[record.ID] = d
	w.mu.Unlock()
	w.hub.spawn(func() {
		defer close(d.done)
		d.run()
		d.stop()
		d.expiry.Stop()
		if w.hub.ctx.Err() == nil {
			if err := w.hub.store.DeleteWebhook(record.ID); err != nil {
				_ = w.hub.storageError(err) // it ends again after a restart
			}
			d.tellRevoked()
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.hooks, record.ID)
	})
}

// refresh takes over a new secret and expiry, and resumes a delivery that was paused. It returns nil if the webhook has just expired.
func (d *delivery) refresh(record store.Webhook) *Grant {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.expiry.Stop() {
		d.stop()
		return nil
	}
	d.expiry.Reset(time.Until(record.Expires))
	if record.Secret != d.record.Secret {
		d.oldSecret, d.oldUntil = d.record.Secret, time.Now().Add(oldSecretTime)
	}
	d.record.Secret, d.record.Expires = record.Secret, record.Expires
	grant := &Grant{ID: record.ID, Expires: record.Expires, Cursor: d.record.Cursor, Status: new(d.status)}
	if !d.status.Active {
		grant.Status.Active, d.status.Active = true, true
		syncx.Wake(d.refreshed)
	}
	return grant
}

func (d *delivery) current() (store.Webhook, webhook.Target) {
	d.mu.Lock()
	defer d.mu.Unlock()
	to := webhook.Target{URL: d.url, Subscription: d.record.ID, Secrets: []string{d.record.Secret}}
	if time.Now().Before(d.oldUntil) {
		to.Secrets = append(to.Secrets, d.oldSecret)
	}
	return d.record, to
}

// run delivers until the webhook is stopped, or its subscription ends for good.
func (d *delivery) run() {
	var backoff syncx.Backoff
	for d.ctx.Err() == nil {
		began := time.Now()
		err := d.follow()
		if IsFinal(err) {
			d.send(d.ctx, "terminated", "", termination(err))
			return
		}
		backoff.Wait(d.ctx, time.Since(began))
	}
}

func termination(cause error) wire.Object {
	return wire.Object{}.WithText("type", "terminated").With("error", wire.Failure(cause).Error)
}

// tellRevoked tells the receiver if its credential was revoked. It tries only once, since the subscriber has no
// right to more.
func (d *delivery) tellRevoked() {
	if d.revoked.Load() {
		_, to := d.current()
		body := termination(wire.Errorf(wire.CodeForbidden, wire.ReasonUnauthorized, "the subscriber's credential was revoked"))
		_, failure := d.webhooks.sender.Send(d.webhooks.hub.ctx, to, "msg_terminated_"+rand.Text(), body.Raw())
		d.recordAttempt(failure)
	}
}

// follow delivers from the stored cursor on, until something fails.
func (d *delivery) follow() error {
	record, _ := d.current()
	r, err := d.webhooks.hub.Open(d.ctx, Subscription{
		Host: record.Host, Name: record.Name, KnownAs: record.KnownAs, Arguments: wire.Raw(record.Arguments),
		Query: routing.Query{Session: record.Session}.At(record.Location), Cursor: &record.Cursor,
	})
	if err != nil {
		return err
	}
	defer r.Close()
	// If the memory limit drops the events in hand, they are read again from the stored cursor.
	ctx, cancel := context.WithCancel(d.ctx)
	defer cancel()
	charge := d.webhooks.hub.config.Memory.Within("webhooks of " + d.principal).Charge(cancel)
	defer charge.Release()
	for {
		charge.Set(0)
		b, err := r.Next(ctx, 100, MaxTTL)
		charge.Set(b.size())
		if err == nil && b.Gap != nil {
			err = d.deliver(ctx, b.Start, func() bool { return d.sendGap(ctx, b.Start, b.Gap) })
		}
		for _, e := range b.Events {
			if err == nil {
				err = d.deliver(ctx, e.Cursor, func() bool {
					failure := d.send(ctx, "", e.Cursor, e.Fields.WithText("cursor", e.Cursor))
					return failure == nil || d.sendGap(ctx, e.Cursor, &store.Gap{Cause: GapUndelivered})
				})
			}
		}
		if err != nil {
			return err
		}
	}
}

// deliver moves the cursor once the receiver has a message, or word that it has missed it. A receiver
// that takes neither is left alone until the next refresh, and then gets the same message again.
func (d *delivery) deliver(ctx context.Context, cursor string, attempt func() bool) error {
	for !attempt() {
		d.mu.Lock()
		d.status.Active = false
		d.mu.Unlock()
		select {
		case <-d.refreshed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	record, _ := d.current()
	if err := d.webhooks.hub.store.AdvanceWebhook(record.ID, cursor); errors.Is(err, store.ErrNoWebhook) {
		d.stop()
		return err
	} else if err != nil {
		return d.webhooks.hub.storageError(err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.record.Cursor = cursor
	return nil
}

func (d *delivery) sendGap(ctx context.Context, cursor string, gap *store.Gap) bool {
	body := wire.Object{}.WithText("type", "gap").WithText("cursor", cursor).With("_meta", GapMeta(gap).Raw())
	failure := d.send(ctx, "gap", cursor, body)
	return failure == nil || failure.Final()
}

// GapMeta is the _meta that explains a gap, or nil for none.
func GapMeta(gap *store.Gap) wire.Object {
	if gap == nil {
		return nil
	}
	return wire.Object{{Key: wire.MetaGap, Value: wire.Marshal(gap)}}
}

// send makes the attempts at one message. Its ID is the same for each, even after a restart.
func (d *delivery) send(ctx context.Context, control, cursor string, body wire.Object) *webhook.Failure {
	for attempt := 0; ; attempt++ {
		record, to := d.current()
		id := strings.Replace("msg_"+control+"_", "__", "_", 1) + store.Digest(record.Salt, control, cursor)
		_, failure := d.webhooks.sender.Send(ctx, to, id, body.Raw())
		d.recordAttempt(failure)
		if failure == nil || failure.Final() || attempt == len(Retries) {
			return failure
		}
		if !syncx.Sleep(ctx, Retries[attempt]) {
			return failure
		}
	}
}

// recordAttempt updates the status and the metrics. A nil failure is a success.
func (d *delivery) recordAttempt(failure *webhook.Failure) {
	now := new(time.Now().UTC())
	d.mu.Lock()
	defer d.mu.Unlock()
	attempts := d.webhooks.hub.config.Metrics.Deliveries
	if failure == nil {
		attempts.WithLabelValues("ok").Inc()
		d.status = Status{Active: true, LastDeliveryAt: now}
		return
	}
	attempts.WithLabelValues(failure.Category).Inc()
	d.status.LastError, d.status.FailedSince = &failure.Category, cmp.Or(d.status.FailedSince, now)
}
