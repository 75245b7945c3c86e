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

// Reader is an [eventlog.Reader], in this process or on another node.
type Reader interface {
	Next(ctx context.Context, count int, patience time.Duration) (eventlog.Batch, error)
	Cursor() string
	Connected() bool
	Close()
}

// Open is [eventlog.Hub.Open]. The reader follows the tenant's events from node to node, and across a
// rebuild of the database.
func (e *Events) Open(ctx context.Context, sub eventlog.Subscription) (Reader, error) {
	reader, err := e.open(ctx, sub, MoveWait)
	if err != nil {
		return nil, err
	}
	// A cursor that was given is kept until the first batch, which may have to report a gap for it.
	if sub.Cursor == nil {
		sub.Cursor = new(reader.Cursor())
	}
	return &follower{events: e, sub: sub, reader: reader}, nil
}

func (e *Events) open(ctx context.Context, sub eventlog.Subscription, patience time.Duration) (r Reader, err error) {
	err = e.retryWhileMoving(ctx, patience, func(w *worker, node string) error {
		if w != nil {
			r, err = w.open(ctx, sub)
			return err
		}
		remote := &remoteReader{events: e}
		remote.stream, err = e.ask(ctx, node, "read", sub, &remote.last)
		if err == nil {
			r = remote
		} else if errors.Is(err, errLost) { // opening twice does no harm
			return errUnavailable
		}
		return err
	})
	return r, err
}

func (w *worker) open(ctx context.Context, sub eventlog.Subscription) (Reader, error) {
	w.patterns.Inherit(&sub)
	reader, err := w.hub.Open(ctx, sub)
	if err != nil {
		return nil, err
	}
	return reader, nil
}

// follower opens a subscription again at its last cursor, when the tenant's events have moved.
type follower struct {
	events   *Events
	sub      eventlog.Subscription
	reader   Reader // nil while the events cannot be reached
	reported bool   // the subscriber has been told that they cannot
}

func (f *follower) Cursor() string {
	if f.reader == nil {
		return *f.sub.Cursor
	}
	return f.reader.Cursor()
}

// Connected is true while the log cannot be reached and the subscriber knows it, so that the host is not blamed.
func (f *follower) Connected() bool { return f.reported || f.reader != nil && f.reader.Connected() }

func (f *follower) Close() {
	if f.reader != nil {
		f.reader.Close()
		f.reader = nil
	}
}

// Next waits out a move or a failure of the database as it would a silent host, but tells of it as a problem.
func (f *follower) Next(ctx context.Context, count int, patience time.Duration) (b eventlog.Batch, err error) {
	deadline := time.Now().Add(patience)
	for {
		if f.reader == nil {
			f.reader, err = f.events.open(ctx, f.sub, 0)
		}
		if f.reader != nil {
			b, err = f.read(ctx, count, deadline)
			if err == nil {
				f.sub.Cursor, f.sub.MaxAge, f.reported = new(f.reader.Cursor()), 0, false
				return b, nil
			}
		}
		f.Close()
		if !f.events.mayPass(err) {
			return eventlog.Batch{}, err
		}
		b = eventlog.Batch{Start: *f.sub.Cursor}
		if patience <= 0 {
			return b, errUnavailable
		}
		if time.Until(deadline) <= 0 {
			if !f.reported {
				b.Problem, f.reported = errUnavailable, true
			}
			return b, nil
		}
		select {
		case <-time.After(min(Renewal/2, time.Until(deadline))):
		case <-ctx.Done():
			return b, context.Cause(ctx)
		case <-f.events.ctx.Done():
			return b, eventlog.ErrClosed
		}
	}
}

// read tries once more if the worker has just been replaced, so that a poll does not fail because of that.
func (f *follower) read(ctx context.Context, count int, deadline time.Time) (eventlog.Batch, error) {
	b, err := f.reader.Next(ctx, count, time.Until(deadline))
	if f.events.config.Leases != nil || !f.events.moving(err) {
		return b, err
	}
	f.Close()
	f.reader, err = f.events.open(ctx, f.sub, MoveWait)
	if err != nil {
		return b, err
	}
	return f.reader.Next(ctx, count, time.Until(deadline))
}

// mayPass reports whether a reader's error may be cured by opening the subscription again.
func (e *Events) mayPass(err error) bool {
	return e.moving(err) || errors.Is(err, errLost) || e.config.Leases != nil && isStorageError(err)
}

// isStorageError also recognises the error after it has crossed from another node.
func isStorageError(err error) bool {
	problem, ok := errors.AsType[*wire.Error](err)
	return ok && problem.Reason == eventlog.ErrStorage.Reason
}

// remoteReader reads a log on another node. It asks for each batch, so a subscriber that stalls costs no node anything.
type remoteReader struct {
	events *Events
	stream *peers.Stream
	last   batchReply
}

type batchRequest struct {
	Count    int           `json:"Count"`
	Patience time.Duration `json:"Patience"`
}

type batchReply struct {
	Batch     eventlog.Batch `json:"Batch"`
	Cursor    string         `json:"Cursor"`
	Connected bool           `json:"Connected"`
}

func (r *remoteReader) Cursor() string  { return r.last.Cursor }
func (r *remoteReader) Connected() bool { return r.last.Connected }
func (r *remoteReader) Close()          { r.stream.Close() }

func (r *remoteReader) Next(ctx context.Context, count int, patience time.Duration) (eventlog.Batch, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.events.ctx, func() { cancel(eventlog.ErrClosed) })()
	if err := r.stream.Send(ctx, batchRequest{count, patience}, nil); err != nil {
		return eventlog.Batch{}, r.events.streamError(ctx, r.stream.Node, err)
	}
	var now batchReply
	err := r.events.receive(ctx, r.stream, &now)
	if err == nil {
		r.last = batchReply{Cursor: now.Cursor, Connected: now.Connected}
	}
	return now.Batch, err
}

func init() { handlers["read"] = serveReader }

// serveReader is the other end of a [remoteReader].
func serveReader(w *worker, stream *peers.Stream, body []byte) {
	ctx := stream.Context()
	finish := func(err error) { _ = stream.Finish(ctx, answerTo(err), nil) } // if this fails, nobody waits for the answer
	var sub eventlog.Subscription
	if err := json.Unmarshal(body, &sub); err != nil {
		finish(err)
		return
	}
	reader, err := w.open(ctx, sub)
	if err != nil {
		finish(err)
		return
	}
	defer reader.Close()
	var batch eventlog.Batch // the first reply has none, and only confirms the subscription
	for {
		reply, err := peers.Encode(batchReply{batch, reader.Cursor(), reader.Connected()})
		if err != nil || stream.Send(ctx, nil, reply) != nil {
			return
		}
		var request batchRequest
		if _, err := stream.Receive(ctx, &request); err != nil {
			return
		}
		batch, err = reader.Next(ctx, request.Count, request.Patience)
		if err != nil {
			finish(err)
			return
		}
	}
}
