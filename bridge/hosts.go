package bridge

import (
	"maps"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/attach"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
)

// hosts serves GET /api/hosts.
func (b *Bridge) hosts(c echo.Context, who *auth.Credential) error {
	return answer(c, map[string]any{"hosts": b.hostsFor(who)}, nil)
}

// hostsFor lists the hosts that a credential could use, with only the sessions and tools that its scope allows.
func (b *Bridge) hostsFor(who *auth.Credential) []attach.Status {
	viewer, scope, shown := viewerOf(who), who.Scope.Call, []attach.Status{}
	for _, h := range b.registry.Tenant(who.Tenant).Hosts() {
		var usable bool
		h.Sessions, usable = viewer.Host(h.Name, h.User, h.Claims, h.Sessions)
		if !usable {
			continue
		}
		if !scope.Tools.AllowAll(h.Name + "_") {
			hidden := func(tool string) bool {
				return !scope.Tools.Allow(catalog.Namespace(h.Name, tool, b.node.Host.NameLength))
			}
			h.Tools = slices.DeleteFunc(h.Tools, hidden)
			maps.DeleteFunc(h.Withheld, func(tool, _ string) bool { return hidden(tool) })
		}
		shown = append(shown, h)
	}
	return shown
}
