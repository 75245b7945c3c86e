package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	// Service is that of the mesh which [Home.Serve] serves.
	Service = "home"
	// MoveWait is how long a request waits for a tenant's events to come to another node.
	MoveWait = LeaseLife + 3*Renewal

	retryPause = 100 * time.Millisecond
)

// answer heads each message from the home's node. Its body is the result, in JSON.
type answer struct {
	Moved   bool           `json:",omitempty"` // nothing was done, since the home is not there
	Failure *peers.Failure `json:",omitempty"`
}

// operation is something that is asked of a tenant's home.
type operation[In, Out any] struct {
	name string
	run  func(context.Context, *seat, In) (Out, error)
}

// served are by name. Each answers on the stream.
var served = map[string]func(*seat, *peers.Stream, []byte){}

func define[In, Out any](name string, run func(context.Context, *seat, In) (Out, error)) operation[In, Out] {
	work := func(ctx context.Context, s *seat, in In) (Out, error) {
		out, err := run(ctx, s, in)
		if err != nil && s.store.Doubted() {
			err = errDoubt
		}
		return out, err
	}
	served[name] = func(s *seat, stream *peers.Stream, body []byte) {
		var in In
		var out Out
		err := json.Unmarshal(body, &in)
		if err == nil {
			out, err = work(stream.Context(), s, in)
		}
		result, bad := peers.Encode(out)
		_ = stream.Finish(stream.Context(), answerTo(cmp.Or(err, bad)), result) // else nobody waits for it
	}
	return operation[In, Out]{name, work}
}

func answerTo(err error) answer { return answer{errors.Is(err, eventlog.ErrClosed), peers.Fail(err)} }

// Serve answers another node. It never passes a request on, so none can go round in circles.
func (h *Home) Serve(stream *peers.Stream) {
	var name string
	ctx := stream.Context()
	body, err := stream.Receive(ctx, &name)
	if err != nil {
		return
	}
	h.forget("")
	switch s, _, err := h.find(ctx); {
	case served[name] == nil:
		_ = stream.Finish(ctx, answerTo(wire.UnknownMethod(name)), nil)
	case s != nil:
		served[name](s, stream, body)
	default:
		_ = stream.Finish(ctx, answer{!errors.Is(err, eventlog.ErrStorage), peers.Fail(err)}, nil)
	}
}

func (o operation[In, Out]) do(ctx context.Context, h *Home, in In) (out Out, err error) {
	err = h.persist(ctx, MoveWait, func(s *seat, node string) error {
		if s != nil {
			out, err = o.run(ctx, s, in)
			return err
		}
		stream, err := h.ask(ctx, node, o.name, in, &out)
		if err == nil {
			stream.Close()
		}
		return err
	})
	return out, err
}

// persist tries at the seat or at a node, and again for a while if the home is on the move.
func (h *Home) persist(ctx context.Context, patience time.Duration, try func(s *seat, node string) error) error {
	for deadline := time.Now().Add(patience); ; {
		s, node, err := h.find(ctx)
		if err == nil {
			err = try(s, node)
		}
		if !h.moving(err) {
			return err
		}
		late := time.Until(deadline) < retryPause
		if h.forget(node); late && patience > 0 && h.config.Mesh == nil && h.config.Leases.current() != nil {
			return errUnjoined
		} else if late {
			return errUnavailable
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-h.ctx.Done():
			return eventlog.ErrClosed
		}
	}
}

// moving reports whether an error means that nothing was done, and that another node may do it.
func (h *Home) moving(err error) bool {
	return h.config.Leases != nil && h.ctx.Err() == nil && (errors.Is(err, errUnavailable) || errors.Is(err, eventlog.ErrClosed))
}

var (
	errLost  = wire.Lostf("connection_lost", "the connection to the node that has this tenant's events ended before it answered")
	errDoubt = wire.Lostf(eventlog.ErrStorage.Reason, "the connection to the event store was lost during a commit")
)

// ask returns the stream after its first answer. That must be closed, unless it fails.
func (h *Home) ask(ctx context.Context, node, name string, in, out any) (*peers.Stream, error) {
	body, err := peers.Encode(in)
	if err != nil {
		return nil, err
	}
	stream, err := h.config.Mesh.Start(ctx, node, Service, h.config.Tenant, name, body)
	if err != nil {
		return nil, h.failed(ctx, node, err)
	} else if err := h.receive(ctx, stream, out); err != nil {
		stream.Close()
		return nil, err
	}
	return stream, nil
}

func (h *Home) receive(ctx context.Context, stream *peers.Stream, out any) error {
	var a answer
	switch body, err := stream.Receive(ctx, &a); {
	case err != nil:
		return h.failed(ctx, stream.Node, err)
	case a.Moved:
		return errUnavailable
	case a.Failure != nil:
		return a.Failure.Err()
	default:
		return json.Unmarshal(body, out)
	}
}

func (h *Home) failed(ctx context.Context, node string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if h.forget(node); errors.Is(err, peers.ErrUnreachable) {
		return errUnavailable
	}
	return errLost
}
