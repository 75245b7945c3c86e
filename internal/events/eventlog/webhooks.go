package eventlog

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/events/webhook"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on webhooks.
const (
	MaxWebhooks = 1000
	MinTTL      = time.Minute
	DefaultTTL  = time.Hour
	MaxTTL      = 7 * 24 * time.Hour
	// MaxChallenges is how many verifications go to one receiving host in a minute; ten times as
	// many go to all.
	MaxChallenges = 60
	// oldSecretTime is how long a replaced secret still signs.
	oldSecretTime = 5 * time.Minute
)

// Webhooks holds a tenant's webhooks, and runs their deliveries. It is safe for concurrent use.
type Webhooks struct {
	hub    *Hub
	sender *webhook.Sender

	mu         sync.Mutex
	hooks      map[string]*delivery
	busy       map[string]chan struct{} // by ID, while it is made, refreshed or removed
	challenges map[string]int           // by receiving host, since window
	window     time.Time
}

// Hook is a request for deliveries.
type Hook struct {
	Subscription
	Principal string        `json:"Principal"`
	URL       string        `json:"URL"`
	Secret    string        `json:"Secret"`
	TTL       time.Duration `json:"TTL"`   // zero for the default
	Until     time.Time     `json:"Until"` // when the credential expires; zero for never
}

// Grant is the answer to a [Hook].
type Grant struct {
	ID      string     `json:"ID"`
	Expires time.Time  `json:"Expires"`
	Cursor  string     `json:"Cursor"`
	Gap     *store.Gap `json:"Gap"`
	Status  *Status    `json:"Status"` // for a refresh, how deliveries had gone until then
}

// Status says how deliveries have gone.
type Status struct {
	Active         bool       `json:"active"`
	LastDeliveryAt *time.Time `json:"lastDeliveryAt"`
	LastError      *string    `json:"lastError"`
	FailedSince    *time.Time `json:"failedSince,omitempty"`
}

func newWebhooks(h *Hub) *Webhooks {
	return &Webhooks{hub: h, sender: webhook.NewSender(h.config.Network), hooks: map[string]*delivery{}, busy: map[string]chan struct{}{}}
}

func (w *Webhooks) resume() error {
	stored, err := w.hub.store.Webhooks()
	for _, record := range stored {
		w.start(record)
	}
	return err
}

// record returns a request as it is stored. The session and location are part of its ID, since they decide what it gets.
func (w *Webhooks) record(request Hook) (store.Webhook, error) {
	arguments, err := canonical(request.Arguments)
	q := request.Query
	expires := time.Now().Add(min(max(cmp.Or(request.TTL, DefaultTTL), MinTTL), MaxTTL))
	if !request.Until.IsZero() && request.Until.Before(expires) {
		expires = request.Until
	}
	return store.Webhook{
		ID:      "sub_" + w.hub.store.Digest(request.Principal, request.URL, request.Host, request.KnownAs, arguments, q.Session, q.Place()),
		Key:     store.Key{Location: q.Place(), Host: request.Host, Session: q.Session, Name: request.Name, Arguments: arguments},
		KnownAs: request.KnownAs, Principal: request.Principal, URL: request.URL, Secret: request.Secret,
		Expires: expires.UTC().Truncate(time.Millisecond),
	}, err
}

// lockWebhook waits for other changes of one webhook to end, and returns its delivery if it has one.
func (w *Webhooks) lockWebhook(ctx context.Context, id string) (d *delivery, release func(), err error) {
	if err := w.hub.enter(); err != nil {
		return nil, nil, err
	}
	for {
		w.mu.Lock()
		other, mine := w.busy[id], make(chan struct{})
		d = w.hooks[id]
		if other == nil {
			w.busy[id] = mine
		}
		w.mu.Unlock()
		if other == nil {
			return d, func() {
				w.mu.Lock()
				delete(w.busy, id)
				w.mu.Unlock()
				close(mine)
				w.hub.users.Done()
			}, nil
		}
		select {
		case <-other:
		case <-ctx.Done():
			w.hub.users.Done()
			return nil, nil, context.Cause(ctx)
		}
	}
}

// Subscribe makes a webhook, or refreshes the one that the request names.
func (w *Webhooks) Subscribe(ctx context.Context, request Hook) (*Grant, error) {
	receiver, err := webhook.CheckURL(request.URL)
	if err := cmp.Or(err, webhook.CheckSecret(request.Secret)); err != nil {
		return nil, badParams("%v", err)
	}
	record, err := w.record(request)
	if err != nil {
		return nil, err
	}
	d, release, err := w.lockWebhook(ctx, record.ID)
	if err != nil {
		return nil, err
	}
	defer release()
	if d != nil && d.ctx.Err() == nil {
		if err := w.hub.store.RefreshWebhook(record.ID, record.Secret, record.Expires); err != nil {
			return nil, w.hub.storageError(err)
		}
		if grant := d.refresh(record); grant != nil {
			if w.hub.isFromLostHistory(request.Subscription) {
				grant.Gap = &store.Gap{Cause: GapRerouted}
			}
			return grant, nil
		}
	}
	r, err := w.hub.Open(ctx, request.Subscription)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if err := w.verify(ctx, record, receiver); err != nil {
		return nil, err
	}
	first, err := r.take(r.source.state().head, 0) // only the gap that it starts behind, if any
	if err != nil {
		return nil, err
	}
	if d != nil {
		<-d.done
	}
	record.Cursor, record.Salt = first.Start, rand.Text()
	if err := w.hub.store.PutWebhook(record); err != nil {
		return nil, w.hub.storageError(err)
	}
	w.start(record)
	return &Grant{ID: record.ID, Expires: record.Expires, Cursor: record.Cursor, Gap: first.Gap}, nil
}

// verify challenges a receiver, unless this principal already has a webhook there.
func (w *Webhooks) verify(ctx context.Context, record store.Webhook, receiver string) error {
	known, err := w.admit(record, receiver)
	if known || err != nil {
		return err
	}
	failure := w.sender.Verify(ctx, webhook.Target{URL: record.URL, Subscription: record.ID, Secrets: []string{record.Secret}})
	if failure == nil {
		return nil
	}
	why := "did not echo the challenge"
	if failure.Private {
		why = "is not at a public address; the operator can allow it with --allow-webhook"
	}
	return wire.Errorf(wire.CodeCallback, failure.Category, "the webhook's receiver %s (%s)", why, failure.Category)
}

// admit applies the limits on webhooks and on verifications. It reports whether the receiver is verified already.
func (w *Webhooks) admit(record store.Webhook, receiver string) (known bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.hooks)+len(w.busy) > MaxWebhooks {
		return false, wire.Exhausted("subscriptions", MaxWebhooks)
	}
	for _, d := range w.hooks {
		if d.principal == record.Principal && d.url == record.URL {
			return true, nil
		}
	}
	if time.Since(w.window) >= time.Minute {
		w.window, w.challenges = time.Now(), map[string]int{}
	}
	for key, most := range map[string]int{receiver: MaxChallenges, "": 10 * MaxChallenges} {
		if w.challenges[key] >= most {
			// By this name and this wait the TypeScript SDK knows that it may try again.
			return false, wire.Exhausted("verifications a minute", most).With("limit", wire.String("verification")).
				With("retryAfterMs", wire.Int(time.Until(w.window.Add(time.Minute)).Milliseconds()))
		}
	}
	w.challenges[receiver]++
	w.challenges[""]++
	return false, nil
}

// Unsubscribe returns when the webhook's last delivery has ended.
func (w *Webhooks) Unsubscribe(ctx context.Context, request Hook) error {
	record, err := w.record(request)
	if err != nil {
		return err
	}
	d, release, err := w.lockWebhook(ctx, record.ID)
	if err != nil {
		return err
	}
	defer release()
	if d == nil || d.ctx.Err() != nil {
		return wire.Errorf(wire.CodeNotFound, wire.ReasonUnknownSubscription, "this caller has no such webhook").
			With("kind", wire.String("subscription"))
	}
	if err := w.hub.store.DeleteWebhook(record.ID); err != nil {
		return w.hub.storageError(err)
	}
	d.stop()
	<-d.done
	return nil
}

// End ends all webhooks of a principal, and tells their receivers so.
func (w *Webhooks) End(principal string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range w.hooks {
		if d.principal == principal {
			d.revoked.Store(true)
			d.stop()
		}
	}
}
