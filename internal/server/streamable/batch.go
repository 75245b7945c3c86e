package streamable

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/protocol/mcphttp"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
)

const (
	// MaxBatch is how many messages a JSON-RPC batch may have.
	MaxBatch = 100
	// batchRevision is the one revision that has batches.
	batchRevision = "2025-03-26"
)

// asBatch returns the body if it was refused as a message for being a JSON array, and else nil.
func asBatch(frame []byte, refusal error) []byte {
	if bad, ok := errors.AsType[*wire.BadFrame](refusal); ok && bad.Cause.Reason == wire.ReasonInvalidMessage {
		frame = bytes.TrimSpace(frame)
		if wire.Raw(frame).IsArray() {
			return frame
		}
	}
	return nil
}

// mayBatch reports whether the agent speaks the revision that has batches. One that names no revision is taken to.
func (c *post) mayBatch() bool {
	version := c.r.Header.Get(mcphttp.Version)
	return (version == "" || version == batchRevision) && (c.session == nil || c.session.Revision() == batchRevision)
}

// splitBatch reads no further than the limit, however many items there are.
func splitBatch(array []byte) (items []json.RawMessage, err error) {
	decoder := json.NewDecoder(bytes.NewReader(array))
	_, err = decoder.Token()
	for err == nil && decoder.More() && len(items) <= MaxBatch {
		items = append(items, nil)
		err = decoder.Decode(&items[len(items)-1])
	}
	if err != nil || len(items) == 0 || len(items) > MaxBatch {
		return nil, wire.Errorf(wire.CodeInvalidRequest, wire.ReasonInvalidMessage, "a batch must have from 1 to %d messages", MaxBatch)
	}
	return items, nil
}

// serveBatch takes the messages in, in their order, and serves the requests side by side. Each is
// answered as it ends, on one stream; an agent that takes no stream gets an array once all have.
func (c *post) serveBatch() {
	items, err := splitBatch(c.batchBody)
	c.batchBody = nil
	if err != nil {
		Refuse(c.w, http.StatusBadRequest, err)
		return
	}
	ctx, st, release := c.beginCall()
	exchanges, refusals := c.beginAll(ctx, items)
	all := &answers{stream: st, missing: len(exchanges) + len(refusals), limit: c.maxMessage, done: release}
	if all.missing == 0 {
		release()
		c.w.WriteHeader(http.StatusAccepted)
		return
	}
	rd, send := st.attach(fromUnread), st.push
	defer st.detach()
	streams, _ := accepts(c.r)
	if !streams {
		send = func(m *wire.Message) bool { return !m.IsRequest() }
	}
	for _, refusal := range refusals {
		all.add(refusal)
	}
	for _, x := range exchanges {
		x.Flushed = st.flushed
		x.Serve(send, all.add)
	}
	if streams && c.session != nil {
		c.session.keep(st)
	} else {
		defer st.free()
	}
	if c.session == nil { // the exchanges end with the request, and their last messages must still be written
		c.r = c.r.WithContext(context.WithoutCancel(c.r.Context()))
	}
	if streams {
		c.pump(c.w, c.r, st, rd, c.session)
	} else {
		c.writeArray(st, rd)
	}
}

// beginAll returns the requests that must be served, and the answers to the items that are refused.
func (c *post) beginAll(ctx context.Context, items []json.RawMessage) (exchanges []*relay.Exchange, refusals []*wire.Message) {
	for _, item := range items {
		m, err := wire.Parse(item)
		switch bad, _ := errors.AsType[*wire.BadFrame](err); {
		case bad != nil && bad.Response && bad.ID != nil:
			c.receive(wire.Failure(bad.Lost("the agent")).WithID(bad.ID))
		case bad != nil:
			refusals = append(refusals, wire.Failure(bad.Cause).WithID(bad.ID))
		case !m.IsRequest():
			c.receive(m)
		case m.Method == wire.MethodInitialize || relay.IsStateless(m):
			err := wire.Errorf(wire.CodeInvalidRequest, wire.ReasonInvalidMessage,
				"neither initialize nor a request of revision %s can be in a batch", wire.Stateless)
			refusals = append(refusals, wire.Failure(err).WithID(m.ID))
		default:
			c.addTrace(m)
			if x, err := c.relay.Begin(ctx, c.view, c.agent(), m); err != nil {
				refusals = append(refusals, wire.Failure(err).WithID(m.ID))
			} else {
				exchanges = append(exchanges, x)
			}
		}
	}
	return exchanges, refusals
}

// writeArray waits for all the responses of a batch, and writes them as one JSON array.
func (c *post) writeArray(st *stream, rd *reader) {
	for !st.hasEnded() {
		select {
		case <-rd.wake:
		case <-c.r.Context().Done(): // the agent is still listening if the cause is its expired credential
			Refuse(c.w, http.StatusUnauthorized, context.Cause(c.r.Context()))
			return
		}
	}
	writeAsJSON(c.w, http.StatusOK, st, rd, true)
}

// answers puts the responses of a batch on its stream. Together they have the limit of one message.
type answers struct {
	stream *stream
	limit  int
	done   func()

	mu      sync.Mutex
	missing int
	size    int
}

func (a *answers) add(response *wire.Message) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if size := response.Size(); a.size+size <= a.limit+wire.Headroom {
		a.size += size
	} else {
		failure := wire.Lostf(wire.ReasonTooLarge, "with the other answers of its batch, %v", wire.TooLarge(a.limit))
		response = wire.Failure(failure).WithID(response.ID)
	}
	a.missing--
	if a.missing == 0 {
		a.done()
		a.stream.end(response)
		return
	}
	a.stream.answer(response)
}
