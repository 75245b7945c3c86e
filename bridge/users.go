package bridge

import (
	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
)

// requireUserOr is [guard.require] for a route that a user's own credential may use without the right.
func (g *guard) requireUserOr(need right, serve handler) echo.HandlerFunc {
	anyone := right{need.name, need.oauth, func(*access.Scope) bool { return true }}
	return g.require(anyone, func(c echo.Context, who *auth.Credential) error {
		if err := need.check(who); err != nil && !who.IsUsersOwn() {
			return g.deny(c, need, who, err)
		}
		return serve(c, who)
	})
}

// requirePass is [guard.require] for the console's routes that only an administrator may use.
func (g *guard) requirePass(serve handler) echo.HandlerFunc {
	return g.requireAnyPass(func(c echo.Context, pass *auth.Credential) error {
		if err := toAdminister.check(pass); err != nil {
			return answer(c, nil, err)
		}
		return serve(c, pass)
	})
}

// viewerOf returns what a credential that may call is shown of hosts and calls.
func viewerOf(who *auth.Credential) *access.Viewer {
	return &access.Viewer{User: who.User, Scope: *who.Scope.Call}
}
