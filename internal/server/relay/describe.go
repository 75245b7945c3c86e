package relay

import (
	"github.com/mcpbridge/mcpbridge/internal/core/hostconn"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var eventsOffer = wire.Raw(`{"listChanged":true}`)

func (x *Exchange) initialize() (*wire.Message, error) {
	revision := x.request.Body.Get("protocolVersion").Text()
	if !wire.IsStateful(revision) {
		revision = wire.Stateful
	}
	result, err := x.describe()
	if err != nil {
		return nil, err
	}
	if x.session == nil || !x.session.open(revision, x.request.Body) {
		return nil, wire.Errorf(wire.CodeInvalidRequest, wire.ReasonAlreadyInitialized, "this session is already initialized")
	}
	info := wire.Implementation
	if x.host != nil {
		info = serverInfo(x.host)
	}
	result.Body = result.Body.WithText("protocolVersion", revision).With("serverInfo", info)
	return result, nil
}

func (x *Exchange) discover() (*wire.Message, error) {
	result, err := x.describe()
	if err != nil {
		return nil, err
	}
	// The answer must not be cached, since the next host of this name may be another program.
	result.Body = result.Body.With("supportedVersions", wire.Marshal(wire.Revisions)).Without("ttlMs")
	return result, nil
}

// describe returns what the answers to initialize and server/discover have in common.
func (x *Exchange) describe() (*wire.Message, error) {
	if x.view.shared() {
		body := wire.Object{}.With("capabilities", catalog.SharedCapabilities(x.stateless))
		return wire.Result(body.WithText("instructions", x.sharedInstructions())), nil
	}
	if _, err := x.listedHosts(); err != nil {
		return nil, err
	}
	server := x.host.Server
	result := server.Answer.Copy()
	capabilities := server.Capabilities
	if x.crossesRevisions() {
		result.Body = result.Body.Without("protocolVersion", "serverInfo", "supportedVersions", "ttlMs", "cacheScope")
		capabilities = withoutTasks(capabilities)
	}
	if x.host.Offers(catalog.Events.Capability) { // The bridge serves the host's events, and only to stateless agents.
		offered := capabilities.Get("extensions").Object().With(wire.ExtensionEvents, eventsOffer)
		if !x.stateless {
			offered = offered.Without(wire.ExtensionEvents)
		}
		capabilities = capabilities.With("extensions", offered.Raw())
		if len(offered) == 0 {
			capabilities = capabilities.Without("extensions")
		}
	}
	result.Body = result.Body.With("capabilities", capabilities.Raw())
	return result, nil
}

// listedHosts returns the hosts that the agent is shown. In a view of one host there must be one.
func (x *Exchange) listedHosts() ([]*hostconn.Attached, error) {
	hosts := x.view.visible(x.relay.table.Listed(x.view.Host, x.query))
	if x.view.shared() {
		return hosts, nil
	}
	if len(hosts) == 0 {
		h, err := x.relay.table.Pick(x.ctx, x.view.Host, x.query)
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, h)
	}
	x.host = hosts[0]
	return hosts, nil
}

func serverInfo(h *hostconn.Attached) wire.Raw {
	if h.Server.Info.IsObject() {
		return h.Server.Info
	}
	return wire.Object{}.WithText("name", h.Name).WithText("version", "unknown").Raw()
}
