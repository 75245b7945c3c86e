package eventlog

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// Heartbeat is what hosts are asked for. Three of them outlast a hidden tab's throttled timers.
	Heartbeat = 30 * time.Second
	// MaxPages is how many polls follow one another without a pause.
	MaxPages = 100
	// pageSize keeps a page of the largest events within the default limit of a message.
	pageSize = 100
	// maxWait bounds a host's heartbeatMs and nextPollMs.
	maxWait = 24 * time.Hour

	batchEntries = 2000
	batchBytes   = 1 << 20
)

var errSilent = errors.New("its heartbeats have stopped")

// poll asks the host for events again and again, until that fails or the host leaves.
func (in *intake) poll(ctx context.Context) error {
	for pages := 1; ; pages++ {
		sent := time.Now()
		params := in.params().With("maxEvents", wire.Int(pageSize))
		result, err := in.origin.Host.RequestEvents(ctx, wire.MethodPollEvents, params, in.origin.Session)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		more, err := in.page(ctx, result.Body, sent)
		if err != nil {
			return err
		}
		in.source.report(nil, false)
		if more && pages < MaxPages {
			continue
		}
		wait := in.source.hub.config.PollFloor
		pages = 0
		if !more {
			wait = max(wait, result.Body.Get("nextPollMs").Millis(maxWait))
		}
		select {
		case <-time.After(wait):
		case <-in.origin.Host.Done():
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// page commits the result of a poll, or none of it. That proves nothing of the time after the poll was sent.
func (in *intake) page(ctx context.Context, result wire.Object, sent time.Time) (more bool, err error) {
	cursor, err := wire.ReadCursor(result.Get("cursor"))
	more = result.Get("hasMore").IsTrue()
	switch {
	case err != nil:
		return false, err
	case more && cursor == nil:
		return false, errors.New("a poll has more to give, but no cursor to get it by")
	case result.Get("events").Exists() && !result.Get("events").IsArray():
		return false, errors.New("the events of a poll are not a list")
	}
	// A poll with no cursor starts from now, so losing the cursor loses the time until the next.
	in.confirm(cursor, result.Get("truncated").IsTrue())
	if cursor == nil && in.progress.Cursor != nil {
		in.pendingGap = GapNoReplay
	}
	for _, occurrence := range result.Get("events").Items() {
		fields := occurrence.Object()
		in.event(ctx, fields, fields.Get("_meta").Object())
	}
	in.progress.Cursor = cursor
	if !more {
		in.prove(sent)
	}
	return more, in.flush()
}

// stream takes the events that the host pushes, until the stream ends or falls silent.
func (in *intake) stream(ctx context.Context) error {
	call, err := in.origin.Host.StreamEvents(ctx, in.params().With("heartbeatMs", wire.Int(Heartbeat.Milliseconds())), in.origin.Session)
	if err != nil {
		return err
	}
	defer call.Cancel(hostconn.Withdrawn(""))
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := hostconn.OpenTimeout
	watchdog := time.AfterFunc(silence, func() { cancel(errSilent) })
	defer watchdog.Stop()
	for {
		e, err := call.Next(ctx)
		if err != nil {
			return err
		}
		watchdog.Stop() // a slow disk is not the host's silence
		// What came during the last commit goes into the next one together.
		for waiting := true; waiting; {
			if e.Message.Method == wire.MethodEventsActive {
				silence = 3 * cmp.Or(e.Message.Body.Get("heartbeatMs").Millis(maxWait), Heartbeat)
			}
			if ended, err := in.notification(ctx, e.Message); ended {
				return cmp.Or(in.flush(), err)
			}
			if len(in.entries) >= batchEntries || in.size >= batchBytes {
				break
			}
			e, waiting = call.Waiting()
		}
		if err := in.flush(); err != nil {
			return err
		}
		watchdog.Reset(silence)
	}
}

// notification takes one message of a stream, and reports whether that has ended.
func (in *intake) notification(ctx context.Context, m *wire.Message) (ended bool, err error) {
	switch m.Method {
	case "":
		return true, m.Err()
	case wire.MethodEventsTerminated:
		return true, wire.PeerError(m.Body.Get("error"))
	case wire.MethodEventsError:
		in.source.report(forReaders(in.source.key.Name, wire.PeerError(m.Body.Get("error"))), false)
		in.idle, in.failing = false, true
		return false, nil
	case hostconn.MethodCaughtUp:
		if at, _ := m.Body.Get("at").Int(); in.idle { // else the host may hold more that it has yet to send
			in.prove(time.UnixMilli(min(at, time.Now().UnixMilli())))
		}
		return false, nil
	case wire.MethodEventsActive, wire.MethodEvent, wire.MethodEventsHeartbeat:
	default:
		return false, nil
	}
	cursor, err := wire.ReadCursor(m.Body.Get("cursor"))
	if err != nil {
		return true, err
	}
	// After an error a heartbeat shows only that the host is there. A new stream shows whether its source is.
	in.idle = m.Method == wire.MethodEventsHeartbeat
	if in.idle && in.failing {
		return true, nil
	}
	in.failing = false
	in.source.report(nil, false)
	gap := (!in.opened || m.Method == wire.MethodEventsActive) && in.confirm(cursor, m.Body.Get("truncated").IsTrue())
	switch m.Method {
	case wire.MethodEventsActive:
		if !gap && in.progress.Cursor != nil {
			return false, nil // its cursor may lie past a replay that is still to come
		}
	case wire.MethodEvent:
		in.event(ctx, m.Body, m.Meta)
	}
	in.progress.Cursor = cursor
	return false, nil
}
