package attach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/core/quota"
	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/membudget"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ws"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

// Options configure a [Registry]. The zero value is ready to use, and keeps everything in memory.
type Options struct {
	// Data is the directory of the event log, the tokens and the pairings of web pages, so that
	// they outlive the process.
	Data string
	// Database is a postgres:// URL. The event log and the tokens are then kept there.
	Database string
	// NATS is the URL of a NATS server, or several with commas between. All registries with the
	// same Database and NATS are one cluster, and should have the same options.
	NATS string

	// Reserved are names that no socket may take, in any tenant. Mounted servers can have them.
	Reserved []string
	// CallTimeout is how long a call may go without an answer or progress. The clock stops while
	// the agent is being asked something. The default is 5 minutes.
	CallTimeout time.Duration
	// Keepalive is the time between pings to hosts, and between comments on idle event streams.
	// The default is 15 seconds.
	Keepalive time.Duration
	// MaxMessage is the largest message, in bytes: from 1 KiB to 1 GiB. The default is 32 MiB.
	MaxMessage int
	// MaxMemory is the node's memory limit, in bytes. It covers what hosts and agents can make the node
	// hold, which may be three quarters of it. Past that, whoever holds the most gets an error with the
	// reason memory_limit, and the others go on. The default is 1 GiB, or 32 times MaxMessage if that is
	// more; the least is 8 times MaxMessage. The registry does not tune the garbage collector: to keep the
	// whole process within the limit, also call [runtime/debug.SetMemoryLimit].
	MaxMemory int64
	// NameLength is the longest namespaced name of a tool or prompt: from 43 to 64. The default,
	// 51, leaves room for an agent's own prefix such as mcp__bridge__.
	NameLength int
	// Events configures the log of hosts' events.
	Events EventOptions

	// Limits hold for each tenant.
	Limits Limits
	// TenantLimits take their place for some tenants, field by field.
	TenantLimits map[string]Limits

	// Authorize, if set, decides on each request of an agent that its credential allows, but for lists, pings
	// and handshakes. An error refuses it, and its text goes to the agent. The context has the
	// values of the agent's HTTP request only if the agent has no session. It is not asked about the
	// events that hosts emit or scripts send.
	Authorize func(context.Context, Request) error
	// Audit, if set, is told of each such request before its answer is sent, refused ones too.
	// It is also told of what scripts send to /api/events. It is called from many goroutines, and should be quick.
	Audit func(Record)
	// Logger gets hosts' comings and goings, and warnings. By default nothing is logged.
	Logger *slog.Logger
}

// EventOptions configure the event log.
type EventOptions struct {
	// Retain is how long events are kept. The default is 7 days.
	Retain time.Duration
	// PollFloor is the least time between two polls of a host. The default is one second.
	PollFloor time.Duration
	// AllowWebhooks are address ranges that webhooks may reach though they are not public.
	AllowWebhooks []netip.Prefix
}

// Limits are those of one tenant on one node. A zero field means its default.
type Limits struct {
	// Sockets is how many hosts may be attached. The default is 20,000.
	Sockets int
	// Sessions is how many MCP sessions are kept. The default is 10,000.
	Sessions int
	// Calls is how many requests of agents may be in flight. The default is 20,000.
	Calls int
	// RequestRate is how many may come in a second. The default is 100,000.
	RequestRate int
	// AttachRate is how many hosts may attach in a second. The default is 20,000.
	AttachRate int
	// Subscriptions counts those to events, lists and resources. The default is 100,000.
	Subscriptions int
	// StoredBytes bounds its events; the largest sources lose their oldest first. The default is
	// 1 GiB, or 64 MiB in memory.
	StoredBytes int64
}

// config checks the options and fills in their defaults.
func (o *Options) config() (node.Config, error) {
	defaults := quota.Defaults
	if o.Data == "" && o.Database == "" {
		defaults.StoredBytes = 64 << 20
	}
	c := node.Config{
		Host: hostconn.Config{
			CallTimeout: cmp.Or(o.CallTimeout, hostconn.DefaultCallTimeout),
			Keepalive:   cmp.Or(o.Keepalive, ws.DefaultKeepalive),
			MaxMessage:  cmp.Or(o.MaxMessage, wire.DefaultMaxMessage),
			NameLength:  cmp.Or(o.NameLength, catalog.DefaultNameLength),
			Log:         cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		},
		Reserved: slices.Clone(o.Reserved), Events: eventlog.Config{Retain: o.Events.Retain, PollFloor: o.Events.PollFloor},
		Limits: quota.Limits(o.Limits).Or(defaults), TenantLimits: map[string]quota.Limits{},
		Hooks: o.hooks(), Data: o.Data, Shared: o.Database != "", Clustered: o.NATS != "",
	}
	memory := cmp.Or(o.MaxMemory, membudget.Default(c.Host.MaxMessage))
	c.Host.Budget = membudget.ForNode(memory)
	c.Events.Network.Allow = slices.Clone(o.Events.AllowWebhooks)
	switch {
	case c.Host.CallTimeout < 0 || c.Host.Keepalive < 0:
		return c, errors.New("the call timeout and the keepalive must be positive")
	case c.Host.NameLength < catalog.MinNameLength || c.Host.NameLength > catalog.MaxNameLength:
		return c, fmt.Errorf("the name length must be from %d to %d", catalog.MinNameLength, catalog.MaxNameLength)
	case o.Events.Retain < 0 || o.Events.PollFloor < 0:
		return c, errors.New("the retention of events and the floor of polling must be positive")
	case c.Clustered && !c.Shared:
		return c, errors.New("a cluster on NATS needs a PostgreSQL database too")
	}
	for _, name := range o.Reserved {
		if err := ident.CheckName(name); err != nil {
			return c, fmt.Errorf("a reserved name: %w", err)
		}
	}
	for name, limits := range o.TenantLimits {
		c.TenantLimits[name] = quota.Limits(limits)
		if err := cmp.Or(ident.CheckTenant(name), c.TenantLimits[name].Check()); err != nil {
			return c, fmt.Errorf("the limits of tenant %s: %w", wire.Quote(name), err)
		}
	}
	return c, cmp.Or(c.Limits.Check(), wire.CheckLimit(c.Host.MaxMessage), membudget.Check(memory, c.Host.MaxMessage))
}
