package eventlog

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Causes of a gap.
const (
	GapNotSubscribed = "not_subscribed"   // the bridge was not subscribed yet, or no longer
	GapTruncated     = "truncated"        // the host said so
	GapInstance      = "instance_changed" // the cursor was another instance's
	GapNoReplay      = "no_replay"        // the subscription broke, and the host gives no cursors
	GapRefused       = "event_refused"    // too large, malformed, or against its schema

	// These are a reader's own, and are not in the log.
	GapRetention = "retention"
	GapMaxAge    = "max_age"
	GapRerouted  = "rerouted" // its cursor is of another source, of another log, or of a history that a restore has undone
)

// proofInterval is how often a proof that brings nothing else is worth a commit.
const proofInterval = 5 * time.Second

// intake turns what one host sends on one unbroken subscription into commits.
type intake struct {
	source    *source
	origin    *routing.Origin
	eventType *catalog.EventType

	opened     bool   // the host has confirmed the subscription
	pendingGap string // the cause of the gap that lies before this subscription, if it is known
	progress   store.Progress
	entries    []store.Entry
	size       int
	charge     *membudget.Charge // for the entries, while they wait for their commit
	warned     bool              // a refused event has been logged
	idle       bool              // the stream's last message was a heartbeat
	failing    bool              // the stream's last message was an error

	committed atomic.Pointer[string] // the cursor, once this subscription has confirmed it
}

func newIntake(s *source, origin *routing.Origin, entry *catalog.Entry) *intake {
	in := &intake{source: s, origin: origin, eventType: entry.Event, progress: s.progress}
	switch {
	case s.fromNow:
		in.pendingGap = GapNotSubscribed
	case in.progress.Instance != origin.Instance:
		in.pendingGap = GapInstance
	case in.progress.Cursor == nil:
		in.pendingGap = GapNoReplay
	case s.outdated:
		in.pendingGap = GapTruncated
	}
	in.progress.Instance = origin.Instance
	if in.pendingGap != "" {
		in.progress.Cursor = nil
	}
	return in
}

func (in *intake) params() wire.Object { return in.paramsAt(in.progress.Cursor) }

func (in *intake) paramsAt(cursor *string) wire.Object {
	return wire.Object{}.WithText("name", in.source.key.Name).With("arguments", wire.Raw(in.source.key.Arguments)).
		With("cursor", wire.Marshal(cursor))
}

// confirm takes a host's word on where the subscription stands, and reports whether that leaves a gap.
func (in *intake) confirm(cursor *string, truncated bool) bool {
	cause := in.pendingGap
	// With no cursor, truncated means nothing. But a host that drops its cursor did not honour ours.
	droppedCursor := cursor == nil && in.progress.Cursor != nil && (truncated || !in.opened)
	if cause == "" && (truncated && cursor != nil || droppedCursor) {
		cause = GapTruncated
	}
	if cause != "" {
		in.gap(cause)
	}
	if in.pendingGap != "" {
		in.prove(time.Now()) // it starts from now, so nothing is still to be replayed
	}
	in.opened, in.pendingGap = true, ""
	return cause != ""
}

// gap records a gap. It starts at the last proof, since its real start is not known.
func (in *intake) gap(cause string) {
	now := time.Now().UTC().Truncate(time.Millisecond)
	if n := len(in.entries); n > 0 && in.entries[n-1].Gap != nil && in.entries[n-1].Gap.Cause == cause {
		in.entries[n-1].Gap.To = now
		return
	}
	in.prove(in.source.state().covered) // which a probe, or the subscription before this, may have moved on
	in.entries = append(in.entries, store.Entry{Received: now, Gap: &store.Gap{Cause: cause, From: in.progress.Covered, To: now}})
}

// prove notes that nothing before t is missing, but for the gaps.
func (in *intake) prove(t time.Time) {
	t = t.UTC().Truncate(time.Millisecond)
	if t.After(in.progress.Covered) {
		in.progress.Covered = t
	}
}

// refresh picks up a payload schema that has grown.
func (in *intake) refresh(ctx context.Context) {
	if entry := in.origin.Host.List(ctx, catalog.Events).Find(in.source.key.Name); entry != nil {
		in.eventType = entry.Event
	}
}

// event takes an occurrence, or records a gap in its place.
func (in *intake) event(ctx context.Context, fields, meta wire.Object) {
	e, at, err := in.check(fields, meta)
	if errors.Is(err, errSchema) {
		in.refresh(ctx)
		e, at, err = in.check(fields, meta)
	}
	if err != nil {
		if !in.warned {
			in.source.hub.log.Warn("an event was refused", "host", in.source.key.Host, "event", wire.Quote(in.source.key.Name), "reason", err)
		}
		in.warned = true
		in.gap(GapRefused)
		return
	}
	if at.After(e.Received) { // a host's clock cannot vouch for the future
		at = e.Received
	}
	in.prove(at)
	in.entries = append(in.entries, e)
	in.size += e.Size()
}

var errSchema = errors.New("its data does not fit the payloadSchema")

// check validates an event. It returns its entry, and when it happened by the host's clock.
func (in *intake) check(fields, meta wire.Object) (e store.Entry, at time.Time, err error) {
	id, data, session := fields.Get("eventId"), fields.Get("data"), meta.Get(wire.MetaSession)
	// Only these fields are kept: another, such as "type", could pass for a webhook's control message.
	body := wire.Object{{Key: "eventId", Value: id}, {Key: "timestamp", Value: fields.Get("timestamp")}, {Key: "data", Value: data}}
	meta = wire.WithoutOwn(meta).Without(wire.MetaSession, wire.MetaSubscription)
	if len(meta) > 0 {
		body = body.With("_meta", meta.Raw())
	}
	at, badTime := parseTime(fields.Get("timestamp").Text())
	switch {
	case id.Text() == "" || len(id) > wire.MaxIDBytes:
		return e, at, fmt.Errorf("its eventId must be a string of 1 to %d bytes", wire.MaxIDBytes)
	case fields.Get("name").Text() != in.source.key.Name:
		return e, at, errors.New("its name is not that of the subscription")
	case badTime != nil:
		return e, at, errors.New("its timestamp is not ISO 8601")
	case !data.IsObject():
		return e, at, errors.New("its data is not an object")
	case session.Exists() && (session.Text() == "" || ident.CheckSessionKey(session.Text()) != nil):
		return e, at, errors.New("the session that it is addressed to is not a session ID")
	}
	e = store.Entry{Received: time.Now().UTC().Truncate(time.Millisecond), EventID: id.Text(), Body: body.Raw()}
	e.Session = in.addressee(session.Text())
	if len(e.Body) > wire.MaxEvent {
		return e, at, fmt.Errorf("it is larger than the limit of %d KiB", wire.MaxEvent>>10)
	}
	if in.eventType.Payload.Check(data) != nil { // the details would put the payload in the log
		return e, at, errSchema
	}
	return e, at, nil
}

// addressee returns the key of the session that an event names. Only one user reads a user's source, so there a
// plain ID is that user's.
func (in *intake) addressee(named string) string {
	user := ident.UserOf(in.source.key.Session)
	if named == "" || user == "" {
		return named
	}
	fromPersonalHost := in.origin != nil && in.origin.Host.User != ""
	if !fromPersonalHost && ident.UserOf(named) != "" {
		return named
	}
	return ident.SessionKey(user, named)
}

// parseTime takes a time with no zone for UTC, as Python writes it.
func parseTime(text string) (t time.Time, err error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05"} {
		t, err = time.Parse(layout, text)
		if err == nil {
			break
		}
	}
	return t, err
}

// flush commits what has been taken. If it fails, the subscription must end.
func (in *intake) flush() error {
	s := in.source
	if !in.origin.Entitled() { // it has begun to claim sessions, or released this one
		return errMoved
	}
	same := reflect.DeepEqual(in.progress.Cursor, s.progress.Cursor) && in.progress.Covered.Sub(s.progress.Covered) < proofInterval
	if !in.opened {
		return nil
	}
	if len(in.entries) == 0 && same {
		in.committed.Store(in.progress.Cursor)
		s.prove(in.progress.Covered)
		return nil
	}
	in.charge.Set(2 * in.size) // the messages that they came in may still be held too
	err := s.commit(in.progress, in.entries)
	in.charge.Set(0)
	in.entries, in.size = nil, 0
	if err == nil {
		in.committed.Store(in.progress.Cursor)
	}
	return err
}
