package eventlog

import (
	"context"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// AskForProof says that a deadline has passed which only a proof from the reader's source can decide.
func (r *Reader) AskForProof() {
	if isSent(r.source.key) {
		syncx.Wake(r.hub.Inbox.asked)
	} else {
		syncx.Wake(r.source.asked)
	}
}

// probe runs beside a stream, and spares a reader the wait for its next heartbeat: a poll that finds
// nothing after the committed cursor is a proof too. Whatever else a poll says, the stream will say.
func (in *intake) probe(ctx context.Context) {
	s := in.source
	for {
		select {
		case <-s.asked:
		case <-ctx.Done():
			return
		}
		if cursor, sent := in.committed.Load(), time.Now().UTC(); cursor != nil {
			params := in.paramsAt(cursor).With("maxEvents", wire.Int(1))
			result, err := in.origin.Host.RequestEvents(ctx, wire.MethodPollEvents, params, in.origin.Session)
			if err == nil && nothingMore(result.Body) && in.origin.Entitled() {
				s.prove(sent)
			}
		} else {
			syncx.Wake(s.asked) // the stream may have only just begun
		}
		if !syncx.Sleep(ctx, s.hub.config.PollFloor) {
			return
		}
	}
}

func nothingMore(poll wire.Object) bool {
	return poll.Get("events").IsArray() && len(poll.Get("events").Items()) == 0 &&
		poll.Get("cursor").IsString() && !poll.Get("truncated").IsTrue() && !poll.Get("hasMore").IsTrue()
}
