package eventlog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Reader follows one subscription through the log. It holds no events, so one that stalls costs
// nothing. It is not safe for concurrent use.
type Reader struct {
	hub      *Hub
	sub      Subscription
	source   *source
	position int64
	gap      *store.Gap    // a gap that only this reader has, which it returns before anything else
	reported *wire.Error   // the last problem of the source that it has returned
	moved    chan struct{} // is signalled when its host's routing changes
	stale    bool          // its routing may have changed
	unwatch  func()
	filter   func(body wire.Raw) bool // may be nil
}

// Batch is a stretch of the log: perhaps a gap, and then events with no gap among them.
type Batch struct {
	Gap *store.Gap `json:"Gap"`
	// Start is the cursor after the gap and before the events.
	Start  string  `json:"Start"`
	Events []Entry `json:"Events"`
	// More is set if the log already holds more.
	More bool `json:"More"`
	// Problem is set, once, when the source has a failure that may pass.
	Problem *wire.Error `json:"Problem"`
}

// Empty reports whether there is nothing to tell.
func (b *Batch) Empty() bool { return b.Gap == nil && len(b.Events) == 0 && b.Problem == nil }

// size is about how many bytes the batch holds.
func (b *Batch) size() int {
	size := 0
	for _, e := range b.Events {
		for _, field := range e.Fields {
			size += len(field.Value)
		}
	}
	return size
}

// Entry is one occurrence.
type Entry struct {
	Fields wire.Object `json:"Fields"` // as the extension has them, without the cursor
	Cursor string      `json:"Cursor"` // the position after this event
}

// Time is when the event happened, by its host's clock.
func (e Entry) Time() time.Time {
	t, _ := parseTime(e.Fields.Get("timestamp").Text()) // it was checked on the way in
	return t
}

// Cursor is the position after all that the reader has returned.
func (r *Reader) Cursor() string { return r.source.cursorAt(r.position) }

// Close lets go of the source.
func (r *Reader) Close() {
	r.unwatch()
	if r.source != nil {
		r.source.unwatch(r.sub.Wake)
		r.hub.release(r.source)
	}
	r.hub.config.Meter.Subscriptions.Give()
}

// Next returns up to count events, and waits for up to patience if there is nothing to tell. It fails
// when the log has been read to its end and the subscription is over.
func (r *Reader) Next(ctx context.Context, count int, patience time.Duration) (Batch, error) {
	var timeout <-chan time.Time
	for {
		if err := r.follow(ctx); err != nil {
			return Batch{}, err
		}
		now := r.source.state()
		b, err := r.take(now.head, count)
		if err != nil || !b.Empty() {
			return b, err
		}
		if b.More { // all of those were for other sessions
			if ctx.Err() != nil {
				return b, context.Cause(ctx)
			}
			continue
		}
		if r.stale {
			continue
		}
		if now.final {
			return b, now.problem
		}
		if now.problem != r.reported {
			r.reported, b.Problem = now.problem, now.problem
		}
		if patience <= 0 || !b.Empty() {
			return b, nil
		}
		if timeout == nil {
			timeout = time.After(patience)
		}
		select {
		case <-now.changed:
		case <-r.moved:
			r.stale = true
		case <-timeout:
			return b, nil
		case <-ctx.Done():
			return b, context.Cause(ctx)
		case <-r.hub.ctx.Done():
			return b, ErrClosed
		}
	}
}

// take returns the next batch up to head, without waiting, and moves the reader past it.
func (r *Reader) take(head int64, count int) (b Batch, err error) {
	var entries []store.Entry
	if r.position < head {
		entries, err = r.source.read(r.position, count+1)
		if err != nil {
			return b, err
		}
		// The store may be a moment ahead of the head that the source has announced.
		entries = slices.DeleteFunc(entries, func(e store.Entry) bool { return e.Position > head })
		switch {
		case len(entries) == 0:
			r.position, r.gap = head, &store.Gap{Cause: GapRetention}
		case trimmedBetween(r.position, entries[0]):
			r.position, r.gap = entries[0].Position-1, &store.Gap{Cause: GapRetention, To: entries[0].Received}
		case r.gap == nil && entries[0].Gap != nil:
			r.position, r.gap, entries = entries[0].Position, entries[0].Gap, entries[1:]
		}
	}
	b.Gap, b.Start, r.gap = r.gap, r.Cursor(), nil
	for _, e := range entries {
		if e.Gap != nil || len(b.Events) == count {
			break
		}
		r.position = e.Position
		forThisSession := e.Session == "" || e.Session == r.sub.Query.Session
		if e.IsEvent() && forThisSession && wanted(r.source.key, r.sub.Arguments, e) && (r.filter == nil || r.filter(e.Body)) {
			b.Events = append(b.Events, Entry{wire.Raw(e.Body).Object().WithText("name", r.sub.KnownAs), r.Cursor()})
		}
	}
	b.More = r.position < head
	return b, nil
}

// trimmedBetween reports whether retention has taken entries between a position and the next entry that is left.
// Entries that were lost to damage are missing too, but the gap after them tells of that.
func trimmedBetween(position int64, next store.Entry) bool {
	return next.Position > position+1 && (next.Gap == nil || next.Gap.Cause != store.GapDamaged)
}

// follow moves the reader to the source that it is routed to now, if that is another. With no host
// it waits where it is, and what a host that has left sent is read to its end first.
func (r *Reader) follow(ctx context.Context) error {
	select {
	case <-r.moved:
		r.stale = true
	default:
	}
	if !r.stale || r.position < r.source.state().head && r.source.origin() == nil {
		return nil
	}
	key, entry, _ := r.resolve(ctx)
	r.stale = false
	if entry == nil || key == r.source.key {
		return nil
	}
	if err := r.hub.enter(); err != nil {
		return err
	}
	defer r.hub.users.Done()
	next, err := r.hub.acquire(ctx, key, true)
	if err != nil {
		return err
	}
	r.position, r.gap = next.state().head, &store.Gap{Cause: GapRerouted, To: time.Now().UTC()}
	if t := r.hub.Inbox.findFor(r.sub.Query.Session, r.sub.Host, r.sub.Name); t != nil && t.source == next && r.Waiting() {
		r.position, r.gap = t.Start, nil // the event that made the type is the first that it has waited for
	}
	r.source.unwatch(r.sub.Wake)
	r.hub.release(r.source)
	r.source = next
	return nil
}

// Waiting reports whether nothing has served the reader's source yet.
func (r *Reader) Waiting() bool { return r.source.state().covered.IsZero() }

// Connected reports whether a host serves the reader's source just now.
func (r *Reader) Connected() bool {
	if isSent(r.source.key) {
		return !r.source.state().final
	}
	origin := r.source.origin()
	return r.sub.Host == OwnHost || origin != nil && !origin.Host.Gone()
}

// IsFinal reports whether an error of Open or Next would only come again.
func IsFinal(err error) bool {
	own, ok := errors.AsType[*wire.Error](err)
	return ok && (own.Code == wire.CodeNotFound || own.Code == wire.CodeForbidden || own.Code == wire.CodeInvalidParams)
}
