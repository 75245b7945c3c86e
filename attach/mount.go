package attach

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// Mount offers a server of your own to agents, and returns when it can take calls. It is run as by
// [socketclient.Serve] until the registry closes. From now on no socket can have its name, and one
// that has it is closed. In a cluster, mount it on every node.
func (r *Registry) Mount(ctx context.Context, name string, server *mcp.Server) error {
	ours, theirs := wire.Pipe()
	options := &socketclient.TransportOptions{MaxMessage: r.node().Host.MaxMessage}
	// This goroutine ends with the pipe, once the server's handlers have returned.
	go func() {
		_ = socketclient.Serve(context.WithoutCancel(ctx), server, theirs, options) // Mounted reports the cause.
	}()
	return r.mount(ctx, name, ours)
}

// MountTransport is like [Registry.Mount] for a server that is reached through a transport, such
// as [mcp.CommandTransport]. If that server ends, its name stays taken until you mount another.
func (r *Registry) MountTransport(ctx context.Context, name string, transport mcp.Transport) error {
	conn, err := transport.Connect(ctx)
	if err != nil {
		return err
	}
	socket := &connSocket{conn: conn}
	socket.ctx, socket.stop = context.WithCancel(context.WithoutCancel(ctx))
	return r.mount(ctx, name, socket)
}

func (r *Registry) mount(ctx context.Context, name string, socket wire.Socket) error {
	t, err := r.enter()
	if err != nil {
		_ = socket.Close(wire.CloseGoingAway, err.Error()) // the refusal is the error to report
		return err
	}
	defer t.Leave()
	return t.Table.Mount(ctx, name, socket)
}

// Mounted returns the name of each mounted server, with nil if it is running and else with the
// cause of its end. Attached hosts are never among them.
func (r *Registry) Mounted() map[string]error {
	t, err := r.enter()
	if err != nil {
		return map[string]error{}
	}
	defer t.Leave()
	return t.Table.Mounts()
}

// connSocket is a [wire.Socket] on a connection of the SDK's.
type connSocket struct {
	conn mcp.Connection
	ctx  context.Context
	stop context.CancelFunc
}

func (s *connSocket) Read() ([]byte, bool, error) {
	m, err := s.conn.Read(s.ctx)
	if err != nil {
		return nil, false, err
	}
	frame, err := jsonrpc.EncodeMessage(m)
	return frame, false, err
}

func (s *connSocket) Write(frame []byte) error {
	m, err := jsonrpc.DecodeMessage(frame)
	if err != nil {
		return nil //nolint:nilerr // The frame is an error with no ID, which the SDK cannot represent.
	}
	return s.conn.Write(s.ctx, m)
}

func (s *connSocket) Close(int, string) error {
	s.stop()
	return s.conn.Close()
}
