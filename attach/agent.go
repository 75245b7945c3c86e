package attach

import (
	"context"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/server/relay"
	"github.com/mcpbridge/mcpbridge/socketclient"
)

// Agent says what an agent in this process sees. The zero value sees every host.
type Agent struct {
	// Host, if set, is the one host that it talks to, with names untouched.
	Host string
	// Session is its conversation, unless a call names one in _meta["ai.opencode/sessionID"].
	Session string
	// Instance, if set, is the only host that it sees, such as the tab that sent a chat's message. That host
	// must have exactly this Location, and must serve the session, so an instance that a user sends is safe to use.
	Instance string
	// Subject is the user for whom it acts, as in the bridge's Identity. Hosts, Authorize and Audit then get the
	// principal "app:<tenant>:<subject>" in the place of "embedder". It grants and forbids nothing by itself.
	Subject string
	// Location, if set, hides the hosts that have another.
	Location string
	// Tools, if any, are the only ones that it can list and call. A * stands for any text.
	Tools []string
	// Dispatch adds bridge_list_tools and bridge_call_tool.
	Dispatch bool
	// Own says which of the bridge's other tools it gets. The default is [OwnAll].
	Own OwnTools
	// Search lists only bridge_search_tools and the tools that call what it finds. It cannot go with Host.
	Search bool
	// Keep are the tools that stay listed beside those of Search. A * stands for any text.
	Keep []string
}

// OwnTools says which of the bridge's own tools an agent gets.
type OwnTools string

// These are the choices of own tools.
const (
	// OwnAll lists the tools for hosts, events and patterns.
	OwnAll OwnTools = relay.OwnAll
	// OwnAuto lists only those that are of use with the hosts in view.
	OwnAuto OwnTools = relay.OwnAuto
	// OwnNone leaves them all out, so that the model sees nothing but the hosts' tools.
	OwnNone OwnTools = relay.OwnNone
)

// Transport returns a transport for an [mcp.Client] in this process. The client is served as one
// on the bridge's /mcp would be. Each Connect opens a session of its own.
func (r *Registry) Transport(agent Agent) mcp.Transport {
	return &agentTransport{r, r.viewOf(agent)}
}

func (r *Registry) viewOf(a Agent) *relay.View {
	principal := "embedder"
	if a.Subject != "" {
		principal = auth.Subject("app", node.TenantOf(r), a.Subject)
	}
	return &relay.View{
		Host:      a.Host,
		Session:   a.Session,
		Instance:  a.Instance,
		Location:  a.Location,
		Tools:     slices.Clone(a.Tools),
		Dispatch:  a.Dispatch,
		Own:       string(a.Own),
		Search:    a.Search,
		Keep:      slices.Clone(a.Keep),
		Principal: principal,
	}
}

type agentTransport struct {
	registry *Registry
	view     *relay.View
}

func (t *agentTransport) Connect(ctx context.Context) (mcp.Connection, error) {
	if err := t.view.Check(); err != nil {
		return nil, err
	}
	tenant, err := t.registry.visit(ctx)
	if err != nil {
		return nil, err
	}
	defer tenant.Leave() // From here on, the session keeps the tenant in memory.
	ours, theirs := wire.Pipe()
	if err := tenant.Relay.ServeSocket(ours, t.view); err != nil {
		return nil, err
	}
	return socketclient.NewTransport(theirs, &socketclient.TransportOptions{MaxMessage: t.registry.node().Host.MaxMessage}).Connect(ctx)
}
