package far

import (
	"context"
	"errors"
	"sync"

	"github.com/mcpbridge/mcpbridge/internal/host"
	"github.com/mcpbridge/mcpbridge/internal/mesh"
	"github.com/mcpbridge/mcpbridge/internal/wire"
)

// call is a [host.Call] on a stream of its own.
type call struct {
	host   *Host
	stream *mesh.Stream
}

// refusal is why the host's node did not start a call. Within a call of several rounds it is no answer of the host's.
type refusal struct{ error }

func (r refusal) Unwrap() []error { return []error{r.error, host.ErrNotSent} }

func (c *call) Next(ctx context.Context) (host.Event, error) {
	e, err := c.receive(ctx)
	if ctx.Err() != nil {
		e.Refuse(host.ErrAgentLeft)
		c.Cancel(context.Cause(ctx))
		return host.Event{}, context.Cause(ctx)
	}
	return e, err
}

func (c *call) Waiting() (host.Event, bool) {
	e, err := c.receive(mesh.Now)
	if errors.Is(err, host.ErrMoved) || errors.Is(err, host.ErrNotSent) {
		return host.Event{Message: wire.Failure(err)}, true
	}
	return e, err == nil
}

func (c *call) Cancel(cause error) { c.stream.Abort(host.Reason(cause)) }

func (c *call) receive(ctx context.Context) (e host.Event, err error) {
	var head reply
	frame, err := c.stream.Receive(ctx, &head)
	switch {
	case err != nil && errors.Is(err, context.Cause(ctx)):
		return e, err
	case errors.Is(err, mesh.ErrUnreachable):
		return e, c.host.unreachable(ctx)
	case err != nil:
		return host.Event{Message: wire.Failure(c.host.lost())}, nil //nolint:nilerr // it is the call's answer
	case head.Moved:
		return e, host.ErrMoved
	case head.Failure != nil:
		return e, refusal{head.Failure.Err()}
	}
	return readEvent(c.host.place.Mesh, c.stream, head.Question, frame), nil
}

// readEvent takes up the question that comes with a frame, if any.
func readEvent(m *mesh.Mesh, from *mesh.Stream, token string, frame []byte) (e host.Event) {
	var err error
	if e.Message, err = wire.Parse(frame); err != nil {
		from.Close()
		return host.Event{Message: wire.Failure(err)}
	}
	if token != "" {
		q := &question{}
		q.stream, _ = m.Start(context.Background(), from.Node, serviceQuestion, from.Tenant, token, nil) // with none, it is over
		e.Question = q
	}
	return e
}

// question is a [host.Question] on a stream of its own, since it may outlast the call that brought it.
type question struct {
	stream    *mesh.Stream
	answering sync.Once
}

func (q *question) Context() context.Context {
	if q.stream == nil {
		return mesh.Now
	}
	return q.stream.Context()
}

func (q *question) Answer(response *wire.Message) {
	if q.stream != nil {
		q.answering.Do(func() { _ = q.stream.Finish(context.Background(), nil, response.WithID(wire.Int(0)).Encode()) }) // else the host's node refuses it
	}
}
