package eventlog

import (
	"context"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Replay reads what the log holds for a subscription, up to the moment that it was made. It subscribes
// to nothing, and needs no closing.
type Replay struct {
	// Connected reports whether a host serves the subscription.
	Connected bool

	hub       *Hub
	session   string
	arguments wire.Raw
	source    store.Source // zero if the bridge has never subscribed
	position  int64
}

// Replay begins at the start of the source that the subscription's cursor is of, else of the one that
// it is routed to, else of the one that it may see which was proven last.
func (h *Hub) Replay(ctx context.Context, sub Subscription) (*Replay, error) {
	r, err := h.enterWith(sub)
	if err != nil {
		return nil, err
	}
	defer h.users.Done()
	key, entry, unrouted := r.resolve(ctx)
	held, _, err := r.find()
	if err != nil {
		return nil, err
	}
	if held == nil && entry != nil {
		if err := r.checkArguments(entry); err != nil {
			return nil, err
		}
		held = &key
	}
	arguments := string(r.sub.Arguments)
	if held != nil {
		arguments = held.Arguments // a sent type's source has none
	}
	stored, err := h.store.Named(sub.Host, sub.Name, arguments)
	if err != nil {
		return nil, h.storageError(err)
	}
	p := &Replay{Connected: entry != nil, hub: h, session: sub.Query.Session, arguments: r.sub.Arguments}
	i := slices.IndexFunc(stored, func(s store.Source) bool { return held == nil && r.maySee(s.Key) || held != nil && s.Key == *held })
	if i < 0 {
		return p, unrouted
	}
	p.source = stored[i]
	if s := h.running(p.source.ID); s != nil {
		now := s.state()
		p.source.Head, p.source.Revision, p.source.Covered = now.head, now.revision, now.covered
	}
	return p, nil
}

// Stored reports whether the log has the subscription at all.
func (p *Replay) Stored() bool { return p.source.ID != 0 }

// Proof returns the source's latest proof and its completeness revision.
func (p *Replay) Proof() (time.Time, int64) { return p.source.Covered, p.source.Revision }

// Seek moves to what was received since a time, but to no more than the last entries.
func (p *Replay) Seek(since time.Time, entries int64) error {
	position, err := p.hub.positionAt(p.source.ID, p.source.Head, since)
	p.position = max(position, p.source.Head-entries)
	return err
}

// Stretch returns the next part of the log, as [Reader.Stretch] does.
func (p *Replay) Stretch(ctx context.Context) (s Stretch, err error) {
	if ctx.Err() != nil {
		return s, context.Cause(ctx)
	}
	if err := p.hub.enter(); err != nil {
		return s, err
	}
	defer p.hub.users.Done()
	var entries []store.Entry
	if p.position < p.source.Head {
		entries, err = p.hub.store.Read(p.source.ID, p.position, stretchEntries, readBytes)
		if err != nil {
			return s, p.hub.storageError(err)
		}
	}
	s.Mark = store.Mark{Source: p.source.ID, Head: p.source.Head, Revision: p.source.Revision}
	p.position = s.cut(entries, p.position, p.source.Covered, p.session)
	s.keepWanted(p.source.Key, p.arguments)
	return s, nil
}

// Gaps returns the source's last gaps, the newest first.
func (p *Replay) Gaps(count int) ([]Gap, error) { return p.hub.gaps(p.source.ID, p.source.Head, count) }
