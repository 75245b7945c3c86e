package bridge

import (
	"errors"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/protocol/patternfile"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

// These handlers serve the console, whose user administers the tenant and sees every session's patterns.

func listPatterns(c echo.Context, _ *auth.Credential, t *node.Tenant) (any, error) {
	return t.Home.ListPatterns(c.Request().Context(), "")
}

func inspectPattern(c echo.Context, _ *auth.Credential, t *node.Tenant) (any, error) {
	return t.Home.InspectPattern(c.Request().Context(), service.Pattern{ID: c.Param("id")})
}

func deletePattern(c echo.Context, _ *auth.Credential, t *node.Tenant) (any, error) {
	return struct{}{}, t.Home.DeletePattern(c.Request().Context(), service.Pattern{ID: c.Param("id")})
}

// submitPattern creates or tries a pattern, as an agent with the credential and this query would.
func (b *Bridge) submitPattern(c echo.Context, who *auth.Credential, t *node.Tenant) (any, error) {
	view, err := viewOf(c.Request(), who, "")
	if err != nil {
		return nil, err
	}
	body, err := readObject(c.Request(), b.node.Host.MaxMessage)
	if err != nil {
		return nil, err
	}
	documents, err := patternfile.Read(body.Get("text").Text())
	if err != nil {
		return nil, err
	}
	if len(documents) > 1 {
		return nil, errors.New("give one pattern at a time")
	}
	draft := service.Draft{Owner: view.Query(), Document: string(documents[0])}
	if body.Get("dryRun").IsTrue() {
		return t.Home.DryRun(c.Request().Context(), draft)
	}
	return t.Home.CreatePattern(c.Request().Context(), draft)
}
