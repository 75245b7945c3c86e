package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/client/supervise"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/rpc"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

// startWait is how long a new bridge holds its agents' requests while the published servers start.
// Some agents list the tools only once.
const startWait = 5 * time.Second

var errNameOwned = errors.New("a token owns this name; rename the entry, or revoke the token")

// publisher runs the servers of --publish, and attaches each as a host of the default tenant.
type publisher struct {
	node    *node.Node
	keeper  *auth.Keeper          // It is nil with --no-auth.
	servers *supervise.Supervisor // It is nil if the bridge has no file to publish.
	running sync.WaitGroup
	// started is closed when each server is attached or has failed, or after [startWait].
	started <-chan struct{}
}

// serverFiles returns the files whose servers are published, or nil if there are none. The address is the one that
// the bridge listens on.
func (s *settings) serverFiles(address string) (*config.Source, error) {
	if len(s.publish) == 0 && s.background == nil {
		return nil, nil
	}
	hostname, port, _ := net.SplitHostPort(address)
	if hostname == "" || net.ParseIP(hostname).IsUnspecified() {
		hostname = "127.0.0.1"
	}
	self, err := url.Parse(s.scheme() + net.JoinHostPort(hostname, port))
	if err != nil {
		return nil, err
	}
	source := config.Source{}
	if s.background != nil {
		source = config.Shared(s.background.ServersFile())
	}
	source.Bridge = self
	for _, path := range s.publish {
		if path != source.Optional {
			source.Files = append(source.Files, path)
		}
	}
	return &source, nil
}

// readPublished reads the files of --publish, so that a mistake in one is reported before anything starts.
func (s *settings) readPublished() error {
	if slices.Contains(s.publish, "") {
		return errors.New("it is empty")
	}
	_, err := config.Source{Files: s.publish}.Load()
	if errors.Is(err, config.ErrEmpty) { // Servers may be added while the bridge runs.
		return nil
	}
	return err
}

// startPublisher starts the servers. They outlast ctx, so that their calls can finish while the bridge drains.
func (s *settings) startPublisher(ctx context.Context, n *node.Node, address string) (*publisher, error) {
	p := &publisher{node: n, started: syncx.Closed}
	source, err := s.serverFiles(address)
	if source == nil {
		return p, err
	}
	if !s.bridge.NoAuth {
		p.keeper, err = n.Keeper()
		if err != nil {
			return nil, err
		}
	}
	proc.Withhold(s.secretVariables(os.Environ()))
	log := s.registry.Logger
	p.servers = supervise.New(context.WithoutCancel(ctx), supervise.Options{
		Base: publish.Server{
			Persist: true, Log: log, Features: publish.Features{Idle: publish.DefaultIdle},
			Dialer: dial.Dialer{Bridge: source.Bridge, Data: s.data, Limit: s.registry.MaxMessage, Join: p.join},
		},
		Gate: &approve.Gate{}, InBridge: true,
	})
	if err := p.servers.Listen(); err != nil {
		log.Warn("bridge-client status and restart will not find this bridge's servers", "cause", err)
	}
	p.servers.LoadAndFollow(*source, p.servers.WarnOfQuestions)

	starting, started := context.WithTimeout(p.servers.Context(), startWait)
	p.started = starting.Done()
	p.running.Go(func() {
		defer started()
		p.servers.AwaitStart(starting)
	})
	return p, nil
}

// secretVariables returns the names of the variables that hold one of the bridge's own secrets.
func (s *settings) secretVariables(environment []string) (names []string) {
	secrets := []string{s.bridge.Token, s.registry.Database, s.registry.NATS}
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		isSecret := value != "" && slices.Contains(secrets, strings.TrimPrefix(strings.TrimSpace(value), "Bearer "))
		isForDriver := s.registry.Database != "" && strings.HasPrefix(name, "PG") // PostgreSQL's driver reads PGPASSWORD and others.
		if isSecret || isForDriver {
			names = append(names, name)
		}
	}
	return names
}

// join attaches one server, as GET /attach would for the operator. It returns the server's end of the socket.
func (p *publisher) join(ctx context.Context, query url.Values) (wire.Socket, error) {
	if p.node.Ready() != nil { // The bridge is shutting down, and will stop the server.
		<-ctx.Done()
		return nil, context.Cause(ctx)
	}
	labels, sessions := ident.FromQuery(query)
	operator := &auth.Credential{Tenant: access.DefaultTenant}
	if p.keeper != nil && p.keeper.Taken(operator, labels.Name) {
		return nil, fmt.Errorf("%w: %w", dial.ErrRefused, errNameOwned)
	}
	tenant, err := p.node.Enter(operator.Tenant)
	if err != nil {
		return nil, err
	}
	ours, theirs := rpc.Join(p.node.Host.MaxMessage)
	p.running.Go(func() {
		defer tenant.Leave()
		held, release := context.WithoutCancel(ctx), func() {}
		if p.keeper != nil {
			held, release = p.keeper.Occupy(held, operator, labels.Name, errNameOwned)
		}
		defer release()
		_ = tenant.Table.ServeResident(held, ours, labels, sessions) // The table logs why it ended.
	})
	return theirs, nil
}

// drain lets the calls in flight finish, and then stops the servers.
func (p *publisher) drain(ctx context.Context) error {
	defer p.close()
	return p.node.Drain(ctx)
}

// close stops the servers, and waits until their processes have ended.
func (p *publisher) close() {
	if p.servers != nil {
		_ = p.servers.Close() // Each server has logged its own failure.
	}
	p.running.Wait()
}
