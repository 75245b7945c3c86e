package eventlog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// MaxArguments is the largest arguments of a subscription, in bytes.
const MaxArguments = 8 << 10

// Subscription is what a reader asks for. It crosses between nodes, as do [Batch], [Hook] and [Grant], so their JSON
// names must not change.
type Subscription struct {
	Host      string        `json:"Host"`
	Name      string        `json:"Name"`
	KnownAs   string        `json:"KnownAs"` // the type's name for this reader
	Arguments wire.Raw      `json:"Arguments"`
	Query     routing.Query `json:"Query"`
	Cursor    *string       `json:"Cursor"` // nil for "from now"
	MaxAge    time.Duration `json:"MaxAge"` // zero for none
	// Early lets the reader open before any host or sender offers its type. Nothing is covered until one does.
	Early bool `json:"-"`
	// Wake is for [Reader.Stretch]. It needs room for one signal.
	Wake chan struct{} `json:"-"`
}

func badParams(format string, args ...any) error {
	return wire.Errorf(wire.CodeInvalidParams, wire.ReasonInvalidParams, format, args...)
}

// canonical returns arguments in a form that does not depend on the order of their keys, or on spacing.
func canonical(arguments wire.Raw) (string, error) {
	if !arguments.Exists() {
		return "{}", nil
	}
	var decoded map[string]any
	decoder := json.NewDecoder(bytes.NewReader(arguments))
	decoder.UseNumber()
	if len(arguments) > MaxArguments || decoder.Decode(&decoded) != nil {
		return "", badParams("the arguments of a subscription must be an object of at most %d KiB", MaxArguments>>10)
	}
	return string(wire.Marshal(decoded)), nil
}

// enterWith is [Hub.enter] for a subscription. It returns a reader that is at no source yet.
func (h *Hub) enterWith(sub Subscription) (*Reader, error) {
	arguments, err := canonical(sub.Arguments)
	if err != nil {
		return nil, err
	}
	sub.Arguments = wire.Raw(arguments)
	return &Reader{hub: h, sub: sub, moved: make(chan struct{}, 1)}, h.enter()
}

// Open returns a reader, which must be closed. With no cursor it returns once the host has
// confirmed the subscription, so that no later event is missed.
func (h *Hub) Open(ctx context.Context, sub Subscription) (*Reader, error) {
	r, err := h.enterWith(sub)
	if err != nil {
		return nil, err
	}
	defer h.users.Done()
	if err := h.config.Meter.Subscriptions.Take(); err != nil {
		full, _ := errors.AsType[*wire.Error](err)
		full.Code = wire.CodeExhausted // as the extension has it
		return nil, full
	}
	own := sub.Query
	own.Named = true // only the hosts that serve its session matter, and not all that its agent is shown
	r.unwatch = h.table.Watch(sub.Host, own, func(routing.Change) {
		syncx.Wake(r.moved)
		syncx.Wake(sub.Wake)
	})
	if err := r.open(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) open(ctx context.Context) error {
	h := r.hub
	key, entry, unrouted := r.resolve(ctx)
	if entry != nil {
		if err := r.checkArguments(entry); err != nil {
			return err
		}
		if r.sub.Host == OwnHost {
			r.filterOutcomes()
		}
	}
	held, at, err := r.find()
	switch {
	case err != nil:
		return err
	case held == nil && unrouted != nil && r.sub.Early && r.mayYetCome():
		r.source, err = h.acquire(ctx, r.waitingKey(), true)
		if err == nil {
			r.position = r.source.state().head
		}
		return err
	case held == nil && unrouted != nil:
		return unrouted
	case held == nil:
		if r.sub.Cursor != nil {
			r.gap = &store.Gap{Cause: GapRerouted}
		}
		r.source, err = h.acquire(ctx, key, true)
		if err != nil {
			return err
		}
		return r.awaitBeginning(ctx)
	}
	r.source, err = h.acquire(ctx, *held, false)
	if err != nil {
		return err
	}
	position, whole := r.source.resumeAt(at)
	r.position = position
	if !whole { // the log was put back to an older copy
		r.gap = &store.Gap{Cause: GapRerouted}
	}
	r.stale = entry != nil && key != *held
	return r.skipOld(r.source.state().head)
}

// mayYetCome reports whether a subscription that is routed nowhere only lacks its host, or its sender's first event.
// A host that is attached and does not list the type points to a mistake.
func (r *Reader) mayYetCome() bool {
	sub := r.sub
	_, err := r.hub.table.OriginFor(sub.Host, sub.Query)
	refusal, _ := errors.AsType[*wire.Error](err)
	return refusal != nil && refusal.Reason == wire.ReasonNotConnected || r.hub.Inbox.hasName(ident.UserOf(sub.Query.Session), sub.Host)
}

// waitingKey returns the source at which an early reader waits. It is its session's own, so no host serves it that
// the reader could not be routed to. The reader moves on as soon as it is routed elsewhere.
func (r *Reader) waitingKey() store.Key {
	if r.sub.Query.Instance != "" {
		return r.keyAt(r.sub.Query.Location, r.sub.Query.Session)
	}
	return r.keyAt("", r.sub.Query.Session)
}

// keyAt returns the key of the reader's source at the hosts of a location, or at the one instance that it names.
func (r *Reader) keyAt(location, session string) store.Key {
	place := routing.Query{Location: location, Instance: r.sub.Query.Instance}.Place()
	return store.Key{Location: place, Host: r.sub.Host, Session: session, Name: r.sub.Name, Arguments: string(r.sub.Arguments)}
}

func (r *Reader) checkArguments(entry *catalog.Entry) error {
	if err := entry.Event.Input.Check(r.sub.Arguments); err != nil {
		return badParams("the arguments do not fit the inputSchema of %s: %v", wire.Quote(r.sub.KnownAs), err)
	}
	return nil
}

// resolve returns the source that the subscription is routed to now.
func (r *Reader) resolve(ctx context.Context) (store.Key, *catalog.Entry, error) {
	sub := r.sub
	if sub.Host == OwnHost {
		return r.resolveOwn()
	}
	if t := r.hub.Inbox.findFor(sub.Query.Session, sub.Host, sub.Name); t != nil {
		return t.source.key, t.entry, nil
	}
	if r.hub.Inbox.hasName(ident.UserOf(sub.Query.Session), sub.Host) {
		return store.Key{}, nil, wire.UnknownEvent(sub.KnownAs, "its sender has neither sent nor declared it")
	}
	origin, err := r.hub.table.OriginFor(sub.Host, sub.Query)
	if err != nil {
		return store.Key{}, nil, wire.UnknownEvent(sub.KnownAs, err.Error())
	}
	list := origin.Host.List(ctx, catalog.Events)
	entry := list.Find(sub.Name)
	if entry != nil {
		return r.keyAt(origin.Host.Location, origin.Session), entry, nil
	}
	why := origin.Host.String() + " does not list it"
	if i := slices.IndexFunc(list.Withheld, func(w catalog.Withheld) bool { return w.Name == sub.Name }); i >= 0 {
		why = "it is withheld because " + list.Withheld[i].Reason
	}
	return store.Key{}, nil, wire.UnknownEvent(sub.KnownAs, why)
}

// maySee reports whether the reader could have been routed to a source of its type.
func (r *Reader) maySee(key store.Key) bool {
	q := r.sub.Query
	forItsSession := key.Session == "" || key.Session == q.Session || key.Session == ident.SessionKey(q.User(), "")
	switch {
	case !forItsSession:
		return false
	case isSent(key) || key.Host == OwnHost: // These come from no instance or location.
		return true
	case q.Instance != "":
		return key.Location == r.keyAt(q.Location, key.Session).Location
	}
	return queryOf(key).Instance == "" && q.SeesLocation(key.Location)
}

// find returns the source and position of the reader's cursor. A cursor is no credential: one of a
// source that this reader could not have been given counts as stale.
func (r *Reader) find() (*store.Key, cursor, error) {
	h, sub := r.hub, r.sub
	if sub.Cursor == nil {
		return nil, cursor{}, nil
	}
	at, ours := h.parseCursor(*sub.Cursor)
	if !ours {
		return nil, at, nil
	}
	var key store.Key
	if s := h.running(at.source); s != nil {
		key = s.key
	} else if stored, err := h.store.Find(at.source); err != nil {
		return nil, at, h.storageError(err)
	} else if stored != nil {
		key = stored.Key
	}
	sameArguments := key.Arguments == string(sub.Arguments) || isSent(key)
	if !r.maySee(key) || key.Host != sub.Host || key.Name != sub.Name || !sameArguments || key.Host == "" {
		return nil, at, nil
	}
	return &key, at, nil
}

// awaitBeginning waits until the host has confirmed the subscription, and puts the reader at the end of the log.
func (r *Reader) awaitBeginning(ctx context.Context) error {
	timeout := time.After(hostconn.OpenTimeout)
	for {
		now := r.source.state()
		switch {
		case now.problem != nil && (now.final || !now.begun):
			return now.problem
		case now.begun:
			r.position = now.head
			return nil
		}
		select {
		case <-now.changed:
		case <-timeout:
			return wire.Errorf(wire.CodeInternal, wire.ReasonTimeout, "the host did not confirm the subscription within %v", hostconn.OpenTimeout)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-r.hub.ctx.Done():
			return ErrClosed
		}
	}
}

// skipOld passes over what was received longer ago than the reader wants.
func (r *Reader) skipOld(head int64) error {
	if r.sub.MaxAge == 0 || r.position == head {
		return nil
	}
	since := time.Now().Add(-r.sub.MaxAge)
	first, err := r.hub.store.FirstSince(r.source.id, r.position, since)
	if err != nil {
		return r.hub.storageError(err)
	}
	if first == 0 || first > head {
		first = head + 1
	}
	if first-1 > r.position {
		r.position, r.gap = first-1, &store.Gap{Cause: GapMaxAge, To: since.UTC()}
	}
	return nil
}
