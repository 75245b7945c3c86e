package socketclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/hosting/emit"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// verdictWait is how long a failed write waits for the reader to learn why the socket has ended.
const verdictWait = time.Second

// TransportOptions configure a [Transport]. The zero value is ready to use.
type TransportOptions struct {
	// MaxMessage is the largest message that is read, in bytes. The default is 32 MiB. Twice as
	// much may wait to be read; with more, the socket is closed.
	MaxMessage int
	// OnError is called for each frame that is binary, too large or no JSON-RPC message. The
	// connection stays open, and the request that the frame was or answered gets an error.
	OnError func(error)
	// OnClose is called once, when the socket has ended: with nil if either end closed it
	// cleanly, else with the cause.
	//
	// Both run on the transport's reader, so they must not block or call Close.
	OnClose func(error)
}

// Transport is an [mcp.Transport] for either end of one socket, with one JSON-RPC message in each
// text frame. It serves one session and never sends anything twice. It is safe for concurrent use.
type Transport struct {
	socket  Socket
	options TransportOptions
	// intercept, if set, takes a message away from the session by returning true.
	intercept func(*wire.Message) bool
	events    *emit.Conn // set when it serves a host

	inbox    *syncx.Queue[jsonrpc.Message]
	refusals *syncx.Queue[[]byte]
	started  atomic.Bool
	owed     atomic.Int64    // how many requests the session has yet to answer
	writing  chan struct{}   // holds a value during a write
	ctx      context.Context // ends with the socket
	stop     context.CancelCauseFunc
	ending   sync.Once
	closeErr error
	workers  sync.WaitGroup
}

// NewTransport takes over socket and starts reading it. What arrives before Connect is kept for
// the session, unless the socket ends first. The transport, or its session, must be closed.
func NewTransport(socket Socket, options *TransportOptions) *Transport {
	return newTransport(socket, *cmp.Or(options, &TransportOptions{}), nil, nil)
}

// newTransport serves events, unless nil, from the first frame on.
func newTransport(socket Socket, options TransportOptions, events *emit.Set, intercept func(*wire.Message) bool) *Transport {
	t := &Transport{
		socket: socket, options: options, intercept: intercept,
		inbox:    syncx.NewQueue[jsonrpc.Message](2 * limit(options.MaxMessage)),
		refusals: syncx.NewQueue[[]byte](1 << 20),
		writing:  make(chan struct{}, 1),
	}
	t.ctx, t.stop = context.WithCancelCause(context.Background())
	if events != nil {
		t.events = events.Serve(t.ctx, func(m *wire.Message) { _ = t.write(t.ctx, m.Encode()) }) // if it fails, the socket has ended
	}
	t.workers.Go(t.read)
	t.workers.Go(t.writeRefusals)
	return t
}

// Connect implements [mcp.Transport]. It succeeds once.
func (t *Transport) Connect(context.Context) (mcp.Connection, error) {
	if t.started.Swap(true) {
		return nil, errors.New("socketclient: the transport was already connected")
	}
	if t.ctx.Err() != nil {
		return nil, t.closed()
	}
	return connection{t}, nil
}

// Close closes the socket with code 1000 and returns the socket's error, if any. It may be called
// again, and returns the same.
func (t *Transport) Close() error {
	t.end(wire.CloseNormal, io.EOF)
	t.workers.Wait()
	return t.closeErr
}

func (t *Transport) end(code int, cause error) {
	t.ending.Do(func() {
		t.stop(cause)
		reason := ""
		if code != wire.CloseNormal {
			reason = cause.Error()
		}
		t.closeErr = t.socket.Close(code, reason)
	})
}

// cause is nil for a clean end.
func (t *Transport) cause() error {
	if cause := context.Cause(t.ctx); !errors.Is(cause, io.EOF) {
		return cause
	}
	return nil
}

func (t *Transport) closed() error {
	if cause := t.cause(); cause != nil {
		return fmt.Errorf("%w: %w", mcp.ErrConnectionClosed, cause)
	}
	return mcp.ErrConnectionClosed
}

func (t *Transport) read() {
	for t.ctx.Err() == nil {
		switch m, bad, err := wire.Receive(t.socket, limit(t.options.MaxMessage)); {
		case errors.Is(err, io.EOF):
			t.end(wire.CloseNormal, err)
		case err != nil:
			t.end(wire.CloseGoingAway, err)
		case bad != nil:
			t.refuse(bad)
		case t.intercept == nil || !t.intercept(m):
			t.accept(m)
		}
	}
	for dropped := !t.started.Load(); dropped; {
		_, dropped = t.inbox.TryPop()
	}
	if t.options.OnClose != nil {
		t.options.OnClose(t.cause())
	}
}

func (t *Transport) accept(m *wire.Message) {
	if t.events != nil && t.events.Handle(m) {
		return
	}
	if m.IsResponse() && !m.ID.Exists() {
		t.report(fmt.Errorf("the peer could not read a message: %w", m.Err()))
		return
	}
	if n, whole := m.ID.Int(); m.ID.IsNumber() && (!whole || n > maxID || n < -maxID) {
		cause := wire.Errorf(wire.CodeInvalidRequest, wire.ReasonInvalidMessage, "an id must be a string, or an integer of at most 2^53")
		t.refuse(&wire.BadFrame{Cause: cause, ID: m.ID, Request: m.IsRequest()})
		return
	}
	message, err := forSDK(m)
	if err != nil {
		t.report(err)
		return
	}
	if m.IsRequest() {
		t.owed.Add(1)
	}
	if !t.inbox.Push(message, m.Size()) {
		t.end(wire.CloseOverflow, errors.New("more messages wait to be read than the limit allows"))
	}
}

// maxID is the largest ID that survives the SDK, which reads an ID as a float.
const maxID = 1 << 53

// forSDK converts a message for the SDK. The usual messages are converted without parsing them a second
// time.
func forSDK(m *wire.Message) (jsonrpc.Message, error) {
	n, numbered := m.ID.Int()
	if !numbered || m.Error != nil {
		return jsonrpc.DecodeMessage(m.Encode())
	}
	id, err := jsonrpc.MakeID(float64(n))
	if m.IsResponse() {
		return &jsonrpc.Response{ID: id, Result: json.RawMessage(m.Payload())}, err
	}
	return &jsonrpc.Request{ID: id, Method: m.Method, Params: json.RawMessage(m.Payload())}, err
}

// fromSDK encodes a message of the SDK's. A result is copied as it is, since the SDK would encode it a
// second time.
func fromSDK(message jsonrpc.Message) ([]byte, error) {
	if r, ok := message.(*jsonrpc.Response); ok && r.Error == nil {
		if id, numbered := r.ID.Raw().(int64); numbered && wire.Valid(r.Result) {
			return wire.RawResult(wire.Raw(r.Result)).WithID(wire.Int(id)).Encode(), nil
		}
	}
	return jsonrpc.EncodeMessage(message)
}

func (t *Transport) report(err error) {
	if t.options.OnError != nil {
		t.options.OnError(err)
	}
}

func (t *Transport) refuse(bad *wire.BadFrame) {
	t.report(bad)
	switch {
	case bad.ID == nil:
	case bad.Response:
		t.accept(wire.Failure(bad.Lost("the peer")).WithID(bad.ID))
	case bad.Request:
		if frame := wire.Failure(bad.Cause).WithID(bad.ID).Encode(); !t.refusals.Push(frame, len(frame)) {
			t.end(wire.CloseOverflow, errors.New("the peer sends bad requests and does not read the answers"))
		}
	}
}

// writeRefusals sends the answers to bad requests, so that the reader never waits for a write.
func (t *Transport) writeRefusals() {
	for frame, ok := t.refusals.Pop(t.ctx.Done()); ok; frame, ok = t.refusals.Pop(t.ctx.Done()) {
		_ = t.write(t.ctx, frame) // the reader learns of a broken socket
	}
}

// write sends a frame. The context can end the wait for its turn, but not the write itself, which would
// break the socket.
func (t *Transport) write(ctx context.Context, frame []byte) error {
	select {
	case t.writing <- struct{}{}:
		defer func() { <-t.writing }()
	case <-ctx.Done():
		return ctx.Err()
	case <-t.ctx.Done():
	}
	if t.ctx.Err() != nil {
		return t.closed()
	}
	// While several answers are owed, those that are ready together leave together.
	if t.owed.Load() > 1 && wire.TryWrite(t.socket, frame, true) {
		return nil
	}
	err := t.socket.Write(frame)
	if err != nil {
		// The SDK closes a connection whose write has failed, which would pass for a clean end. The
		// reader may be about to learn more, such as the peer's close code.
		syncx.Sleep(t.ctx, verdictWait)
		t.end(wire.CloseGoingAway, err)
	}
	return err
}

type connection struct{ *Transport }

func (c connection) SessionID() string { return "" }

func (c connection) Read(ctx context.Context) (jsonrpc.Message, error) {
	if m, ok := c.inbox.PopUntil(c.ctx.Done(), ctx.Done()); ok {
		return m, nil
	}
	return nil, cmp.Or(context.Cause(c.ctx), ctx.Err())
}

func (c connection) Write(ctx context.Context, message jsonrpc.Message) error {
	if _, isResponse := message.(*jsonrpc.Response); isResponse {
		defer c.owed.Add(-1)
	}
	frame, err := fromSDK(message)
	if err != nil {
		return err
	}
	if caller, ok := ctx.Value(callerKey{}).(tag); ok && caller.transport == c.Transport {
		frame = caller.echo(message, frame)
	}
	return c.write(ctx, frame)
}
