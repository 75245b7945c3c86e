// Package attach knows which hosts are attached under which names, and which of them gets a call.
//
// It has no HTTP. Hand a [Registry] the sockets that you accept, and reach its hosts from your own
// agent loop through [Registry.Transport].
package attach

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcpbridge/mcpbridge/internal/cluster/peers"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/routing"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// ErrReserved is wrapped by the error for a name that is reserved, or is that of a mounted server.
var ErrReserved = routing.ErrReserved

// Registry holds one tenant's attached hosts and mounted servers. It is safe for concurrent use.
type Registry struct {
	ref //nolint:unused // Package node reads and writes it.
}

type ref = node.Ref //nolint:unused // It gives the embedded field an unexported name.

func newRegistry(n *node.Node, tenant string) *Registry {
	r := &Registry{}
	n.Bind(r, tenant)
	return r
}

// New returns the registry of the tenant "default", which must be closed. It fails for bad
// options, and if the database cannot be opened: as when another registry has the directory, or a
// newer version wrote it. It is then left untouched.
func New(options Options) (*Registry, error) {
	config, err := options.config()
	if err != nil {
		return nil, err
	}
	if config.Shared {
		config.DB, err = store.OpenPostgres(context.Background(), options.Database)
	} else {
		config.DB, err = store.Open(context.Background(), options.Data)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrOpen, err)
	}
	config.DB.OnRebuild(func(r store.Rebuild) { r.Log(config.Host.Log) })
	if config.Clustered {
		config.Bus, err = peers.DialNATS(options.NATS, config.DB.Epoch, config.Host.Log)
		if err != nil {
			return nil, errors.Join(err, config.DB.Close())
		}
	}
	n, err := node.New(config)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrOpen, err)
	}
	return newRegistry(n, access.DefaultTenant), nil
}

// Tenant returns the registry of another tenant. Tenants share nothing: no hosts, names, sessions,
// events or patterns. One exists by being used, and its name is any text of 1 to 256 bytes.
func (r *Registry) Tenant(name string) *Registry { return newRegistry(r.node(), name) }

func (r *Registry) node() *node.Node { return node.Of(r) }

func (r *Registry) enter() (*node.Tenant, error) { return r.node().Enter(node.TenantOf(r)) }

func (r *Registry) visit(ctx context.Context) (*node.Tenant, error) {
	return r.node().Visit(ctx, node.TenantOf(r))
}

// Host is what a host says of itself when it dials. Only Name is required.
type Host struct {
	// Name is 1 to 32 characters of a-z, 0-9 and -.
	Name string
	// Location, if set, hides the host from agents that have another.
	Location string
	// Sessions, unless nil, are the only ones whose calls it gets, until it claims others.
	Sessions []string
	// Instance is the same for each socket of one tab or process. A host that has one and drops
	// is waited for briefly.
	Instance string
	// Title is shown to people and models that choose between instances.
	Title string
	// Protocol is the MCP revision to open it with. By default 2025-11-25 is tried first.
	Protocol string
}

// Serve attaches the host at the other end of socket, whom you have authenticated. It returns when
// the host has left or was refused, or ctx has ended; the socket is closed by then. The error is nil
// if the host closed the socket cleanly.
func (r *Registry) Serve(ctx context.Context, socket socketclient.Socket, h Host) error {
	who := ident.Labels{Name: h.Name, Location: h.Location, Instance: h.Instance, Title: h.Title, Protocol: h.Protocol}
	t, err := r.enter()
	if err != nil {
		_ = socket.Close(wire.CloseTryLater, err.Error()) // the refusal is the error to report
		return err
	}
	defer t.Leave()
	return t.Table.Serve(ctx, socket, who, h.Sessions, nil)
}

// Shutdown refuses new calls, waits for those in flight, and closes the registries of all tenants.
// If ctx ends first, it fails the rest and returns the context's error. A node of a cluster refuses no
// call, but hands its hosts, sessions and events over to the others.
func (r *Registry) Shutdown(ctx context.Context) error {
	defer r.Close()
	return r.node().Drain(ctx)
}

// Close detaches every host and ends every agent's session, in all tenants. Calls in flight fail.
func (r *Registry) Close() { r.node().Close() }
