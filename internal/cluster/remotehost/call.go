package remotehost

import (
	"context"
	"errors"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// call is a [hostconn.Call] on a stream of its own.
type call struct {
	host   *Proxy
	stream *peers.Stream
}

// refusal is the reason why the host's node did not start a call. It matches [hostconn.ErrNotSent], so
// that it is not mistaken for the host's own answer.
type refusal struct{ error }

func (r refusal) Unwrap() []error { return []error{r.error, hostconn.ErrNotSent} }

func (c *call) Next(ctx context.Context) (hostconn.Delivery, error) {
	e, err := c.receive(ctx)
	if ctx.Err() != nil {
		e.Refuse(hostconn.ErrAgentLeft)
		c.Cancel(context.Cause(ctx))
		return hostconn.Delivery{}, context.Cause(ctx)
	}
	return e, err
}

func (c *call) Waiting() (hostconn.Delivery, bool) {
	e, err := c.receive(peers.Now)
	if errors.Is(err, hostconn.ErrMoved) || errors.Is(err, hostconn.ErrNotSent) {
		return hostconn.Delivery{Message: wire.Failure(err)}, true
	}
	return e, err == nil
}

func (c *call) Cancel(cause error) { c.stream.Abort(hostconn.Reason(cause)) }

func (c *call) receive(ctx context.Context) (e hostconn.Delivery, err error) {
	var head reply
	frame, err := c.stream.Receive(ctx, &head)
	switch {
	case err != nil && errors.Is(err, context.Cause(ctx)):
		return e, err
	case errors.Is(err, peers.ErrUnreachable):
		return e, c.host.unreachable(ctx)
	case err != nil:
		return hostconn.Delivery{Message: wire.Failure(c.host.lost())}, nil //nolint:nilerr // it is the call's answer
	case head.Moved:
		return e, hostconn.ErrMoved
	case head.Failure != nil:
		return e, refusal{head.Failure.Err()}
	}
	return readDelivery(c.host.place.Mesh, c.stream, head.Question, frame), nil
}

// readDelivery parses a frame from another node. If the frame is a question, the token opens the stream for
// its answer.
func readDelivery(m *peers.Mesh, from *peers.Stream, token string, frame []byte) (e hostconn.Delivery) {
	var err error
	e.Message, err = wire.Parse(frame)
	if err != nil {
		from.Close()
		return hostconn.Delivery{Message: wire.Failure(err)}
	}
	if token != "" {
		q := &question{}
		// Without a stream the question counts as over.
		q.stream, _ = m.Start(context.Background(), from.Node, serviceQuestion, from.Tenant, token, nil)
		e.Question = q
	}
	return e
}

// question is a [hostconn.Question] on a stream of its own, since it may outlast the call that brought it.
type question struct {
	stream    *peers.Stream
	answering sync.Once
}

func (q *question) Context() context.Context {
	if q.stream == nil {
		return peers.Now
	}
	return q.stream.Context()
}

func (q *question) Answer(response *wire.Message) {
	if q.stream != nil {
		q.answering.Do(func() {
			answer := response.WithID(wire.Int(0)).Encode()
			_ = q.stream.Finish(context.Background(), nil, answer) // If this fails, the host's node refuses the question.
		})
	}
}
