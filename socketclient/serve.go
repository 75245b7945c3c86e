package socketclient

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// lastEventsWait is how long a host that leaves waits for a bridge that is slow to read its events.
const lastEventsWait = time.Second

// Serve runs server as a host on an open socket to a bridge. It returns when the socket or ctx has
// ended and the server's handlers have returned: with nil after a clean close, else with the cause.
// When ctx ends, the events that were emitted until then are sent first, for at most a second.
//
// What a handler sends with its own context (logs, sampling, elicitation) reaches the agent whose
// call it serves, however many are calling. For this, Serve adds a middleware to server.
func Serve(ctx context.Context, server *mcp.Server, socket Socket, options *TransportOptions) error {
	t := newTransport(socket, *cmp.Or(options, &TransportOptions{}), &adopt(server).events, func(m *wire.Message) bool {
		return !m.IsResponse() && dial.Notice(m, slog.Default(), func() {})
	})
	t.serve(ctx, server)
	return t.cause()
}

func (t *Transport) serve(ctx context.Context, server *mcp.Server) {
	defer t.events.Wait()
	// The transport goes first, which cancels the handlers; the session would wait for them.
	defer context.AfterFunc(ctx, func() {
		end := func() { t.end(wire.CloseNormal, io.EOF) }
		defer time.AfterFunc(lastEventsWait, end).Stop()
		t.events.Finish()
		end()
	})()
	if session, err := server.Connect(context.WithValue(context.WithoutCancel(ctx), transportKey{}, t), t, nil); err == nil {
		_ = session.Wait() // the transport has the cause
	}
	_ = t.Close()
}
