package eventlog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var (
	errMoved     = errors.New("another host serves the source")
	errForbidden = wire.Errorf(wire.CodeForbidden, wire.ReasonForbidden, "the host forbids the bridge to read its events")
)

// run keeps the source subscribed at whichever host serves it.
func (s *source) run() {
	defer close(s.stopped)
	if s.key.Host == OwnHost || isSent(s.key) {
		return
	}
	// A source of no session is served only by a host that claims none, which is what this query then sees.
	defer s.hub.table.Watch(s.key.Host, queryOf(s.key), func(change routing.Change) {
		if !change.Routing && slices.Contains(change.Capabilities, catalog.Events.Capability) {
			s.listed.Add(1)
		}
		syncx.Wake(s.poke)
	})()
	var backoff syncx.Backoff
	for s.ctx.Err() == nil {
		origin := s.origin()
		if origin == nil || origin.Host.Gone() {
			s.await(0, func() bool { now := s.origin(); return now != nil && !now.Host.Gone() })
			continue
		}
		listed, began := s.listed.Load(), time.Now()
		moved := func() bool { return !s.servedBy(origin) }
		changed := func() bool { return moved() || s.listed.Load() != listed }
		entry := origin.Host.List(s.ctx, catalog.Events).Find(s.key.Name)
		// A page that has just reloaded may not have declared it yet.
		if entry == nil && s.await(routing.ReloadWait, changed) {
			continue
		}
		problem := s.subscribe(origin, entry)
		switch {
		case s.ctx.Err() != nil, moved():
		case problem != nil && problem.Code == wire.CodeNotFound:
			s.report(problem, true)
			s.await(0, changed)
		case problem != nil && problem.Code == wire.CodeForbidden:
			s.hub.forbid(origin.Host)
			s.report(problem, true)
			s.await(0, moved)
		default:
			s.report(problem, false)
			s.await(backoff.Next(time.Since(began)), moved)
		}
	}
}

// origin returns the host that serves the source, or nil. No host is asked for events under a sender's name.
func (s *source) origin() *routing.Origin {
	if isSent(s.key) || s.hub.Inbox.hasName(ident.UserOf(s.key.Session), s.key.Host) {
		return nil
	}
	return s.hub.table.Origin(s.key.Host, queryOf(s.key))
}

// queryOf returns the query that sees the hosts which may serve a source. A key's location is a [routing.Query.Place]:
// the source of readers who name an instance has that instance in it, and no other instance ever serves it.
func queryOf(key store.Key) routing.Query {
	return routing.Query{Session: key.Session, Named: true}.At(key.Location)
}

func (s *source) servedBy(origin *routing.Origin) bool {
	now := s.origin()
	return now != nil && now.Host == origin.Host && !origin.Host.Gone()
}

// await waits for a condition, and reports whether it came to hold. It gives up when the source stops, or after the
// given time unless that is zero.
func (s *source) await(most time.Duration, holds func() bool) bool {
	var timeout <-chan time.Time
	if most > 0 {
		timeout = time.After(most)
	}
	for !holds() {
		select {
		case <-s.poke:
		case <-timeout:
			return false
		case <-s.ctx.Done():
			return false
		}
	}
	return true
}

// subscribe runs one subscription at a host until it ends. It returns nil if the end was not a failure.
func (s *source) subscribe(origin *routing.Origin, entry *catalog.Entry) *wire.Error {
	h := origin.Host
	switch {
	case s.hub.isForbidden(h):
		return errForbidden
	case entry == nil:
		return wire.UnknownEvent(s.key.Name, h.String()+" no longer lists it")
	case s.state().final:
		s.report(nil, false)
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(s.ctx)
	defer cancel(nil)
	watching.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-s.poke:
				switch now := h.Cached(catalog.Events).Find(s.key.Name); {
				case h.Gone(): // what it sent before it left is still to be stored
				case !s.servedBy(origin), now == nil, now.Event.Push != entry.Event.Push:
					cancel(errMoved)
				case s.hub.isForbidden(h):
					cancel(errForbidden)
				}
			}
		}
	})
	in := newIntake(s, origin, entry)
	holder := s.hub.config.Memory.Within(s.key.Host)
	in.charge = holder.Charge(func() { cancel(holder.Dropped("this subscription, which is being opened again")) })
	defer in.charge.Release()
	pull := in.poll
	if entry.Event.Push {
		pull = in.stream
		if entry.Event.Poll {
			watching.Go(func() { in.probe(ctx) })
		}
	}
	err := pull(ctx)
	s.outdated = s.outdated && !in.opened
	moved := errors.Is(err, errMoved) || errors.Is(err, hostconn.ErrMoved)
	if err == nil || moved || errors.Is(err, ErrClosed) || s.ctx.Err() != nil || h.Gone() {
		return nil
	}
	s.hub.log.Warn("an event source failed", "host", h.Name, "event", wire.Quote(s.key.Name), "error", wire.Quote(err.Error()))
	problem := forReaders(s.key.Name, err)
	s.outdated = s.outdated || !in.opened && problem.Reason == schemaChanged
	return problem
}

const schemaChanged = "schema_changed"

// hostErrors are the codes of a host's that readers get, with our own words for them.
var hostErrors = map[int64]struct{ reason, words string }{
	wire.CodeInvalidParams: {"invalid_params", "refuses the subscription's arguments"},
	wire.CodeNotFound:      {"unknown_event", "does not know the subscription"},
	wire.CodeForbidden:     {"forbidden", "forbids the bridge to read its events"},
	wire.CodeExhausted:     {"busy", "has reached a limit of its own"},
	wire.CodeUnsupported:   {"unsupported", "does not support the subscription"},
}

// draftCodes are those of hosts written before the extension was final.
var draftCodes = map[int64]int64{
	-32011: wire.CodeNotFound, -32012: wire.CodeForbidden, -32013: wire.CodeExhausted, -32014: wire.CodeUnsupported,
}

// forReaders turns a host's error into the one that readers get. It passes on only a known code and kind,
// because a host's text is not to be trusted, and one
// upstream subscription has many readers.
func forReaders(name string, err error) *wire.Error {
	if own, ok := errors.AsType[*wire.Error](err); ok && own.Code != wire.CodeInvalidParams {
		return own
	}
	peer, _ := errors.AsType[wire.PeerError](err)
	code, _ := wire.Raw(peer).Get("code").Int()
	code = cmp.Or(draftCodes[code], code)
	if data := wire.Raw(peer).Get("data"); code == wire.CodeUnsupported && data.Get("reason").Text() == schemaChanged {
		feature := "payloadSchema"
		if data.Get("feature").Text() == "inputSchema" {
			feature = "inputSchema"
		}
		return wire.Errorf(code, schemaChanged, "the %s of %s has changed", feature, wire.Quote(name)).With("feature", wire.String(feature))
	}
	known, ok := hostErrors[code]
	if !ok {
		return wire.Errorf(wire.CodeInternal, wire.ReasonSourceFailed, "the source of %s has failed, and is being tried again", wire.Quote(name))
	}
	problem := wire.Errorf(code, known.reason, "the host of %s %s", wire.Quote(name), known.words)
	if kind := wire.Raw(peer).Get("data", "kind").Text(); code == wire.CodeNotFound && (kind == "event" || kind == "subscription") {
		return problem.With("kind", wire.String(kind))
	}
	return problem
}
