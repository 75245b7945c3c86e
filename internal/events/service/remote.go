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
	// Service is the name under which other nodes reach [Events.Serve]. It is part of the protocol between nodes.
	Service = "home"
	// MoveWait is how long a request waits for a tenant's events to come to another node.
	MoveWait = LeaseLife + 3*Renewal

	retryPause = 100 * time.Millisecond
)

// answer is the header of each message from the node that has the lease. The message's body is the result, in JSON.
// Nodes of different releases exchange these, so no JSON name in this package may change.
type answer struct {
	Moved   bool           `json:"Moved,omitempty"` // nothing was done, since the events do not run on that node
	Failure *peers.Failure `json:"Failure,omitempty"`
}

// operation is a request that runs on the tenant's worker, in this process or on another node.
type operation[In, Out any] struct {
	name string
	run  func(context.Context, *worker, In) (Out, error)
}

// handlers serve other nodes' requests, by the operation's name. Each answers on the stream.
var handlers = map[string]func(*worker, *peers.Stream, []byte){}

// define makes an operation, and registers its handler.
func define[In, Out any](name string, run func(context.Context, *worker, In) (Out, error)) operation[In, Out] {
	work := func(ctx context.Context, w *worker, in In) (Out, error) {
		out, err := run(ctx, w, in)
		if err != nil && w.store.Doubted() {
			err = errUnconfirmed
		}
		return out, err
	}
	handlers[name] = func(w *worker, stream *peers.Stream, body []byte) {
		var in In
		var out Out
		err := json.Unmarshal(body, &in)
		if err == nil {
			out, err = work(stream.Context(), w, in)
		}
		result, bad := peers.Encode(out)
		_ = stream.Finish(stream.Context(), answerTo(cmp.Or(err, bad)), result) // else nobody waits for it
	}
	return operation[In, Out]{name, work}
}

func answerTo(err error) answer { return answer{errors.Is(err, eventlog.ErrClosed), peers.Fail(err)} }

// Serve answers another node. It never passes a request on, so none can go round in circles.
func (e *Events) Serve(stream *peers.Stream) {
	var name string
	ctx := stream.Context()
	body, err := stream.Receive(ctx, &name)
	if err != nil {
		return
	}
	var w *worker
	if e.config.Leases.current() != nil { // a node that cannot renew runs nothing, and need not wait for the database to say so
		e.forgetHolder("")
		w, _, _ = e.locate(ctx)
	}
	switch {
	case handlers[name] == nil:
		_ = stream.Finish(ctx, answerTo(wire.UnknownMethod(name)), nil)
	case w != nil:
		handlers[name](w, stream, body)
	default: // whatever the cause, the asker should look the lease up again
		_ = stream.Finish(ctx, answer{Moved: true}, nil)
	}
}

// do runs the operation wherever the tenant's events are.
func (o operation[In, Out]) do(ctx context.Context, e *Events, in In) (out Out, err error) {
	err = e.retryWhileMoving(ctx, MoveWait, func(w *worker, node string) error {
		if w != nil {
			out, err = o.run(ctx, w, in)
			return err
		}
		stream, err := e.ask(ctx, node, o.name, in, &out)
		if err == nil {
			stream.Close()
		}
		return err
	})
	return out, err
}

// retryWhileMoving calls try with the local worker, or else with the node to ask. While the events are moving between
// nodes it tries again, for as long as patience allows.
func (e *Events) retryWhileMoving(ctx context.Context, patience time.Duration, try func(w *worker, node string) error) error {
	deadline := time.Now().Add(patience)
	for {
		w, node, err := e.locate(ctx)
		if err == nil {
			err = try(w, node)
		}
		if !e.moving(err) {
			return err
		}
		late := time.Until(deadline) < retryPause
		e.forgetHolder(node)
		if late && patience > 0 && e.config.Mesh == nil && e.config.Leases != nil && e.config.Leases.current() != nil {
			return errNoCluster
		}
		if late {
			return errUnavailable
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-e.ctx.Done():
			return eventlog.ErrClosed
		}
	}
}

// moving reports whether an error means that nothing was done, and that another worker may do it.
func (e *Events) moving(err error) bool {
	return e.ctx.Err() == nil && (errors.Is(err, errUnavailable) || errors.Is(err, eventlog.ErrClosed))
}

var (
	errLost        = wire.Lostf(wire.ReasonConnectionLost, "the connection to the node that has this tenant's events ended before it answered")
	errUnconfirmed = wire.Lostf(eventlog.ErrStorage.Reason, "the connection to the event store was lost during a commit")
)

// ask sends a request to a node, and decodes its first answer into out. The caller must close the stream that it returns.
func (e *Events) ask(ctx context.Context, node, name string, in, out any) (*peers.Stream, error) {
	body, err := peers.Encode(in)
	if err != nil {
		return nil, err
	}
	stream, err := e.config.Mesh.Start(ctx, node, Service, e.config.Tenant, name, body)
	if err != nil {
		return nil, e.streamError(ctx, node, err)
	}
	if err := e.receive(ctx, stream, out); err != nil {
		stream.Close()
		return nil, err
	}
	return stream, nil
}

func (e *Events) receive(ctx context.Context, stream *peers.Stream, out any) error {
	var a answer
	body, err := stream.Receive(ctx, &a)
	switch {
	case err != nil:
		return e.streamError(ctx, stream.Node, err)
	case a.Moved:
		return errUnavailable
	case a.Failure != nil:
		err := a.Failure.Err()
		if isStorageError(err) { // perhaps only that node has lost the database, and another has taken over
			e.forgetHolder(stream.Node)
		}
		return err
	default:
		return json.Unmarshal(body, out)
	}
}

// streamError returns what a caller is told when the stream to a node has failed.
func (e *Events) streamError(ctx context.Context, node string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	e.forgetHolder(node)
	if errors.Is(err, peers.ErrUnreachable) {
		return errUnavailable
	}
	return errLost
}
