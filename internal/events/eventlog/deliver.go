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

// hook delivers one webhook's messages, one at a time and in order.
type hook struct {
	all            *Webhooks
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
	k := &hook{
		all: w, principal: record.Principal, url: record.URL, record: record, status: Status{Active: true},
		done: make(chan struct{}), refreshed: make(chan struct{}, 1),
	}
	k.ctx, k.stop = context.WithCancel(w.hub.ctx)
	if k.expiry = time.AfterFunc(time.Until(record.Expires), k.stop); !record.Expires.After(time.Now()) {
		k.stop()
	}
	w.mu.Lock()
	w.hooks[record.ID] = k
	w.mu.Unlock()
	w.hub.spawn(func() {
		defer close(k.done)
		k.run()
		k.stop()
		k.expiry.Stop()
		if w.hub.ctx.Err() == nil {
			if err := w.hub.store.DeleteWebhook(record.ID); err != nil {
				_ = w.hub.storageError(err) // it ends again after a restart
			}
			k.tellRevoked()
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.hooks, record.ID)
	})
}

// refresh returns nil if the webhook has just expired.
func (k *hook) refresh(record store.Webhook) *Grant {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.expiry.Stop() {
		k.stop()
		return nil
	}
	k.expiry.Reset(time.Until(record.Expires))
	if record.Secret != k.record.Secret {
		k.oldSecret, k.oldUntil = k.record.Secret, time.Now().Add(oldSecretTime)
	}
	k.record.Secret, k.record.Expires = record.Secret, record.Expires
	grant := &Grant{ID: record.ID, Expires: record.Expires, Cursor: k.record.Cursor, Status: new(k.status)}
	if !k.status.Active {
		grant.Status.Active, k.status.Active = true, true
		syncx.Wake(k.refreshed)
	}
	return grant
}

func (k *hook) current() (store.Webhook, webhook.Target) {
	k.mu.Lock()
	defer k.mu.Unlock()
	to := webhook.Target{URL: k.url, Subscription: k.record.ID, Secrets: []string{k.record.Secret}}
	if time.Now().Before(k.oldUntil) {
		to.Secrets = append(to.Secrets, k.oldSecret)
	}
	return k.record, to
}

func (k *hook) run() {
	for backoff := (syncx.Backoff{}); k.ctx.Err() == nil; {
		began := time.Now()
		err := k.follow()
		if IsFinal(err) {
			k.send("terminated", "", termination(err))
			return
		}
		backoff.Wait(k.ctx, time.Since(began))
	}
}

func termination(cause error) wire.Object {
	return wire.Object{}.WithText("type", "terminated").With("error", wire.Failure(cause).Error)
}

// tellRevoked makes one attempt, since no credential stands behind further ones.
func (k *hook) tellRevoked() {
	if k.revoked.Load() {
		_, to := k.current()
		body := termination(wire.Errorf(wire.CodeForbidden, "unauthorized", "the subscriber's credential was revoked"))
		_, failure := k.all.sender.Send(k.all.hub.ctx, to, "msg_terminated_"+rand.Text(), body.Raw())
		k.note(failure)
	}
}

// follow delivers from the stored cursor on, until something fails.
func (k *hook) follow() error {
	record, _ := k.current()
	r, err := k.all.hub.Open(k.ctx, Subscription{
		Host: record.Host, Name: record.Name, KnownAs: record.KnownAs, Arguments: wire.Raw(record.Arguments),
		Query: routing.Query{Session: record.Session, Location: record.Location}, Cursor: &record.Cursor,
	})
	if err != nil {
		return err
	}
	defer r.Close()
	for {
		b, err := r.Next(k.ctx, 100, MaxTTL)
		if err == nil && b.Gap != nil {
			err = k.deliver(b.Start, func() bool { return k.sendGap(b.Start, b.Gap) })
		}
		for _, e := range b.Events {
			if err == nil {
				err = k.deliver(e.Cursor, func() bool {
					return k.send("", e.Cursor, e.Fields.WithText("cursor", e.Cursor)) == nil || k.sendGap(e.Cursor, &store.Gap{Cause: GapUndelivered})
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
func (k *hook) deliver(cursor string, attempt func() bool) error {
	for !attempt() {
		k.mu.Lock()
		k.status.Active = false
		k.mu.Unlock()
		select {
		case <-k.refreshed:
		case <-k.ctx.Done():
			return k.ctx.Err()
		}
	}
	record, _ := k.current()
	if err := k.all.hub.store.AdvanceWebhook(record.ID, cursor); errors.Is(err, store.ErrNoWebhook) {
		k.stop()
		return err
	} else if err != nil {
		return k.all.hub.storageError(err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.record.Cursor = cursor
	return nil
}

func (k *hook) sendGap(cursor string, gap *store.Gap) bool {
	failure := k.send("gap", cursor, wire.Object{}.WithText("type", "gap").WithText("cursor", cursor).With("_meta", GapMeta(gap).Raw()))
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
func (k *hook) send(control, cursor string, body wire.Object) *webhook.Failure {
	for attempt := 0; ; attempt++ {
		record, to := k.current()
		id := strings.Replace("msg_"+control+"_", "__", "_", 1) + store.Digest(record.Salt, control, cursor)
		_, failure := k.all.sender.Send(k.ctx, to, id, body.Raw())
		k.note(failure)
		if failure == nil || failure.Final() || attempt == len(Retries) {
			return failure
		}
		if !syncx.Sleep(k.ctx, Retries[attempt]) {
			return failure
		}
	}
}

func (k *hook) note(failure *webhook.Failure) {
	now := new(time.Now().UTC())
	k.mu.Lock()
	defer k.mu.Unlock()
	attempts := k.all.hub.config.Metrics.Deliveries
	if failure == nil {
		attempts.WithLabelValues("ok").Inc()
		k.status = Status{Active: true, LastDeliveryAt: now}
		return
	}
	attempts.WithLabelValues(failure.Category).Inc()
	k.status.LastError, k.status.FailedSince = &failure.Category, cmp.Or(k.status.FailedSince, now)
}
