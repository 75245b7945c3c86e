package service

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Reader is as [eventlog.Reader].
type Reader interface {
	Next(ctx context.Context, count int, patience time.Duration) (eventlog.Batch, error)
	Cursor() string
	Connected() bool
	Close()
}

// Open is [eventlog.Hub.Open]. The reader follows the home from node to node.
func (h *Home) Open(ctx context.Context, sub eventlog.Subscription) (Reader, error) {
	at, err := h.open(ctx, sub, MoveWait)
	if err != nil || h.config.Leases == nil {
		return at, err
	}
	if sub.Cursor == nil { // else what it is to be told of that cursor is still to come
		sub.Cursor = new(at.Cursor())
	}
	return &follower{home: h, sub: sub, at: at}, nil
}

func (h *Home) open(ctx context.Context, sub eventlog.Subscription, patience time.Duration) (r Reader, err error) {
	err = h.persist(ctx, patience, func(s *seat, node string) error {
		if s != nil {
			r, err = s.open(ctx, sub)
			return err
		}
		far := &farReader{home: h}
		if far.stream, err = h.ask(ctx, node, "read", sub, &far.last); err == nil {
			r = far
		} else if errors.Is(err, errLost) { // opening twice does no harm
			return errUnavailable
		}
		return err
	})
	return r, err
}

func (s *seat) open(ctx context.Context, sub eventlog.Subscription) (Reader, error) {
	s.patterns.Inherit(&sub)
	reader, err := s.hub.Open(ctx, sub)
	if err != nil {
		return nil, err
	}
	return reader, nil
}

// follower opens a subscription again at its last cursor, when its home has moved.
type follower struct {
	home *Home
	sub  eventlog.Subscription
	at   Reader // nil while it is at no node
	told bool   // of that
}

func (f *follower) Cursor() string {
	if f.at == nil {
		return *f.sub.Cursor
	}
	return f.at.Cursor()
}

// Connected does not blame the host once the reader has been told that it is the log which is away.
func (f *follower) Connected() bool { return f.told || f.at != nil && f.at.Connected() }

func (f *follower) Close() {
	if f.at != nil {
		f.at.Close()
		f.at = nil
	}
}

// Next waits out a move or a failure of the database as it would a silent host, but tells of it as a problem.
func (f *follower) Next(ctx context.Context, count int, patience time.Duration) (b eventlog.Batch, err error) {
	for deadline := time.Now().Add(patience); ; {
		if f.at == nil {
			f.at, err = f.home.open(ctx, f.sub, 0)
		}
		if f.at != nil {
			if b, err = f.at.Next(ctx, count, time.Until(deadline)); err == nil {
				f.sub.Cursor, f.sub.MaxAge, f.told = new(f.at.Cursor()), 0, false
				return b, nil
			}
		}
		problem, _ := errors.AsType[*wire.Error](err)
		if f.Close(); !f.home.moving(err) && !errors.Is(err, errLost) && (problem == nil || problem.Reason != eventlog.ErrStorage.Reason) {
			return eventlog.Batch{}, err
		}
		if b = (eventlog.Batch{Start: *f.sub.Cursor}); patience <= 0 {
			return b, errUnavailable
		} else if time.Until(deadline) <= 0 {
			if !f.told {
				b.Problem, f.told = errUnavailable, true
			}
			return b, nil
		}
		select {
		case <-time.After(min(Renewal/2, time.Until(deadline))):
		case <-ctx.Done():
			return b, context.Cause(ctx)
		case <-f.home.ctx.Done():
			return b, eventlog.ErrClosed
		}
	}
}

// farReader asks for each batch, so a subscriber that stalls costs no node anything.
type farReader struct {
	home   *Home
	stream *peers.Stream
	last   reading
}

type next struct {
	Count    int
	Patience time.Duration
}

type reading struct {
	Batch     eventlog.Batch
	Cursor    string
	Connected bool
}

func (r *farReader) Cursor() string  { return r.last.Cursor }
func (r *farReader) Connected() bool { return r.last.Connected }
func (r *farReader) Close()          { r.stream.Close() }

func (r *farReader) Next(ctx context.Context, count int, patience time.Duration) (eventlog.Batch, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.home.ctx, func() { cancel(eventlog.ErrClosed) })()
	if err := r.stream.Send(ctx, next{count, patience}, nil); err != nil {
		return eventlog.Batch{}, r.home.failed(ctx, r.stream.Node, err)
	}
	var now reading
	err := r.home.receive(ctx, r.stream, &now)
	if err == nil {
		r.last = reading{Cursor: now.Cursor, Connected: now.Connected}
	}
	return now.Batch, err
}

func init() { served["read"] = serveReader }

func serveReader(s *seat, stream *peers.Stream, body []byte) {
	var sub eventlog.Subscription
	var r Reader
	ctx, err := stream.Context(), json.Unmarshal(body, &sub)
	if err == nil {
		r, err = s.open(ctx, sub)
	}
	if err == nil {
		defer r.Close()
	}
	for b := (eventlog.Batch{}); err == nil; {
		var n next
		if body, err := peers.Encode(reading{b, r.Cursor(), r.Connected()}); err != nil || stream.Send(ctx, nil, body) != nil {
			return
		} else if _, err := stream.Receive(ctx, &n); err != nil {
			return
		}
		b, err = r.Next(ctx, n.Count, n.Patience)
	}
	_ = stream.Finish(ctx, answerTo(err), nil) // else nobody waits for it
}
