package bridge

import (
	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

// routeManagement adds the routes of the console's views Tokens, Status and Set up, and of Log out. A pass lists
// and revokes what the credential that asked for it could, within the pass's own tenant.
func (b *Bridge) routeManagement(prefix string) {
	r, g := b.router, b.guard
	r.GET(prefix+"/api/console/tokens", g.requireAnyPass(b.listTokens), g.checkOwnOrigin, g.needsAuth)
	r.POST(prefix+"/api/console/tokens", g.requireAnyPass(b.createTokenInConsole), g.checkOwnOrigin, g.needsAuth)
	r.DELETE(prefix+"/api/console/tokens/:id", g.requireAnyPass(b.revokeToken), g.checkOwnOrigin, g.needsAuth)
	r.GET(prefix+"/api/console/status", g.requirePass(b.status), g.checkOwnOrigin)
	r.GET(prefix+"/api/console/setup", b.describeSetup, g.checkOwnOrigin)
	r.DELETE(prefix+"/api/console/passes/:id", b.endPass, g.checkOwnOrigin)
}

// endPass ends a pass by its ID, which only its browser knows. A browser that logs out while the bridge is down can so
// forget the pass at once, and still end it later. A pass that has ended already is no error.
func (b *Bridge) endPass(c echo.Context) error {
	return answer(c, struct{}{}, b.guard.logins.End(c.Request().Context(), c.Param("id")))
}

func (b *Bridge) createTokenInConsole(c echo.Context, pass *auth.Credential) error {
	if err := toMint.check(pass); err != nil {
		return answer(c, nil, err)
	}
	return b.mintWith(b.guard.keeper.MintInConsole, c, pass)
}

// runsBridge reports whether a pass is the operator's own. The operator's link to another tenant's console may be
// handed to that tenant, so it does not count.
func (b *Bridge) runsBridge(pass *auth.Credential) bool {
	return b.guard.noAuth || pass.Principal == auth.Operator && pass.Tenant == access.DefaultTenant
}

// status tells the operator of the nodes, of what each tenant uses, and of the event log.
func (b *Bridge) status(c echo.Context, pass *auth.Credential) error {
	if !b.runsBridge(pass) {
		const message = "this is of all tenants, so it needs a login with the bridge's own token"
		return answer(c, nil, wire.Errorf(wire.CodeForbidden, wire.ReasonForbidden, message))
	}
	var result struct {
		Nodes []node.Status `json:"nodes"`
		// Stored is null if the event log cannot be read.
		Stored []node.StoredUse `json:"stored"`
	}
	result.Nodes = b.node.Statuses(c.Request().Context())
	var err error
	result.Stored, err = b.node.Stored()
	if err != nil {
		b.guard.warn("the console could not read the size of the event log", "error", err)
	}
	return answer(c, result, nil)
}
